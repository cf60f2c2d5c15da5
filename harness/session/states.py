"""What is at a path, as a short string that the journal can hold and compare.

None                   nothing
d:755                  a folder
l:TARGET               a symbolic link
f:644:BLOB[:INODE]     a file; BLOB is its git blob id, and a hard-linked one also has its inode
x:WHY[:SIGNATURE]      something that undo does not cover
"""

import ctypes
import hashlib
import os
import stat
import struct
from typing import NamedTuple

State = str | None
MAX_FILE_BYTES = 20 << 20
MOVED_IN = "x:moved in from an uncovered place"


class Change(NamedTuple):
    before: State
    after: State


Changes = dict[str, Change]


def kind(state: State) -> str:
    return state[0] if state else ""


def mode(state: str) -> int:
    return int(state.split(":")[1], 8)


def blob(state: State) -> str:
    return state.split(":")[2] if state and state[0] == "f" else ""


def same(one: State, other: State) -> bool:
    if one and other and one[0] == other[0] == "f":
        return one.split(":")[:3] == other.split(":")[:3]
    return one == other


def blob_id(data: bytes) -> str:
    return hashlib.sha1(
        b"blob %d\0%b" % (len(data), data), usedforsecurity=False
    ).hexdigest()


def uncovered(why: str, info: os.stat_result) -> str:
    return f"x:{why}:{info.st_mode:o}-{info.st_size}-{info.st_mtime_ns}"


def describe(
    path: str, info: os.stat_result, folder: int | None = None
) -> tuple[str, bytes | None]:
    """The state of what `info` was taken from, with its content if it is a covered file.

    A relative `path` starts at the open `folder`.
    """
    try:
        if stat.S_ISREG(info.st_mode):
            if info.st_size > MAX_FILE_BYTES:
                return uncovered(f"over {MAX_FILE_BYTES >> 20} MB", info), None
            descriptor = os.open(
                path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder
            )
            try:
                data = os.read(descriptor, info.st_size + 1)
                while len(data) < info.st_size and (
                    more := os.read(descriptor, info.st_size)
                ):
                    data += more
            finally:
                os.close(descriptor)
            linked = f":{info.st_ino}" if info.st_nlink > 1 else ""
            return f"f:{info.st_mode & 0o7777:o}:{blob_id(data)}{linked}", data
        if stat.S_ISDIR(info.st_mode):
            return f"d:{info.st_mode & 0o7777:o}", None
        if stat.S_ISLNK(info.st_mode):
            return f"l:{os.readlink(path, dir_fd=folder)}", None
    except OSError:
        return uncovered("unreadable", info), None
    return "x:not a regular file", None


def look(path: str) -> tuple[State, bytes | None]:
    """The state of an absolute path now. What lies behind a linked folder is not at this path."""
    parent = os.path.dirname(path)
    if os.path.realpath(parent) != parent or not os.path.lexists(path):
        return None, None
    return describe(path, os.lstat(path))


def born(path: str, info: os.stat_result) -> int:
    """When the file was created, in nanoseconds; where the system cannot tell, when it was last written."""
    if seconds := getattr(info, "st_birthtime", None):
        return int(seconds * 1e9)
    buffer, birth_time, no_follow = ctypes.create_string_buffer(256), 0x800, 0x100
    statx = getattr(_libc, "statx", None)
    if statx and statx(-100, os.fsencode(path), no_follow, birth_time, buffer) == 0:
        mask, seconds, nanoseconds = struct.unpack_from("I76xqI", buffer)
        if mask & birth_time:
            return int(seconds * 10**9 + nanoseconds)
    return info.st_mtime_ns


_libc = ctypes.CDLL(None)
