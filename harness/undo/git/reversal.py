"""Taking back git's state, which is not plain files.

Objects are only ever added, since a later commit may need them. Refs move singly, by
compare-and-swap. A checkout's HEAD, index and merge or rebase move together, and only
if the checkout still stands where the agent left it.
"""

import os
import time
from collections.abc import Callable, Mapping, Sequence

from harness.core.changes import Change, Footprint, State, UndoResult
from harness.core.errors import UndoError
from harness.undo import chains, choosing, disk, states
from harness.undo.git import checkouts, layout, merging, refs
from harness.undo.log import Log
from harness.undo.looking import Looker
from harness.undo.states import kind
from harness.undo.store import Store

STASH = "refs/stash"
STASH_LOG = "logs/refs/stash"
IN_PROGRESS = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "BISECT_START": "bisect",
    "config": "config",
    "reftable": "refs",
}
LOCK_SECONDS = 2


def _split(path: str) -> tuple[str, str]:
    return layout.split(path) or (path, "")


class GitReversal:
    def __init__(
        self,
        store: Store,
        looker: Looker,
        footprints: Sequence[Footprint],
        result: UndoResult,
    ) -> None:
        self.moves: dict[str, Change] = {}  # of plain files, for the caller to make
        self.refs: dict[str, Change] = {}
        self.staying: set[str] = set()  # git folders that are named as left
        self._store = store
        self._root = store.root
        self._looker = looker
        self._result = result
        self._since = min((each.scan for each in footprints if each.scan), default=0)
        self._files = chains.stretches(each.git for each in footprints)
        self._refs = chains.stretches(each.refs for each in footprints)
        self._now = refs.Refs(refs.on_disk(store.root))
        self._lists: dict[str, Change] = {}  # the index and the stash's log
        self._anchors: dict[str, Change] = {}
        self._held: set[str] = set()  # checkouts and refs that must not move

    def plan(self, is_kept: Callable[[str], bool]) -> None:
        """Touches nothing in the workspace."""
        for folder in {layout.common(_split(path)[0]) for path in self._files}:
            if is_kept(folder):
                self._result.kept.append(folder)
                self._drop(folder)
        self._plan_whole_repositories()
        self._plan_checkouts()
        self._plan_refs()
        self._plan_lists()
        self._plan_files()
        self._plan_objects()
        self._result.repository = list(dict.fromkeys(self._result.repository))

    def _drop(self, folder: str) -> dict[str, list[Change]]:
        """Takes a git folder out of the plan. Returns the changes to its files."""
        inside = f"{folder}/"
        dropped = {
            path: self._files.pop(path)
            for path in list(self._files)
            if f"{path}/".startswith(inside)
        }
        for path in [path for path in self._refs if path.startswith(inside)]:
            del self._refs[path]
        return dropped

    def _plan_whole_repositories(self) -> None:
        """One that the turn made goes as plain files, and one that it deleted comes back."""
        for folder in sorted(self._files):
            if os.path.basename(folder) != ".git" or folder not in self._files:
                continue
            before, after = self._files[folder][-1]
            if before is None and after:
                self._plan_removal(folder)
            elif before and after is None and self._is_untouched(folder):
                changes = chains.latest(self._drop(folder))
                self.moves |= choosing.choose(changes, self._looker).moves
                self._result.repository.append(_label(folder, "repository"))

    def _is_untouched(self, folder: str) -> bool:
        inside = (path for path in self._files if path.startswith(f"{folder}/"))
        unbroken = all(len(self._files[path]) == 1 for path in inside)
        return unbroken and self._looker.state(folder) is None

    def _plan_removal(self, folder: str) -> None:
        known = self._drop(folder)
        present = self._contents(folder)
        for path, now in present.items():
            name = _split(path)[1]
            chain = known.get(path)
            is_history = layout.is_ref(name) or name == refs.PACKED
            if not chain or (is_history and chain != [Change(None, now)]):
                self._result.conflicts.append(folder)  # somebody has worked in it
                self.staying.add(folder)
                return
        self.moves |= {path: Change(now, None) for path, now in present.items()}
        self._result.repository.append(_label(folder, "repository"))

    def _contents(self, folder: str) -> dict[str, State]:
        paths = [folder]
        for inner, folders, files in os.walk(disk.absolute(self._root, folder)):
            prefix = os.path.relpath(inner, self._root)
            paths += (f"{prefix}/{name}" for name in folders + files)
        found = {path: self._looker.state(path, past_limit=True) for path in paths}
        return {path: state for path, state in found.items() if state}

    def _plan_checkouts(self) -> None:
        for head, steps in self._refs.items():
            folder, name = _split(head)
            if name != "HEAD":
                continue
            if None not in steps[-1] and not checkouts.is_ours(self._root, folder):
                self._held.add(folder)
                continue
            branch = refs.branch_of(folder, steps[-1].after) or head
            anchors = {
                path: self._refs[path][-1] for path in {head, branch} & {*self._refs}
            }
            if all(self._now.value(path) in anchors[path] for path in anchors):
                self._anchors |= anchors
            else:
                self._held.add(folder)
                if steps[-1].before != steps[-1].after:
                    self._result.conflicts.append(_label(folder, "HEAD"))

    def _plan_refs(self) -> None:
        for path, steps in self._refs.items():
            folder, name = _split(path)
            before, after = steps[-1]
            if before == after or name == STASH:
                continue
            if not layout.is_shared(name) and folder in self._held:
                continue
            now = self._now.value(path)
            label = _label(folder, _ref_name(name))
            if name.startswith("refs/remotes/") and not self._remote_moves(folder):
                self._held.add(path)
            elif now not in (before, after):
                self._held.add(path)
                self._result.conflicts.append(label)
            elif now == after and now and self._is_in_use(path):
                self._held.add(path)
                self._result.not_restored[label] = "it is checked out elsewhere"
            else:
                self.refs[path] = Change(after, before)
                self._result.repository.append(label)
                if len(steps) > 1 and any(old != new for old, new in steps[:-1]):
                    self._result.conflicts.append(label)
        self._note_pushes()

    def _remote_moves(self, folder: str) -> bool:
        """Remote-tracking refs mirror the remote, unless the remote's entry went too."""
        steps = self._files.get(f"{folder}/config")
        if not steps:
            return False
        before, after = steps[0].before, steps[-1].after
        return _remotes(self._read(before)) != _remotes(self._read(after))

    def _note_pushes(self) -> None:
        for path, steps in self._files.items():
            name = _split(path)[1]
            if not name.startswith("logs/refs/remotes/"):
                continue
            old, new = self._read(steps[0].before), self._read(steps[-1].after)
            if b"\tupdate by push" in new.removeprefix(old):
                remote = name.removeprefix("logs/refs/remotes/")
                self._result.notes.append(f"What was pushed to {remote} stays pushed.")

    def _is_in_use(self, branch: str) -> bool:
        """Whether moving it would pull the commit from under somebody's work tree."""
        for folder in checkouts.all_of(self._root, _split(branch)[0]):
            head = f"{folder}/HEAD"
            if refs.branch_of(folder, self._now.value(head)) != branch:
                continue
            if head in self._anchors:
                continue
            if folder in self._held or not checkouts.is_ours(self._root, folder):
                return True
            if self._refs[branch][-1].before is None:
                return True
        return False

    def _plan_lists(self) -> None:
        for path in list(self._files):
            folder, name = _split(path)
            if name == "index":
                self._plan_index(folder, path, self._steps(path))
            elif name == STASH_LOG:
                self._plan_stash(folder, path, self._steps(path))

    def _steps(self, path: str) -> list[merging.Step]:
        return [
            (self._read(old), self._read(new)) for old, new in self._files.pop(path)
        ]

    def _read(self, state: State) -> bytes:
        if kind(state) != "f":
            return b""
        data = self._store.read(states.blob(state))
        if data is None:
            raise UndoError(
                f"Git's earlier state is no longer in {self._store.folder}: "
                "old history is pruned. Nothing was changed."
            )
        return data

    def _current(self, path: str) -> tuple[State, bytes]:
        state = self._looker.state(path, past_limit=True)
        self._looker.flush()
        return state, self._read(state)

    def _rewrite(self, path: str, now: State, data: bytes) -> None:
        state = f"f:644:{self._looker.intake.data(data)}" if data else None
        self._lists[path] = Change(now, state)

    def _plan_index(self, folder: str, path: str, steps: list[merging.Step]) -> None:
        if folder in self._held and not checkouts.is_ours(self._root, folder):
            return
        state, data = self._current(path)
        merged = merging.unstage(data, steps)
        held = folder in self._held
        if merged.conflict or (merged.changed and held):
            self._result.conflicts.append(_label(folder, "index"))
        if merged.changed and not held:
            self._rewrite(path, state, merged.data)
            self._result.repository.append(_label(folder, "index"))

    def _plan_stash(self, folder: str, path: str, steps: list[merging.Step]) -> None:
        state, data = self._current(path)
        log = merging.unstash(data, steps)
        ref = f"{folder}/{STASH}"
        move = Change(self._now.value(ref), merging.newest_stash(log))
        if not merging.same_stash(log, data):
            self._rewrite(path, state, log)
            self._result.repository.append(_label(folder, "stash"))
        if move.before != move.after:
            self.refs[ref] = move

    def _plan_files(self) -> None:
        plain = {
            path: change
            for path, change in chains.latest(self._files).items()
            if self._is_plain(path, change)
        }
        choice = choosing.choose(plain, self._looker)
        torn = {_unit(path) for path in (*choice.conflicts, *choice.left)}
        for folder, top in torn:
            if top in IN_PROGRESS:
                self._result.conflicts.append(_label(folder, IN_PROGRESS[top]))
        for path, move in choice.moves.items():
            folder, top = _unit(path)
            if top in IN_PROGRESS and (folder, top) in torn:
                continue
            self.moves[path] = move
            if top in IN_PROGRESS:
                self._result.repository.append(_label(folder, IN_PROGRESS[top]))

    def _is_plain(self, path: str, change: Change) -> bool:
        folder, name = _split(path)
        if name.endswith(".lock"):
            return change.before is None  # left by a git that was killed
        if name.partition("/")[0] in ("objects", "lfs", "refs", refs.PACKED, "HEAD"):
            is_folder = kind(change.before) == "d"
            return change.after is None and (is_folder or layout.is_object(path))
        if name.startswith("logs/") and f"{folder}/{name[5:]}" in self._held:
            return False
        return not name or layout.is_shared(name) or folder not in self._held

    def _plan_objects(self) -> None:
        """Whoever ran `git gc` since may have pruned what the old refs point to."""
        log = Log(self._store)
        moved = {layout.common(_split(path)[0]) for path in (*self.refs, *self._lists)}
        for folder in moved:
            deleted = log.deleted_below(f"{folder}/objects", self._since)
            gone = self._store.missing(map(states.blob, deleted.values()))
            for path, state in deleted.items():
                usable = kind(state) == "f" and states.blob(state) not in gone
                if usable and self._looker.state(path) is None:
                    self.moves[path] = Change(None, state)
        for path in list(self.moves):
            if self.moves[path].after and _is_object_cache(path):
                del self.moves[path]

    def check_locks(self) -> None:
        """Refuses while a git of somebody else's is at work, before anything moves."""
        deadline = time.monotonic() + LOCK_SECONDS
        for path in (*self._lists, *self.refs):
            lock = f"{path}.lock"
            full = disk.absolute(self._root, lock)
            while lock not in self.moves and os.path.lexists(full):
                if time.monotonic() > deadline:
                    raise UndoError(
                        f"Git is at work here: {lock} exists. Wait for it, or delete "
                        "that file if no git is running. Nothing was changed."
                    )
                time.sleep(0.02)

    def carry_out(self) -> None:
        """Makes the moves that need git's locks. Deletions make way for the rest."""
        if self._lists or self.refs:
            loose = {
                path: self._as_files(path, move) for path, move in self.refs.items()
            }
            self._looker.flush()
            Log(self._store).announce(self._lists | loose)
        try:
            for path, move in self._lists.items():
                self._replace_list(path, move.after)
            for path in sorted(self.refs, key=lambda each: bool(self.refs[each].after)):
                if not refs.swap(self._root, path, self.refs[path]):
                    del self.refs[path]
                    folder, name = _split(path)
                    self._result.conflicts.append(_label(folder, _ref_name(name)))
        except OSError as error:
            raise UndoError(
                f"Git's state could not be moved ({error}). Run this again."
            ) from None
        for path, (before, after) in self._anchors.items():
            self.refs.setdefault(path, Change(after, before))
        self._anchor_old_branches()

    def _anchor_old_branches(self) -> None:
        """Redo must find each checkout where this undo leaves it."""
        now = refs.Refs(refs.on_disk(self._root))
        for path in list(self.refs):
            folder, name = _split(path)
            branch = refs.branch_of(folder, now.value(path)) if name == "HEAD" else None
            if branch:
                value = now.value(branch)
                self.refs.setdefault(branch, Change(value, value))

    def _as_files(self, path: str, move: Change) -> Change:
        data = os.fsencode(f"{move.after}\n")
        after = f"f:644:{self._looker.intake.data(data)}" if move.after else None
        return Change(self._looker.state(path), after)

    def _replace_list(self, path: str, state: State) -> None:
        full = disk.absolute(self._root, path)
        with refs.locked(full) as replace:
            if state:
                replace(self._read(state))
            elif os.path.lexists(full):
                os.unlink(full)

    def made(self, moves: Mapping[str, Change]) -> dict[str, Change]:
        """What changed in git folders, given the plain moves that succeeded."""
        return {path: moves[path] for path in self.moves if path in moves} | self._lists


def _unit(path: str) -> tuple[str, str]:
    folder, name = _split(path)
    return folder, name.partition("/")[0]


def _is_object_cache(path: str) -> bool:
    """Git makes these again, and a stale one would name packs that are gone."""
    name = _split(path)[1]
    caches = ("objects/info/commit-graph", "objects/pack/multi-pack-index")
    return name.startswith(caches)


def _remotes(config: bytes) -> list[bytes]:
    return [row for row in config.split(b"\n") if row.startswith(b"[remote ")]


def _ref_name(name: str) -> str:
    for prefix, word in (("refs/heads/", "branch"), ("refs/tags/", "tag")):
        if name.startswith(prefix):
            return f"{word} {name.removeprefix(prefix)}"
    return name


def _label(folder: str, what: str) -> str:
    """Names the repository too, unless it is the workspace's own."""
    if folder == ".git" or folder.startswith("../"):
        return what
    return f"{what} in {folder.removesuffix('/.git')}"
