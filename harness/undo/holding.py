"""A scan's second half: copying the files that changed."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from harness.undo import disk, locks, states
from harness.undo.git import layout
from harness.undo.intake import LARGE, Estimate, Intake
from harness.undo.picture import UNTRUSTED
from harness.undo.walk import Unread

SETTLING = 30_000_000  # nanoseconds that are worth waiting, to copy a large file once
_STRIDE = 50  # small files between two looks at `stop` and the clock


@dataclass
class Holding:
    root: str
    intake: Intake | Estimate
    stop: threading.Event
    left_out: set[str]
    read: dict[int, str]  # states by signature, also from a scan that was stopped
    is_busy: Callable[[str], bool]
    report: Callable[[int], None]

    def run(self, unread: list[Unread]) -> None:
        """Fills in each file's state in its folder."""
        now = 0
        for number, file in enumerate(unread):
            _, info, _, folder, at = file
            settled = disk.settled_at(info)
            if number % _STRIDE == 0 or info.st_size >= LARGE:
                locks.check(self.stop)
                self.report(number)
                now = self._now(settled if info.st_size >= LARGE else 0)
            signature = folder.signatures[at]
            state = self.read.get(signature) or self._hold(file)
            folder.states[at] = state
            if states.is_copy(state):
                folder.held += info.st_size
            if settled >= now or states.reason(state) == states.BUSY:
                folder.signatures[at] = UNTRUSTED
            elif state[0] == "f":
                self.read[signature] = state

    def _now(self, settled: int) -> int:
        wait = settled - time.time_ns()
        if 0 <= wait < SETTLING:
            self.stop.wait(wait / 1e9)
        return time.time_ns()

    def _hold(self, file: Unread) -> str:
        path = disk.absolute(self.root, file.path)
        if file.info.st_size >= LARGE and self.is_busy(file.path):
            return states.of_unheld(states.BUSY, file.info)
        if file.path not in self.left_out:
            return self.intake.file(path, file.info)
        linked = layout.is_object(file.path) and self.intake.link(path, file.info)
        why = states.PAST_LIMIT if file.info.st_nlink == 1 else states.LINKED_PAST_LIMIT
        return linked or states.of_unheld(why, file.info)
