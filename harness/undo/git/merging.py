"""The index and the stash are lists. Undo takes back its own entries and no others."""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

from harness.undo.git import index

Step = tuple[bytes, bytes]  # a file's content before and after a call; b"" if absent


class Merged(NamedTuple):
    data: bytes
    changed: bool  # in its entries
    conflict: bool


def unstage(now: bytes, steps: Sequence[Step], git_folder: str) -> Merged:
    """The index without the steps, which are given oldest first."""
    parse = cache(partial(index.parse, git_folder=git_folder))
    data = now
    conflict = False
    for before, after in reversed(steps):
        old, new, current = parse(before), parse(after), parse(data)
        if data == after or (current is not None and current == new != old):
            data = before
        elif old is None or new is None or current is None:
            conflict |= data != before
        else:
            staged = index.differences(old, new)
            ours = [path for path in staged if current.get(path) == new.get(path)]
            conflict |= any(
                current.get(path) not in (old.get(path), new.get(path))
                for path in staged
            )
            if ours:
                data = index.encode(
                    current | {path: old.get(path, ()) for path in ours}
                )
    return Merged(data, parse(data) != parse(now), conflict)


def unstash(now: bytes, steps: Sequence[Step]) -> bytes:
    """The stash's log without the steps. Each row is an entry, the newest last."""
    data = now
    for before, after in reversed(steps):
        if data == after:
            data = before
            continue
        old, new, current = _entries(before), _entries(after), _entries(data)
        back = {id: row for id, row in old.items() if id in current or id not in new}
        theirs = {id: row for id, row in current.items() if id not in old | new}
        data = _log(back | theirs)
    return data


def joined(log: bytes, other: bytes) -> bytes:
    """The stash's log, with the entries on top that only `other` has."""
    entries = _entries(log)
    more = _entries(other)
    return log if more.keys() <= entries.keys() else _log(entries | more)


def newest_stash(log: bytes) -> str | None:
    ids = list(_entries(log))
    return ids[-1].decode(errors="replace") if ids else None


def _entries(log: bytes) -> dict[bytes, bytes]:
    rows = (row.split(b" ", 2) for row in log.split(b"\n"))
    return {row[1]: row[2] for row in rows if len(row) == 3}


def _log(entries: dict[bytes, bytes]) -> bytes:
    rows = []
    previous = b""
    for id, rest in entries.items():
        rows.append(b"%b %b %b\n" % (previous or b"0" * len(id), id, rest))
        previous = id
    return b"".join(rows)
