"""Sessions in other workspaces that share files or a repository with this one."""

import os
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from harness.core.errors import SessionError
from harness.undo import disk, presence
from harness.undo.store import NAME, ROOT_FILE, Store
from harness.util.workspace import git_folder, within


class Neighbour(NamedTuple):
    """What one did while a call of ours ran."""

    root: str
    git: str  # its common git folder, or ""
    running_from: int | None  # when its first command of those began, in nanoseconds
    written: set[str]  # the absolute paths of its single writes

    def may_have_changed(self, path: str) -> bool:
        if path in self.written:
            return True
        if self.running_from is None or not within(path, self.root):
            return False
        info = disk.lstat(path)
        return info is None or disk.settled_at(info) >= self.running_from


def during(store: Store, started: int, ended: int) -> list[Neighbour]:
    found = []
    for folder in store.folder.parent.iterdir():
        with suppress(OSError, SessionError):  # it may be damaged, or being pruned
            if folder == store.folder or not _was_used(folder, started):
                continue
            root = os.fsdecode((folder / ROOT_FILE).read_bytes())
            if _is_related(root, store.root):
                with closing(Store(store.state, root)) as other, other.explained():
                    found.append(_activity(other, started, ended))
    return found


def _was_used(folder: Path, since: int) -> bool:
    """An open store has a second file, and closing it writes to the first."""
    is_open = (folder / f"{NAME}-wal").exists()
    return is_open or disk.settled_at((folder / NAME).stat()) >= since


def _is_related(one: str, other: str) -> bool:
    if within(one, other) or within(other, one):
        return True
    return _git_of(one) == _git_of(other) != ""


def _git_of(root: str) -> str:
    return str(git_folder(Path(root)) or "")


def _activity(other: Store, started: int, ended: int) -> Neighbour:
    query = """SELECT calls.scan, owner, started, last_scan FROM calls
               LEFT JOIN scans ON scans.scan = last_scan
               WHERE started < ? AND (last_scan IS NULL OR time > ?)"""
    starts = []
    for call, owner, start, last_scan in other.rows(query, ended, started / 1e9):
        end = None if last_scan else presence.window(other, owner, call, start).end
        if end is None or end > started:
            starts.append(start)
    query = "SELECT path FROM writes WHERE time BETWEEN ? AND ?"
    paths = other.rows(query, started / 1e9, ended / 1e9)
    written = {disk.absolute(other.root, os.fsdecode(path)) for (path,) in paths}
    return Neighbour(
        other.root, _git_of(other.root), min(starts, default=None), written
    )
