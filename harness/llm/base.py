"""What the loop needs from a model."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.core.events import Emit, Usage
from harness.llm.entries import Entry, Json, Reply


@dataclass(frozen=True)
class Request:
    entries: Sequence[Entry]
    tools: Sequence[Json] = ()

    @cached_property
    def size(self) -> int:
        """Its length in bytes, near enough to estimate tokens from."""
        return sum(entry.size for entry in self.entries) + len(json.dumps(self.tools))


class Client(ABC):
    model = ""
    api_key: str | None = None

    @abstractmethod
    async def complete(self, request: Request, emit: Emit) -> Reply:
        """One whole reply, with its deltas and retries emitted on the way. Raises `ModelError`."""

    @property
    def usual_window(self) -> int | None:
        """The context size to assume if neither the server nor the user tells."""
        return None

    async def context_window(self) -> int | None:
        """The context size that the server tells."""
        return None

    def hold(self) -> None:  # noqa: B027
        """Counts one more agent as a user of this client's connections."""

    async def release(self) -> None:  # noqa: B027
        """Counts one fewer, and closes the connections after the last."""


def estimate(request: Request, reply: Reply) -> Usage:
    """Usage for a reply that came with none, marked as an estimate."""
    output = (
        len(reply.reasoning)
        + len(reply.text)
        + sum(len(json.dumps(call.params)) for call in reply.calls)
    )
    return {
        "input": request.size // 4,
        "cached": 0,
        "output": -(-output // 4),
        "reasoning": len(reply.reasoning) // 4,
        "cost": None,
        "estimated": True,
    }
