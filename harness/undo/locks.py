"""File locks, which the kernel lifts when their holder dies."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Stopped(Exception):
    """The work was told to give up. It left nothing half done."""


def check(stop: threading.Event) -> None:
    if stop.is_set():
        raise Stopped


def take(descriptor: int, how: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, how | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not take(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


@contextmanager
def holding(
    path: Path, stop: threading.Event, *, shared: bool = False
) -> Iterator[None]:
    """Keeps out other processes and other threads. Waits until it can, or `stop`."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        while not take(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX):
            if stop.wait(0.005):
                raise Stopped
        yield
    finally:
        os.close(descriptor)
