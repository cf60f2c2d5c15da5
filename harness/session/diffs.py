"""What turns changed, for people to read."""

from collections.abc import Callable

from harness import diffing, text
from harness.events import FileStat
from harness.session import states
from harness.session.history import Turn
from harness.session.snapshots import Snapshots
from harness.session.states import Change, Changes, State, kind, same

COUNTED_FILES = 200
DIFF_BYTES = 1 << 20


def files(turns: list[Turn]) -> Changes:
    """The net change of the turns to everything but plain folders."""
    net: Changes = {}
    for turn in turns:
        for path, change in turn.changes.items():
            net[path] = Change(net.get(path, change).before, change.after)
    return {p: c for p, c in sorted(net.items()) if not same(*c) and not {*map(kind, c)} <= {"d", ""}}


def _text(state: State, snapshots: Snapshots) -> str | None:
    if kind(state) in ("", "d"):
        return ""
    if state and kind(state) == "l":
        return f"link to {state[2:]}\n"
    data = snapshots.content(state)
    return None if data is None or len(data) > DIFF_BYTES or b"\0" in data else data.decode(errors="replace")


def _diff(path: str, change: Change, snapshots: Snapshots) -> str | None:
    before, after = (_text(state, snapshots) for state in change)
    return None if before is None or after is None else diffing.unified(before, after, path)


def stats(changes: Changes, snapshots: Snapshots) -> list[FileStat]:
    rows: list[FileStat] = []
    for path, change in changes.items():
        diff = _diff(path, change, snapshots) if len(rows) < COUNTED_FILES else None
        signs = [line[:1] for line in (diff or "").split("\n")[2:]]
        rows.append({
            "path": text.whole(path),
            "change": "created" if change.before is None else "deleted" if change.after is None else "modified",
            "added": None if diff is None else signs.count("+"),
            "removed": None if diff is None else signs.count("-"),
        })  # fmt: skip
    return rows


def unified(changes: Changes, snapshots: Snapshots, hides: Callable[[str], bool]) -> str:
    parts = []
    for path, change in changes.items():
        before, after = change
        if hides(f"{snapshots.root}/{path}"):
            parts.append(f"{path}: changed (protected, so not shown)")
        elif diff := _diff(path, change, snapshots):
            parts.append(diff)
        elif before and after and states.blob(before) and states.blob(before) == states.blob(after):
            parts.append(f"{path}: mode {states.mode(before):o} to {states.mode(after):o}")
        else:
            parts.append(f"{path}: {'created' if before is None else 'deleted' if after is None else 'changed'}")
    return "\n".join(parts)
