"""Which folders have files that git tracks."""

import os
import stat
from functools import cached_property
from pathlib import Path

from harness.undo import disk
from harness.undo.git import index, layout


class _Listing:
    """One index file's paths. Most questions are answered without parsing it."""

    def __init__(self, data: bytes, git_folder: str) -> None:
        self._data = data
        self._git_folder = git_folder
        self._mentions: dict[str, bool] = {}

    def has_folder(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        if name not in self._mentions:
            spelled_out = self._data[4:8] != b"\0\0\0\4" and not self._is_split
            mentioned = os.fsencode(f"{name}/") in self._data
            self._mentions[name] = mentioned or not spelled_out
        if not self._mentions[name]:
            return False
        # If the index is damaged, holding too much is the safe mistake.
        return self._folders is None or path in self._folders

    @cached_property
    def _is_split(self) -> bool:
        return any(Path(self._git_folder).glob("sharedindex.*"))

    @cached_property
    def _folders(self) -> set[str] | None:
        entries = index.parse(self._data, self._git_folder)
        if entries is None:
            return None
        direct = {path.rpartition("/")[0] for path in entries}
        return direct | {parent for path in direct for parent in disk.parents(path)}


class Tracked:
    """Paths are absolute. Call `refresh` before each scan."""

    def __init__(self) -> None:
        self._listings: dict[str, tuple[int, _Listing]] = {}
        self._tops: dict[str, str | None] = {}
        self._current: dict[str, _Listing] = {}

    def refresh(self) -> None:
        self._tops.clear()
        self._current.clear()

    def has_files_in(self, folder: str) -> bool:
        top = self._top(os.path.dirname(folder))
        if top is None:
            return False
        if top not in self._current:
            self._current[top] = self._listing(top)
        return self._current[top].has_folder(folder[len(top) :].lstrip("/"))

    def _top(self, folder: str) -> str | None:
        passed = []
        while folder not in self._tops:
            if os.access(f"{folder}/.git", os.F_OK):
                self._tops[folder] = folder
            elif folder == "/":
                self._tops[folder] = None
            else:
                passed.append(folder)
                folder = os.path.dirname(folder)
        self._tops.update(dict.fromkeys(passed, self._tops[folder]))
        return self._tops[folder]

    def _listing(self, top: str) -> _Listing:
        git_folder = layout.own(top)
        path = f"{git_folder}/index"
        info = disk.lstat(path)
        if not (info and stat.S_ISREG(info.st_mode) and os.access(path, os.R_OK)):
            return _Listing(b"", git_folder)
        signature = disk.signature(info)
        if top not in self._listings or self._listings[top][0] != signature:
            listing = _Listing(Path(path).read_bytes(), git_folder)
            self._listings[top] = signature, listing
        return self._listings[top][1]
