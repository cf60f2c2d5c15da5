"""Putting paths into given states. A run that was killed can simply be repeated."""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Mapping

from harness.core.changes import Change, State
from harness.core.errors import UndoError
from harness.undo import disk, states
from harness.undo.states import kind
from harness.undo.store import FULL, Store
from harness.util import atomic

# They go with a folder that the turn made, since they were made from what was in it.
CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})
SMALL = 64 << 10
_BATCH = 250


def require(store: Store, moves: Mapping[str, Change]) -> None:
    wanted = {states.blob(move.after): path for path, move in moves.items()}
    for id in store.missing(wanted.keys() - {""}):
        raise UndoError(
            f"The earlier content of {wanted[id]} is no longer in {store.folder}: "
            "old history is pruned. Nothing was changed."
        )


class Placing:
    """Each move goes from what is at a path now to what should be."""

    def __init__(self, store: Store, moves: Mapping[str, Change]) -> None:
        self._store = store
        self._moves = {
            path: move for path, move in moves.items() if not states.same(*move)
        }
        self._paths = disk.Paths()
        self._failures: dict[str, OSError] = {}
        self._contents: dict[str, bytes] = {}  # of the batch at hand
        self._folders: set[str] = set()  # known to exist
        self._keys = disk.Keys()

    def run(self) -> dict[str, OSError]:
        """Returns the moves that failed."""
        order = sorted(self._moves, key=lambda path: path.replace("/", "\0"))
        try:
            self._open_folders(order)
            self._each(self._clear, [path for path in order if self._goes(path)][::-1])
            self._paths.forget()
            for start in range(0, len(order), _BATCH):
                batch = order[start : start + _BATCH]
                ids = [states.blob(self._moves[path].after) for path in batch]
                self._contents = self._store.small_contents(ids, SMALL)
                self._each(self._place, batch)
            folders = [path for path in order if kind(self._moves[path].after) == "d"]
            self._each(self._set_mode, folders[::-1])
        finally:
            self._keys.close()
        return self._failures

    def _each(self, step: Callable[[str, Change], None], paths: list[str]) -> None:
        for path in paths:
            if path in self._failures:
                continue
            try:
                step(disk.absolute(self._store.root, path), self._moves[path])
            except OSError as error:
                if error.errno in FULL:
                    raise UndoError(
                        f"The disk is full at {path}. "
                        "Free some space and run this again."
                    ) from None
                self._failures[path] = error

    def _open_folders(self, order: list[str]) -> None:
        folders = {path.rpartition("/")[0] for path in order}
        folders.update(path for path in order if kind(self._moves[path].before) == "d")
        for folder in sorted(folders):
            self._keys.open(
                disk.absolute(self._store.root, folder or "."), stat.S_IRWXU
            )

    def _goes(self, path: str) -> bool:
        now, target = map(kind, self._moves[path])
        return now == "l" or now not in ("", target)

    def _clear(self, path: str, move: Change) -> None:
        if not self._paths.is_direct(os.path.dirname(path)):
            raise FileNotFoundError(errno.ENOENT, "its folder is gone")
        if kind(move.before) != "d":
            os.unlink(path)
            return
        names = os.listdir(path)
        if CACHES.issuperset(names):
            for name in names:
                shutil.rmtree(f"{path}/{name}")
        os.rmdir(path)

    def _place(self, path: str, move: Change) -> None:
        now, target = move
        if target is None or kind(now) == kind(target) == "d":
            return
        self._make_folder(path.rpartition("/")[0] or "/")
        if kind(target) == "f":
            self._write(path, now, target)
        elif kind(target) == "d":
            os.mkdir(path, 0o700)
        else:
            os.symlink(target[2:], path)
            self._paths.forget()

    def _make_folder(self, folder: str) -> None:
        """The user may have removed it once a move had emptied it."""
        if folder in self._folders:
            return
        if not self._paths.is_direct(folder):
            raise FileNotFoundError(errno.ENOENT, "its folder is gone")
        os.makedirs(folder, exist_ok=True)
        self._folders.add(folder)

    def _write(self, path: str, now: State, target: str) -> None:
        mode = states.mode(target)
        small = self._contents.get(states.blob(target))
        if small is not None and kind(now) == "f" and _rewrite(path, small, mode):
            return
        content = self._store.content(states.blob(target)) if small is None else small
        if content is None:
            raise FileNotFoundError(errno.ENODATA, "its earlier content is gone")
        # In place only if it is the very file that had other links before.
        inode = states.inode(target)
        linked = kind(now) == "f" and bool(inode) and inode == os.lstat(path).st_ino
        atomic.write(path, content, mode=mode, keep_links=linked, sync=False)

    def _set_mode(self, path: str, move: Change) -> None:
        assert move.after
        os.chmod(path, states.mode(move.after))
        self._keys.forget(path)


def _rewrite(path: str, data: bytes, mode: int) -> bool:
    """Writes in place, where that is safe. Replacing a file costs ten times as much.

    The content must fit in the file's blocks, so that a full disk cannot tear it.
    """
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        info = os.fstat(descriptor)
        is_plain = info.st_mode == stat.S_IFREG | mode and info.st_nlink == 1
        if not is_plain or len(data) > info.st_blocks * 512:
            return False
        written = os.write(descriptor, data)
        os.ftruncate(descriptor, written)
        return written == len(data)
    finally:
        os.close(descriptor)
