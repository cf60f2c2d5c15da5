"""A deterministic model, for the demo and for tests."""

import asyncio
import re
from collections.abc import Iterable

from harness.core.errors import ConfigError, ModelError
from harness.core.events import Emit
from harness.llm.base import Client, Request, estimate
from harness.llm.entries import Call, Json, Message, Reply

Part = str | tuple[str, Json]


class ScriptedClient(Client):
    """Gives `replies` in order. Each is a text, a `(tool, params)` call, or a list of texts and calls.

    `requests` keeps the messages of each request. `delay` is a pause before each word, in seconds.
    """

    model = "scripted"

    def __init__(
        self, replies: Iterable[Part | list[Part]], *, delay: float = 0
    ) -> None:
        self._replies = [
            reply if isinstance(reply, list) else [reply] for reply in replies
        ]
        for part in (part for reply in self._replies for part in reply):
            if not isinstance(part, str) and not (
                isinstance(part, tuple) and [*map(type, part)] == [str, dict]
            ):
                raise ConfigError(
                    f"A scripted reply is a text, a (tool, params) tuple or a list of those, not {part!r}."
                )
        self._delay = delay
        self._given = 0
        self.requests: list[list[Message]] = []

    async def complete(self, request: Request, emit: Emit) -> Reply:
        self.requests.append([entry.message for entry in request.entries])
        if self._given == len(self._replies):
            raise ModelError("The script has no reply left.")
        parts = self._replies[self._given]
        text = "".join(part for part in parts if isinstance(part, str))
        for word in re.findall(r"\s*\S+|\s+", text):
            await asyncio.sleep(self._delay)
            await emit({"type": "text_delta", "text": word})
        self._given += 1  # only now: a reply that was interrupted is given again
        wanted = (part for part in parts if not isinstance(part, str))
        calls = [
            Call(f"call_{self._given}_{number}", *call)
            for number, call in enumerate(wanted)
        ]
        reply = Reply(
            text,
            calls=calls,
            finish="tool_calls" if calls else "stop",
            model=self.model,
        )
        reply.usage = estimate(request, reply)
        return reply
