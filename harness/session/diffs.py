"""What turns changed, for people to read."""

import time
from collections.abc import Callable

from harness.core.events import FileStat
from harness.session import states
from harness.session.history import Turn
from harness.session.snapshots import Snapshots
from harness.session.states import Change, Changes, State, kind, same
from harness.util import diffing, text

COUNTED_FILES = 200
COUNTING_SECONDS = 2  # the summary waits for this, also after Ctrl+C
DIFF_BYTES = 1 << 20


def _shown(change: Change) -> bool:
    return not same(*change) and not {*map(kind, change)} <= {"d", ""}


def stretches(turns: list[Turn]) -> list[tuple[str, Change]]:
    """The net change of the turns to everything but plain folders. A user's edit in between splits a file's."""
    net: dict[str, list[Change]] = {}
    for turn in turns:
        for path, (before, after) in turn.changes.items():
            earlier = net.setdefault(path, [])
            earlier.append(
                Change(
                    earlier.pop().before
                    if earlier and same(earlier[-1].after, before)
                    else before,
                    after,
                )
            )
    return [
        (path, change) for path in sorted(net) for change in net[path] if _shown(change)
    ]


def files(turns: list[Turn]) -> Changes:
    """Each file that the turns changed, with its latest stretch."""
    return dict(stretches(turns))


def _text(state: State, snapshots: Snapshots) -> str | None:
    if kind(state) in ("", "d"):
        return ""
    if state and kind(state) == "l":
        return f"link to {state[2:]}\n"
    data = snapshots.content(state)
    return (
        None
        if data is None or len(data) > DIFF_BYTES or b"\0" in data
        else data.decode(errors="replace")
    )


def _diff(path: str, change: Change, snapshots: Snapshots) -> str | None:
    before, after = (_text(state, snapshots) for state in change)
    return (
        None
        if before is None or after is None
        else diffing.unified(before, after, path)
    )


def stats(changes: Changes, snapshots: Snapshots) -> list[FileStat]:
    rows: list[FileStat] = []
    deadline = time.monotonic() + COUNTING_SECONDS
    for path, change in changes.items():
        diff = (
            _diff(path, change, snapshots)
            if len(rows) < COUNTED_FILES and time.monotonic() < deadline
            else None
        )
        signs = [line[:1] for line in (diff or "").split("\n")[2:]]
        rows.append(
            {
                "path": text.whole(path),
                "change": "created"
                if change.before is None
                else "deleted"
                if change.after is None
                else "modified",
                "added": None if diff is None else signs.count("+"),
                "removed": None if diff is None else signs.count("-"),
            }
        )
    return rows


def unified(
    turns: list[Turn], snapshots: Snapshots, hides: Callable[[str], bool]
) -> str:
    parts = []
    for path, change in stretches(turns):
        before, after = change
        if (
            before
            and after
            and kind(before) == kind(after) == "f"
            and states.mode(before) != states.mode(after)
        ):
            parts.append(
                f"{path}: mode {states.mode(before):o} to {states.mode(after):o}"
            )
            if states.blob(before) == states.blob(after):
                continue
        if hides(f"{snapshots.root}/{path}"):
            parts.append(f"{path}: changed (protected, so not shown)")
        else:
            verb = (
                "created"
                if before is None
                else "deleted"
                if after is None
                else "changed"
            )
            parts.append(_diff(path, change, snapshots) or f"{path}: {verb}")
    return "\n".join(parts)
