"""Whether a change was made while a call ran, or after it, and so by somebody else."""

import os
import time
from collections.abc import Mapping

from harness.core.changes import Change
from harness.undo import disk
from harness.undo.presence import Window
from harness.undo.states import kind


def came_later(
    root: str, path: str, changes: Mapping[str, Change], window: Window
) -> bool:
    """In doubt the answer is no: undo then brings something back, and keeps the rest."""
    if window.end is None:
        return False
    full = disk.absolute(root, path)
    before, after = changes[path]
    listings = None if path.startswith("../") else window.listings
    if after is None:
        return listings is not None and not _was_gone(full, listings)
    info = disk.lstat(full)
    if info is None:
        return False
    is_new_folder = before is None and kind(after) == "d"
    moment = disk.born(full, info) if is_new_folder else info.st_ctime_ns
    if _is_after(moment, window.end):
        # Whatever happens in a folder moves its ctime, so that says little about it.
        return is_new_folder or kind(after) != "d"
    if before is not None:
        return False
    top = disk.absolute(root, _topmost_new(path, changes))
    if listings is not None:
        parent, name = os.path.split(top)
        return name not in listings.get(parent, ())
    return _was_renamed_later(top, window.end)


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
