"""A running picture of the workspace. The first scan reads every file; later ones only `lstat`."""

import os
import stat
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from harness.config.planfile import FOLDER as PLANS
from harness.safety.paths import PathWall
from harness.session import states
from harness.session.states import MOVED_IN, Change, Changes, State, kind, same
from harness.session.store import Store, indexed
from harness.util.ignore import Ignore
from harness.util.workspace import SKIPPED, is_venv, repository_root

MAX_ENTRIES = 200_000
MAX_COPY_BYTES = 512 << 20
MAX_SECONDS = 20
LIMIT = "beyond the snapshot's limits"
IGNORED = "x:folder that is ignored"
Signature = tuple[int, int, int]
_signature: Callable[[os.stat_result], Signature] = attrgetter(
    "st_ctime_ns", "st_size", "st_ino"
)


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

    def __init__(
        self, wall: PathWall, store: Store, earlier: dict[str, str] | None = None
    ) -> None:
        self.states: dict[str, str] = earlier or {}
        self.limited, self._first = False, earlier is None
        self._wall, self._root, self._store = wall, wall.workspace, store
        self._top = _Folder(copied=True)
        self.read_afresh(borrow=True)
        self._batch: list[tuple[str, bytes]] = []
        self._batch_bytes = 0
        self._before: dict[str, State] = {}  # for the paths that this scan has changed
        self._inodes: set[int] = (
            set()
        )  # of the covered files that were there before this scan
        self._new_inodes: list[int] = []
        self._began = 0

    def read_afresh(self, borrow: bool) -> None:
        """Makes the next scan read every file. It copies each, unless it may `borrow` it from the repository."""
        have, self._tracked = (
            indexed(self._root) if repository_root(Path(self._root)) else (set(), set())
        )
        self._have, self._copied = have if borrow else set(), 0
        queue = [self._top]
        for folder in queue:
            folder.signatures = [None] * len(folder.names)
            queue += folder.inner.values()

    def scan(self, stop: threading.Event | None = None) -> Changes:
        """What changed since the last scan; nothing, if there was none. A stopped tree cannot be used again."""
        since, self._began = self._began, time.time_ns()
        self._deadline, self._stop = (
            time.monotonic() + MAX_SECONDS,
            stop or threading.Event(),
        )
        self._ignore = Ignore.around(self._root, self._root)
        self._before, first, self._first = {}, self._first, False
        queue = [("", self._top)]
        for prefix, folder in queue:
            try:
                descriptor = os.open(
                    f"{self._root}/{prefix}", os.O_RDONLY | os.O_DIRECTORY
                )
            except OSError:
                continue  # unreadable for now, which is not the same as empty
            try:
                self._scan_folder(prefix, folder, descriptor)
            finally:
                os.close(descriptor)
            queue += [
                (f"{prefix}{name}/", inner) for name, inner in folder.inner.items()
            ]
        self._flush()
        if self._before:
            self._store.add_scan(
                self.states
                if first
                else {path: self.states.get(path) for path in self._before}
            )
        moves = (
            ()
            if first
            else (
                (path, Change(old, self.states.get(path)))
                for path, old in self._before.items()
            )
        )
        changes = {path: change for path, change in moves if not same(*change)}
        if since:
            self.mark_arrivals(changes, since)
        self._inodes.update(self._new_inodes)
        self._new_inodes.clear()
        return changes

    def mark_arrivals(self, changes: Changes, since: int) -> None:
        """A file that is older than its path came from where undo cannot see, so it is not "new"."""
        moved = {states.blob(change.before) for change in changes.values()}
        for path, (before, after) in changes.items():
            if (
                before is None
                and kind(after) == "f"
                and states.blob(after) not in moved
            ):
                try:
                    info = os.lstat(full := f"{self._root}/{path}")
                except OSError:
                    continue
                if info.st_ino not in self._inodes and states.born(
                    full, info
                ) < since - _grain(info.st_ctime_ns):
                    changes[path] = Change(MOVED_IN, after)

    def _scan_folder(self, prefix: str, folder: _Folder, descriptor: int) -> None:
        if self._stop.is_set():
            raise Stopped
        stamp = _signature(os.fstat(descriptor))
        names = (
            folder.names if stamp == folder.stamp else sorted(os.listdir(descriptor))
        )
        if len(names) > len(folder.names) + MAX_ENTRIES:
            self.limited = True
            return
        infos = _lstat_all(names, descriptor)
        folder.stamp = self._trusted(stamp)
        signatures: list[Signature | None] = [
            info and _signature(info) for info in infos
        ]
        if signatures == folder.signatures and names == folder.names:
            return
        known = dict(zip(folder.names, folder.signatures, strict=True))
        for name in known.keys() - set(names):
            self._forget(prefix, folder, name)
        wary = self._wall.forbids_below(f"{self._root}/{prefix}")
        for at, (name, info, signature) in enumerate(
            zip(names, infos, signatures, strict=True)
        ):
            if not (info and signature) or known.get(name) == signature:
                continue
            signatures[at], path = self._trusted(signature), prefix + name
            if name == ".git" or (
                wary and self._wall.forbidden(f"{self._root}/{path}")
            ):
                continue
            if stat.S_ISDIR(info.st_mode):
                self._set(path, self._folder(path, folder, name, info))
                continue
            if name in folder.inner:
                self._forget(prefix, folder, name)
            self._set(
                path,
                self._file(name, info, descriptor)
                if folder.copied
                else states.uncovered("protected", info),
            )
        folder.names, folder.signatures = names, signatures

    def _trusted(self, signature: Signature) -> Signature | None:
        """None if a second change could fall in the same tick of the file system's clock."""
        return signature if signature[0] < self._began - _grain(signature[0]) else None

    def _folder(
        self, path: str, parent: _Folder, name: str, info: os.stat_result
    ) -> str:
        full, old = f"{self._root}/{path}", self.states.get(path, "")
        if name in parent.inner or old.startswith("x:folder"):
            return states.describe(full, info)[0] if name in parent.inner else old
        known, needed = kind(old) == "d", path in self._tracked or path == PLANS
        ignored = not needed and (
            name in SKIPPED or self._ignore.matches(full, True) or is_venv(full)
        )
        watched = ignored and self._wall.protects(full + "/file")
        if not known and not watched and parent.copied:
            if ignored:
                return IGNORED
            if not os.access(full, os.R_OK | os.X_OK):
                return "x:folder that is unreadable"
        if not known and (
            len(self.states) > MAX_ENTRIES or time.monotonic() > self._deadline
        ):
            self.limited = True
            return f"x:folder {LIMIT}"
        parent.inner[name] = _Folder(copied=parent.copied and not watched)
        return states.describe(full, info)[0]

    def _file(self, name: str, info: os.stat_result, folder: int) -> str:
        if self._stop.is_set():
            raise Stopped
        if time.monotonic() < self._deadline:
            state, data = states.describe(name, info, folder)
            if data is None:
                return state
            id = states.blob(state)
            # Small files always fit, so that data cannot crowd out the source.
            if id not in self._have and (
                self._copied + len(data) <= MAX_COPY_BYTES or len(data) < 1 << 16
            ):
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
            self._before.setdefault(path, old)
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
