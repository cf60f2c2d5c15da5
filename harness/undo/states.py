"""Making and reading the states that `harness.core.changes` describes."""

import hashlib
import os
import stat

from harness.core.changes import State

PAST_LIMIT = "past undo's limit"
LINKED_PAST_LIMIT = "past undo's limit, with other hard links"
UNREADABLE = "unreadable"
BUSY = "another program is writing to it"
REBUILDABLE = "x:rebuildable"
TOO_MANY = "x:a folder with too many files"
CLOSED = "x:a folder that is unreadable"
SPECIAL = "x:not a regular file"
BUILT = ":built"  # ends the state of a build folder that is held while it is small
LINKED = "linked-"  # starts the id of a content that is held by a hard link
UNSEEN_FOLDERS = (REBUILDABLE, TOO_MANY, CLOSED)


def kind(state: State) -> str:
    return state[0] if state else ""


def mode(state: str) -> int:
    return int(state.split(":")[1], 8)


def blob(state: State) -> str:
    return state.split(":")[2] if state and state[0] == "f" else ""


def is_copy(state: str) -> bool:
    """Whether it is a file whose content counts against the limit."""
    return state[:1] == "f" and LINKED not in state


def inode(state: str) -> int | None:
    """The inode of a file that had other hard links."""
    fields = state.split(":")
    return int(fields[3]) if len(fields) > 3 else None


def reason(state: State) -> str:
    """Why the content is not held, or "" if it is."""
    return state.split(":")[1] if state and state[0] == "x" else ""


def same(one: State, other: State) -> bool:
    if one == other:
        return True
    if one and other and one[0] == other[0] == "f":
        return one.split(":")[:3] == other.split(":")[:3]
    if one and other and one[0] == other[0] == "d":
        return mode(one) == mode(other)
    return False


def hasher(size: int) -> "hashlib._Hash":
    return hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)


def blob_id(data: bytes) -> str:
    digest = hasher(len(data))
    digest.update(data)
    return digest.hexdigest()


def of_file(info: os.stat_result, id: str) -> str:
    state = f"f:{stat.S_IMODE(info.st_mode):o}:{id}"
    return f"{state}:{info.st_ino}" if info.st_nlink > 1 else state


def of_unheld(why: str, info: os.stat_result) -> str:
    return f"x:{why}:{_outline(info)}"


def still_is(state: State, info: os.stat_result) -> bool:
    """Whether an unheld file's state describes the file that `info` was taken from."""
    return state == of_unheld(reason(state), info)


def _outline(info: os.stat_result) -> str:
    return f"{info.st_mode:o}-{info.st_size}-{info.st_mtime_ns}"


def of_other(path: str, info: os.stat_result) -> str:
    """The state of anything but a regular file."""
    if stat.S_ISDIR(info.st_mode):
        return f"d:{stat.S_IMODE(info.st_mode):o}"
    if not stat.S_ISLNK(info.st_mode):
        return SPECIAL
    try:
        return f"l:{os.readlink(path)}"
    except OSError:
        return of_unheld(UNREADABLE, info)
