"""A scan's second half: copying the files that changed, as far as the limit allows."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from harness.undo import disk, states
from harness.undo.git import layout
from harness.undo.intake import LARGE, Estimate, Intake
from harness.undo.picture import UNTRUSTED
from harness.undo.states import kind
from harness.undo.walk import Unread

SOURCE_BYTES = 64 << 10
SOURCE_SHARE = 0.1  # of the limit, kept so that data cannot crowd out new source files
SETTLING = 30_000_000  # nanoseconds that are worth waiting, to copy a large file once


@dataclass
class Holding:
    root: str
    intake: Intake | Estimate
    stop: threading.Event
    limit: int
    held: int  # bytes that the picture holds without the unread files
    first: bool  # no picture exists yet
    read: dict[int, str]  # states by signature, from a scan that was stopped
    is_busy: Callable[[str], bool]
    report: Callable[[int], None]

    def run(self, unread: list[Unread]) -> None:
        for number, file in enumerate(sorted(unread, key=_priority)):
            if number % 500 == 0 or file.info.st_size >= LARGE:
                self.report(number)
            self._settle(file)

    def _settle(self, file: Unread) -> None:
        info = file.info
        signature = disk.signature(info)
        wait = disk.settled_at(info) - time.time_ns()
        if info.st_size >= LARGE and 0 <= wait < SETTLING:
            self.stop.wait(wait / 1e9)
            wait = -1
        state = self._hold(file, self.read.get(signature))
        if kind(state) == "f":
            self.held += info.st_size
            file.folder.held += info.st_size
        if wait >= 0 or states.reason(state) == states.BUSY:
            file.folder.signatures[file.at] = UNTRUSTED
        elif kind(state) == "f":
            self.read[signature] = state
        file.folder.states[file.at] = state

    def _hold(self, file: Unread, known: str | None) -> str:
        path = disk.absolute(self.root, file.path)
        if known:
            return known
        if file.info.st_size >= LARGE and self.is_busy(file.path):
            return states.of_unheld(states.BUSY, file.info)
        if self._fits(file):
            return self.intake.file(path, file.info)
        if layout.is_object(file.path):
            linked = self.intake.link(path, file.info)
            return linked or states.of_unheld(states.PAST_LIMIT, file.info)
        if layout.split(file.path):
            # Git could not work with its index or a ref locked.
            return self.intake.file(path, file.info)
        return states.of_unheld(states.PAST_LIMIT, file.info)

    def _fits(self, file: Unread) -> bool:
        size = file.info.st_size
        favoured = kind(file.old) == "f" or (size < SOURCE_BYTES and not self.first)
        limit = self.limit if favoured else self.limit * (1 - SOURCE_SHARE)
        return size == 0 or self.held + size <= limit


def _priority(file: Unread) -> tuple[bool, bool, int]:
    """Git's objects come last, since they can be linked. Otherwise small goes first."""
    return layout.is_object(file.path), kind(file.old) != "f", file.info.st_size


def is_same_file(old: str, info: os.stat_result) -> bool:
    """Whether a file that was not held is unchanged, although it may be held now."""
    return kind(old) == "x" and states.still_is(old, info)
