"""How sessions see each other's calls: when each runs, and when it ended or died."""

import json
import os
import secrets
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness.undo import locks, witness
from harness.undo.store import Store
from harness.util import process

# A command can outlive the last beat by the interval, and a busy machine delays beats.
SLACK = int((witness.INTERVAL + 0.2) * 1e9)


class Window(NamedTuple):
    """The time in which a call can have changed files."""

    end: int | None  # in nanoseconds; None while the call runs
    # The names in each folder that had changed by then, if a witness saw them.
    listings: dict[str, list[str]] | None = None


class Presence:
    """This session's sign of life in the store, and its witness."""

    def __init__(self, store: Store, session: str) -> None:
        self.owner = f"{session}.{secrets.token_hex(4)}"
        self._store = store
        self._session = session
        self._guard = threading.RLock()
        self._generation = 0
        self._files: tuple[int, int] | None = None  # the lock and the note
        self._pipe: tuple[int, int] | None = None
        self._witness: process.Process | None = None

    def enter(self) -> None:
        """Opens the store, and keeps pruning away from what this session needs."""
        with self._guard, self._store.explained():
            self._store.open()
            if self._generation == self._store.generation:
                return
            self._leave()
            self._files = (self._locked_file("lock"), self._locked_file("note"))
            os.pwrite(self._files[1], bytes(witness.LISTINGS), 0)
            with self._store.transaction() as database:
                row = (self._session, time.time())
                database.execute("INSERT OR IGNORE INTO sessions VALUES (?, ?)", row)
            self._generation = self._store.generation

    def _locked_file(self, suffix: str) -> int:
        path = _file(self._store, self.owner, suffix)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        while not locks.take(descriptor):
            time.sleep(0.001)  # somebody is looking whether it is held
        return descriptor

    def is_this_session(self, owner: str) -> bool:
        return _session_of(owner) == self._session

    def lifeline(self) -> int:
        return self._ends()[1]

    def _ends(self) -> tuple[int, int]:
        with self._guard:
            if self._pipe is None:
                self._pipe = os.pipe()
                os.set_blocking(self._pipe[1], False)
            return self._pipe

    def started(self, call: int, when: int) -> None:
        assert self._files
        note = self._files[1]
        witness.put(note, witness.ENDED, 0)
        witness.put(note, witness.STARTED, when)
        witness.put(note, witness.BEAT, when)
        witness.put(note, witness.CALL, call)
        self.watch()
        with suppress(BlockingIOError):
            os.write(self.lifeline(), b".")  # wakes the witness

    def watch(self) -> None:
        """Starts the witness, unless it is running."""
        with self._guard:
            if not self._files or (self._witness and self._witness.poll() is None):
                return
            shared = (self._ends()[0], self._files[1])
            arguments = [*map(str, shared), self._store.root]
            argv = [*process.python(witness.__file__), *arguments]
            self._witness = process.start(argv, env={}, fds=shared)

    def ended(self) -> None:
        files = self._files
        with suppress(OSError):  # the last beat then bounds the call
            if files and witness.is_open(files[1]):
                witness.put(files[1], witness.ENDED, time.time_ns())

    def _leave(self) -> None:
        if self._witness:
            process.stop(self._witness)
            self._witness = None
        for descriptor in self._files or ():
            os.close(descriptor)
        self._files = None
        self._generation = 0

    def close(self) -> None:
        with self._guard:
            self.ended()
            self._leave()
            for descriptor in self._pipe or ():
                os.close(descriptor)
            self._pipe = None


def _session_of(owner: str) -> str:
    return owner.rpartition(".")[0]


def _file(store: Store, owner: str, suffix: str) -> Path:
    return store.folder / "calls" / f"{owner}.{suffix}"


def window(store: Store, owner: str, call: int, started: int) -> Window:
    alive = locks.is_held(_file(store, owner, "lock"))
    path = _file(store, owner, "note")
    deadline = time.monotonic() + witness.LISTING_SECONDS + 3
    while not alive and locks.is_held(path) and time.monotonic() < deadline:
        time.sleep(0.01)  # its witness is still at work
    if not path.exists():
        return Window(started + SLACK)
    with path.open("rb") as file:
        note = file.fileno()
        if witness.get(note, witness.CALL) != call:
            return Window(started + SLACK)
        if ended := witness.get(note, witness.ENDED):
            return Window(ended, _listings(file.read()[witness.LISTINGS :]))
        return Window(None if alive else witness.get(note, witness.BEAT) + SLACK)


def _listings(data: bytes) -> dict[str, list[str]] | None:
    try:
        listings: dict[str, list[str]] | None = json.loads(data)
    except ValueError:
        return None
    return listings


def open_sessions(folder: Path) -> set[str]:
    """The sessions that are using the store in `folder`."""
    held = filter(locks.is_held, folder.glob("calls/*.lock"))
    return {_session_of(path.stem) for path in held}


def tidy(store: Store) -> None:
    """Removes the files of those who have left with no call open."""
    query = "SELECT owner FROM calls WHERE last_scan IS NULL"
    needed = {owner for (owner,) in store.rows(query)}
    for lock in store.folder.glob("calls/*.lock"):
        with suppress(FileNotFoundError):
            settled = lock.stat().st_mtime < time.time() - 5
            if settled and lock.stem not in needed and not locks.is_held(lock):
                lock.with_suffix(".note").unlink(missing_ok=True)
                lock.unlink()
