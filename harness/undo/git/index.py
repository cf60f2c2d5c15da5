"""Git's index, by its entries. `git status` rewrites the file without changing them."""

import hashlib
import os
import struct

from harness.util.gitindex import SHA1_SIZE, SHA256_SIZE, Entry, parse_index

# By path. A path in conflict has an entry for each stage.
Entries = dict[str, tuple[Entry, ...]]


def parse(data: bytes, git_folder: str) -> Entries | None:
    """None if it is damaged."""
    if not data:
        return {}
    is_sha256 = hashlib.sha256(data[:-SHA256_SIZE]).digest() == data[-SHA256_SIZE:]
    try:
        listed = parse_index(data, git_folder, SHA256_SIZE if is_sha256 else SHA1_SIZE)
    except (ValueError, OSError):
        return None
    entries: Entries = {}
    for entry in listed:
        entries[entry.path] = (*entries.get(entry.path, ()), entry)
    return entries


def differences(one: Entries, other: Entries) -> list[str]:
    return [path for path in one | other if one.get(path) != other.get(path)]


def encode(entries: Entries) -> bytes:
    """Without the cached times and trees, which git works out again."""
    listed = [
        each for path in sorted(entries, key=os.fsencode) for each in entries[path]
    ]
    if not listed:
        return b""
    data = struct.pack(">4sII", b"DIRC", 3, len(listed)) + b"".join(map(_row, listed))
    if any(entry.path.endswith("/") for entry in listed):
        data += b"sdir\0\0\0\0"  # a sparse index must say that it has folders
    algorithm = "sha1" if len(listed[0].blob) == 2 * SHA1_SIZE else "sha256"
    return data + hashlib.new(algorithm, data, usedforsecurity=False).digest()


def _row(entry: Entry) -> bytes:
    name = os.fsencode(entry.path)
    more = entry.skip_worktree << 14 | entry.intent_to_add << 13
    flags = entry.assume_valid << 15 | bool(more) << 14 | entry.stage << 12
    row = struct.pack(">24xI12x", entry.mode) + bytes.fromhex(entry.blob)
    row += struct.pack(">H", flags | min(len(name), 0xFFF))
    if more:
        row += struct.pack(">H", more)
    row += name
    return row + bytes(8 - len(row) % 8)
