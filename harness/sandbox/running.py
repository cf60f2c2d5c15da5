"""The harness's end of one command: its output, its status and the means to stop it."""

import asyncio
import os
import selectors
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from io import FileIO

from harness.core.errors import ToolError
from harness.util import process

Sink = Callable[[bytes], Awaitable[None]]

PIPE_BYTES = 1 << 20
KILL_SECONDS = 3
# Between a job's reads. It holds a flood to a rate that leaves the harness responsive.
REST_SECONDS = 0.01
JOB_READ_BYTES = 1 << 16


class Running:
    """Speaks to the command's keeper; `inside/supervisor.py` has the protocol.

    One party at a time reads: first `follow`, then perhaps `drain`. Any thread may stop it.
    """

    def __init__(
        self,
        control: socket.socket,
        stdin: FileIO,
        output: FileIO,
        errors: FileIO | None,
    ) -> None:
        self.stdin = stdin
        self.output = output
        self.errors = errors
        self.started = False
        self.status: int | None = None  # of the program itself
        self.last_status: int | None = None  # of whatever ended last, where known
        self.ended = False  # nothing is left alive
        self.killed = False  # it did not end by itself
        self._control = control
        self._heard = b""
        self._closing = threading.Lock()

    async def request(self, line: bytes, alive: Callable[[], bool]) -> None:
        """Waits for the keeper, as long as its supervisor is `alive`, and gives it the command."""
        while not self.started and not self.ended and alive():
            await process.readable(self._control.fileno(), timeout=0.05)
            self._listen()
        if self.started:
            with suppress(ConnectionError):
                await asyncio.get_running_loop().sock_sendall(self._control, line)

    async def follow(
        self, timeout: float, sink: Sink, errors: Sink | None = None
    ) -> int | None:
        """The exit status, or None after a time-out. Unless it exits, the tree is killed."""
        sinks = {self.output: sink}
        if self.errors and errors:
            sinks[self.errors] = errors
        try:
            await self._relay(dict(sinks), time.monotonic() + timeout)
        finally:
            if self.status is None:
                self.kill()
        for pipe, receiver in sinks.items():
            if data := pipe.read(PIPE_BYTES):
                await receiver(data)
        return self.status

    async def _relay(self, sinks: dict[FileIO, Sink], deadline: float) -> None:
        while (left := deadline - time.monotonic()) > 0:
            pipes = [pipe.fileno() for pipe in sinks]
            await process.readable(self._control.fileno(), *pipes, timeout=left)
            self._listen()
            if self.status is not None:
                return
            if self.ended:
                raise ToolError(
                    "The process that runs commands was killed. Run the command again."
                )
            for pipe, sink in list(sinks.items()):
                data = pipe.read(PIPE_BYTES)
                if data:
                    await sink(data)
                elif data is not None:
                    del sinks[pipe]

    def drain(
        self,
        sinks: Mapping[FileIO, Callable[[bytes], None]],
        exited: Callable[[], None],
    ) -> None:
        """Blocks until nothing is left alive. Calls `exited` if the program ends before that."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._control, selectors.EVENT_READ)
            for pipe in sinks:
                selector.register(pipe, selectors.EVENT_READ)
            while not self.ended:
                selector.select()
                was_running = self.status is None
                self._listen()
                just_exited = was_running and self.status is not None
                size = PIPE_BYTES if self.ended or just_exited else JOB_READ_BYTES
                for pipe, sink in sinks.items():
                    data = pipe.read(size) if pipe in selector.get_map() else None
                    if data:
                        sink(data)
                        time.sleep(REST_SECONDS * len(data) / size)
                    elif data is not None:
                        selector.unregister(pipe)
                if just_exited and not self.ended:
                    exited()

    def _listen(self) -> None:
        try:
            data = self._control.recv(4096)
        except BlockingIOError:
            return
        except ConnectionError:
            data = b""
        if not data and not self.ended:
            self.ended = self.killed = True
        *lines, self._heard = (self._heard + data).split(b"\n")
        for line in lines:
            match line.split():
                case [b"started"]:
                    self.started = True
                case [b"exited", status]:
                    self.status = int(status)
                case [b"ended", *last]:
                    self.last_status = int(last[0]) if last else None
                    self.ended = True

    def terminate(self) -> None:
        """Has every process sent SIGTERM, and killed a second later. Returns at once."""
        with self._closing, suppress(OSError):
            self._control.send(b"t")

    def abort(self) -> None:
        """Has every process killed. Returns at once."""
        with self._closing, suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    def kill(self) -> None:
        """Like `abort`, but waits until they are dead. Only for the party that reads."""
        self.abort()
        with suppress(OSError):
            self._control.settimeout(KILL_SECONDS)
            while not self.ended and self._control.recv(4096):
                pass
        self.ended = self.killed = True

    def close(self) -> None:
        """Lets go of the descriptors, which also kills whatever is left."""
        with self._closing:
            for source in (self._control, self.stdin, self.output, self.errors):
                if source:
                    source.close()


def pipe() -> tuple[FileIO, FileIO]:
    """Its reading end and its writing end."""
    reading, writing = os.pipe()
    return FileIO(reading, "r"), FileIO(writing, "w")
