"""Stopping a reply that has fallen into a loop."""

from harness.core.events import Emit, Event
from harness.loop import text_calls

SPAN = 4000  # characters that must repeat exactly
LONGEST_PERIOD = SPAN // 4
PROBE = 200


class Repeating(Exception):
    """Raised into the client, which ends its stream."""


def repeats(text: str) -> bool:
    """Whether the text ends in a long run of one passage, over and over."""
    tail = text[-SPAN:]
    if len(tail) < SPAN:
        return False
    period = tail.find(tail[:PROBE], 1, LONGEST_PERIOD + PROBE)
    while period > 0:
        if tail[period:] == tail[:-period]:
            return True
        period = tail.find(tail[:PROBE], period + 1, LONGEST_PERIOD + PROBE)
    return False


class RepetitionWatch:
    def __init__(self, emit: Emit) -> None:
        self.characters = 0
        self._emit = emit
        self._tail = ""

    async def emit(self, event: Event) -> None:
        if event["type"] == "retry":
            self._tail = ""
        elif event["type"] == "text_delta" or event["type"] == "reasoning_delta":
            self.characters += len(event["text"])
            self._tail += event["text"]
            # A slow local model would take minutes to fill the span with one call.
            if '":' in event["text"] and text_calls.repeats_call(self._tail):
                raise Repeating
            if len(self._tail) > SPAN + LONGEST_PERIOD:
                if repeats(self._tail):
                    raise Repeating
                self._tail = self._tail[-SPAN:]
        await self._emit(event)
