"""The hard wall around paths. Letter case is ignored, as it is by macOS's file system."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import translate
from functools import cache, cached_property

from harness.sandbox.profile import CREDENTIALS, ssh_public
from harness.util.workspace import relative, within

SYSTEM = ("/etc", "/proc", "/sys", "/private/etc")


def _union(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile(
        "|".join(translate(pattern.lower()) for pattern in patterns) or "(?!)"
    )


@cache
def _compile(patterns: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """A pattern with a slash starts at the workspace's top; one without is a name at any depth."""
    patterns = tuple(p[3:] if re.fullmatch(r"\*\*/[^/]+", p) else p for p in patterns)
    folders = [
        os.path.expanduser(p).removeprefix("./").removesuffix("/**").rstrip("/")
        for p in patterns
        if "/" in p
    ]
    return _union(p + end for p in folders for end in ("", "/*")), _union(
        p for p in patterns if "/" not in p
    )


@dataclass(frozen=True)
class PathWall:
    workspace: str
    home: str
    state: str
    protected: tuple[str, ...]

    @cached_property
    def _closed(self) -> dict[str, str]:
        closed = {
            f"{self.home}/{store}": "is a credential store" for store in CREDENTIALS
        }
        closed |= dict.fromkeys(SYSTEM, "is a system path")
        closed[self.state] = "holds the harness's own configuration and journals"
        return {folder.lower() + "/": reason for folder, reason in closed.items()}

    @cached_property
    def _prefixes(self) -> tuple[str, ...]:
        return tuple(self._closed)

    def forbidden(self, path: str) -> str:
        """Why this absolute path is a system path or holds credentials, or "" if it is neither."""
        lower = path.lower() + "/"
        if lower.startswith(self._prefixes):
            return next(
                reason
                for folder, reason in self._closed.items()
                if lower.startswith(folder)
            )
        _, ssh, entry = lower.partition(self.home.lower() + "/.ssh/")
        return (
            "is an SSH private key"
            if ssh and entry and not ssh_public(entry.partition("/")[0])
            else ""
        )

    def forbids_below(self, folder: str) -> bool:
        """Whether anything in this folder, given with its final slash, can be forbidden."""
        lower = folder.lower()
        return "/.ssh/" in lower or any(
            closed.startswith(lower) for closed in self._prefixes
        )

    def protects(self, path: str) -> bool:
        exempt = tuple(
            pattern[1:] for pattern in self.protected if pattern.startswith("!")
        )
        return self._listed(path, self.protected) and not self._listed(path, exempt)

    def _listed(self, path: str, patterns: tuple[str, ...]) -> bool:
        anchored, named = _compile(patterns)
        lower, root = path.lower(), self.workspace.lower()
        if not within(lower, root):
            return bool(anchored.match(lower) or named.match(os.path.basename(lower)))
        inner = relative(lower, root)
        return any(map(anchored.match, (inner, "/" + inner, lower))) or any(
            map(named.match, inner.split("/"))
        )

    def reason(self, path: str) -> str:
        """Why this absolute path is behind the wall, or "" if it is not."""
        if self.protects(path):
            return "is a protected path (only the user can change `protected_paths`)"
        return self.forbidden(path)
