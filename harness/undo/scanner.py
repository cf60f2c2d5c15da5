"""One scan: bring the picture up to date, and log each change with its claims."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from harness.config.settings import Settings
from harness.core.changes import Change, State
from harness.safety.paths import PathWall
from harness.undo import blame, budget, disk, locks, log, presence, states, unchanged
from harness.undo.git import layout
from harness.undo.git.tracked import Tracked
from harness.undo.holding import Holding
from harness.undo.intake import LARGE, Estimate, Intake, spare_room
from harness.undo.log import Log, Row
from harness.undo.picture import Folder, Picture
from harness.undo.presence import Presence, Window
from harness.undo.rebuildable import Rebuildable
from harness.undo.states import UNSEEN_FOLDERS, kind
from harness.undo.store import Store
from harness.undo.walk import Findings, Walk
from harness.undo.writers import Writers

SAVING = "Saving the workspace for undo"


def limit_of(settings: Settings) -> int:
    return int(settings.undo_limit_mb * (1 << 20))


class Scanner:
    def __init__(
        self,
        wall: PathWall,
        store: Store,
        here: Presence,
        settings: Callable[[], Settings],
    ) -> None:
        self.picture = Picture(store)
        self.progress = ""
        self.blind = False  # the top folder has too many entries, or is behind the wall
        self.scanned = False  # by this session
        self.taken = 0  # bytes that this session's scans have copied
        self.copied: set[str] = set()  # large files, in this turn
        self._wall = wall
        self._store = store
        self._log = Log(store)
        self._here = here
        self._settings = settings
        self._tracked = Tracked()
        self._rules: object = None  # the settings that the last scan went by
        self._read: dict[int, str] = {}  # lets a stopped scan go on where it was

    @contextmanager
    def exclusive(self, stop: threading.Event) -> Iterator[None]:
        """While this is held the picture is the latest, and nobody else scans."""
        self._here.enter()
        try:
            self.progress = self.progress or SAVING
            with (
                self._store.explained(),
                locks.holding(self._store.folder / "scan.lock", stop),
            ):
                self.picture.refresh()
                yield
        finally:
            self.progress = ""

    def scan(
        self, stop: threading.Event, *, after_call: bool = False, emptied: bool = False
    ) -> None:
        """Needs `exclusive`. `emptied` says that the workspace itself was deleted."""
        windows = {
            call.scan: presence.window(self._store, call.owner, call.scan, call.started)
            for call in self._log.open_calls()
        }
        with closing(disk.Keys()) as keys:
            found = self._walk(stop, keys if after_call else None)
            if emptied:
                found.updates.update(dict.fromkeys(self.picture.below("")))
                found.updates[""] = Folder()
            self._hold(found, stop)
            rows = self._claimed(found, windows)
        locks.check(stop)
        self._log.announce(self._let_go(found))
        scan = self.picture.scan + 1
        updates = {
            prefix: folder
            for prefix, folder in found.updates.items()
            if folder != self.picture.folders.get(prefix)
        }
        over = [(scan, call) for call, each in windows.items() if each.end is not None]
        durable = bool(rows or found.quiet)
        with self._store.transaction(durable=durable) as database:
            log.add_scan(database, scan, rows)
            self.picture.save(database, updates, scan)
            database.executemany("UPDATE calls SET last_scan = ? WHERE scan = ?", over)
        self.picture.apply(updates, scan)
        self._read = {}
        self._rules = self._current_rules()
        self.scanned = True

    def preview(self) -> tuple[Picture, bool]:
        """Needs `exclusive`. The picture that a scan would make, and `blind`."""
        stop = threading.Event()
        found = self._walk(stop, None)
        self._holding(found, Estimate(), stop, {}).run(found.unread)
        picture = Picture(self._store)
        picture.apply({**self.picture.folders, **found.updates}, 0)
        return picture, self.blind

    def open_call(self) -> int:
        """Needs `exclusive`, and a scan just before. Returns the call's number."""
        call = self.picture.scan
        started = time.time_ns()
        self._here.started(call, started)
        with self._store.transaction() as database:
            row = (call, self._here.owner, started)
            database.execute("INSERT INTO calls VALUES (?, ?, ?, NULL)", row)
        return call

    def _current_rules(self) -> object:
        settings = self._settings()
        return settings.undo_limit_mb, settings.rebuildable

    def _walk(self, stop: threading.Event, keys: disk.Keys | None) -> Findings:
        """With `keys` it is thorough: it looks wherever a command can have been."""
        root = self._wall.workspace
        settings = self._settings()
        self._tracked.refresh()
        rebuildable = Rebuildable(
            root, settings.rebuildable, limit_of(settings), self._tracked
        )
        retry = self._rules != self._current_rules()
        same = unchanged.find(self.picture, root, stop, thorough=bool(keys))
        walk = Walk(self._wall, self.picture, rebuildable, stop, same, retry, keys)
        found = walk.run(self._tops())
        self.blind = walk.crowded or bool(self._wall.forbidden(root))
        return found

    def _tops(self) -> list[str]:
        """A git folder outside stays in view, also once the way to it is deleted."""
        tops = {""}
        if outer := layout.outer(self._wall.workspace):
            tops.add(f"{outer}/")
        for prefix in self.picture.folders:
            if prefix.startswith("../"):
                parent = prefix[:-1].rpartition("/")[0]
                if f"{parent}/" not in self.picture.folders:
                    tops.add(prefix)
        nested = {top for top in tops for up in tops - {"", top} if top.startswith(up)}
        return sorted(tops - nested)

    def _holding(
        self,
        found: Findings,
        intake: Intake | Estimate,
        stop: threading.Event,
        read: dict[int, str],
    ) -> Holding:
        folders = {**self.picture.folders, **found.updates}
        held = sum(folder.held for folder in folders.values() if folder)
        limit = min(limit_of(self._settings()), held + spare_room(self._store))
        first = not self.picture.folders
        writers = Writers(self._wall.workspace, self._here.lifeline())
        return Holding(
            root=self._wall.workspace,
            intake=intake,
            stop=stop,
            left_out=budget.left_out(found.unread, held, limit, first),
            read=read,
            is_busy=lambda path: path in self.copied and writers.has(path),
            report=self._report,
        )

    def _hold(self, found: Findings, stop: threading.Event) -> None:
        if not found.unread:
            return
        intake = Intake(self._store, stop)
        unsaved = self._store.missing(map(states.blob, self._read.values()))
        self._read = {
            signature: state
            for signature, state in self._read.items()
            if states.blob(state) not in unsaved
        }
        self._holding(found, intake, stop, self._read).run(found.unread)
        intake.flush()
        self.taken += intake.taken
        self.copied.update(
            file.path for file in found.unread if file.info.st_size >= LARGE
        )

    def _report(self, files: int) -> None:
        self.progress = f"{SAVING}: {files:,} files" if files else SAVING

    def _let_go(self, found: Findings) -> dict[str, Change]:
        """The files of folders that have become rebuildable stay as versions."""
        gone = (each for each in found.quiet if found.updates.get(each, True) is None)
        return {
            prefix + name: Change(None, state)
            for prefix in gone
            for name, state in self.picture.folders[prefix].entries().items()
            if kind(state) == "f"
        }

    def _changes(self, found: Findings) -> dict[str, Change]:
        changes = {}
        for prefix, folder in found.updates.items():
            if prefix in found.quiet:
                continue
            before = self.picture.folders.get(prefix, Folder()).entries()
            after = folder.entries() if folder else {}
            for name in {name for name, _ in before.items() ^ after.items()}:
                change = Change(before.get(name) or None, after.get(name) or None)
                if _is_change(change):
                    changes[prefix + name] = change
        for file in found.unread:
            # A file that was not held is unchanged, even if it is held now.
            if kind(file.old) == "x" and states.still_is(file.old, file.info):
                changes.pop(file.path, None)
        return changes

    def _claimed(self, found: Findings, windows: dict[int, Window]) -> list[Row]:
        changes = self._changes(found)
        if not changes:
            return []
        infos = {file.path: file.info for file in found.unread}
        evidence = blame.Evidence(self._wall.workspace, changes, infos)
        announced = self._log.announced(self.picture.scan)
        rows = []
        for path in sorted(changes):
            if path in announced and _matches(announced[path], changes[path].after):
                rows.append(Row(path, changes[path], log.WRITE))
                continue
            claims = [
                str(call)
                for call, window in windows.items()
                if not evidence.came_later(path, window)
            ]
            if claims and path in announced:
                claims.append(log.WRITE)
            rows.append(Row(path, changes[path], " ".join(claims)))
        return rows


def _is_change(change: Change) -> bool:
    """A folder that comes into view, or leaves it, is the same folder."""
    before, after = change
    if before in UNSEEN_FOLDERS and kind(after) == "d":
        return False
    if kind(before) == "d" and after in UNSEEN_FOLDERS:
        return False
    return not states.same(before, after)


def _matches(announced: State, found: State) -> bool:
    """A write is announced before the mode of a new file or folder is known."""
    if kind(announced) == kind(found) == "f":
        return states.blob(announced) == states.blob(found)
    return announced == found or kind(announced) == kind(found) == "d"
