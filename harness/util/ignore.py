"""`.gitignore` rules, inside and outside a repository, and a walk that obeys them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from harness.util.workspace import SKIPPED, is_venv, repository_root, within


class _Run(NamedTuple):
    """Neighbouring patterns with one verdict, joined so that a long file costs a few matches per path."""

    ignores: bool
    skip: int  # length of the prefix that anchored patterns are relative to
    name: re.Pattern[str]
    path: re.Pattern[str]


def _parse(folder: str, name: str) -> tuple[_Run, ...]:
    """A file's rules, the strongest first. They are matched against names that end in "/" for folders."""
    file = f"{folder}/{name}"
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        return ()
    from wcmatch import glob

    rows = Path(file).read_text("utf-8-sig", "surrogateescape").split("\n")
    patterns = [
        re.sub(r"(?<!\\) +$", "", row)
        for row in rows
        if row.strip() and not row.startswith("#")
    ]
    runs = []
    for ignores, group in groupby(
        patterns, lambda pattern: not pattern.startswith("!")
    ):
        names: list[str] = []
        paths: list[str] = []
        for pattern in group:
            pattern = re.sub(r"/\*\*$", "/**/*", pattern.removeprefix("!"))
            regexes, _ = glob.translate(
                pattern.lstrip("/"), flags=glob.GLOBSTAR | glob.DOTGLOB | glob.CASE
            )
            (paths if "/" in pattern[:-1] else names).extend(regexes)
        joined = (re.compile("|".join(regexes) or "(?!)") for regexes in (names, paths))
        runs.append(_Run(ignores, len(folder.rstrip("/")) + 1, *joined))
    return tuple(reversed(runs))


class Ignore:
    """The rules in force in and below `top`. Paths are absolute."""

    def __init__(self, top: str) -> None:
        self.top = top
        self._rules: dict[str, tuple[_Run, ...]] = {}
        self._shut: dict[str, bool] = {top: False}

    @classmethod
    def around(cls, folder: str, workspace: str) -> "Ignore":
        """The rules for a walk from `folder`. Naming an ignored folder lifts the rules from above it."""
        top = repository_root(Path(folder)) or (
            workspace if within(folder, workspace) else folder
        )
        rules = cls(str(top))
        return cls(folder) if rules.shut(folder) else rules

    def _in_force(self, folder: str) -> tuple[_Run, ...]:
        if folder not in self._rules:
            above = (
                _parse(folder, ".git/info/exclude")
                if folder == self.top
                else self._in_force(os.path.dirname(folder))
            )
            self._rules[folder] = _parse(folder, ".gitignore") + above
        return self._rules[folder]

    def matches(self, path: str, is_folder: bool) -> bool:
        """Whether the rules ignore this entry, given that its parent is not ignored."""
        parent, _, name = path.rpartition("/")
        end = "/" if is_folder else ""
        for run in self._in_force(parent or "/"):
            if run.name.match(name + end) or run.path.match(path[run.skip :] + end):
                return run.ignores
        return False

    def shut(self, folder: str) -> bool:
        """Whether a walk from the top never enters `folder`."""
        if folder not in self._shut:
            parent, name = os.path.split(folder)
            self._shut[folder] = (
                name in SKIPPED
                or self.shut(parent)
                or self.matches(folder, True)
                or is_venv(folder)
            )
        return self._shut[folder]

    def hides(self, file: str) -> bool:
        return self.shut(file.rpartition("/")[0] or "/") or self.matches(file, False)

    def walk(self, folder: str) -> Iterator[os.DirEntry[str]]:
        """Everything but folders below `folder`, shallowest first. Links are listed, never followed."""
        queue = [folder]
        for current in queue:
            with suppress(OSError), os.scandir(current) as entries:
                rules = self._in_force(current)
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        if not self.shut(entry.path):
                            queue.append(entry.path)
                    elif entry.name != ".git" and not (
                        rules and self.matches(entry.path, False)
                    ):
                        yield entry
