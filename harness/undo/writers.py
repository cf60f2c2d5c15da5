"""The files that other programs have open for writing, as a live database has."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from harness.undo import disk
from harness.util.workspace import relative, within

SIDECARS = ("-wal", "-shm", "-journal", ".wal", "-lock")
# PostgreSQL, MySQL, MongoDB, and LevelDB or RocksDB. Their files only fit as a set.
DATA_FOLDER_MARKERS = ("PG_VERSION", "ibdata1", "WiredTiger", "CURRENT")


class Writers:
    """One look at /proc, taken when first needed. Paths are relative to the workspace."""

    def __init__(self, root: str, lifeline: int) -> None:
        self._root = root
        self._lifeline = f"pipe:[{os.fstat(lifeline).st_ino}]"

    def among(self, paths: Iterable[str]) -> set[str]:
        """Those that are being written, with their sidecars and data folders."""
        return {path for path in paths if self._families and self.has(path)}

    def has(self, path: str) -> bool:
        if main_file(path) in self._families:
            return True
        return not self._data_folders.isdisjoint((path, *disk.parents(path)))

    @cached_property
    def _families(self) -> set[str]:
        written: dict[int, list[str]] = {}
        supervisors = set()
        for process in _processes():
            for link, target in _descriptors(process):
                if target == self._lifeline and process != os.getpid():
                    supervisors.add(process)
                elif within(target, self._root) and _is_for_writing(link):
                    written.setdefault(process, []).append(target)
        return {
            main_file(relative(path, self._root))
            for process, paths in written.items()
            if supervisors.isdisjoint(_ancestry(process))
            for path in paths
        }

    @cached_property
    def _data_folders(self) -> set[str]:
        folders = {parent for path in self._families for parent in disk.parents(path)}
        return {
            folder
            for folder in folders
            for marker in DATA_FOLDER_MARKERS
            if os.path.lexists(disk.absolute(self._root, f"{folder}/{marker}"))
        }


def main_file(path: str) -> str:
    for suffix in SIDECARS:
        path = path.removesuffix(suffix)
    return path


def _processes() -> list[int]:
    return [int(entry.name) for entry in Path("/proc").glob("[0-9]*")]


def _descriptors(process: int) -> list[tuple[str, str]]:
    found = []
    with suppress(OSError):  # it has ended, or is another user's
        for name in os.listdir(f"/proc/{process}/fd"):
            link = f"/proc/{process}/fd/{name}"
            with suppress(OSError):
                found.append((link, os.readlink(link)))
    return found


def _is_for_writing(link: str) -> bool:
    info = disk.lstat(link)
    return info is not None and bool(info.st_mode & stat.S_IWUSR)


def _ancestry(process: int) -> list[int]:
    line = []
    with suppress(OSError):
        while process > 0:
            line.append(process)
            status = Path(f"/proc/{process}/stat").read_bytes()
            process = int(status.rpartition(b")")[2].split()[1])
    return line
