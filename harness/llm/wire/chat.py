"""Requests for the chat completions API."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from harness.core.messages import (
    Call,
    Image,
    Json,
    Message,
    Request,
    Result,
    Text,
    Thinking,
    ToolSpec,
)
from harness.llm.faults import Rejection
from harness.llm.wire.chat_stream import ChatDecoder
from harness.llm.wire.dialect import Dialect
from harness.llm.wire.encoder import (
    CACHE_MARKER,
    Encoder,
    arguments,
    call_name,
    data_url,
    encode,
    has_image,
    joined,
    label,
    shown,
    spoken,
)

OPTIONAL = (
    "stream_options",
    "cache_control",
    "reasoning_content",
    "reasoning_details",
    "extra_content",
    "reasoning",
    "thinking",
)
# Mistral rejects a user message directly behind a tool message.
BRIDGE = Message("assistant", (Text("(Paused for the next message.)"),))


class _Encoded(NamedTuple):
    message: bytes  # empty for a message with nothing to send
    images: bytes = b""  # a user message, since a tool message cannot hold any


class ChatEncoder(Encoder):
    path = "/chat/completions"

    def __init__(self, dialect: Dialect) -> None:
        super().__init__(dialect)
        self._cache: WeakKeyDictionary[Message, _Encoded] = WeakKeyDictionary()

    def decoder(self, request: Request, unopened: bool) -> ChatDecoder:
        return ChatDecoder(unopened)

    def body(self, request: Request) -> bytes:
        dialect = self.dialect
        renamed = "max_tokens" in dialect.dropped
        fields = {
            "model": dialect.origin.model,
            "stream": True,
            "stream_options": {"include_usage": True},
            "reasoning_effort": dialect.effort,
            "temperature": dialect.temperature,
            "max_tokens": dialect.max_output_tokens,
            "max_completion_tokens": dialect.max_output_tokens if renamed else None,
            "cache_control": CACHE_MARKER if dialect.asks_for_caching else None,
            "tools": [_tool(tool) for tool in request.tools] or None,
        }
        return self._document(fields, "messages", self._messages(request))

    def mended(
        self, rejection: Rejection, request: Request, body: bytes
    ) -> Dialect | None:
        dialect = self.dialect
        if rejection.says("reasoning_content") and rejection.says(
            "passed back|missing"
        ):
            return dialect.with_filler()
        can_rename = dialect.max_output_tokens and "max_tokens" not in dialect.dropped
        if can_rename and rejection.says("max_completion_tokens"):
            return dialect.without("max_tokens")
        other_effort = dialect.with_other_effort(rejection)
        return other_effort or dialect.without_named(OPTIONAL, rejection, body)

    def _messages(self, request: Request) -> Iterator[bytes]:
        if request.system:
            yield encode({"role": "system", "content": request.system})
        previous = ""
        for role, encoded in self._with_images_placed(request.messages):
            if previous == "tool" and role == "user":
                yield self._encoded(BRIDGE).message
            previous = role
            yield encoded

    def _with_images_placed(
        self, messages: Iterable[Message]
    ) -> Iterator[tuple[str, bytes]]:
        """Each message with its role. The images of results follow the last result."""
        waiting: list[tuple[str, bytes]] = []
        for message in messages:
            if waiting and message.role != "tool":
                yield from waiting
                waiting = []
            encoded = self._encoded(message)
            if encoded.message:
                yield message.role, encoded.message
            if encoded.images:
                waiting.append(("user", encoded.images))
        yield from waiting

    def _encoded(self, message: Message) -> _Encoded:
        encoded = self._cache.get(message)
        if encoded is None:
            encoded = self._cache[message] = self._encode(message)
        return encoded

    def _encode(self, message: Message) -> _Encoded:
        if message.role == "assistant":
            return _Encoded(self._assistant(message))
        content = self._content(message)
        if message.role == "user":
            return _Encoded(_user(content))
        call_id = self._call_id(message, message.only(Result)[0].call_id)
        result = {"role": "tool", "tool_call_id": call_id, "content": joined(content)}
        images = [part for part in content if isinstance(part, Image)]
        if not images:
            return _Encoded(encode(result))
        caption = Text(f"[From the result of call {call_id}:]")
        return _Encoded(encode(result), _user([caption, *images]))

    def _assistant(self, message: Message) -> bytes:
        text = spoken(message)
        calls = [self._call(message, call) for call in message.only(Call)]
        if not (text or calls):
            return b""
        fields: Json = {
            "role": "assistant",
            "content": text,
            "tool_calls": calls or None,
            "reasoning_content": self.dialect.filler,
        }
        if self._is_ours(message):
            for thinking in message.only(Thinking):
                fields |= self._reasoning(thinking, text)
        return encode(self._wanted(fields))

    def _call(self, message: Message, call: Call) -> Json:
        id = self._call_id(message, call.id)
        fields = _plain_call(replace(call, id=id, name=call_name(call)))
        return fields | self._wanted(call.opaque) if self._is_ours(message) else fields

    def _reasoning(self, thinking: Thinking, text: str) -> Json:
        """The fields in which reasoning goes back: the same in which it came."""
        details = thinking.opaque.get("reasoning_details")
        if details:
            return {"reasoning_details": details}
        field = thinking.opaque.get("field")
        if not (field and thinking.text) or field in self.dialect.dropped:
            return {}
        if field != "thinking":
            return {field: thinking.text}
        # Mistral's is a part of the content.
        parts = [{"type": "thinking", "thinking": [_part(Text(thinking.text))]}]
        return {"content": [*parts, _part(Text(text))] if text else parts}


def plain_messages(system: str, messages: Iterable[Message]) -> list[Json]:
    """A conversation in the form that every chat server takes: text and calls only."""
    plain = [{"role": "system", "content": system}] if system else []
    return plain + [_plain_message(message) for message in messages]


def _plain_message(message: Message) -> Json:
    if message.role == "assistant":
        plain: Json = {"role": "assistant", "content": message.text}
        if calls := message.only(Call):
            plain["tool_calls"] = [_plain_call(call) for call in calls]
        return plain
    content = joined(
        Text(f"[{label(part)}]") if isinstance(part, Image) else part
        for part in shown(message)
    )
    if message.role == "user":
        return {"role": "user", "content": content}
    call_id = message.only(Result)[0].call_id
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def _plain_call(call: Call) -> Json:
    function = {"name": call.name, "arguments": arguments(call.params)}
    return {"id": call.id, "type": "function", "function": function}


def _tool(tool: ToolSpec) -> Json:
    function = {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
    }
    return {"type": "function", "function": function}


def _user(content: list[Text | Image]) -> bytes:
    if not has_image(content):
        return encode({"role": "user", "content": joined(content)})
    parts = [_part(part) for part in content if part != Text("")]
    return encode({"role": "user", "content": parts})


def _part(part: Text | Image) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "image_url", "image_url": {"url": data_url(part)}}
