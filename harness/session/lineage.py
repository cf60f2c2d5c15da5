"""Which of a turn's new files may be all that is left of something that undo cannot bring back.

After `tar cf backup.tar data; rm -r data`, deleting the archive would leave neither.
"""

import os

from harness.session.states import Change, Changes, State, blob, blob_id, kind

Call = tuple[Changes, list[str]]  # what it changed, and the paths that its command named other than to delete them


def _stem(path: str) -> str:
    return os.path.basename(path).lstrip(".").partition(".")[0]


def _overlap(one: str, other: str) -> bool:
    return "." in (one, other) or f"{one}/".startswith(other + "/") or f"{other}/".startswith(one + "/")


def _content(state: State) -> str:
    return blob(state) or state or ""


def _makings(calls: list[Call]) -> list[tuple[set[str], set[str]]]:
    """Each call's new files, and what they may have been made from, also by way of earlier new files."""
    makings: list[tuple[set[str], set[str]]] = []
    for call, used in calls:
        made = {
            path for path, (before, after) in call.items() if kind(before) in ("", "x") and kind(after) in ("f", "x")
        }
        signs = {sign for path in made for sign in (_stem(path), _content(call[path].after))}
        # A script names nothing, but what it renames or packs keeps its content or the stem of its name.
        gone = (path for path, (before, after) in call.items() if not after and {_stem(path), _content(before)} & signs)
        if made and (sources := {*used, *gone}):
            starts = tuple(source + "/" for source in sources)
            for files, theirs in makings:
                if any((file + "/").startswith(starts) for file in files):
                    sources |= theirs
            makings.append((made, sources))
    return makings


def reversible(changes: Changes, calls: list[Call]) -> Changes:
    """The turn's `changes`, with such files marked as not covered, so that undo leaves them."""
    lost = [path for path, (before, after) in changes.items() if kind(before) == "x" and after is None]
    marked, safe = dict(changes), {"", blob_id(b""), *(blob(change.before) for change in changes.values())}
    for files, sources in _makings(calls) if lost else ():
        if old := next((path for path in lost for source in sources if _overlap(path, source)), ""):
            for path in files & changes.keys():
                before, after = changes[path]
                if before is None and blob(after) not in safe:
                    marked[path] = Change(f"x:it may be all that is left of {old.replace(':', ' ')}", after)
    return marked
