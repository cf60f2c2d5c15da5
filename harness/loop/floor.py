"""Who has the floor: an agent runs one turn, undo or compaction at a time."""

import asyncio
import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from harness.core.errors import SessionError
from harness.core.events import Event
from harness.loop.channel import Channel

Events = AsyncGenerator[Event, None]
BUSY = (
    "This agent is in the middle of a turn. Use steer(), interrupt() or a second Agent."
)


@dataclass
class _Ticket:
    """One turn's claim, from the call of `run` on."""

    channel: Channel
    events: "weakref.ref[Events] | None" = None
    reader: "asyncio.Task[Any] | None" = None

    @property
    def read_elsewhere(self) -> bool:
        """Whether another task still follows this turn."""
        if self.channel.stopping or not (self.events and self.events()):
            return False
        reader = self.reader
        return bool(
            reader and not reader.done() and reader is not asyncio.current_task()
        )


class Floor:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._running: _Ticket | None = None
        self._channels: list[weakref.ref[Channel]] = []  # of turns not yet begun, too

    def turn(
        self, channel: Channel, start: Callable[[], Coroutine[Any, Any, None]]
    ) -> Events:
        """The events of the work that `start` gives, once it has the floor."""
        self._channels = [
            *(each for each in self._channels if each()),
            weakref.ref(channel),
        ]
        ticket = _Ticket(channel)
        events = self._follow(ticket, start)
        ticket.events = weakref.ref(events)
        return events

    async def _follow(
        self, ticket: _Ticket, start: Callable[[], Coroutine[Any, Any, None]]
    ) -> Events:
        async with self.alone():
            ticket.reader = asyncio.current_task()
            ticket.channel.start(start())
            self._running = ticket
        async with aclosing(ticket.channel.events()) as events:
            async for event in events:
                yield event

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """Ends a turn that its consumer left. One that another task still reads is an error."""
        async with self._lock:
            if self._running and self.busy:
                if self._running.read_elsewhere:
                    raise SessionError(BUSY)
                await self._running.channel.close()
            yield

    @property
    def busy(self) -> bool:
        task = self._running.channel.task if self._running else None
        return task is not None and not task.done()

    def interrupt(self) -> None:
        for reference in self._channels:
            if channel := reference():
                channel.stop()
