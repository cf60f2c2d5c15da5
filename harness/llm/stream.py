"""One attempt at a request: reads the response, and passes its deltas on as they arrive."""

import asyncio
from contextlib import aclosing

import httpx2
import openai

from harness.core.errors import ModelError
from harness.core.events import Emit
from harness.llm.assembler import Assembler
from harness.llm.entries import Reply
from harness.llm.faults import Rejection, Unreachable
from harness.llm.link import Link


async def stream(
    link: Link, body: bytes, emit: Emit, first_token: float, stall: float
) -> Reply:
    assembler = Assembler()
    try:
        await _relay(link, body, assembler, emit, first_token, stall)
    except openai.APIStatusError as error:
        headers = error.response.headers
        moved = (
            "location" in headers
            and f"it has moved to {headers['location']}; change the base URL"
        )
        raise Rejection(
            error.status_code,
            error.body or moved or "no message",
            headers.get("retry-after"),
        ) from None
    except (TimeoutError, openai.APIConnectionError, httpx2.RequestError) as error:
        cause = (
            error.__cause__ if isinstance(error, openai.APIConnectionError) else error
        )
        if isinstance(cause, httpx2.ConnectError):
            raise Unreachable(str(cause)) from None
        if not (assembler.done or assembler.finish):
            what = "stalled" if isinstance(error, TimeoutError) else "was dropped"
            raise ModelError(
                f"The connection to the server {what}.", transient=True
            ) from None
    assembler.close()
    for event in assembler.deltas(final=True):
        await emit(event)
    return assembler.reply()


async def _relay(
    link: Link,
    body: bytes,
    assembler: Assembler,
    emit: Emit,
    first_token: float,
    stall: float,
) -> None:
    """Reading has a task of its own, so chunks that arrive together cost one parse and one event."""
    pieces: list[bytes] = []
    arrived, clock = asyncio.Event(), asyncio.get_running_loop().time

    async def read() -> None:
        async with (
            link.post(body) as response,
            aclosing(response.aiter_bytes()) as source,
        ):
            async for piece in source:
                pieces.append(piece)
                arrived.set()

    reader, deadline = asyncio.create_task(read()), clock() + first_token
    reader.add_done_callback(lambda _: arrived.set())
    try:
        while pieces or not reader.done():
            async with asyncio.timeout_at(deadline):
                await arrived.wait()
            arrived.clear()
            data, progress = b"".join(pieces), assembler.progress
            pieces.clear()
            assembler.feed(data)
            for event in assembler.deltas():
                await emit(event)
            if assembler.progress > progress:
                deadline = clock() + stall
            if assembler.done or assembler.finish:
                # Read on for the usage, and to the end so that the connection can be used again.
                deadline = min(deadline, clock() + (1 if assembler.done else 10))
        reader.result()
    finally:
        while reader.cancel():
            await asyncio.wait([reader], timeout=0.1)
        if not reader.cancelled():
            reader.exception()  # seen: whatever is being raised outranks it
