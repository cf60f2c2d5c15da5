"""A running picture of the workspace. The first scan reads every file; later ones only `lstat`."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from harness.ignore import Ignore
from harness.permissions.paths import PathWall
from harness.planfile import FOLDER as PLANS
from harness.session import states
from harness.session.states import Change, Changes, State, kind, same
from harness.session.store import Store, indexed
from harness.workspace import SKIPPED, is_venv, repository_root

MAX_ENTRIES = 200_000
MAX_COPY_BYTES = 512 << 20
MAX_SECONDS = 20
LIMIT = "beyond the snapshot's limits"
Signature = tuple[int, int, int]
_signature: Callable[[os.stat_result], Signature] = attrgetter("st_ctime_ns", "st_size", "st_ino")


class Stopped(Exception):
    """A scan was told to give up."""


@dataclass
class _Folder:
    copied: bool  # False where changes are only noticed: an ignored, protected folder
    stamp: Signature | None = None
    names: list[str] = field(default_factory=list)
    signatures: list[Signature | None] = field(default_factory=list)
    inner: dict[str, "_Folder"] = field(default_factory=dict)


class Tree:
    """`states` has each covered path, relative to the workspace.

    Whether a folder is covered is settled when it is first seen. Otherwise a change to .gitignore
    would make old files look new, and undo would delete them.
    """

    def __init__(self, wall: PathWall, store: Store, earlier: dict[str, str] | None = None) -> None:
        self.states: dict[str, str] = earlier or {}
        self.limited = False
        self._wall, self._root, self._store = wall, wall.workspace, store
        self._top = _Folder(copied=True)
        in_repository = repository_root(Path(self._root))
        self._have, self._tracked = indexed(self._root) if in_repository else (set(), set())
        self._copied = 0
        self._batch: list[tuple[str, bytes]] = []
        self._batch_bytes = 0
        self._changes: Changes = {}
        self._inodes: set[int] = set()  # of the covered files that were there before this scan
        self._new_inodes: list[int] = []
        self._began = 0

    def scan(self, stop: threading.Event | None = None) -> Changes:
        """What changed since the last scan. A tree that was stopped cannot be used again."""
        since, self._began = self._began, time.time_ns()
        self._deadline = time.monotonic() + MAX_SECONDS
        self._ignore = Ignore.around(self._root, self._root)
        self._changes = {}
        queue = [("", self._top)]
        for prefix, folder in queue:
            if stop and stop.is_set():
                raise Stopped
            self._scan_folder(prefix, folder, stop)
            queue += [(f"{prefix}{name}/", inner) for name, inner in folder.inner.items()]
        self._flush()
        changes = {path: change for path, change in self._changes.items() if not same(*change)}
        if self._changes:
            self._store.add_scan({path: change.after for path, change in self._changes.items()})
        if since:
            self.mark_arrivals(changes, since)
        self._inodes.update(self._new_inodes)
        self._new_inodes.clear()
        return changes

    def mark_arrivals(self, changes: Changes, since: int) -> None:
        """A file that is older than its path came from where undo cannot see, so it is not "new"."""
        moved = {states.blob(change.before) for change in changes.values()}
        for path, (before, after) in changes.items():
            if before is None and kind(after) == "f" and states.blob(after) not in moved:
                try:
                    info = os.lstat(full := f"{self._root}/{path}")
                except OSError:
                    continue
                if info.st_ino not in self._inodes and states.born(full, info) < since - _grain(info.st_ctime_ns):
                    changes[path] = Change("x:moved in from an uncovered place", after)

    def _scan_folder(self, prefix: str, folder: _Folder, stop: threading.Event | None) -> None:
        try:
            descriptor = os.open(f"{self._root}/{prefix}", os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            return  # unreadable for now, which is not the same as empty
        try:
            stamp = _signature(os.fstat(descriptor))
            names = folder.names if stamp == folder.stamp else sorted(os.listdir(descriptor))
            if len(names) > len(folder.names) + MAX_ENTRIES:
                self.limited = True
                return
            infos = _lstat_all(names, descriptor)
        finally:
            os.close(descriptor)
        folder.stamp = self._trusted(stamp)
        signatures: list[Signature | None] = [info and _signature(info) for info in infos]
        if signatures == folder.signatures and names == folder.names:
            return
        known = dict(zip(folder.names, folder.signatures, strict=True))
        for name in known.keys() - set(names):
            self._forget(prefix, folder, name)
        for at, (name, info) in enumerate(zip(names, infos, strict=True)):
            if info and known.get(name) != signatures[at]:
                if stop and stop.is_set():
                    raise Stopped
                self._update(prefix, folder, name, info)
                signatures[at] = self._trusted(_signature(info))
        folder.names, folder.signatures = names, signatures

    def _trusted(self, signature: Signature) -> Signature | None:
        """None if a second change could fall in the same tick of the file system's clock."""
        return signature if signature[0] < self._began - _grain(signature[0]) else None

    def _update(self, prefix: str, folder: _Folder, name: str, info: os.stat_result) -> None:
        path = prefix + name
        full, old = f"{self._root}/{path}", self.states.get(path)
        is_folder = info.st_mode & 0o170000 == 0o040000
        if name == ".git" or self._wall.forbidden(full):
            return
        if is_folder:
            if name in folder.inner or (old or "").startswith("x:folder"):
                state = states.describe(full, info)[0] if name in folder.inner else old
            else:
                state = self._enter(path, folder, name, info, known=kind(old) == "d")
        else:
            if name in folder.inner:
                self._forget(prefix, folder, name)
            state = self._file(full, info) if folder.copied else states.uncovered("protected", info)
        self._set(path, state)

    def _enter(self, path: str, parent: _Folder, name: str, info: os.stat_result, known: bool) -> str:
        full = f"{self._root}/{path}"
        needed = path in self._tracked or path == PLANS
        ignored = not needed and (name in SKIPPED or self._ignore.matches(full, True) or is_venv(full))
        watched = ignored and self._wall.protects(full + "/file")
        if not known and not watched and parent.copied:
            if ignored:
                return "x:folder that is ignored"
            if not os.access(full, os.R_OK | os.X_OK):
                return "x:folder that is unreadable"
        if not known and (len(self.states) > MAX_ENTRIES or time.monotonic() > self._deadline):
            self.limited = True
            return f"x:folder {LIMIT}"
        parent.inner[name] = _Folder(copied=parent.copied and not watched)
        return states.describe(full, info)[0]

    def _file(self, full: str, info: os.stat_result) -> str:
        if time.monotonic() < self._deadline:
            state, data = states.describe(full, info)
            if data is None:
                return state
            id = states.blob(state)
            # Small files always fit, so that data cannot crowd out the source.
            if id not in self._have and (self._copied + len(data) <= MAX_COPY_BYTES or len(data) < 1 << 16):
                self._have.add(id)
                self._copied += len(data)
                self._batch.append((id, data))
                self._batch_bytes += len(data)
                if self._batch_bytes > 4 << 20:
                    self._flush()
            if id in self._have:
                self._new_inodes.append(info.st_ino)
                return state
        self.limited = True
        return states.uncovered(LIMIT, info)

    def _flush(self) -> None:
        if self._batch:
            self._store.put(self._batch)
            self._batch, self._batch_bytes = [], 0

    def _forget(self, prefix: str, folder: _Folder, name: str) -> None:
        if inner := folder.inner.pop(name, None):
            for each in inner.names:
                self._forget(f"{prefix}{name}/", inner, each)
        self._set(prefix + name, None)

    def _set(self, path: str, state: State) -> None:
        old = self.states.get(path)
        if old != state:
            self._changes[path] = Change(self._changes[path].before if path in self._changes else old, state)
            if state:
                self.states[path] = state
            else:
                del self.states[path]

    def covers(self, path: str) -> bool:
        """Whether undo could bring back this path, leaving aside what is below it."""
        return kind(self.states.get(path)) in ("f", "l", "d")


def _grain(ctime: int) -> int:
    return 20_000_000 if ctime % 10**9 else 2 * 10**9


def _lstat_all(names: list[str], folder: int) -> list[os.stat_result | None]:
    infos: list[os.stat_result | None] = []
    lstat = os.lstat
    for name in names:
        try:
            infos.append(lstat(name, dir_fd=folder))
        except OSError:
            infos.append(None)
    return infos
