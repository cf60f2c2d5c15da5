"""The hand-over of events from the loop's task to the consumer, and the stopping of that task."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import suppress
from typing import Any

from harness.core.events import Event


class Channel:
    """`emit` returns only when the consumer asks for the next event.

    So a consumer that leaves on a `tool_call` finds that the tool never ran.
    """

    def __init__(self, mask: Callable[[str], str] = str) -> None:
        self.task: asyncio.Task[None] | None = None
        self.stopping = False
        self.ending = False  # the turn is past the point where it can be stopped
        self.mask = mask
        self._events: deque[Event] = deque()
        self._posted = asyncio.Event()
        self._wanted = asyncio.Event()

    def post(self, event: Event) -> None:
        """Queues an event without waiting, as a turn that is being stopped must."""
        match event["type"]:
            case "error" | "retry" | "notice":  # these may quote a server
                event["message"] = self.mask(event["message"])
        self._events.append(event)
        self._wanted.clear()
        self._posted.set()

    async def emit(self, event: Event) -> None:
        self.post(event)
        self.check()
        await self._wanted.wait()
        self.check()

    def check(self) -> None:
        """Raises if the turn was stopped, even where the cancellation has not arrived yet."""
        if self.stopping:
            raise asyncio.CancelledError

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        self.task = asyncio.create_task(work)
        self.task.add_done_callback(lambda _: self._posted.set())

    async def events(self) -> AsyncGenerator[Event, None]:
        """All events of the task. Leaving early stops it."""
        assert self.task
        try:
            while self._events or not self.task.done():
                if self._events:
                    yield self._events.popleft()
                    continue
                self._posted.clear()
                self._wanted.set()
                await self._posted.wait()
            if not self.task.cancelled():
                self.task.result()
        finally:
            await self.close()

    async def close(self) -> None:
        if self.task and not self.task.done():
            self.stop()
            await asyncio.wait([self.task])

    def stop(self) -> None:
        """Safe from a signal handler or another thread, and before the start."""
        if self.stopping:
            return
        self.stopping = True
        if self.task:
            with suppress(RuntimeError):  # the event loop is closed
                self.task.get_loop().call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        if self.task and not self.task.done() and not self.ending:
            self.task.cancel()
            # A tool may swallow the first.
            self.task.get_loop().call_later(1, self._cancel)
