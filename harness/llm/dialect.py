"""A request's bytes, in the form that one server accepts. The form is learned from its refusals."""

import hashlib
import json
import re
from dataclasses import dataclass, replace

from harness.config.load import Connection
from harness.llm.base import Request
from harness.llm.entries import Entry, Json
from harness.llm.faults import Rejection

OPTIONAL = (
    "stream_options",
    "reasoning_content",
    "reasoning_details",
    "extra_content",
    "reasoning",
)
# Mistral rejects a user message directly behind a tool message.
BRIDGE = Entry({"role": "assistant", "content": "(Paused for the next message.)"})


def _encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(
        errors="replace"
    )


@dataclass(frozen=True)
class Dialect:
    endpoint: str
    model: str
    filler: str | None = (
        None  # `reasoning_content` for messages without any, where all must have it
    )
    dropped: frozenset[str] = frozenset()
    limit_field: str = "max_tokens"

    def body(self, request: Request, to: Connection) -> bytes:
        """Messages go last and keep their bytes, so each request extends the one before."""
        fields: Json = {
            "model": self.model,
            "stream": True,
            "stream_options": {"include_usage": True},
            "reasoning_effort": to.effort,
            "temperature": to.temperature,
            self.limit_field: to.max_output_tokens,
            "tools": request.tools or None,
        }
        head = _encode(
            {
                name: value
                for name, value in fields.items()
                if value is not None and name not in self.dropped
            }
        )
        messages, role = [], ""
        for entry in request.entries:
            if role == "tool" and entry.message["role"] == "user":
                messages.append(self._message(BRIDGE))
            role = entry.message["role"]
            if entry.encoded is None or entry.encoded[0] is not self:
                entry.encoded = (self, self._message(entry))
            messages.append(entry.encoded[1])
        return b"".join((head[:-1], b',"messages":[', b",".join(messages), b"]}"))

    def _message(self, entry: Entry) -> bytes:
        message, reply = dict(entry.message), entry.reply
        ours = reply is not None and reply.endpoint == self.endpoint
        signed = ours and reply is not None and reply.model == self.model

        def call_id(id: str) -> str:
            return (
                id
                if ours
                else hashlib.sha1(id.encode(errors="replace")).hexdigest()[:9]
            )

        def wanted(fields: Json) -> Json:
            return {
                name: value
                for name, value in fields.items()
                if name not in self.dropped
            }

        if message["role"] == "tool":
            message["tool_call_id"] = call_id(message["tool_call_id"])
        elif message["role"] == "assistant":
            if reply and reply.calls:
                message["tool_calls"] = [
                    plain
                    | {"id": call_id(call.id)}
                    | (wanted(call.signed) if signed else {})
                    for plain, call in zip(
                        message["tool_calls"], reply.calls, strict=True
                    )
                ]
            if reply and signed and reply.signed:
                message |= wanted(reply.signed)
            elif reply and ours and reply.thought:
                message |= wanted({reply.thought: reply.reasoning})
            if self.filler is not None:
                message.setdefault("reasoning_content", self.filler)
        return _encode(message)

    def mended(self, rejection: Rejection, body: bytes) -> "Dialect | None":
        """A form that avoids the field that the server named, if there is one left to try."""
        raw = rejection.raw
        if rejection.status not in (400, 422):
            return None
        if "reasoning_content" in raw and re.search("passed back|missing", raw):
            return None if self.filler == " " else replace(self, filler=" ")
        if (
            "max_completion_tokens" in raw
            and self.limit_field == "max_tokens"
            and b'"max_tokens":' in body
        ):
            return replace(self, limit_field="max_completion_tokens")
        for name in OPTIONAL:
            if (
                name not in self.dropped
                and re.search(rf"\b{name}\b", raw)
                and f'"{name}":'.encode() in body
            ):
                filler = None if name == "reasoning_content" else self.filler
                return replace(self, dropped=self.dropped | {name}, filler=filler)
        return None
