"""Git's index, by its entries. `git status` rewrites the file without changing them."""

import hashlib
import os
import stat
import struct
from pathlib import Path
from typing import NamedTuple

from harness.undo import disk
from harness.undo.git import layout

_STAT_BYTES = 40
_EXTENDED = 0x4000


class Entry(NamedTuple):
    meaning: bytes  # mode, object id and flags
    raw: bytes  # all that comes before the name


# By path. A path in conflict has an entry for each stage.
Entries = dict[bytes, tuple[Entry, ...]]


class Index(NamedTuple):
    entries: Entries
    id_bytes: int = 20

    def meaning(self, path: bytes) -> list[bytes]:
        return [entry.meaning for entry in self.entries.get(path, ())]

    def differences(self, other: "Index") -> list[bytes]:
        paths = self.entries.keys() | other.entries.keys()
        return [path for path in paths if self.meaning(path) != other.meaning(path)]


def parse(data: bytes) -> Index | None:
    """None for a damaged index, and for a split one, whose entries are elsewhere."""
    if not data:
        return Index({})
    is_sha256 = hashlib.sha256(data[:-32]).digest() == data[-32:]
    id_bytes = 32 if is_sha256 else 20
    try:
        entries, end = _entries(data, id_bytes)
    except (ValueError, IndexError, struct.error):
        return None
    return None if data[end : end + 4] == b"link" else Index(entries, id_bytes)


def _entries(data: bytes, id_bytes: int) -> tuple[Entries, int]:
    magic, version, count = struct.unpack_from(">4sII", data)
    if magic != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("not an index")
    entries: Entries = {}
    start = 12
    path = b""
    for _ in range(count):
        at = start + _STAT_BYTES + id_bytes
        at += 4 if data[at] << 8 & _EXTENDED else 2
        raw = data[start:at]
        if version == 4:
            dropped, at = _varint(data, at)
            end = data.index(0, at)
            path = path[: len(path) - dropped] + data[at:end]
            start = end + 1
        else:
            end = data.index(0, at)
            path = data[at:end]
            start += (end - start + 8) & ~7
        entry = Entry(raw[24:28] + raw[_STAT_BYTES:], raw)
        entries[path] = (*entries.get(path, ()), entry)
    return entries, start


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = data[at] & 0x7F
    while data[at] & 0x80:
        at += 1
        value = (value + 1) << 7 | data[at] & 0x7F
    return value, at + 1


def encode(index: Index) -> bytes:
    """Without the caches that follow the entries, which git makes again."""
    rows = []
    for path in sorted(index.entries):
        for entry in index.entries[path]:
            row = entry.raw + path
            rows.append(row + bytes(8 - len(row) % 8))
    data = struct.pack(">4sII", b"DIRC", 3, len(rows)) + b"".join(rows)
    algorithm = "sha1" if index.id_bytes == 20 else "sha256"
    return data + hashlib.new(algorithm, data, usedforsecurity=False).digest()


class _Listing:
    """One index file's paths. Most questions are answered without parsing it."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._mentions: dict[bytes, bool] = {}
        self._folders: set[bytes] | None = None

    def has_folder(self, path: bytes) -> bool:
        name = path.rpartition(b"/")[2]
        if name not in self._mentions:
            abbreviated = self._data[4:8] == b"\0\0\0\4"
            self._mentions[name] = abbreviated or name + b"/" in self._data
        if not self._mentions[name]:
            return False
        if self._folders is None:
            index = parse(self._data)
            if index is None:
                return True  # holding too much is the safe mistake
            self._folders = _folders(index)
        return path in self._folders


def _folders(index: Index) -> set[bytes]:
    folders: set[bytes] = set()
    for path in index.entries:
        while (path := path.rpartition(b"/")[0]) and path not in folders:
            folders.add(path)
    return folders


class Tracked:
    """Which folders have tracked files. Paths are absolute."""

    def __init__(self) -> None:
        self._listings: dict[str, tuple[int, _Listing]] = {}
        self._tops: dict[str, str | None] = {}
        self._current: dict[str, _Listing] = {}

    def refresh(self) -> None:
        self._tops.clear()
        self._current.clear()

    def has_files_in(self, folder: str) -> bool:
        top = self._top(os.path.dirname(folder))
        if top is None:
            return False
        if top not in self._current:
            self._current[top] = self._listing(top)
        return self._current[top].has_folder(
            os.fsencode(folder[len(top) :].lstrip("/"))
        )

    def _top(self, folder: str) -> str | None:
        passed = []
        while folder not in self._tops:
            if os.access(f"{folder}/.git", os.F_OK):
                self._tops[folder] = folder
            elif folder == "/":
                self._tops[folder] = None
            else:
                passed.append(folder)
                folder = os.path.dirname(folder)
        self._tops.update(dict.fromkeys(passed, self._tops[folder]))
        return self._tops[folder]

    def _listing(self, top: str) -> _Listing:
        path = f"{layout.own(top)}/index"
        info = disk.lstat(path)
        if not (info and stat.S_ISREG(info.st_mode) and os.access(path, os.R_OK)):
            return _Listing(b"")
        signature = disk.signature(info)
        if top not in self._listings or self._listings[top][0] != signature:
            self._listings[top] = signature, _Listing(Path(path).read_bytes())
        return self._listings[top][1]
