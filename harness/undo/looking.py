"""Looking at single paths, without a scan. Whatever is read is also kept."""

import os
import stat
import threading

from harness.core.changes import Change, State
from harness.undo import disk, states
from harness.undo.intake import LARGE, Intake, spare_room
from harness.undo.log import Log
from harness.undo.picture import Picture
from harness.undo.states import kind
from harness.undo.store import Store


class Looker:
    """Call `flush` before relying on the store for a state that it gave."""

    def __init__(self, store: Store, picture: Picture, limit: int) -> None:
        self.root = store.root
        self.intake = Intake(store, threading.Event())
        self._store = store
        self._log = Log(store)
        self._picture = picture
        self._limit = limit
        self._paths = disk.Paths()
        self._known_as: dict[tuple[str, State], State] | None = None
        self._unlogged: dict[str, Change] = {}

    def state(self, path: str, *, insist: bool = False) -> State:
        """`insist` is for a file that is about to be overwritten: the limit gives way."""
        full = disk.absolute(self.root, path)
        info = self._paths.info(full)
        if info is None:
            return None
        if not stat.S_ISREG(info.st_mode):
            return states.of_other(full, info)
        known = self._picture.state(path, info)
        if kind(known) == "f":
            return known
        if info.st_size >= LARGE and not self._fits(info.st_size, insist):
            return states.of_unheld(states.PAST_LIMIT, info)
        if insist and info.st_uid == os.geteuid() and not os.access(full, os.R_OK):
            return self._unreadable(full, info)
        return self.intake.file(full, info)

    def _unreadable(self, path: str, info: os.stat_result) -> str:
        """A command took the permission away, and its owner can have it for a moment."""
        os.chmod(path, info.st_mode | stat.S_IRUSR)
        try:
            return self.intake.file(path, info)
        finally:
            os.chmod(path, info.st_mode)

    def _fits(self, size: int, insist: bool) -> bool:
        return size <= spare_room(self._store) and (insist or size <= self._limit)

    def held_form(self, path: str, unheld: State) -> State:
        """The held state of a version that was past the limit, if it can be had.

        It is copied now if the path still has it, and is known by both from then on.
        """
        if self._known_as is None:
            self._known_as = self._log.held_forms()
        if known := self._known_as.get((path, unheld)):
            return known
        info = self._paths.info(disk.absolute(self.root, path))
        if info is None or not states.still_is(unheld, info):
            return None
        state = self.state(path, insist=True)
        if kind(state) != "f":
            return None
        self._known_as[path, unheld] = state
        self.adopt(path, unheld, state)
        return state

    def adopt(self, path: str, unheld: State, held: State) -> None:
        """Notes that the two states are of the same version."""
        self._unlogged[path] = Change(unheld, held)

    def small_content(self, state: State) -> bytes | None:
        self.flush()
        content = self._store.content(states.blob(state))
        return content if isinstance(content, bytes) else None

    def flush(self) -> None:
        self.intake.flush()
        self._log.announce(self._unlogged)
        self._unlogged = {}
