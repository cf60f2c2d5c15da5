"""Looking at single paths, without a scan. Whatever is read is also kept."""

import stat
import threading

from harness.core.changes import State
from harness.undo import disk, states
from harness.undo.intake import LARGE, Intake, spare_room
from harness.undo.picture import Picture
from harness.undo.states import kind
from harness.undo.store import Store


class Looker:
    """Call `flush` before relying on the store for a state that it gave."""

    def __init__(self, store: Store, picture: Picture, limit: int) -> None:
        self.root = store.root
        self.intake = Intake(store, threading.Event())
        self._store = store
        self._picture = picture
        self._limit = limit
        self._paths = disk.Paths()

    def state(self, path: str, *, past_limit: bool = False) -> State:
        full = disk.absolute(self.root, path)
        info = self._paths.info(full)
        if info is None:
            return None
        if not stat.S_ISREG(info.st_mode):
            return states.of_other(full, info)
        known = self._picture.state(path, info)
        if kind(known) == "f":
            return known
        if info.st_size >= LARGE and not self._fits(info.st_size, past_limit):
            return states.of_unheld(states.PAST_LIMIT, info)
        return self.intake.file(full, info)

    def _fits(self, size: int, past_limit: bool) -> bool:
        return size <= spare_room(self._store) and (past_limit or size <= self._limit)

    def still_is(self, path: str, unheld: State) -> bool:
        info = self._paths.info(disk.absolute(self.root, path))
        return info is not None and states.still_is(unheld, info)

    def flush(self) -> None:
        self.intake.flush()
