"""What an undo will do to git's state, and doing the part that needs git's locks."""

import os
import time
from dataclasses import dataclass, field

from harness.core.changes import Change, State, UndoResult
from harness.core.errors import UndoError
from harness.undo import disk, states
from harness.undo.git import labels, layout, refs
from harness.undo.git.refs import Refs
from harness.undo.log import Log
from harness.undo.looking import Looker
from harness.undo.store import Store

LOCK_SECONDS = 2


def read(store: Store, state: State) -> bytes:
    if states.kind(state) != "f":
        return b""
    data = store.read(states.blob(state))
    if data is None:
        raise UndoError(
            f"Git's earlier state is no longer in {store.folder}: "
            "old history is pruned. Nothing was changed."
        )
    return data


@dataclass
class Plan:
    """Each move goes from what is there now to what should be."""

    files: dict[str, Change] = field(default_factory=dict)  # moved like any others
    lists: dict[str, Change] = field(default_factory=dict)  # the index, the stash's log
    refs: dict[str, Change] = field(default_factory=dict)
    # Refs that need no move of their own, but that redo must know of.
    noted: dict[str, Change] = field(default_factory=dict)
    staying: set[str] = field(default_factory=set)  # checkouts named as conflicts

    def check_locks(self, root: str) -> None:
        """Refuses while a git of somebody else's is at work, before anything moves."""
        deadline = time.monotonic() + LOCK_SECONDS
        for path in (*self.lists, *self.refs):
            lock = f"{path}.lock"
            while lock not in self.files and os.path.lexists(disk.absolute(root, lock)):
                if time.monotonic() > deadline:
                    raise UndoError(
                        f"Git is at work here: {lock} exists. Wait for it, or delete "
                        "that file if no git is running. Nothing was changed."
                    )
                time.sleep(0.02)

    def carry_out(self, store: Store, looker: Looker, result: UndoResult) -> None:
        self._announce(store, looker)
        try:
            for path, move in self.lists.items():
                _replace(disk.absolute(store.root, path), read(store, move.after))
            # Deletions come first: a branch `a/b` is in the way of a branch `a`.
            for path in sorted(self.refs, key=lambda each: bool(self.refs[each].after)):
                if not refs.swap(store.root, path, self.refs[path]):
                    del self.refs[path]
                    result.conflicts.append(labels.of_ref(path))
        except OSError as error:
            raise UndoError(
                f"Git's state could not be moved ({error}). Run this again."
            ) from None
        self._note_branches(Refs(refs.on_disk(store.root)))

    def _announce(self, store: Store, looker: Looker) -> None:
        changes = dict(self.lists)
        for path, move in self.refs.items():
            blob = looker.intake.data(os.fsencode(f"{move.after}\n"))
            loose = f"f:644:{blob}" if move.after else None
            changes[path] = Change(looker.state(path), loose)
        looker.flush()
        Log(store).announce(changes)

    def _note_branches(self, now: Refs) -> None:
        """Redo must find each checkout where this undo leaves it."""
        for path in (*self.refs, *self.noted):
            folder, name = layout.parts(path)
            branch = refs.branch_of(folder, now.value(path)) if name == "HEAD" else None
            if branch:
                value = now.value(branch)
                self.noted.setdefault(branch, Change(value, value))


def _replace(path: str, data: bytes) -> None:
    with refs.locked(path) as replace:
        if data:
            replace(data)
        elif os.path.lexists(path):
            os.unlink(path)
