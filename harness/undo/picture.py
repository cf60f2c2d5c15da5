"""The workspace as the last scan saw it, whichever session made that scan."""

import os
import sqlite3
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from harness.core.changes import State
from harness.safety.secrets import is_env_file, may_name_env_file
from harness.undo import disk
from harness.undo.states import REBUILDABLE, SPECIAL
from harness.undo.store import Store

UNTRUSTED = 0  # in place of a signature: look again next time


@dataclass
class Folder:
    """The lists run in step, sorted by name. An entry that is left out has state ""."""

    stamp: int = UNTRUSTED  # the folder's own signature, which vouches for `names`
    held: int = 0  # bytes of the files directly in it
    names: list[str] = field(default_factory=list)
    signatures: list[int] = field(default_factory=list)
    states: list[str] = field(default_factory=list)

    @cached_property
    def others(self) -> dict[str, str]:
        """The entries that are not held files. Read it only once the folder is final."""
        entries = zip(self.names, self.states, strict=True)
        return {name: state for name, state in entries if state[:1] != "f"}

    @cached_property
    def unheld(self) -> list[str]:
        return [
            name
            for name, state in self.others.items()
            if state[:1] == "x" and state not in (REBUILDABLE, SPECIAL)
        ]

    @cached_property
    def env_files(self) -> list[str]:
        if not may_name_env_file("/".join(self.names)):
            return []
        files = (name for name in self.names if self.others.get(name, "")[:1] != "d")
        return list(filter(is_env_file, files))

    def place(self, name: str) -> int | None:
        at = bisect_left(self.names, name)
        return at if self.names[at : at + 1] == [name] else None

    def entries(self) -> dict[str, str]:
        return dict(zip(self.names, self.states, strict=True))


# By prefix, such as "" or "src/". None stands for a folder that is gone.
Updates = Mapping[str, Folder | None]


class Picture:
    def __init__(self, store: Store) -> None:
        self.folders: dict[str, Folder] = {}
        self.scan = 0
        self._store = store
        self._generation = 0

    def refresh(self) -> None:
        """Catches up with other sessions' scans. The caller holds the scan lock."""
        if self._generation != self._store.generation:
            self.folders = {}
            self.scan = 0
            self._generation = self._store.generation
        ((latest,),) = self._store.rows("SELECT coalesce(max(scan), 0) FROM scans")
        if latest == self.scan:
            return
        query = """SELECT prefix, stamp, held, names, signatures, states
                   FROM folders WHERE scan > ?"""
        rows = self._store.rows(query, self.scan)
        folders = self.folders | {
            os.fsdecode(row[0]): _decode(*row[1:]) for row in rows
        }
        present = self._store.rows("SELECT prefix FROM folders")
        prefixes = (os.fsdecode(prefix) for (prefix,) in present)
        self.folders = {prefix: folders[prefix] for prefix in prefixes}
        self.scan = latest

    def save(self, database: sqlite3.Connection, updates: Updates, scan: int) -> None:
        for prefix, folder in updates.items():
            key = os.fsencode(prefix)
            if folder is None:
                database.execute("DELETE FROM folders WHERE prefix = ?", (key,))
            else:
                row = (key, scan, *_encode(folder))
                database.execute("REPLACE INTO folders VALUES (?,?,?,?,?,?,?)", row)

    def apply(self, updates: Updates, scan: int) -> None:
        merged = {**self.folders, **updates}
        self.folders = {prefix: each for prefix, each in merged.items() if each}
        self.scan = scan

    def state(self, path: str, info: os.stat_result | None = None) -> State:
        """With `info`, only if the file is known not to have changed since."""
        if self._generation != self._store.generation:
            return None  # its contents went with a store that was deleted
        parent, slash, name = path.rpartition("/")
        folder = self.folders.get(parent + slash)
        at = folder.place(name) if folder else None
        if folder is None or at is None:
            return None
        if info and folder.signatures[at] != disk.signature(info):
            return None
        return folder.states[at] or None

    def below(self, prefix: str) -> Iterator[str]:
        """The prefix of a folder, and those of all the folders in it."""
        queue = [prefix]
        for each in queue:
            if folder := self.folders.get(each):
                yield each
                queue += (f"{each}{name}/" for name in folder.others)

    def held(self) -> int:
        return sum(folder.held for folder in self.folders.values())


def _encode(folder: Folder) -> tuple[int, int, bytes, bytes, bytes]:
    return (
        folder.stamp,
        folder.held,
        os.fsencode("\0".join(folder.names)),
        array("q", folder.signatures).tobytes(),
        os.fsencode("\0".join(folder.states)),
    )


def _decode(
    stamp: int, held: int, names: bytes, signatures: bytes, states: bytes
) -> Folder:
    if not names:
        return Folder(stamp)
    return Folder(
        stamp,
        held,
        os.fsdecode(names).split("\0"),
        array("q", signatures).tolist(),
        os.fsdecode(states).split("\0"),
    )
