"""Small facts about paths and the file system's clock."""

import ctypes
import os
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress

from harness.undo import checker

_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_STATX_BTIME = 0x800


def absolute(root: str, path: str) -> str:
    """A git folder can lie above the workspace, so `path` may start with `..`."""
    if path.startswith((".", "/")):
        return os.path.normpath(os.path.join(root, path))
    return f"{root.rstrip('/')}/{path}"


def parents(path: str) -> Iterator[str]:
    """The folders that hold a relative path, nearest first."""
    while path := path.rpartition("/")[0]:
        yield path


def lstat(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def signature(info: os.stat_result) -> int:
    return checker.signatures_of([info])[0]


def settled_at(info: os.stat_result) -> int:
    """From when on another change would fall in a later tick of the file's clock."""
    whole_seconds = info.st_ctime_ns % 10**9 == 0
    return info.st_ctime_ns + (2 * 10**9 if whole_seconds else 20_000_000)


def born(path: str, info: os.stat_result) -> int:
    """When it was made, in nanoseconds; if the system cannot tell, last written."""
    if sys.platform == "darwin":
        return int(info.st_birthtime * 1e9)
    statx = getattr(ctypes.CDLL(None), "statx", None)
    answer = ctypes.create_string_buffer(256)
    arguments = (_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME)
    if statx and statx(*arguments, answer) == 0:
        mask, seconds, nanoseconds = struct.unpack_from("I76xqI", answer)
        if mask & _STATX_BTIME:
            return int(seconds * 10**9 + nanoseconds)
    return info.st_mtime_ns


class Keys:
    """Opens folders that a command shut, for as long as undo looks into them."""

    def __init__(self) -> None:
        self._modes: dict[str, int] = {}

    def open(self, path: str, needed: int = stat.S_IRUSR | stat.S_IXUSR) -> None:
        info = lstat(path)
        if (
            not info
            or not stat.S_ISDIR(info.st_mode)
            or info.st_mode & needed == needed
        ):
            return
        if os.path.realpath(path) == path:
            with suppress(OSError):  # it is somebody else's
                os.chmod(path, info.st_mode | stat.S_IRWXU)
                self._modes[path] = stat.S_IMODE(info.st_mode)

    def forget(self, path: str) -> None:
        """Call this after giving a folder another mode."""
        self._modes.pop(path, None)

    def close(self) -> None:
        while self._modes:
            path, mode = self._modes.popitem()
            if os.path.realpath(path) == path and os.path.isdir(path):
                os.chmod(path, mode)


class Paths:
    """Looks at paths without following links: what is behind one is not at the path."""

    def __init__(self) -> None:
        self._direct: dict[str, bool] = {}
        self._present: dict[str, bool] = {}

    def is_direct(self, folder: str) -> bool:
        if folder not in self._direct:
            self._direct[folder] = os.path.realpath(folder) == folder
        return self._direct[folder]

    def info(self, path: str) -> os.stat_result | None:
        folder = path.rpartition("/")[0] or "/"
        if folder not in self._present:
            self._present[folder] = self.is_direct(folder) and os.path.isdir(folder)
        return lstat(path) if self._present[folder] else None

    def forget(self) -> None:
        """Call this after making or removing a link or a folder."""
        self._direct.clear()
        self._present.clear()
