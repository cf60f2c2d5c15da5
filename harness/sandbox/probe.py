"""Trying a back end the way that a turn uses it: with bash, through a supervisor."""

import asyncio
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness.core.errors import ToolError
from harness.sandbox.backend import Wrap
from harness.sandbox.profile import Profile
from harness.sandbox.supervision import StartError, Supervisor
from harness.util.text import brief

SECONDS = 30
SCRIPT = 'echo > ../forbidden; read word < ../secret; echo "$word" > seen'


def failure(wrap: Wrap | None, *, sealed: bool = False) -> str:
    """What goes wrong with a command under `wrap`, or with no sandbox; "" if nothing does."""
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return _try(wrap, Path(scratch).resolve(), sealed)
    except StartError as error:
        return error.reason
    except TimeoutError:
        return f"a command did not finish in {SECONDS} s"
    except (ToolError, OSError) as error:
        return str(error).rstrip(".")


def _try(wrap: Wrap | None, scratch: Path, sealed: bool) -> str:
    allowed = scratch / "allowed"
    allowed.mkdir()
    secret = scratch / "secret"
    secret.write_text("secret\n")
    profile = Profile((str(allowed),), hidden=(str(secret),), sealed=sealed)
    attempt = _run(partial(wrap, profile) if wrap else list, allowed)
    # In a thread, since the caller's may already have an event loop.
    with ThreadPoolExecutor(1) as pool:
        printed = pool.submit(asyncio.run, asyncio.wait_for(attempt, SECONDS)).result()
    seen = allowed / "seen"
    if not seen.exists():
        return brief(printed, 300) or "a command could not write to its own folder"
    if wrap and (scratch / "forbidden").exists():
        return "it let a command write outside its folder"
    if wrap and seen.read_text().strip():
        return "it let a command read a hidden file"
    return ""


async def _run(wrap: Callable[[list[str]], list[str]], folder: Path) -> str:
    printed = bytearray()

    async def collect(data: bytes) -> None:
        printed.extend(data)

    supervisor = Supervisor(wrap, os.environ)
    try:
        path = {"PATH": os.environ.get("PATH", os.defpath)}
        running = await supervisor.start(["bash", "-c", SCRIPT], path, folder)
        try:
            await running.follow(SECONDS, collect)
        finally:
            running.close()
    finally:
        supervisor.close()
    return printed.decode(errors="replace")
