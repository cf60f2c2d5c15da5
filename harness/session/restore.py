"""Moving paths back to an earlier state, without ever losing the user's work."""

import errno
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePath

from harness.core.errors import UndoError
from harness.session import states
from harness.session.snapshots import Snapshots
from harness.session.states import Change, Changes, State, kind, same
from harness.util import atomic
from harness.util.workspace import CACHES, rebuildable


@dataclass
class UndoResult:
    """What an undo or redo did. Paths are relative to the workspace."""

    prompt: str
    restored: list[str] = field(default_factory=list)
    conflicts: list[str] = field(
        default_factory=list
    )  # changed by somebody else, whose change stays
    not_restored: dict[str, str] = field(
        default_factory=dict
    )  # with the reason for each
    notes: list[str] = field(default_factory=list)


def select(changes: Changes, snapshots: Snapshots, result: UndoResult) -> Changes:
    """The changes that can be reversed now. The rest are named in `result`. Touches nothing."""
    chosen: Changes = {}
    root = snapshots.root
    for path, (before, after) in sorted(changes.items()):
        if reason := next(
            (
                state.split(":")[1]
                for state in (before, after)
                if state and state[0] == "x"
            ),
            "",
        ):
            result.not_restored[path] = reason
        elif _ours(states.look(f"{root}/{path}")[0], before, after) and not (
            before and _blocked(path, root, chosen)
        ):
            chosen[path] = Change(before, after)
        else:
            result.conflicts.append(path)
    # A new file stays if it holds content that cannot go back, or most of a deleted file that cannot: a rename.
    stuck = [
        changes[path]
        for path in (*result.conflicts, *result.not_restored)
        if kind(changes[path].before) == "f"
    ]
    exact = {states.blob(before) for before, _ in stuck} - {states.blob_id(b"")}
    deleted = [
        _rows(snapshots.content(before)) for before, after in stuck if after is None
    ]
    for path, (before, after) in list(chosen.items()):
        if before is None:
            rows = _rows(snapshots.content(after)) if deleted else set()
            if states.blob(after) in exact or any(
                2 * len(old & rows) > max(len(old), len(rows)) for old in deleted
            ):
                del chosen[path]
                result.conflicts.append(path)
    result.conflicts.sort()
    return chosen


def _rows(content: bytes | None) -> set[bytes]:
    return set((content or b"").split(b"\n")) - {b""}


def _blocked(path: str, root: str, chosen: Changes) -> bool:
    """Whether a file or link that will stay stands where one of the path's folders was."""
    return any(
        _now(f"{root}/{up}") in ("f", "l") and up not in chosen
        for up in map(str, PurePath(path).parents[:-1])
    )


def _ours(now: State, before: State, after: State) -> bool:
    """Whether `now` is what the agent left, or a state that a killed undo passes through."""
    if same(now, after) or same(now, before):
        return True
    if now and after and kind(now) == kind(after) == "d":
        return states.mode(now) == states.mode(after) | 0o700
    if kind(now) == kind(before) == "d":
        return True
    return now is None and (kind(before) != kind(after) or kind(before) == "l")


def reverse(changes: Changes, snapshots: Snapshots, result: UndoResult) -> Changes:
    """Takes each path from its `after` to its `before`. Returns the moves made. Safe to run again."""
    root = snapshots.root
    chosen = select(changes, snapshots, result)
    for path, change in chosen.items():
        if kind(change.before) == "f" and snapshots.content(change.before) is None:
            raise UndoError(
                f"The snapshot of {path} is missing from {snapshots.kept.path}. Nothing was changed."
            )
    looks = (states.look(f"{root}/{path}") for path in chosen)
    if chosen:
        snapshots.kept.put(
            (states.blob(state), content)
            for state, content in looks
            if content is not None
        )
    order = sorted(chosen, key=lambda path: path.split("/"))
    for step, paths in (
        (_unlock, order),
        (_clear, order[::-1]),
        (_place, order),
        (_set_mode, order[::-1]),
    ):
        for path in filter(chosen.__contains__, paths):
            try:
                step(f"{root}/{path}", chosen[path].before, snapshots)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise UndoError(
                        f"The disk is full at {path}. Free some space and run this again."
                    ) from None
                del chosen[path]
                if error.errno == errno.ENOTEMPTY and os.path.lexists(
                    f"{root}/{path}/.git"
                ):
                    result.not_restored[path] = (
                        "it holds a .git, which undo never moves or deletes"
                    )
                elif error.errno == errno.ENOTEMPTY and _holds_only_leftovers(
                    path, root, result
                ):
                    result.not_restored[path] = "it holds what undo does not cover"
                elif error.errno in (errno.ENOTEMPTY, errno.ENOENT):
                    result.conflicts.append(path)
                else:
                    result.not_restored[path] = str(error.strerror)
    result.restored = list(chosen)
    return {path: Change(after, before) for path, (before, after) in chosen.items()}


def _holds_only_leftovers(path: str, root: str, result: UndoResult) -> bool:
    inner = (f"{path}/{name}" for name in os.listdir(f"{root}/{path}"))
    return all(
        each in result.not_restored or rebuildable(f"{root}/{each}") for each in inner
    )


def _now(path: str) -> str:
    """The kind of what is at `path`."""
    parent = os.path.dirname(path)
    if os.path.realpath(parent) != parent or not os.path.lexists(path):
        return ""
    return "l" if os.path.islink(path) else "d" if os.path.isdir(path) else "f"


def _unlock(path: str, target: State, snapshots: Snapshots) -> None:
    if _now(path) == "d" and (mode := os.stat(path).st_mode) & 0o700 != 0o700:
        os.chmod(path, mode | 0o700)


def _clear(path: str, target: State, snapshots: Snapshots) -> None:
    now = _now(path)
    if now == "d" and kind(target) != "d":
        if set(names := os.listdir(path)) <= CACHES:
            for name in names:
                shutil.rmtree(f"{path}/{name}")
        os.rmdir(path)
    elif now in ("f", "l") and (
        now != kind(target) or (now == "l" and target != f"l:{os.readlink(path)}")
    ):
        os.unlink(path)


def _place(path: str, target: State, snapshots: Snapshots) -> None:
    if target is None:
        return
    if os.path.realpath(folder := os.path.dirname(path)) != folder:
        raise FileNotFoundError(errno.ENOENT, "its folder is gone")
    os.makedirs(
        folder, exist_ok=True
    )  # the user may have removed it once a move had emptied it
    if kind(target) == "f":
        if not same(states.look(path)[0], target):
            # In place only if it is the very file that was linked before, and not a link that the turn made.
            linked = os.path.lexists(path) and target.split(":")[3:] == [
                str(os.lstat(path).st_ino)
            ]
            atomic.write(
                path,
                snapshots.content(target) or b"",
                mode=states.mode(target),
                keep_links=linked,
            )
        with suppress(OSError):
            os.unlink(atomic.draft_of(path))
    elif not _now(path):
        os.mkdir(path, 0o700) if kind(target) == "d" else os.symlink(target[2:], path)


def _set_mode(path: str, target: State, snapshots: Snapshots) -> None:
    if target and kind(target) == "d":
        os.chmod(path, states.mode(target))
