"""Which changes can be reversed now, without losing anybody's work."""

import os
import stat
from collections.abc import Mapping
from contextlib import closing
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
    theirs: dict[str, State] = field(default_factory=dict)  # what conflicts hold now


def choose(changes: Mapping[str, Change], looker: Looker) -> Choice:
    """Leaves the workspace as it is."""
    folders = sorted(path for path in changes if kind(changes[path].after) == "d")
    states_now = {}
    with closing(disk.Keys()) as keys:
        for path in folders:
            states_now[path] = looker.state(path)
            keys.open(disk.absolute(looker.root, path))
        return _choose(changes, looker, states_now)


def _choose(
    changes: Mapping[str, Change], looker: Looker, known: Mapping[str, State]
) -> Choice:
    choice = Choice()
    obstacles = _Obstacles(looker.root, choice.moves)
    lost = [path for path in changes if _is_lost(path, changes[path], looker)]
    spellings = {path.lower(): path for path in changes if not changes[path].before}
    for path in sorted(changes):
        before, after = changes[path]
        if kind(before) == "x":
            before = looker.held_form(path, before) or before
        if why := states.reason(before):
            choice.left[path] = why
            continue
        if kind(after) == "x" and before is None and lost:
            choice.left[path] = f"it may be all that is left of {lost[0]}"
            continue
        if kind(after) == "x":
            after = looker.held_form(path, after) or after
        insist = kind(changes[path].after) == "x"
        now = known.get(path) or looker.state(path, insist=insist)
        if now and after is None and _is_alias(looker.root, path, spellings):
            now = None
        if kind(after) == kind(now) == "x" and not (before and now == states.SPECIAL):
            choice.left[path] = states.reason(now)
        elif before and obstacles.block(path):
            choice.conflicts.add(path)
        elif _is_ours(now, before, after) or _is_torn(now, before, after, looker):
            choice.moves[path] = Change(now, before)
        else:
            choice.conflicts.add(path)
            choice.theirs[path] = now
    _spare_last_copies(changes, choice)
    return choice


def _is_lost(path: str, change: Change, looker: Looker) -> bool:
    before = change.before
    if kind(before) != "x" or before == states.SPECIAL:
        return False
    return looker.held_form(path, before) is None


def _is_alias(root: str, path: str, new_paths: Mapping[str, str]) -> bool:
    """Where letter case does not count, `a` still seems to exist after `mv a A`."""
    other = new_paths.get(path.lower())
    if other is None:
        return False
    one, two = (disk.lstat(disk.absolute(root, each)) for each in (path, other))
    return one is not None and two is not None and os.path.samestat(one, two)


def _is_torn(now: State, before: State, after: State, looker: Looker) -> bool:
    """An undo that wrote in place may have been killed before it cut off the tail."""
    if not (now and before and kind(now) == kind(before) == "f"):
        return False
    if states.mode(now) != states.mode(before):
        return False
    current, old, new = (looker.small_content(each) for each in (now, before, after))
    if current is None or old is None or new is None:
        return False
    return current == old + new[len(old) :]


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
        unexplained = staying - excused - choice.left.keys()
        if target is None and (path in excused or not unexplained):
            excused.add(path)
        else:
            choice.conflicts.add(path)
