"""Descriptors held for the length of a call, which outlive the names of their files."""

import os
from contextlib import suppress

from harness.core.changes import Change
from harness.undo import disk, states
from harness.undo.looking import Looker
from harness.undo.picture import Picture


class Handles:
    def __init__(self, root: str) -> None:
        self._root = root
        self._open: dict[str, tuple[int, str]] = {}  # each with its state

    def take(self, picture: Picture) -> None:
        """The workspace itself, and the live files whose copies are out of date."""
        self.close()
        with suppress(OSError):
            descriptor = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)
            self._open["."] = descriptor, self._root_state(descriptor)
        for prefix, folder in picture.folders.items():
            for name in folder.unheld:
                if states.reason(folder.others[name]) == states.BUSY:
                    self._take_file(prefix + name, folder.others[name])

    def _take_file(self, path: str, state: str) -> None:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with suppress(OSError):
            self._open[path] = os.open(disk.absolute(self._root, path), flags), state

    def _root_state(self, descriptor: int) -> str:
        return states.of_other(self._root, os.fstat(descriptor))

    def root_was_deleted(self) -> bool:
        """A workspace that was only renamed still has a link."""
        if "." not in self._open or os.path.lexists(self._root):
            return False
        return os.fstat(self._open["."][0]).st_nlink == 0

    def root_change(self) -> dict[str, Change]:
        if "." not in self._open:
            return {}
        descriptor, before = self._open["."]
        now = None if self.root_was_deleted() else self._root_state(descriptor)
        return {} if now == before else {".": Change(before, now)}

    def rescue(self, looker: Looker) -> None:
        """Copies each live file that the call deleted, as it was at that moment."""
        for path, (descriptor, state) in self._open.items():
            if path != "." and os.fstat(descriptor).st_nlink == 0:
                looker.adopt(path, state, looker.intake.opened(descriptor))
        looker.flush()

    def close(self) -> None:
        for descriptor, _ in self._open.values():
            os.close(descriptor)
        self._open = {}
