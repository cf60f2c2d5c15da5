"""Writing a file so that it is whole, old or new, whatever happens meanwhile."""

import os
import stat
import zlib
from contextlib import suppress
from pathlib import Path


def draft_of(path: str) -> str:
    """Where the new content of `path` is put together. The name is fixed so that recovery can remove it."""
    folder, name = os.path.split(path)
    return f"{folder}/.mini-harness-{zlib.crc32(os.fsencode(name)):08x}.tmp"


def write(
    path: str, data: bytes, *, mode: int | None = None, keep_links: bool = True
) -> None:
    """Gives `path` this content. Its owner, attributes and hard links stay, and its mode unless one is given."""
    old = os.lstat(path) if os.path.lexists(path) else None
    if old and not stat.S_ISREG(old.st_mode):
        old = None
    if not (old and old.st_nlink > 1 and keep_links):
        try:
            return _replace(path, data, old, mode)
        except PermissionError:
            # A read-only folder, or an owner that a new file cannot be given.
            if old is None:
                raise
    _overwrite(path, data)
    if mode is not None and mode != stat.S_IMODE(old.st_mode):
        os.chmod(path, mode)
    return None


def _replace(
    path: str, data: bytes, old: os.stat_result | None, mode: int | None
) -> None:
    draft = Path(draft_of(path))
    if mode is None and old:
        mode = stat.S_IMODE(old.st_mode)
    draft.unlink(missing_ok=True)
    try:
        descriptor = os.open(
            draft,
            os.O_WRONLY | os.O_CREAT | os.O_EXCL,
            0o666 if mode is None else 0o600,
        )
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if old:
                os.fchown(descriptor, old.st_uid, old.st_gid)
                with suppress(OSError, AttributeError):  # macOS has no such calls
                    for name in os.listxattr(path):
                        os.setxattr(descriptor, name, os.getxattr(path, name))
            if mode is not None:
                os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _overwrite(path: str, data: bytes) -> None:
    def put(content: bytes) -> None:
        # Truncating last keeps the old blocks, so the old content fits back in on a full disk.
        with open(path, "r+b") as file:
            file.write(content)
            file.truncate()
            os.fsync(file.fileno())

    old = Path(path).read_bytes()
    try:
        put(data)
    except OSError:
        put(old)
        raise
