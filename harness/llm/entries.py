"""The conversation's parts, as the model client and the journal share them."""

import json
from dataclasses import dataclass, field
from typing import Any

from harness.core.events import Usage

Json = dict[str, Any]
Message = dict[str, Any]


@dataclass
class Call:
    """A tool call. One with a `fault` never runs, and its `params` are empty so that history stays valid."""

    id: str
    name: str
    params: Json
    fault: str = ""
    signed: Json = field(default_factory=dict)


@dataclass
class Reply:
    """One whole answer of the model. `thought` and `signed` hold the fields that its sender wants back."""

    text: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    finish: str | None = None
    usage: Usage = field(default_factory=lambda: total([]))
    thought: str = ""
    signed: Json = field(default_factory=dict)
    endpoint: str = ""
    model: str = ""
    request_hash: str = ""
    duration_ms: int = 0

    def to_json(self) -> Json:
        return vars(self) | {"calls": [vars(call) for call in self.calls]}

    @classmethod
    def from_json(cls, data: Json) -> "Reply":
        fields: Json = data | {"calls": [Call(**call) for call in data["calls"]]}
        return cls(**fields)

    def message(self) -> Message:
        message: Message = {"role": "assistant", "content": self.text}
        if self.calls:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {
                        "name": call.name,
                        "arguments": json.dumps(call.params, ensure_ascii=False),
                    },
                }
                for call in self.calls
            ]
        return message


class Entry:
    """A message that any provider accepts, with the reply that it is or that it answers."""

    __slots__ = ("encoded", "message", "reply", "size")

    def __init__(self, message: Message, reply: Reply | None = None) -> None:
        self.message = message
        self.reply = reply
        self.encoded: tuple[object, bytes] | None = (
            None  # the last dialect used, and the bytes in it
        )
        self.size = len(
            json.dumps(message, ensure_ascii=False).encode(errors="replace")
        )
        if reply and reply.thought and message["role"] == "assistant":
            self.size += len(reply.reasoning)


def total(usages: list[Usage]) -> Usage:
    """The sum of `usages`. One unknown cost makes the whole cost unknown."""
    costs = [usage["cost"] for usage in usages if usage["cost"] is not None]
    return {
        "input": sum(usage["input"] for usage in usages),
        "cached": sum(usage["cached"] for usage in usages),
        "output": sum(usage["output"] for usage in usages),
        "reasoning": sum(usage["reasoning"] for usage in usages),
        "cost": sum(costs) if usages and len(costs) == len(usages) else None,
        "estimated": any(usage["estimated"] for usage in usages),
    }
