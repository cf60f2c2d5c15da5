"""Blocking work, kept off the event loop. A thread cannot be cancelled, so each caller picks its fate."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from typing import ParamSpec, TypeVar

import anyio.to_thread

P = ParamSpec("P")
T = TypeVar("T")


async def abandonable(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """For work whose result can be dropped: cancellation returns at once."""
    return await anyio.to_thread.run_sync(
        partial(work, *args, **kwargs), abandon_on_cancel=True
    )


async def to_the_end(work: Callable[[], T], stop: threading.Event | None = None) -> T:
    """For work that changes state: cancellation sets `stop`, if the work heeds one, and waits for it."""
    future = asyncio.get_running_loop().run_in_executor(None, work)
    return await seen_through(future, stop)


async def seen_through(work: Awaitable[T], stop: threading.Event | None = None) -> T:
    """Lets `work` finish even if the caller is cancelled, which then takes effect."""
    future = asyncio.ensure_future(work)
    cancelled: asyncio.CancelledError | None = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancelled = error
            if stop:
                stop.set()
    if cancelled:
        future.exception()  # marks a failure as seen; the cancellation outranks it
        raise cancelled
    return future.result()


async def stoppable(work: Callable[[threading.Event], T]) -> T:
    """For long work that looks at its event now and then, and gives up once that is set."""
    stop = threading.Event()
    return await to_the_end(partial(work, stop), stop)
