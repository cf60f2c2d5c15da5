"""The calls that may change anything: a scan before each, and a scan after."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress

from harness.core.changes import Change, Footprint, Mark
from harness.undo import coverage, disk, presence, rebuildable, states, writes
from harness.undo.footprints import Sorting
from harness.undo.git import refs
from harness.undo.log import Call, Log
from harness.undo.looking import Looker
from harness.undo.presence import Presence
from harness.undo.scanner import Scanner
from harness.undo.store import Store
from harness.undo.writers import Writers
from harness.util.text import some

UNKNOWN = "The snapshot for one call is gone, so what that call changed stays."
SLOW_SCAN_BYTES = 32 << 20
TICK = 10_000_000  # nanoseconds by which a file's clock can lag


class Calls:
    """Every method needs `Scanner.exclusive`."""

    def __init__(
        self,
        store: Store,
        scanner: Scanner,
        here: Presence,
        looker: Callable[[], Looker],
    ) -> None:
        self.written: set[str] = set()  # followed even where scans do not look
        self._store = store
        self._scanner = scanner
        self._picture = scanner.picture
        self._here = here
        self._looker = looker
        self._log = Log(store)
        self._accounted = 0  # the scan up to which footprints have told of everything
        self._idle = Sorting()  # what jobs may have changed before the open call
        self._root: int | None = None  # the workspace, open for the length of a call
        self._root_was = ""

    def begin(self, stop: threading.Event, jobs: bool) -> Mark:
        self._here.ended()
        taken = self._scanner.taken
        self._scanner.scan(stop)
        if self._scanner.taken - taken > SLOW_SCAN_BYTES:
            # What the user did during all that copying is not the call's.
            self._scanner.scan(stop)
        if jobs:
            self._note_idle()
        looker = self._looker()
        unseen = sorted(path for path in self.written if self._is_unseen(path))
        files = {path: looker.state(path) for path in unseen}
        looker.flush()
        self._hold_root()
        self._accounted = self._scanner.open_call()
        return Mark(self._accounted, files)

    def _is_unseen(self, path: str) -> bool:
        folders = (self._picture.state(parent) for parent in disk.parents(path))
        return any(state in states.UNSEEN_FOLDERS for state in folders)

    def _note_idle(self) -> None:
        if self._accounted:
            self._idle.add_idle(self._log.rows(self._accounted, self._picture.scan))
        self._accounted = self._picture.scan

    def between(self, stop: threading.Event) -> Footprint:
        self._scanner.scan(stop)
        self._note_idle()
        idle, self._idle = self._idle, Sorting()
        return idle.footprint(0, {}, [])

    def end(self, mark: Mark, *, late: bool = False) -> Footprint:
        """It is `late` if a crash or a full disk kept it from being called in time."""
        call = self._log.call(mark.scan)
        # A store that was deleted and made again gives out the same numbers.
        if call is None or not self._here.is_this_session(call.owner):
            return Footprint(notes=(UNKNOWN,))
        emptied = self._root_was_deleted()
        if call.last_scan is None:
            self._scanner.scan(threading.Event(), thorough=True, emptied=emptied)
        last = call.last_scan or self._picture.scan
        sorting = Sorting()
        sorting.add_call(self._log.rows(call.scan, last), call.scan)
        sorting.files |= self._unseen_changes(mark)
        writers = Writers(self._store.root, self._here.lifeline())
        sorting.spare_busy(writers.among(sorting.files))
        if not late:
            sorting.rebuilt |= self._rebuilt(call)
        sorting.files |= self._root_change(emptied)
        moved = refs.moved(sorting.git, self._refs_at(call.scan), self._refs_at(last))
        sorting.uncertain = self._idle.uncertain | sorting.uncertain
        sorting.rebuilt |= self._idle.rebuilt
        self._idle = Sorting()
        self._accounted = last
        self.close()
        notes = self._shut_folders(sorting)
        if late:
            notes += self._unwitnessed(call, sorting)
        return sorting.footprint(call.scan, moved, notes)

    def _root_change(self, emptied: bool) -> dict[str, Change]:
        if self._root is None:
            return {}
        now = None if emptied else self._root_state(self._root)
        return {} if now == self._root_was else {".": Change(self._root_was, now)}

    def _root_state(self, descriptor: int) -> str:
        return states.of_other(self._store.root, os.fstat(descriptor))

    def _shut_folders(self, sorting: Sorting) -> list[str]:
        shut = [
            path
            for path, (_, after) in sorting.files.items()
            if states.kind(after) == "d"
            and not os.access(disk.absolute(self._store.root, path), os.R_OK | os.X_OK)
        ]
        if not shut:
            return []
        return [
            f"A command made {some(shut)} unreadable, so what else it changed there "
            "stays. `restore` has the earlier versions."
        ]

    def _unwitnessed(self, call: Call, sorting: Sorting) -> list[str]:
        """A deletion leaves no time behind, so only a witness can tell whose it was."""
        window = presence.window(self._store, call.owner, call.scan, call.started)
        gone = [path for path, change in sorting.files.items() if change.after is None]
        if window.listings is not None or not gone:
            return []
        return [
            f"It is not known who deleted {some(gone)}, "
            "so undo errs on the side of keeping."
        ]

    def _unseen_changes(self, mark: Mark) -> dict[str, Change]:
        changes = writes.compare(mark.files, self._looker()) if mark.files else {}
        self._log.announce(writes.held_only(changes))
        return changes

    def _rebuilt(self, call: Call) -> set[str]:
        names = {
            disk.absolute(self._store.root, path): path
            for path in coverage.rebuildable(self._picture)
            if not path.endswith("__pycache__")
        }
        since = call.started - TICK
        return {names[each] for each in rebuildable.changed_since(list(names), since)}

    def _refs_at(self, scan: int) -> refs.Refs:
        def read(path: str) -> bytes | None:
            state = self._log.state_at(path, scan, self._picture)
            return self._store.read(states.blob(state))

        return refs.Refs(read)

    def _hold_root(self) -> None:
        """A descriptor tells a workspace that was deleted from one that was renamed."""
        self.close()
        with suppress(OSError):
            self._root = os.open(self._store.root, os.O_RDONLY | os.O_DIRECTORY)
            self._root_was = self._root_state(self._root)

    def _root_was_deleted(self) -> bool:
        if self._root is None or os.path.lexists(self._store.root):
            return False
        return os.fstat(self._root).st_nlink == 0

    def close(self) -> None:
        if self._root is not None:
            os.close(self._root)
            self._root = None
