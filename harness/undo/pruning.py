"""Keeping the store bounded. The oldest history goes first, and never an open session's."""

import os
import shutil
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from harness.core.errors import SessionError
from harness.undo import locks, presence, states
from harness.undo.picture import Picture
from harness.undo.scanner import Scanner
from harness.undo.store import NAME, ROOT_FILE, Store
from harness.util.text import count

MIN_HISTORY = 4 << 20
MIN_TOTAL = 10 << 30  # for all workspaces together
MAX_OUTPUT = 1 << 30  # saved output and job logs of all sessions
LOW_WATER = 0.75  # pruning goes below the bound, so that it is rare
ROW_BYTES = 150


class _Step(NamedTuple):
    time: float
    blobs: tuple[str, str]


class Pruner:
    """Prunes once a session, and again whenever much has been taken in."""

    def __init__(self, store: Store, scanner: Scanner) -> None:
        self.notices: list[str] = []
        self.written = 0  # bytes that single writes have added
        self._store = store
        self._scanner = scanner
        self._taken: int | None = None  # bytes, when it last ran

    def run(self, limit: int) -> None:
        taken = self._scanner.taken + self.written
        if self._taken is not None and taken - self._taken < limit / 8:
            return
        impatient = threading.Event()
        impatient.set()
        with (
            suppress(
                locks.Stopped, SessionError
            ),  # it is tried again after the next call
            self._scanner.exclusive(impatient),
            locks.holding(self._store.folder / "prune.lock", impatient),
        ):
            self.notices += _prune_history(self._store, self._scanner.picture, limit)
            self.notices += _prune_others(self._store.state, limit)
            self._taken = taken


def size_of(folder: Path) -> int:
    total = 0
    for inner, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # another process may be pruning too
                total += os.lstat(f"{inner}/{name}").st_size
    return total


def _prune_history(store: Store, picture: Picture, limit: int) -> list[str]:
    """Earlier versions may take as much room again as the limit. Needs both locks."""
    presence.tidy(store)
    allowance = max(limit, MIN_HISTORY)
    if size_of(store.folder) - picture.held() <= allowance:
        return []
    current = {
        states.blob(state)
        for folder in picture.folders.values()
        for state in folder.states
    }
    steps = sorted(_steps(store))
    sizes = dict(store.rows("SELECT id, size FROM blobs"))
    uses = Counter(id for step in steps for id in step.blobs if id not in current)
    used = sum(sizes.get(id, 0) for id in uses) + ROW_BYTES * len(steps)
    cutoff = 0.0
    if used > allowance:
        excess = used - int(allowance * LOW_WATER)
        cutoff = _cutoff(steps, uses, sizes, excess, _needed_since(store))
    needed = current | {id for step in steps if step.time > cutoff for id in step.blobs}
    unneeded = sizes.keys() - needed
    _delete(store, cutoff, unneeded)
    if not cutoff:
        return []
    freed = sum(sizes[id] for id in unneeded)
    moment = time.strftime("%Y-%m-%d %H:%M", time.localtime(cutoff))
    return [
        f"Undo's store was full, so this workspace's history up to {moment} was "
        f"pruned ({_megabytes(freed)}). A larger undo_limit_mb keeps more."
    ]


def _steps(store: Store) -> Iterator[_Step]:
    query = """SELECT time, before, after FROM changes JOIN scans USING (scan)
               UNION ALL SELECT time, before, after FROM writes"""
    for when, before, after in store.rows(query):
        old, new = (states.blob(os.fsdecode(state or b"")) for state in (before, after))
        yield _Step(when, (old, new))


def _cutoff(
    steps: list[_Step],
    uses: Counter[str],
    sizes: dict[str, int],
    excess: int,
    needed_since: float,
) -> float:
    cutoff = 0.0
    for step in steps:
        if excess <= 0 or step.time >= needed_since:
            break
        cutoff = step.time
        excess -= ROW_BYTES
        for id in step.blobs:
            uses[id] -= 1
            if uses[id] == 0:
                excess -= sizes.get(id, 0)
    return cutoff


def _needed_since(store: Store) -> float:
    present = presence.open_sessions(store.folder)
    for id, since in store.rows("SELECT id, since FROM sessions ORDER BY since"):
        if id in present or _journal_is_open(store.state, id):
            return float(since)
    return time.time()


def _journal_is_open(state: Path, session: str) -> bool:
    return any(map(locks.is_held, state.glob(f"sessions/*/{session}.jsonl")))


def _delete(store: Store, cutoff: float, blobs: set[str]) -> None:
    """The latest scan stays, since numbering goes on from it."""
    query = "SELECT coalesce(max(scan), 0) FROM scans WHERE time <= ?"
    ((scan,),) = store.rows(query, cutoff)
    with store.transaction(durable=True) as database:
        database.execute("DELETE FROM changes WHERE scan <= ?", (scan,))
        database.execute("DELETE FROM calls WHERE scan < ?", (scan,))
        database.execute("DELETE FROM scans WHERE scan < ?", (scan,))
        database.execute("DELETE FROM writes WHERE time <= ?", (cutoff,))
        database.executemany("DELETE FROM blobs WHERE id = ?", zip(blobs))
    large = {id for (id,) in store.rows("SELECT id FROM blobs WHERE data IS NULL")}
    for file in (store.folder / "large").iterdir():
        if file.name not in large:
            file.unlink()
    store.shrink()


def _prune_others(state: Path, limit: int) -> list[str]:
    """Bounds the stores of all workspaces together, and the sessions' saved output."""
    notices = []
    for folder in _oldest_excess(state.glob("workspaces/*"), max(MIN_TOTAL, 5 * limit)):
        workspace = "a workspace"
        with suppress(OSError):
            workspace = os.fsdecode((folder / ROOT_FILE).read_bytes())
        shutil.rmtree(folder, ignore_errors=True)
        notices.append(
            f"Undo's stores were full, so the history of {workspace}, "
            "which was used longest ago, was pruned."
        )
    outputs = _oldest_excess(state.glob("store/*"), MAX_OUTPUT)
    for folder in outputs:
        shutil.rmtree(folder, ignore_errors=True)
    if outputs:
        sessions = count(len(outputs), "old session")
        notices.append(f"The saved output and snapshots of {sessions} were pruned.")
    return notices


def _oldest_excess(folders: Iterable[Path], bound: int) -> list[Path]:
    """The folders that must go for the rest to fit. One that is in use does not count."""
    sizes = {folder: size_of(folder) for folder in folders}
    if sum(sizes.values()) <= bound:
        return []
    closed = [each for each in sorted(sizes, key=_last_use) if not _is_in_use(each)]
    excess = sum(sizes[folder] for folder in closed) - bound
    oldest = []
    for folder in closed:
        if excess > 0:
            oldest.append(folder)
            excess -= sizes[folder]
    return oldest


def _is_in_use(folder: Path) -> bool:
    """`folder` is a workspace's store, or has one session's saved output."""
    if presence.open_sessions(folder):
        return True
    sessions = [folder.name]
    address = f"{(folder / NAME).as_uri()}?mode=rw"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as other:
        sessions += [id for (id,) in other.execute("SELECT id FROM sessions")]
    return any(_journal_is_open(folder.parent.parent, id) for id in sessions)


def _last_use(folder: Path) -> float:
    """Each session that uses a store makes files in its `calls`."""
    for path in (folder / "calls", folder):
        with suppress(OSError):
            return path.stat().st_mtime
    return 0


def _megabytes(size: int) -> str:
    return f"{size / (1 << 20):,.0f} MB"
