"""The harness's end of a supervisor: runs commands through it and reads their output."""

import asyncio
import fcntl
import json
import os
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from harness.core.errors import ToolError
from harness.util import process
from harness.util.workspace import within

SUPERVISOR = str(Path(__file__).with_name("supervisor.py"))
PIPE_BYTES = 1 << 20
UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "false",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_TERMINAL_PROMPT": "0",
    "SSH_ASKPASS_REQUIRE": "never",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PYTHONUNBUFFERED": "1",
}


def command_environment(environ: Mapping[str, str], workspace: Path) -> dict[str, str]:
    env = {**environ, **UNATTENDED}
    # `uv run` activates the harness's own environment, which is not the project's.
    if (
        "UV_RUN_RECURSION_DEPTH" in env
        and sys.prefix != sys.base_prefix
        and not within(sys.prefix, str(workspace))
    ):
        folders = env.get("PATH", "").split(os.pathsep)
        own = os.path.join(sys.prefix, "bin")
        if own in folders:
            folders.remove(
                own
            )  # once only: a second entry means that the user activated it
        env["PATH"] = os.pathsep.join(folders)
        env.pop("VIRTUAL_ENV", None)
        if folders and os.path.exists(os.path.join(folders[0], "..", "pyvenv.cfg")):
            env["VIRTUAL_ENV"] = os.path.dirname(folders[0])
    return env


class Shell:
    """A supervisor process. `wrap` puts it in a sandbox; `note` is where it reports our death."""

    def __init__(
        self,
        workspace: Path,
        env: Mapping[str, str],
        wrap: Callable[[list[str]], list[str]],
        note: Path,
    ) -> None:
        self._socket, theirs = socket.socketpair()
        self._ready = False
        with theirs, note.open("wb") as file:
            fcntl.flock(
                file, fcntl.LOCK_SH
            )  # inherited, and held until the note is written
            fds = (theirs.fileno(), file.fileno())
            argv = wrap([*process.python(SUPERVISOR), *map(str, fds), str(workspace)])
            try:
                self._process = process.start(
                    argv, env=env, fds=fds, output=theirs.fileno()
                )
            except OSError:
                self._socket.close()
                raise

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    async def ready(self) -> None:
        if not self._ready:
            await process.readable(self._socket.fileno())
            greeting = self._socket.recv(4096)
            if greeting != b"r":
                self.close()
                reason = greeting.decode(errors="replace").strip()
                raise ToolError(
                    f"The sandbox did not start: {reason}. The user can run `mini-harness doctor`."
                )
            self._ready = True

    async def run(
        self, command: str, timeout: float, sink: Callable[[bytes], Awaitable[None]]
    ) -> int | None:
        """The exit status, or None after a time-out. On any way out but an exit, the tree is dead first."""
        with ExitStack() as stack:
            control, theirs = map(stack.enter_context, socket.socketpair())
            output, inlet = os.pipe()
            stack.callback(os.close, output)
            with theirs, open(inlet, "wb", buffering=0):
                with suppress(AttributeError, OSError):
                    fcntl.fcntl(output, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
                socket.send_fds(self._socket, [b"c"], [theirs.fileno(), output, inlet])
            control.setblocking(False)
            os.set_blocking(output, False)
            status = None
            try:
                await asyncio.get_running_loop().sock_sendall(
                    control, json.dumps(command).encode() + b"\n"
                )
                status = await _follow(
                    control, output, time.monotonic() + timeout, sink
                )
            finally:
                if status is None:
                    with suppress(OSError):
                        control.settimeout(2)
                        control.shutdown(socket.SHUT_WR)
                        control.recv(
                            16
                        )  # the keeper hangs up once nothing is left alive
            await sink(_available(output) or b"")
            os.set_blocking(
                output, True
            )  # the keeper shares this setting, and reads from here on
            return status

    def retire(self) -> None:
        """Lets the supervisor end by itself once its background jobs have."""
        with suppress(OSError):
            self._socket.sendall(b"x")

    def close(self) -> None:
        """Ends the supervisor and every job that is still running."""
        with suppress(OSError):
            self._socket.sendall(b"q")
        self._socket.close()
        process.stop(self._process, patience=3)


def _available(output: int) -> bytes | None:
    try:
        return os.read(output, PIPE_BYTES)
    except BlockingIOError:
        return None


async def _follow(
    control: socket.socket,
    output: int,
    deadline: float,
    sink: Callable[[bytes], Awaitable[None]],
) -> int | None:
    watched = [control.fileno(), output]
    while (left := deadline - time.monotonic()) > 0:
        await process.readable(*watched, timeout=left)
        with suppress(BlockingIOError):
            if status := control.recv(16):
                return int(status)
            raise ToolError(
                "The process that runs commands was killed. Run the command again."
            )
        if data := _available(output):
            await sink(data)
        elif data is not None:
            del watched[1:]
    return None
