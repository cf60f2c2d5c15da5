"""The life of the process: it serves one editor, until that goes away or a signal comes."""

import asyncio
import logging
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

import acp
from pydantic import ValidationError

from harness.acp.server import Server
from harness.acp.wire import Wire

LAST_ANSWERS_SECONDS = 5


async def serve(
    incoming: BinaryIO, outgoing: BinaryIO, state: Path, flags: Mapping[str, Any]
) -> None:
    """`flags` are configuration keys that apply to every session."""
    logging.getLogger("acp.connection").addFilter(_without_needless_trace)
    server = Server(state, flags)
    wire = Wire(incoming, outgoing, server.sent)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, wire.ended.set)
    # The SDK's type lists the optional methods too; it answers for those that we lack.
    listening = asyncio.create_task(acp.run_agent(cast(acp.Agent, server), wire))
    try:
        await wire.ended.wait()
        server.cancel_all()
        with suppress(TimeoutError):
            await asyncio.wait_for(wire.all_answered(), LAST_ANSWERS_SECONDS)
    finally:
        listening.cancel()
        await asyncio.wait([listening])
        await server.aclose()
    if not listening.cancelled():
        listening.result()


def _without_needless_trace(record: logging.LogRecord) -> bool:
    """A bad notification gets no answer, so the SDK logs it. One line is enough for that."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, acp.RequestError | ValidationError):
        record.exc_info = None
    return True
