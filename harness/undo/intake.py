"""Copying files into the store, in flat memory."""

import fcntl
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from harness.undo import locks, states
from harness.undo.store import Store

LARGE = 1 << 20  # from this size on, a content is a file of its own
BATCH_BYTES = 4 << 20
BATCH_FILES = 4000
SYNC_BYTES = 32 << 20
_FICLONE = 0x40049409


def spare_room(store: Store) -> int:
    """Undo leaves half of the free disk alone."""
    return shutil.disk_usage(store.folder).free // 2


class Intake:
    """What it is given is in the store once `flush` has returned."""

    def __init__(self, store: Store, stop: threading.Event) -> None:
        self.taken = 0  # bytes
        self._store = store
        self._stop = stop
        self._batch: list[tuple[str, int, bytes | None]] = []
        self._flushed = 0

    def data(self, data: bytes) -> str:
        id = states.blob_id(data)
        if len(data) < LARGE:
            self._add(id, len(data), data)
            return id
        if self._store.content(id) is None:
            with self._draft() as (copy, draft):
                copy.write(data)
                self._publish(copy, draft, id)
        self._add(id, len(data), None)
        return id

    def file(self, path: str, info: os.stat_result) -> str:
        """Holds the regular file that `info` was taken from. Returns its state."""
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            return states.of_unheld(states.UNREADABLE, info)
        try:
            # A folder above it may have become a link to somewhere private.
            replaced = os.fstat(descriptor).st_ino != info.st_ino
            if replaced and os.path.realpath(path) != path:
                return states.of_unheld(states.UNREADABLE, info)
            if info.st_size >= LARGE:
                return states.of_file(info, self._copy(descriptor, info.st_size))
            data = _read(descriptor, info.st_size)
        finally:
            os.close(descriptor)
        if data is None:
            return states.of_unheld(states.UNREADABLE, info)
        return states.of_file(info, self.data(data))

    def opened(self, descriptor: int) -> str:
        info = os.fstat(descriptor)
        return states.of_file(info, self._copy(descriptor, info.st_size))

    def link(self, path: str, info: os.stat_result) -> str | None:
        """Holds one of git's objects without a copy. Its name vouches for its content."""
        name = "/".join(path.split("/")[-2:])
        id = states.LINKED + states.blob_id(os.fsencode(f"{name} {info.st_size}"))
        try:
            os.link(path, self._store.large(id), follow_symlinks=False)
        except FileExistsError:
            pass
        except OSError:
            return None
        self._batch.append((id, info.st_size, None))
        return states.of_file(info, id)

    def flush(self) -> None:
        if self._batch:
            self._store.put(self._batch)
        self._batch = []
        self._flushed = self.taken

    def _add(self, id: str, size: int, data: bytes | None) -> None:
        self._batch.append((id, size, data))
        self.taken += size
        if self.taken - self._flushed > BATCH_BYTES or len(self._batch) > BATCH_FILES:
            self.flush()

    def _copy(self, source: int, size: int) -> str:
        """The id is taken from the copy, which nobody else can change meanwhile."""
        with self._draft() as (copy, draft):
            if not _reflink(source, copy.fileno()):
                self._stream(source, copy, size)
            size = copy.seek(0, os.SEEK_END)
            id = self._identify(copy, size)
            if self._store.content(id) is None:
                self._publish(copy, draft, id)
        self._add(id, size, None)
        return id

    @contextmanager
    def _draft(self) -> Iterator[tuple[BinaryIO, Path]]:
        descriptor, name = tempfile.mkstemp(".draft", dir=self._store.folder / "large")
        try:
            with open(descriptor, "r+b") as copy:
                yield copy, Path(name)
        finally:
            Path(name).unlink(missing_ok=True)

    def _publish(self, copy: BinaryIO, draft: Path, id: str) -> None:
        copy.flush()
        os.fsync(copy.fileno())
        draft.replace(self._store.large(id))

    def _stream(self, source: int, copy: BinaryIO, size: int) -> None:
        """Stops at `size`, since a file can grow as fast as it is read."""
        while piece := os.read(source, min(LARGE, size - copy.tell())):
            locks.check(self._stop)
            copy.write(piece)
            if copy.tell() % SYNC_BYTES == 0:
                os.fsync(copy.fileno())  # one for the whole file could not be stopped

    def _identify(self, copy: BinaryIO, size: int) -> str:
        copy.seek(0)
        digest = states.hasher(size)
        while piece := copy.read(LARGE):
            locks.check(self._stop)
            digest.update(piece)
        return digest.hexdigest()


class Estimate:
    """Stands in for an `Intake` where the question is only what would be held."""

    def file(self, path: str, info: os.stat_result) -> str:
        if os.access(path, os.R_OK):
            return states.of_file(info, "")
        return states.of_unheld(states.UNREADABLE, info)

    def link(self, path: str, info: os.stat_result) -> str | None:
        return states.of_file(info, states.LINKED)


def _read(descriptor: int, size: int) -> bytes | None:
    try:
        data = os.read(descriptor, size + 1)
        while len(data) < size and (more := os.read(descriptor, size)):
            data += more
    except OSError:
        return None
    return data


def _reflink(source: int, target: int) -> bool:
    """Shares the blocks, on a file system that can."""
    if sys.platform != "linux":
        return False
    try:
        fcntl.ioctl(target, _FICLONE, source)
    except OSError:
        return False
    return True
