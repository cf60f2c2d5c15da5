"""What a running tool is given, and what it gives back."""

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from harness.core.errors import ToolError, ToolFailure
from harness.safety.effects import Effect, Risk
from harness.safety.policy import Policy
from harness.safety.secrets import Secrets
from harness.sandbox.runner import Runner
from harness.session.snapshots import Foresight, Snapshots
from harness.util.text import suggest
from harness.util.workspace import relative, spellings, within


@dataclass
class Result:
    output: str  # for the model
    error: ToolFailure | None = None
    diff: str = ""  # for the screen
    alert: str = ""  # for both, and at once
    seen: dict[str, str] = field(
        default_factory=dict
    )  # files whose content the model now knows


@dataclass
class Context:
    workspace: str
    policy: Policy
    secrets: Secrets
    runner: Runner
    snapshots: Snapshots
    seen: Mapping[str, str]
    limit: int  # characters of output that fit the model's window
    cache: dict[str, str]
    show: Callable[[str], Awaitable[None]]  # live output
    permit: Callable[
        [Effect], Awaitable[None]
    ]  # for an effect that shows only on the way; raises if refused
    save: Callable[
        [str, bytes], Awaitable[None]
    ]  # writes a file so that undo knows of it
    target: str = ""  # the real path that was judged
    foresight: Foresight = field(default_factory=Foresight)
    so_far: Callable[[], str] = str  # the output to keep if the call is cut short

    def effect_on(self, risk: Risk, path: str) -> Effect:
        paths = spellings(self.workspace, path)
        self.target = paths[0]
        spilled = within(
            self.target, str(self.snapshots.folder)
        ) and self.target.endswith(".log")
        return Effect(risk, paths=list(paths), own=spilled and risk == "read")

    def name(self, path: str) -> str:
        return relative(path, self.workspace)

    def missing(self) -> ToolError:
        """The error for a target that is not there, with the nearest paths that are."""
        from itertools import islice

        from harness.util.ignore import Ignore

        files = (
            e.path
            for e in islice(
                Ignore.around(self.workspace, self.workspace).walk(self.workspace), 5000
            )
        )
        names = [self.name(path) for path in files if not self.policy.hides(path)]
        wanted = os.path.basename(self.target).lower()
        namesakes = sorted(
            name for name in names if os.path.basename(name).lower() == wanted
        )
        hint = (
            f" Did you mean {' or '.join(namesakes[:3])}?"
            if namesakes
            else suggest(self.name(self.target), names)
        )
        return ToolError(
            f"{self.name(self.target)} does not exist.{hint or ' Use glob to see which files there are.'}"
        )

    def refuse_masks(self, text: str, original: str = "") -> None:
        for mask in self.secrets.masks_in(text):
            if mask not in original:
                raise ToolError(
                    f"{mask} stands for a secret that you cannot see, and must not be written anywhere. "
                    "Use edit on the text around it, and leave the secret itself out."
                )
