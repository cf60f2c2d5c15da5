"""Every change that a scan saw or a session announced, and whose it may be."""

import os
import sqlite3
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from harness.core.changes import Change, State
from harness.undo.picture import Picture
from harness.undo.store import Store

WRITE = "write"  # the claim of a session that announced exactly this change


class Row(NamedTuple):
    path: str
    change: Change
    claims: str  # with spaces between: the calls that were running, or WRITE


class Call(NamedTuple):
    scan: int  # the scan that it started from, which is also its number
    owner: str
    started: int
    last_scan: int | None  # the first scan after its end


def _encode(state: State) -> bytes | None:
    return None if state is None else os.fsencode(state)


def _decode(state: bytes | None) -> State:
    return None if state is None else os.fsdecode(state)


def add_scan(database: sqlite3.Connection, scan: int, rows: Iterable[Row]) -> None:
    database.execute("INSERT INTO scans VALUES (?, ?)", (scan, time.time()))
    values = (
        (scan, os.fsencode(path), _encode(before), _encode(after), claims)
        for path, (before, after), claims in rows
    )
    database.executemany("INSERT INTO changes VALUES (?, ?, ?, ?, ?)", values)


class Log:
    def __init__(self, store: Store) -> None:
        self._store = store

    def latest(self) -> int:
        return int(self._store.rows("SELECT coalesce(max(scan), 0) FROM scans")[0][0])

    def rows(self, after: int, until: int) -> list[Row]:
        """What the scans in that range found, oldest first."""
        query = """SELECT path, before, after, claims FROM changes
                   WHERE scan > ? AND scan <= ? ORDER BY scan, path"""
        return [
            Row(os.fsdecode(path), Change(_decode(old), _decode(new)), claims)
            for path, old, new, claims in self._store.rows(query, after, until)
        ]

    def deletions(
        self, folder: str, after: int = 0
    ) -> list[tuple[float, dict[str, str]]]:
        """What each scan found deleted at or below `folder`, with its time, newest first."""
        query = """SELECT time, path, before FROM changes JOIN scans USING (scan)
                   WHERE scan > ? AND after IS NULL
                   AND (path = ? OR path > ? AND path < ?) ORDER BY scan DESC"""
        key = os.fsencode(folder)
        bounds = (b"", b"\xff") if folder == "." else (key + b"/", key + b"0")
        found: dict[float, dict[str, str]] = {}
        for when, path, before in self._store.rows(query, after, key, *bounds):
            found.setdefault(when, {})[os.fsdecode(path)] = os.fsdecode(before)
        return list(found.items())

    def state_at(self, path: str, scan: int, picture: Picture) -> State:
        query = """SELECT before FROM changes
                   WHERE scan IN (SELECT scan FROM scans WHERE scan > ?) AND path = ?
                   ORDER BY scan LIMIT 1"""
        for (before,) in self._store.rows(query, scan, os.fsencode(path)):
            return _decode(before)
        return picture.state(path)

    def announce(self, changes: Mapping[str, Change]) -> None:
        """Tells of changes before they are made, so that no call is blamed for them.

        One from an unheld state to a held one says that both are the same version.
        """
        if not changes:
            return
        with self._store.transaction(durable=True) as database:
            stamp = (self.latest(), time.time())
            values = (
                (*stamp, os.fsencode(path), _encode(before), _encode(after))
                for path, (before, after) in changes.items()
            )
            database.executemany("INSERT INTO writes VALUES (?, ?, ?, ?, ?)", values)

    def announced(self, since: int) -> dict[str, State]:
        query = "SELECT path, after FROM writes WHERE scan >= ? ORDER BY rowid"
        rows = self._store.rows(query, since)
        return {os.fsdecode(path): _decode(after) for path, after in rows}

    def held_forms(self) -> dict[tuple[str, State], State]:
        """The unheld versions that were copied after all, by path and unheld state."""
        query = """SELECT path, before, after FROM writes
                   WHERE CAST(before AS TEXT) GLOB 'x:*'"""
        return {
            (os.fsdecode(path), _decode(before)): _decode(after)
            for path, before, after in self._store.rows(query)
        }

    def history(self, path: str) -> list[tuple[float, Change, bool]]:
        """A path's changes, oldest first: the time, the change, and if it was a scan's."""
        query = """SELECT time, before, after, 1 FROM scans CROSS JOIN changes
                   USING (scan) WHERE path = ?
                   UNION ALL SELECT time, before, after, 0 FROM writes WHERE path = ?
                   ORDER BY 1"""
        key = os.fsencode(path)
        return [
            (when, Change(_decode(before), _decode(after)), bool(scanned))
            for when, before, after, scanned in self._store.rows(query, key, key)
        ]

    def call(self, scan: int) -> Call | None:
        rows = self._store.rows("SELECT * FROM calls WHERE scan = ?", scan)
        return Call(*rows[0]) if rows else None

    def open_calls(self) -> list[Call]:
        rows = self._store.rows("SELECT * FROM calls WHERE last_scan IS NULL")
        return [Call(*row) for row in rows]
