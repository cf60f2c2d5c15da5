"""The harness's end of a supervisor, the process that starts commands inside a sandbox."""

import fcntl
import json
import os
import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from weakref import WeakSet

from harness.core.errors import ToolError
from harness.sandbox.running import KILL_SECONDS, PIPE_BYTES, Running, pipe
from harness.util import process

SCRIPT = Path(__file__).parent / "inside" / "supervisor.py"
PLATFORM = sys.platform


class StartError(ToolError):
    """The supervisor did not come up."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"Commands cannot start: {reason}. The user can run `mini-harness doctor`."
        )
        self.reason = reason


class Supervisor:
    def __init__(
        self,
        wrap: Callable[[list[str]], list[str]],
        environment: Mapping[str, str],
        held: Sequence[int] = (),
    ) -> None:
        """`wrap` puts it in a sandbox. It keeps `held` open until its commands are dead."""
        self._commands: WeakSet[Running] = WeakSet()
        with ExitStack() as theirs, ExitStack() as ours:
            self._socket, peer = socket.socketpair()
            self._complaints, stderr = pipe()
            ours.enter_context(self._socket)
            ours.enter_context(self._complaints)
            theirs.enter_context(peer)
            theirs.enter_context(stderr)
            os.set_blocking(self._complaints.fileno(), False)
            descriptors = (peer.fileno(), *held)
            argv = wrap([*process.python(SCRIPT), PLATFORM, *map(str, descriptors)])
            try:
                self._process = process.start(
                    argv, env=environment, fds=descriptors, errors=stderr.fileno()
                )
            except OSError as error:
                raise StartError(f"{argv[0]}: {error.strerror}") from None
            ours.pop_all()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    async def start(
        self,
        argv: Sequence[str],
        environment: Mapping[str, str],
        folder: Path,
        *,
        split: bool = False,
    ) -> Running:
        """Starts a program. Unless `split`, its errors go with its output."""
        request = {
            "argv": argv,
            "environment": dict(environment),
            "folder": str(folder),
        }
        # macOS can drop a descriptor that is closed on its way, so ours wait for the keeper.
        with ExitStack() as theirs:
            running, descriptors = _connect(theirs, split)
            self._commands.add(running)
            try:
                with suppress(OSError):  # a dead supervisor is reported below
                    socket.send_fds(self._socket, [b"c"], descriptors)
                line = json.dumps(request).encode() + b"\n"
                await running.request(line, lambda: self.alive)
                if not running.started:
                    raise StartError(self._last_words())
            except BaseException:
                running.close()
                raise
        return running

    def _last_words(self) -> str:
        said = b"" if self._complaints.closed else self._complaints.read(1 << 16)
        lines = (said or b"").decode(errors="replace").strip().splitlines()
        return lines[-1].rstrip(".") if lines else "their supervisor ended at once"

    def retire(self) -> None:
        """Lets the supervisor end by itself once its commands have."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def abort(self) -> None:
        """Has every command killed. Returns at once."""
        self.retire()
        for running in list(self._commands):
            running.abort()

    def close(self) -> None:
        self.abort()
        process.stop(self._process, patience=KILL_SECONDS)
        self._socket.close()
        self._complaints.close()


def _connect(theirs: ExitStack, split: bool) -> tuple[Running, list[int]]:
    """Our ends of a command's channels, and the keeper's, which `theirs` will close."""
    control, their_control = socket.socketpair()
    their_stdin, stdin = pipe()
    output, their_output = pipe()
    errors, their_errors = pipe() if split else (None, their_output)
    with suppress(AttributeError, OSError):  # only Linux can widen a pipe
        fcntl.fcntl(output, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    control.setblocking(False)
    for end in (stdin, output, errors):
        if end:
            os.set_blocking(end.fileno(), False)
    descriptors = []
    for their_end in (their_control, their_stdin, their_output, their_errors):
        theirs.callback(their_end.close)
        descriptors.append(their_end.fileno())
    return Running(control, stdin, output, errors), descriptors
