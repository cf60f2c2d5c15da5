"""Which of a turn's new files may be all that is left of something that undo cannot bring back.

After `tar cf backup.tar data; rm -r data`, deleting the archive would leave neither.
"""

import os
from typing import NamedTuple

from harness.session.states import MOVED_IN, Change, Changes, State, blob, blob_id, kind


class Call(NamedTuple):
    changes: Changes
    used: list[str]  # the paths that its command named and may have copied
    deletes: list[str]  # what it set out to delete beyond undo


def _stem(path: str) -> str:
    return os.path.basename(path).lstrip(".").partition(".")[0]


def _overlap(one: str, other: str) -> bool:
    return (
        "." in (one, other)
        or f"{one}/".startswith(other + "/")
        or f"{other}/".startswith(one + "/")
    )


def _content(state: State) -> str:
    return blob(state) or state or ""


def _makings(calls: list[Call]) -> list[tuple[set[str], set[str]]]:
    """Each call's new files, and what they may have been made from, also by way of earlier new files."""
    makings: list[tuple[set[str], set[str]]] = []
    for call, used, _ in calls:
        made = {
            path
            for path, (before, after) in call.items()
            if kind(before) in ("", "x") and kind(after) in ("f", "x")
        }
        signs = {
            sign for path in made for sign in (_stem(path), _content(call[path].after))
        }
        # A script names nothing, but what it renames or packs keeps its content or the stem of its name.
        gone = (
            path
            for path, (before, after) in call.items()
            if not after and {_stem(path), _content(before)} & signs
        )
        if made and (sources := {*used, *gone}):
            starts = tuple(source + "/" for source in sources)
            for files, theirs in makings:
                if any((file + "/").startswith(starts) for file in files):
                    sources |= theirs
            makings.append((made, sources))
    return makings


def _lost(calls: list[Call]) -> list[str]:
    """What was there, uncovered, and was destroyed, even if something has its name again."""
    first: dict[str, State] = {}
    lost = []
    for call in calls:
        for path, (before, after) in call.changes.items():
            replaced = kind(before) == "x" != kind(after) and before != MOVED_IN
            if kind(first.setdefault(path, before)) == "x" and (
                after is None or replaced
            ):
                lost.append(path)
        lost += (path for path in call.deletes if first.get(path, "x") is not None)
    return list(dict.fromkeys(lost))


def reversible(changes: Changes, calls: list[Call]) -> Changes:
    """The turn's `changes`, with such files marked as not covered, so that undo leaves them."""
    if not (lost := _lost(calls)):
        return changes
    names = {os.path.basename(path): path for path in lost}
    heirs = {
        path: names.get(
            os.path.splitext(os.path.basename(path).replace(".tar.", "."))[0], ""
        )
        for path in changes
    }
    for files, sources in _makings(calls):
        if old := next(
            (path for path in lost for source in sources if _overlap(path, source)), ""
        ):
            heirs |= dict.fromkeys(files, old)
    safe = {"", blob_id(b""), *(blob(change.before) for change in changes.values())}
    return changes | {
        path: Change(
            f"x:it may be all that is left of {heirs[path].replace(':', ' ')}", after
        )
        for path, (before, after) in changes.items()
        if heirs[path] and before is None and blob(after) not in safe
    }
