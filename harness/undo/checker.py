"""Tells which folders are exactly as a picture has them. Most of a scan's time goes here.

This is also a script that needs the standard library alone, so that other cores can
take a share: threads would only queue for the interpreter.
"""

import marshal
import os
import sys

# A folder's path, its own signature, its entries' names and their signatures.
Expected = tuple[str, int, list[str], list[int]]


def is_unchanged(expected: Expected) -> bool:
    path, stamp, names, signatures = expected
    lstat = os.lstat
    try:
        folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return False
    try:
        infos = [os.fstat(folder), *[lstat(name, dir_fd=folder) for name in names]]
    except OSError:
        return False
    finally:
        os.close(folder)
    return signatures_of(infos) == [stamp, *signatures]


def signatures_of(infos: list[os.stat_result]) -> list[int]:
    """Numbers that any change alters. No program can set a ctime back."""
    return [hash((info.st_ctime_ns, info.st_size, info.st_ino)) for info in infos]


if __name__ == "__main__":
    share = marshal.loads(sys.stdin.buffer.read())
    sys.stdout.buffer.write(bytes(map(is_unchanged, share)))
