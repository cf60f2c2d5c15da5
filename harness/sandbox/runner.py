"""A session's commands: which sandbox they get, and the supervisors that run them."""

import os
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness.masking import Secrets
from harness.sandbox import profile
from harness.sandbox.choose import choose, wrapper
from harness.sandbox.shell import Shell, command_environment
from harness.settings import Settings
from harness.threads import abandonable
from harness.workspace import within


class Runner:
    def __init__(
        self, workspace: Path, state: Path, settings: Settings, secrets: Secrets, protected: Callable[[], list[Path]]
    ) -> None:
        self.backend: str | None = None
        self._workspace, self._state, self._settings = workspace, state, settings
        self._secrets, self._protected = secrets, protected
        self._shells: dict[bool, Shell] = {}
        self._scratch: str | None = None

    async def choose(self) -> str:
        self.backend = self.backend or await abandonable(choose, self._settings.sandbox, self._state)
        return self.backend

    def confines(self, unsandboxed: bool = False) -> bool:
        return not unsandboxed and self.backend not in ("off", "none")

    async def shell(self, notes: Path, unsandboxed: bool = False) -> Shell:
        """The running supervisor, inside or outside the sandbox. It reports a crash into `notes`."""
        backend = await self.choose()
        confined = self.confines(unsandboxed)
        shell = self._shells.get(confined)
        if shell is None or not shell.alive:
            if shell:
                shell.close()
            env = command_environment(self._secrets.scrub(os.environ, self._settings.pass_env), self._workspace)
            wrap: Callable[[list[str]], list[str]] = list
            if confined:
                limits = profile.build(self._workspace, self._state, self._settings, self._protected())
                wrap = partial(wrapper(backend), limits)
                temp = os.path.realpath(tempfile.gettempdir())
                if backend == "landlock" and any(within(path, temp) for path in limits.hidden):
                    # Landlock cannot open a folder for new files while it hides something in it.
                    env["TMPDIR"] = self._scratch = self._scratch or tempfile.mkdtemp()
            notes.mkdir(mode=0o700, parents=True, exist_ok=True)
            shell = self._shells[confined] = Shell(self._workspace, env, wrap, notes / f"{int(confined)}.note")
        await shell.ready()
        return shell

    def close(self) -> None:
        while self._shells:
            self._shells.popitem()[1].close()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
            self._scratch = None
