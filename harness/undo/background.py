"""Work in a thread that neither a stopped caller nor the program's exit waits for."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from harness.undo import locks

T = TypeVar("T")
POLL_SECONDS = 0.005


def start(work: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def result(future: Future[T], stop: threading.Event) -> T:
    """Raises `Stopped` as soon as `stop` is set, even if the disk keeps the work busy."""
    while wait([future], POLL_SECONDS).not_done:
        locks.check(stop)
    return future.result()
