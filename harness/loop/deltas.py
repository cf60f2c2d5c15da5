"""Masks secrets in a reply while it streams."""

from harness.core.events import Emit, Event, ReasoningDelta, TextDelta
from harness.safety.secrets import MaskedStream, Secrets


class MaskedDeltas:
    def __init__(self, secrets: Secrets, emit: Emit) -> None:
        self._secrets, self._emit = secrets, emit
        self._stream = MaskedStream(secrets)
        self._last: TextDelta | ReasoningDelta | None = None

    async def emit(self, event: Event) -> None:
        if event["type"] == "text_delta" or event["type"] == "reasoning_delta":
            if self._last and self._last["type"] != event["type"]:
                await self.flush()
            self._last = event
            await self._pass(event, self._stream.feed(event["text"]))
            return
        if event["type"] == "retry":
            self._stream = MaskedStream(self._secrets)
            event["message"] = self._secrets.mask(event["message"])
        await self._emit(event)

    async def flush(self) -> None:
        if self._last:
            await self._pass(self._last, self._stream.feed("", final=True))

    async def _pass(self, like: TextDelta | ReasoningDelta, text: str) -> None:
        if text:
            event = like.copy()
            event["text"] = text
            await self._emit(event)
