"""The hard wall around paths, and the globs by which rules name them."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import translate
from functools import cached_property

from harness.sandbox.profile import CREDENTIALS, ssh_public
from harness.util.workspace import relative, within

SYSTEM = ("/etc", "/proc", "/sys", "/private/etc")

_PROTECTED = (
    "is a protected path. Work without it or ask the user for what you need; "
    "only they can change `protected_paths`"
)
_CREDENTIAL_STORE = "is a credential store. Work without it, or ask the user to run what needs the login"
_SSH_KEY = "is an SSH private key. Let ssh use its agent, or read the .pub file"
_SYSTEM = (
    "is a system path. Use a program that reports the same, such as `uname -a`, "
    "`nproc` or `getent`, or ask the user"
)
_STATE = (
    "holds the harness's own configuration and journals. "
    "Use read or grep for a saved log. Ask the user for anything else"
)


@dataclass(frozen=True)
class PathWall:
    """Letter case is ignored throughout, as it is by macOS's file system."""

    workspace: str
    home: str
    state: str
    protected: tuple[str, ...]

    def reason(self, path: str) -> str:
        """Why this absolute path is behind the wall and what to do instead, or ""."""
        return _PROTECTED if self.protects(path) else self.forbidden(path)

    def protects(self, path: str) -> bool:
        path, root = path.lower(), self.workspace.lower()
        return self._listed.match(path, root) and not self._exempt.match(path, root)

    def forbidden(self, path: str) -> str:
        """The reason if this is a system path or holds credentials, else ""."""
        lower = path.lower() + "/"
        if lower.startswith(self._closed_folders):
            folder = next(filter(lower.startswith, self._closed_folders))
            return self._closed[folder]
        _, _, below_ssh = lower.partition(self.home.lower() + "/.ssh/")
        if below_ssh and not ssh_public(below_ssh.partition("/")[0]):
            return _SSH_KEY
        return ""

    def forbids_below(self, folder: str) -> bool:
        """Whether anything in this folder, given with its final slash, can be forbidden."""
        lower = folder.lower()
        if "/.ssh/" in lower:
            return True
        return any(closed.startswith(lower) for closed in self._closed_folders)

    def around(self, folder: str) -> "PathWall":
        """The same wall for a folder that holds the workspace.

        Whoever starts in `agents/billing` means to work in `agents/`, so that stays open.
        """
        kept = tuple(
            pattern
            for pattern in self.protected
            if not _Patterns([pattern]).match(self.workspace.lower(), folder.lower())
        )
        return replace(self, workspace=folder, protected=kept)

    @cached_property
    def _listed(self) -> "_Patterns":
        return _Patterns(each for each in self.protected if not each.startswith("!"))

    @cached_property
    def _exempt(self) -> "_Patterns":
        return _Patterns(each[1:] for each in self.protected if each.startswith("!"))

    @cached_property
    def _closed(self) -> dict[str, str]:
        closed = {f"{self.home}/{store}": _CREDENTIAL_STORE for store in CREDENTIALS}
        closed |= dict.fromkeys(SYSTEM, _SYSTEM)
        closed[self.state] = _STATE
        return {folder.lower() + "/": reason for folder, reason in closed.items()}

    @cached_property
    def _closed_folders(self) -> tuple[str, ...]:
        return tuple(self._closed)


class _Patterns:
    """A pattern with a slash starts at the top. One without is a name at any depth."""

    def __init__(self, patterns: Iterable[str]) -> None:
        anchored, names = [], []
        for pattern in patterns:
            name = pattern.removeprefix("**/")
            if "/" in name:
                folder = os.path.expanduser(pattern).removeprefix("./")
                folder = folder.removesuffix("/**").rstrip("/")
                anchored += [folder, folder + "/*"]
            else:
                names.append(name)
        self._anchored = _any_of(anchored).match
        self._named = _any_of(names).match

    def match(self, path: str, root: str) -> bool:
        if not within(path, root):
            return bool(self._anchored(path) or self._named(os.path.basename(path)))
        inner = relative(path, root)
        if any(map(self._anchored, (inner, "/" + inner, path))):
            return True
        return any(map(self._named, inner.split("/")))


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    nothing = "(?!)"
    return re.compile("|".join(translate(each.lower()) for each in patterns) or nothing)


def matches(path: str, globs: Sequence[str], workspace: str) -> bool:
    """Whether one of the globs names `path` or a folder above it. "" names anything."""
    if not globs:
        return False
    if "" in globs:
        return True
    from wcmatch import glob

    absolute, inside = [], []
    for each in globs:
        pattern = os.path.normpath(os.path.expanduser(each))
        if pattern.partition("/")[0] in (".", ".."):
            pattern = os.path.normpath(os.path.join(glob.escape(workspace), pattern))
        if pattern.startswith("/"):
            absolute += [pattern, pattern.rstrip("/") + "/**"]
        else:
            inside += [pattern, pattern + "/**"]

    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE
    if glob.globmatch(path, absolute, flags=flags):
        return True
    if path == workspace:
        return "**" in inside
    return within(path, workspace) and glob.globmatch(
        relative(path, workspace), inside, flags=flags
    )


def glob_for(path: str, workspace: str) -> str:
    """The glob that names just this path and what is in it."""
    name = relative(path, workspace)
    escaped = re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", name)
    return "./" + escaped if name.startswith("~") else escaped
