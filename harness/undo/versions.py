"""Every version of one file that undo has seen, and bringing one back."""

import time
from typing import NamedTuple

from harness.core.changes import Change, State, Version
from harness.core.errors import UndoError
from harness.undo import placing, states
from harness.undo.log import Log
from harness.undo.looking import Looker
from harness.undo.states import kind
from harness.undo.store import Store


class Kept(NamedTuple):
    version: Version
    state: str


def _content(state: State) -> State:
    return states.blob(state) or state


def listing(store: Store, path: str, pictured: State, now: State) -> list[Kept]:
    """Newest first. A content that came back counts from its latest appearance."""
    seen: dict[State, tuple[float, str]] = {}

    def see(state: State, when: float) -> None:
        if state and kind(state) in ("f", "l"):
            seen.pop(_content(state), None)
            seen[_content(state)] = when, state

    history = Log(store).history(path)
    if not any(scanned for _, _, scanned in history):
        first = store.rows("SELECT min(time) FROM scans")[0][0]
        see(pictured, first or time.time())
    for when, (before, after), scanned in history:
        # A scan's `before` is from the scan before it, so writes may be newer.
        if not scanned or _content(before) not in seen:
            see(before, when)
        see(after, when)
    kept: list[Kept] = []
    for when, state in reversed(seen.values()):
        size = store.size(states.blob(state)) if kind(state) == "f" else len(state) - 2
        if size is not None:
            current = _content(state) == _content(now)
            kept.append(Kept(Version(len(kept) + 1, when, size, current), state))
    return kept


def pick(path: str, kept: list[Kept], number: int | None) -> Kept:
    if number is None:
        for each in kept:
            if not each.version.current:
                return each
        raise UndoError(f"{path} already holds the only version that is kept.")
    if not 1 <= number <= len(kept):
        raise UndoError(f"{path} has no version {number}. The oldest is {len(kept)}.")
    return kept[number - 1]


def bring_back(store: Store, looker: Looker, path: str, state: str) -> None:
    now = looker.state(path, insist=True)
    looker.flush()
    if why := states.reason(now):
        raise UndoError(f"What {path} holds now could not be kept: {why}.")
    _place(store, {path: Change(now, state)})


def refill(store: Store, looker: Looker, folder: str, number: int | None) -> Version:
    """Undoes the latest deletion in a folder. It overwrites nothing."""
    for when, deleted in Log(store).deletions(folder):
        moves = {
            path: Change(None, state)
            for path, state in deleted.items()
            if kind(state) != "x" and looker.state(path) is None
        }
        if moves and number is not None:
            raise UndoError(f"{folder} is a folder, and only files have versions.")
        if moves:
            _place(store, moves)
            sizes = (store.size(states.blob(move.after)) for move in moves.values())
            return Version(1, when, sum(filter(None, sizes)), current=False)
    if kind(looker.state(folder)) == "d":
        raise UndoError(f"{folder} is a folder, and nothing that it lost is kept.")
    raise UndoError(f"No version of {folder} is kept.")


def _place(store: Store, moves: dict[str, Change]) -> None:
    placing.require(store, moves)
    Log(store).announce(moves)
    for path, error in placing.Placing(store, moves).run().items():
        raise UndoError(f"{path} cannot be restored: {error.strerror}.")
