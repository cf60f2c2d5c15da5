"""Records what each call changes, and keeps the contents that undo will need."""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from harness.llm.entries import Json
from harness.safety.paths import PathWall
from harness.safety.secrets import is_env_file
from harness.session import recovery, states, store
from harness.session.states import MOVED_IN, Change, Changes, kind, same
from harness.session.store import Store
from harness.session.tree import Tree
from harness.util import atomic
from harness.util.text import some
from harness.util.workspace import rebuildable, relative, repository_root, within

LOST = "x:its earlier content is no longer in the repository"
UNSEEN = "x:in an ignored folder"
MAX_FORESEEN = 200
MAX_MOVED_BYTES = 64 << 20


@dataclass
class Foresight:
    """The absolute paths that a command's text tells of."""

    uses: list[str] = field(default_factory=list)
    moves: dict[str, str] = field(default_factory=dict)  # each with where it goes
    deletes: list[str] = field(default_factory=list)
    prunes: bool = False  # it may drop objects from the repository


def outcome(
    changes: Changes,
    *,
    notes: Iterable[str] = (),
    later: Iterable[str] = (),
    used: Iterable[str] = (),
    deletes: Iterable[str] = (),
    unstashed: Iterable[str] = (),
) -> Json:
    """The fields of a `changes` record."""
    lists = {
        "notes": notes,
        "later": later,
        "used": used,
        "deletes": deletes,
        "unstashed": unstashed,
    }
    return {"files": changes} | {name: list(items) for name, items in lists.items()}


class Snapshots:
    """Every method blocks. `kept` lasts as long as the session; the baseline only while it is open."""

    def __init__(self, folder: Path, wall: PathWall) -> None:
        self.folder, self.root = folder, wall.workspace
        self.kept = Store(folder / "kept.db")
        self.version = 0  # grows whenever a scan finds a change, by anybody
        self._wall = wall
        self._baseline = Store(folder / "baseline.db", durable=False)
        self._tree: Tree | None = None
        self._lender: object = (
            None  # the repository's stamp when content was last borrowed from it
        )
        self._ended = 0  # when the last call did, in case its changes cannot be recorded until later
        self.env_files: set[str] = set()

    @property
    def limited(self) -> bool:
        return bool(self._tree and self._tree.limited)

    def _scan(self, stop: threading.Event | None = None) -> Changes:
        tree, self._tree = (
            self._tree,
            None,
        )  # a scan that fails leaves no half-made picture
        if fresh := tree is None or not self._baseline.path.exists():
            self._baseline.delete()
            self._baseline.add_scan({})
            tree = Tree(self._wall, self._baseline)
        assert tree
        changes = tree.scan(stop)
        self._tree = tree
        self.version += fresh or bool(changes)
        candidates = (
            path for path in (tree.states if fresh else changes) if ".env" in path
        )
        self.env_files.update(
            f"{self.root}/{path}"
            for path in candidates
            if is_env_file(os.path.basename(path))
        )
        return changes

    def _head(self) -> str:
        return store.head(self.root) if repository_root(Path(self.root)) else ""

    def _scan_between_calls(self, stop: threading.Event, prunes: bool = False) -> Tree:
        """Borrowed content is copied if the repository is about to lose it, or may have already."""
        lender, self._lender = self._lender, store.stamp(self.root)
        if prunes and not self._tree:
            self._scan(stop)
        if self._tree and (prunes or (lender and lender != self._lender)):
            self._tree.read_afresh(borrow=not prunes)
        self._scan(stop)
        assert self._tree
        return self._tree

    def before_sweep(
        self, written: Iterable[str], foresight: Foresight, stop: threading.Event
    ) -> Json:
        """Readies for a call that may change anything. Returns the fields of its `start` record.

        What was `written` earlier, or is about to be moved or deleted, is followed even inside an ignored folder.
        """
        known = self._scan_between_calls(stop, foresight.prunes).states
        strays = self._leaving(foresight, known) | {
            path: self._save(path) for path in written if path not in known
        }
        used = self._present(foresight.uses)
        return {
            "scan": self._baseline.scan_count(),
            "head": self._head(),
            "stash": store.stashes(self.root),
            "strays": strays,
            "used": used if len(used) <= MAX_FORESEEN else ["."],
            "deletes": self._present(foresight.deletes),
        }

    def _present(self, paths: Iterable[str]) -> list[str]:
        """Those of the absolute paths that exist in the workspace, relative to it."""
        there = (
            path
            for path in dict.fromkeys(paths)
            if within(path, self.root) and os.path.lexists(path)
        )
        return [relative(path, self.root) for path in there]

    def _leaving(
        self, foresight: Foresight, known: dict[str, str]
    ) -> dict[str, states.State]:
        """The states of what a command will move or delete where scans do not look. Moved files are saved."""

        def unseen(path: str) -> bool:
            inner = Path(relative(path, self.root))
            return any(
                known.get(str(each), "").startswith("x:folder")
                for each in (inner, *inner.parents)
            )

        # A move that stays within ignored folders is not followed: undo would see only half of it.
        moving = dict.fromkeys(
            source for source, target in foresight.moves.items() if not unseen(target)
        )
        leaving: dict[str, states.State] = {}
        room = MAX_MOVED_BYTES
        for path in self._present([*moving, *foresight.deletes]):
            full = f"{self.root}/{path}"
            if not (path in known or "/.git/" in f"/{path}" or self._disposable(full)):
                room -= os.lstat(full).st_size
                fits = (
                    full in moving
                    and room > 0
                    and len(leaving) < MAX_FORESEEN
                    and not os.path.isdir(full)
                )
                leaving[path] = self._save(path) if fits else UNSEEN
        return leaving

    def _save(self, path: str) -> states.State:
        state, content = states.look(f"{self.root}/{path}")
        if content is not None:
            self.kept.put([(states.blob(state), content)])
        return state

    def before_write(self, path: str, data: bytes) -> Json:
        """Readies for writing one file, and any folders that it needs."""
        made = [
            str(parent) for parent in Path(path).parents if not os.path.lexists(parent)
        ]
        paths = [relative(each, self.root) for each in (*made, path)]
        return {
            "files": {each: self._save(each) for each in paths},
            "blob": states.blob_id(data),
        }

    def after(self, start: Json) -> Json:
        """What the call changed, as the fields of a `changes` record."""
        if "files" in start:
            return outcome(self._compare(start["files"]))
        self._ended = time.time_ns()
        if self._tree is None or not self._baseline.path.exists():
            return self.recover(start)
        return self._keep(self._scan() | self._compare(start["strays"]), start)

    def _compare(self, files: Json) -> Changes:
        changes, contents = {}, []
        for path, before in files.items():
            after, content = states.look(f"{self.root}/{path}")
            if not (same(before, after) or (before == UNSEEN and after)):
                changes[path] = Change(before, after)
                contents += [] if content is None else [(states.blob(after), content)]
        self.kept.put(contents)
        return changes

    def _keep(self, changes: Changes, start: Json, later: Iterable[str] = ()) -> Json:
        """Moves both sides of each change into the lasting store: the repository may prune its objects."""
        changes = {
            path: change
            for path, change in changes.items()
            if not (
                {*map(kind, change)} <= {"x", ""} and rebuildable(f"{self.root}/{path}")
            )
        }
        missing = {
            states.blob(state) for change in changes.values() for state in change
        } - {""}

        def contents() -> Iterator[tuple[str, bytes]]:
            for id in sorted(missing):
                if (data := self._baseline.get(id)) is not None:
                    missing.remove(id)
                    yield id, data
            for id, data in store.borrowed(self.root, sorted(missing)):
                missing.discard(id)
                yield id, data

        if missing:
            self.kept.put(contents())
        for path, (before, after) in changes.items():
            if (
                states.blob(before) in missing
                and self.kept.get(states.blob(before)) is None
            ):
                changes[path] = Change(LOST, after)
        saved = {states.blob(state) for state in start["strays"].values()}
        for path, (before, after) in changes.items():
            if (
                before == MOVED_IN and states.blob(after) in saved
            ):  # it can go back to where it came from
                changes[path] = Change(None, after)
        now = self._head()
        moved = f"HEAD moved from {start['head'] or 'no commit'} to {now}. Undo leaves commits and branches alone."
        notes = [] if now in (start["head"], "no commit") else [moved]
        unstashed = start["stash"] and sorted(
            set(start["stash"]) - set(store.stashes(self.root))
        )
        return outcome(
            changes,
            notes=notes,
            later=later,
            used=start["used"],
            deletes=start["deletes"],
            unstashed=unstashed,
        )

    def recover(self, start: Json) -> Json:
        """What a call changed, where that could not be recorded when it ended. Anything later is the user's."""
        if "files" in start:
            return self._recover_write(start)
        death = (
            recovery.Death(self._ended)
            if self._ended
            else recovery.read_notes(self.folder)
        )
        scans = self._baseline.scans()
        if len(scans) < start["scan"] or not death.time:
            return outcome(
                {},
                notes=[
                    "The snapshot for one call is gone, so what that call changed is unknown and stays."
                ],
            )
        merged = {
            path: state
            for scan in scans[: start["scan"]]
            for path, state in scan.items()
        }
        before = {path: state for path, state in merged.items() if state}
        tree, self._tree = Tree(self._wall, self._baseline, dict(before)), None
        changes = tree.scan()
        changes |= recovery.deletions(self.root, before, changes) | self._compare(
            start["strays"]
        )
        later = {
            path
            for path in changes
            if recovery.came_later(self.root, path, changes, death)
        }
        changes = {
            path: change for path, change in changes.items() if path not in later
        }
        tree.mark_arrivals(changes, int(start["time"] * 1e9))
        recovered = self._keep(changes, start, sorted(later))
        if death.listings is None and (
            gone := [path for path, change in changes.items() if change.after is None]
        ):
            recovered["notes"].append(
                f"It is not known who deleted {some(gone)}, so undo errs on the side of keeping."
            )
        return recovered

    def _recover_write(self, start: Json) -> Json:
        *_, target = start["files"]
        with suppress(OSError):
            os.unlink(atomic.draft_of(f"{self.root}/{target}"))
        changes = self._compare(start["files"])
        if target in changes and states.blob(changes[target].after) != start["blob"]:
            # Only a write in place can be torn, and only at the moment that it was made.
            at = (
                os.lstat(f"{self.root}/{target}").st_ctime
                if changes[target].after
                else float("inf")
            )
            if (start["files"][target] or "").count(":") < 3 or at > start["time"] + 1:
                return outcome({}, later=[target])
        return outcome(changes)

    def beyond_undo(self, targets: list[str], stop: threading.Event) -> list[str]:
        """Of these absolute paths and what is below them, whatever undo could not bring back."""
        inside = [
            relative(path, self.root) for path in targets if within(path, self.root)
        ]
        if not inside:
            return []
        tree = self._scan_between_calls(stop)
        below = tuple("" if path == "." else path + "/" for path in inside)
        found = [path for path in inside if path != "." and not tree.covers(path)]
        for path, state in tree.states.items():
            if (path + "/").startswith(below):
                found += (
                    [path]
                    if kind(state) == "x"
                    else [path + "/.git"]
                    if kind(state) == "d"
                    else []
                )
        paths = (
            f"{self.root}/{path}"
            for path in dict.fromkeys(found)
            if "/.git/" not in f"/{path}"
        )
        return [
            path
            for path in paths
            if os.path.lexists(path) and not self._disposable(path)
        ]

    def _disposable(self, path: str) -> bool:
        return any(
            rebuildable(str(each))
            for each in (Path(path), *Path(path).parents)
            if within(str(each.parent), self.root)
        )

    def content(self, state: states.State) -> bytes | None:
        return self.kept.get(states.blob(state)) if kind(state) == "f" else None

    def close(self, settled: bool) -> None:
        self.kept.close()
        self._baseline.close()
        self._tree = None
        if settled:
            with suppress(OSError):
                self._baseline.delete()
                for note in self.folder.glob("*.note"):
                    note.unlink()
