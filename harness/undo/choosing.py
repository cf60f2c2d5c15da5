"""Which changes can be reversed now, without losing anybody's work."""

import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field

from harness.core.changes import Change, State
from harness.undo import disk, states
from harness.undo.looking import Looker
from harness.undo.placing import CACHES
from harness.undo.states import kind, same

_EMPTY = states.blob_id(b"")


@dataclass
class Choice:
    # From what is at a path now to what should be.
    moves: dict[str, Change] = field(default_factory=dict)
    conflicts: set[str] = field(default_factory=set)
    left: dict[str, str] = field(default_factory=dict)  # with the reason


def choose(changes: Mapping[str, Change], looker: Looker) -> Choice:
    """Touches nothing in the workspace."""
    choice = Choice()
    obstacles = _Obstacles(looker.root, choice.moves)
    lost = [path for path, change in changes.items() if _is_lost(change)]
    for path in sorted(changes):
        before, after = changes[path]
        if why := states.reason(before):
            choice.left[path] = why
            continue
        if kind(after) == "x" and before is None and lost:
            choice.left[path] = f"it may be all that is left of {lost[0]}"
            continue
        unheld = kind(after) == "x" and looker.still_is(path, after)
        now = looker.state(path, past_limit=unheld)
        if unheld and kind(now) == "f":
            after = now
        if kind(after) == "x" and (unheld or now == after or kind(now) == "d"):
            choice.left[path] = states.reason(after)
        elif _is_ours(now, before, after) and not (before and obstacles.block(path)):
            choice.moves[path] = Change(now, before)
        else:
            choice.conflicts.add(path)
    _spare_last_copies(changes, choice)
    return choice


def _is_lost(change: Change) -> bool:
    before, after = change
    return kind(before) == "x" and before != states.SPECIAL and kind(after) != "d"


def _is_ours(now: State, before: State, after: State) -> bool:
    """Whether `now` is what the agent left, or what a killed undo passes through."""
    if same(now, after) or same(now, before):
        return True
    if now and after and kind(now) == kind(after) == "d":
        return states.mode(now) == states.mode(after) | 0o700
    if kind(now) == kind(before) == "d":
        return True
    return now is None and (kind(before) != kind(after) or kind(before) == "l")


class _Obstacles:
    """Finds a file or link that will stay where one of a path's folders was."""

    def __init__(self, root: str, moves: Mapping[str, Change]) -> None:
        self._root = root
        self._moves = moves
        self._blocked: dict[str, bool] = {}

    def block(self, path: str) -> bool:
        folder = path.rpartition("/")[0]
        if folder not in self._blocked:
            self._blocked[folder] = any(map(self._stays, disk.parents(path)))
        return self._blocked[folder]

    def _stays(self, path: str) -> bool:
        if path in self._moves:
            return kind(self._moves[path].after) != "d"
        info = disk.lstat(disk.absolute(self._root, path))
        return info is not None and not stat.S_ISDIR(info.st_mode)


def _spare_last_copies(changes: Mapping[str, Change], choice: Choice) -> None:
    """A moved file stays where it is if its old place is taken."""
    stuck = {states.blob(changes[path].before) for path in choice.conflicts}
    stuck -= {"", _EMPTY}
    for path, (now, target) in list(choice.moves.items()):
        if stuck and target is None and states.blob(now) in stuck:
            del choice.moves[path]
            choice.conflicts.add(path)


def spare_full_folders(choice: Choice, root: str, excused: set[str]) -> None:
    """A new folder stays if something stays in it.

    That is no conflict if all that stays is `excused`: kept, or named already.
    """
    going = [
        path
        for path, (now, target) in choice.moves.items()
        if kind(now) == "d" and kind(target) != "d"
    ]
    for path in sorted(going, key=len, reverse=True):
        try:
            names = set(os.listdir(disk.absolute(root, path))) - CACHES
        except OSError:
            continue
        staying = {f"{path}/{name}" for name in names} - choice.moves.keys()
        if not staying:
            continue
        target = choice.moves.pop(path).after
        if target is None and all(
            each in excused or each in choice.left for each in staying
        ):
            excused.add(path)
        else:
            choice.conflicts.add(path)
