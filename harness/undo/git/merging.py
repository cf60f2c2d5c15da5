"""The index and the stash are lists. Undo takes back its own entries and no others."""

from collections.abc import Sequence
from typing import NamedTuple

from harness.undo.git import index
from harness.undo.git.index import Index

Step = tuple[bytes, bytes]  # a file's content before and after a call; b"" if absent


class Merged(NamedTuple):
    data: bytes
    changed: bool
    conflict: bool


def unstage(now: bytes, steps: Sequence[Step]) -> Merged:
    """The index without the steps, which are given oldest first."""
    data = now
    conflict = False
    changed = False
    for before, after in reversed(steps):
        merged = _unstage(data, before, after)
        data = merged.data
        conflict |= merged.conflict
        changed |= merged.changed
    return Merged(data, changed, conflict)


def _unstage(now: bytes, before: bytes, after: bytes) -> Merged:
    old, new = index.parse(before), index.parse(after)
    current = new if now == after else index.parse(now)
    if old is None or new is None or current is None:
        if now == after:
            return Merged(before, True, False)
        return Merged(now, False, now != before)
    staged = old.differences(new)
    if not staged and after:
        return Merged(now, False, False)
    if now == after or not current.differences(new):
        return Merged(before, True, False)
    ours = [path for path in staged if current.meaning(path) == new.meaning(path)]
    conflict = any(
        current.meaning(path) not in (old.meaning(path), new.meaning(path))
        for path in staged
    )
    if not ours:
        return Merged(now, False, conflict)
    entries = current.entries | {path: old.entries.get(path, ()) for path in ours}
    return Merged(index.encode(Index(entries, current.id_bytes)), True, conflict)


def unstash(now: bytes, steps: Sequence[Step]) -> bytes:
    """The stash's log without the steps. Each row is an entry, the newest last."""
    rows = _rows(now)
    for before, after in reversed(steps):
        old, new = _rows(before), _rows(after)
        back = {id: row for id, row in old.items() if id in rows or id not in new}
        theirs = {id: row for id, row in rows.items() if id not in old | new}
        rows = back | theirs
    log = []
    previous = b""
    for id, row in rows.items():
        log.append(b"%b %b %b\n" % (previous or b"0" * len(id), id, row))
        previous = id
    return b"".join(log)


def newest_stash(log: bytes) -> str | None:
    ids = list(_rows(log))
    return ids[-1].decode(errors="replace") if ids else None


def same_stash(one: bytes, other: bytes) -> bool:
    return list(_rows(one)) == list(_rows(other))


def _rows(log: bytes) -> dict[bytes, bytes]:
    fields = (row.split(b" ", 2) for row in log.split(b"\n"))
    return {row[1]: row[2] for row in fields if len(row) == 3}
