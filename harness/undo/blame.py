"""Whether a change was made while a call ran, or after it, and so by somebody else."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from harness.core.changes import Change
from harness.undo import disk
from harness.undo.presence import Window
from harness.undo.states import kind


@dataclass
class Evidence:
    root: str
    changes: Mapping[str, Change]
    infos: Mapping[str, os.stat_result] = field(default_factory=dict)  # as scanned

    def came_later(self, path: str, window: Window) -> bool:
        """In doubt the answer is no: undo then takes it back, and keeps the version."""
        if window.end is None:
            return False
        before, after = self.changes[path]
        listings = None if path.startswith("../") else window.listings
        if after is None:
            return listings is not None and self._went_later(path, window, listings)
        full = disk.absolute(self.root, path)
        info = self.infos.get(path) or disk.lstat(full)
        if info is None:
            return False
        is_new_folder = kind(before) != "d" and kind(after) == "d"
        moment = disk.born(full, info) if is_new_folder else info.st_ctime_ns
        if _is_after(moment, window.end):
            # Whatever happens in a folder moves its ctime, so that says little of it.
            return is_new_folder or kind(after) != "d"
        if before is not None:
            return False
        top = disk.absolute(self.root, _topmost_new(path, self.changes))
        if listings is not None:
            parent, name = os.path.split(top)
            return name not in listings.get(parent, ())
        return _was_renamed_later(top, window.end)

    def _went_later(
        self, path: str, window: Window, listings: dict[str, list[str]]
    ) -> bool:
        if _was_gone(disk.absolute(self.root, path), listings):
            return False
        for parent in disk.parents(path):
            if parent in self.changes and kind(self.changes[parent].after) in (
                "f",
                "l",
            ):
                return self.came_later(parent, window)  # it took the folder's place
        return True


def _is_after(moment: int, end: int) -> bool:
    """A time in the future comes from a file server's clock, and proves nothing."""
    return end < moment <= time.time_ns()


def _topmost_new(path: str, changes: Mapping[str, Change]) -> str:
    """Renaming a folder leaves no mark on what is in it, only on the folder."""
    top = path
    for parent in disk.parents(path):
        if parent not in changes or kind(changes[parent].before) == "d":
            break
        top = parent
    return top


def _was_renamed_later(path: str, end: int) -> bool:
    """A rename moves the ctime alone, where a new entry moves the mtime too."""
    info = disk.lstat(path)
    if info is None or info.st_ctime_ns == info.st_mtime_ns:
        return False
    return _is_after(info.st_ctime_ns, end)


def _was_gone(path: str, listings: dict[str, list[str]]) -> bool:
    parent, name = os.path.split(path)
    while name:
        if parent in listings:
            return name not in listings[parent]
        parent, name = os.path.split(parent)
    return False
