"""A scan's first half: one `lstat` an entry, to find what differs from the picture."""

import os
import stat
import threading
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.safety.paths import PathWall
from harness.undo import disk, locks, states
from harness.undo.picture import UNTRUSTED, Folder, Picture
from harness.undo.rebuildable import Rebuildable
from harness.undo.states import (
    BUILT,
    CLOSED,
    REBUILDABLE,
    TOO_MANY,
    UNSEEN_FOLDERS,
    kind,
)

MAX_ENTRIES = 250_000
MIN_ENTRIES = 2_000  # a new folder this small is scanned, however full the picture is
_STRIDE = 2_000  # entries between two looks at `stop`


class Unread(NamedTuple):
    """A file whose content has to be read, and the place where its state belongs."""

    path: str
    info: os.stat_result
    old: str
    folder: Folder
    at: int


@dataclass
class Findings:
    updates: dict[str, Folder | None] = field(default_factory=dict)
    unread: list[Unread] = field(default_factory=list)
    # Folders that come into view or leave it. Nothing in them counts as a change.
    quiet: set[str] = field(default_factory=set)


class _TooMany(Exception):
    pass


@dataclass
class Walk:
    """It changes neither the picture nor the store, so it can stop anywhere."""

    wall: PathWall
    picture: Picture
    rebuildable: Rebuildable
    stop: threading.Event
    unchanged: set[str]  # folders that are known to be as the picture has them
    retry: bool  # also looks again at what could not be held before
    keys: (
        disk.Keys | None
    )  # after a command, to see what it did before it shut a folder
    found: Findings = field(default_factory=Findings)
    crowded: bool = False  # the workspace's own top folder has too many entries
    _began: int = field(default_factory=time.time_ns)
    _effort: int = 0  # entries looked at, also in folders that were given up
    _entries: int = 0
    _allowance: int = MAX_ENTRIES

    def run(self, tops: list[str]) -> Findings:
        new: list[tuple[Folder, str]] = []
        queue = list(tops)
        self.found.quiet.update(set(tops) - self.picture.folders.keys())
        for prefix in queue:
            self._allowance = self._effort + MAX_ENTRIES
            try:
                folder = self._visit(prefix)
            except _TooMany:
                self.crowded = True
                continue
            for path in self._inner(prefix, folder):
                if f"{path}/" in self.picture.folders:
                    queue.append(f"{path}/")
                elif prefix in self.found.updates:
                    new.append((folder, path))
        self._entries = self._effort
        # Hidden folders come last: in a home folder they are the large, dull ones.
        for parent, path in sorted(new, key=lambda each: each[1].startswith(".")):
            self._explore(parent, path)
        return self.found

    def _inner(self, prefix: str, folder: Folder) -> list[str]:
        entries = folder.entries() if prefix in self.found.updates else folder.others
        inner = [prefix + name for name, state in entries.items() if state[:1] == "d"]
        if prefix in self.found.quiet:
            self.found.quiet.update(f"{path}/" for path in inner)
        return inner

    def _explore(self, parent: Folder, top: str) -> None:
        """Takes in a folder that the picture lacks: whole, or not at all."""
        left = min(MAX_ENTRIES - self._entries, 2 * MAX_ENTRIES - self._effort)
        effort = self._effort
        self._allowance = effort + max(left, MIN_ENTRIES)
        unread = len(self.found.unread)
        queue = [f"{top}/"]
        try:
            for prefix in queue:
                inner = self._inner(prefix, self._visit(prefix))
                queue += (f"{path}/" for path in inner)
        except _TooMany:
            del self.found.unread[unread:]
            for prefix in queue:
                self.found.updates.pop(prefix, None)
            at = parent.place(top.rpartition("/")[2])
            assert at is not None
            parent.states[at] = TOO_MANY
        else:
            self._entries += self._effort - effort

    def _visit(self, prefix: str) -> Folder:
        locks.check(self.stop)
        old = self.picture.folders.get(prefix) or Folder()
        if prefix in self.unchanged and self._stands(prefix, old):
            self._effort += len(old.names)
            return old
        path = disk.absolute(self.wall.workspace, prefix).rstrip("/") or "/"
        if self.keys and old.names and self._was_open(prefix):
            self.keys.open(path)
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError:
            return old  # unreadable for now, which is not the same as empty
        try:
            own = os.fstat(descriptor)
            listed = disk.signature(own) == old.stamp
            names = old.names if listed else self._list(descriptor)
            infos = self._look_at(names, descriptor)
        except OSError:
            return old
        finally:
            os.close(descriptor)
        signatures = [disk.signature(info) if info else UNTRUSTED for info in infos]
        folder = Folder(self._trusted(own), 0, names, signatures, [""] * len(names))
        self._fill(prefix, folder, old, infos)
        self.found.updates[prefix] = folder
        return folder

    def _was_open(self, prefix: str) -> bool:
        """A folder that the user keeps shut stays shut."""
        state = self.picture.state(prefix.rstrip("/"))
        return not state or (kind(state) == "d" and states.mode(state) & 0o500 == 0o500)

    def _list(self, descriptor: int) -> list[str]:
        names: list[str] = []
        with os.scandir(descriptor) as entries:
            for entry in entries:
                names.append(entry.name)
                if len(names) % _STRIDE == 0:
                    self._check(len(names))
        return sorted(names)

    def _check(self, more: int) -> None:
        locks.check(self.stop)
        if self._effort + more > self._allowance:
            self._effort += more
            raise _TooMany

    def _look_at(self, names: list[str], folder: int) -> list[os.stat_result | None]:
        self._check(len(names))
        self._effort += len(names)
        infos: list[os.stat_result | None] = []
        lstat = os.lstat
        for start in range(0, len(names), _STRIDE):
            locks.check(self.stop)
            for name in names[start : start + _STRIDE]:
                try:
                    infos.append(lstat(name, dir_fd=folder))
                except FileNotFoundError:
                    infos.append(None)
        return infos

    def _stands(self, prefix: str, old: Folder) -> bool:
        """Whether the verdicts on an unchanged folder's entries are still right."""
        entries = old.others.items()
        return not any(
            self._is_in_question(prefix + name, each) for name, each in entries
        )

    def _is_in_question(self, path: str, state: str) -> bool:
        if state == REBUILDABLE:
            return not self.rebuildable.accepts(path, already=True)
        if kind(state) != "d":
            return self.retry and kind(state) == "x"
        if self.retry and self.rebuildable.is_named(path):
            return True
        if state.endswith(BUILT):
            return not self.unchanged.issuperset(self.picture.below(f"{path}/"))
        return False

    def _trusted(self, info: os.stat_result) -> int:
        settled = disk.settled_at(info) < self._began
        return disk.signature(info) if settled else UNTRUSTED

    def _fill(
        self,
        prefix: str,
        folder: Folder,
        old: Folder,
        infos: list[os.stat_result | None],
    ) -> None:
        before = old.entries()
        known = dict(zip(old.names, old.signatures, strict=True))
        base = disk.absolute(self.wall.workspace, prefix).rstrip("/") + "/"
        wary = self.wall.forbids_below(base)
        for at, (name, info) in enumerate(zip(folder.names, infos, strict=True)):
            if at % _STRIDE == 0:
                locks.check(self.stop)
            if info is None or (wary and self.wall.forbidden(base + name)):
                continue
            state = before.get(name, "")
            if stat.S_ISREG(info.st_mode):
                unchanged = known.get(name) == folder.signatures[at]
                if unchanged and states.is_copy(state):
                    folder.held += info.st_size
                elif not unchanged or (self.retry and kind(state) == "x"):
                    unread = Unread(prefix + name, info, state, folder, at)
                    self.found.unread.append(unread)
                folder.states[at] = state if unchanged else ""
                continue
            if stat.S_ISDIR(info.st_mode):
                folder.states[at] = self._folder_state(prefix + name, state, info)
            else:
                folder.states[at] = states.of_other(base + name, info)
            folder.signatures[at] = self._trusted(info)
        for name in old.others:
            at_now = folder.place(name)
            if at_now is None or kind(folder.states[at_now]) != "d":
                self._forget(f"{prefix}{name}/")

    def _folder_state(self, path: str, old: str, info: os.stat_result) -> str:
        """What is held stays held, whatever a command writes to make it look built."""
        full = disk.absolute(self.wall.workspace, path)
        if path.startswith("../") and os.path.lexists(f"{full}/.git"):
            return ""  # a work tree in a bare repository is no part of git's state
        state = states.of_other(full, info)
        known = self.picture.folders.get(f"{path}/")
        is_held = bool(known and known.names)
        if is_held:
            is_built = old.endswith(BUILT)
            goes = self.retry and self.rebuildable.is_named(path)
        else:
            is_built = self.rebuildable.is_build_folder(path)
            goes = self.rebuildable.accepts(path, already=old == REBUILDABLE)
        if goes or (is_built and self.rebuildable.has_outgrown(path)):
            self.found.quiet.update(self.picture.below(f"{path}/"))
            return REBUILDABLE
        if is_built:
            state += BUILT
        if not known and not os.access(full, os.R_OK | os.X_OK):
            return CLOSED
        if old == TOO_MANY and not self.retry:
            return TOO_MANY
        if old in UNSEEN_FOLDERS:
            self.found.quiet.add(f"{path}/")
        return state

    def _forget(self, prefix: str) -> None:
        self.found.updates.update(dict.fromkeys(self.picture.below(prefix)))
