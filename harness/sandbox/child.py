"""A long-lived program that is spoken to on its standard streams, such as an MCP server."""

import asyncio
import os
import threading

from harness.sandbox.running import KILL_SECONDS, Running
from harness.sandbox.supervision import Supervisor
from harness.util import process
from harness.util.threads import abandonable

TAIL_BYTES = 4096
LAST_WORDS_SECONDS = 0.5
GOODBYE_SECONDS = 0.2


class Child:
    def __init__(self, supervisor: Supervisor, running: Running) -> None:
        self._supervisor = supervisor
        self._running = running
        self._tail = b""
        self._sending = asyncio.Lock()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def _watch(self) -> None:
        errors = self._running.errors
        sinks = {errors: self._remember} if errors else {}
        # What it leaves behind would keep its output open, and so hide its end.
        self._running.drain(sinks, exited=self._running.abort)

    def _remember(self, data: bytes) -> None:
        self._tail = (self._tail + data)[-TAIL_BYTES:]

    @property
    def stderr_tail(self) -> str:
        """The end of its error output, in whole lines if it was cut. It is not masked."""
        tail = self._tail
        if len(tail) == TAIL_BYTES:
            tail = tail.partition(b"\n")[2]
        return tail.decode(errors="replace")

    @property
    def exit_status(self) -> int | None:
        return self._running.status

    @property
    def alive(self) -> bool:
        return self._running.status is None and not self._running.ended

    async def send(self, data: bytes) -> None:
        """Raises `BrokenPipeError` once the program has stopped reading."""
        async with self._sending:
            if self._running.stdin.closed:
                raise BrokenPipeError
            # A copy, so that `close` cannot take the descriptor from under the wait.
            descriptor = os.dup(self._running.stdin.fileno())
            try:
                await process.write(descriptor, data)
            finally:
                os.close(descriptor)

    async def receive(self) -> bytes:
        """The next piece of output. It is empty at the end, when `stderr_tail` is complete."""
        if self._running.output.closed:
            return b""
        descriptor = os.dup(self._running.output.fileno())
        try:
            await process.readable(descriptor)
            data = os.read(descriptor, 1 << 16)
        finally:
            os.close(descriptor)
        if not data:
            await abandonable(self._watcher.join, LAST_WORDS_SECONDS)
        return data

    def close(self) -> None:
        """Ends its input, then sends SIGTERM, then kills, each only if it is still alive."""
        self._running.stdin.close()
        self._watcher.join(GOODBYE_SECONDS)
        self._running.terminate()
        self._watcher.join(KILL_SECONDS)
        self._supervisor.close()
        self._watcher.join(KILL_SECONDS)
        self._running.close()
