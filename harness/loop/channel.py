"""The hand-over of events from the loop's task to the consumer, and the stopping of that task."""

import asyncio
from collections import deque
from contextlib import suppress

from harness.core.events import Event


class Channel:
    """`emit` returns only when the consumer asks for the next event. So one that leaves on a
    `tool_call` finds that the tool never ran."""

    def __init__(self) -> None:
        self.task: asyncio.Task[None] | None = None
        self.stopping = False
        self.ending = False  # the turn is past the point where it can be stopped
        self._loop = asyncio.get_running_loop()
        self._events: deque[Event] = deque()
        self._posted = asyncio.Event()
        self._wanted = asyncio.Event()

    def post(self, event: Event) -> None:
        """Queues an event without waiting, as a turn that is being stopped must."""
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

    def start(self, task: "asyncio.Task[None]") -> None:
        self.task = task
        task.add_done_callback(lambda _: self._posted.set())

    async def next(self) -> Event | None:
        """The next event, or None once the task is over."""
        assert self.task
        while not self._events:
            if self.task.done():
                return None if self.task.cancelled() else self.task.result()
            self._posted.clear()
            self._wanted.set()
            await self._posted.wait()
        return self._events.popleft()

    def stop(self) -> None:
        """Safe from a signal handler or another thread."""
        if not self.stopping:
            self.stopping = True
            with suppress(RuntimeError):  # the loop is closed
                self._loop.call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        if self.task and not self.task.done() and not self.ending:
            self.task.cancel()
            self._loop.call_later(1, self._cancel)  # a tool may swallow the first
