"""Requests for Anthropic's Messages API."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, takewhile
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
from harness.llm.wire import thinking
from harness.llm.wire.dialect import Dialect
from harness.llm.wire.encoder import (
    CACHE_MARKER,
    DISCARDED,
    Encoder,
    base64_of,
    call_name,
    encode,
    has_image,
    joined,
)
from harness.llm.wire.messages_stream import MessagesDecoder

OPTIONAL = ("cache_control", "eager_input_streaming", "display", "output_config")
# A conversation must start and end with the user, and no text may be blank.
GO_ON = b'{"type":"text","text":"(Continue.)"}'
BLANK = Text("(empty)")


class _Encoded(NamedTuple):
    role: str
    blocks: list[bytes]
    types: frozenset[str]  # of the blocks
    before: str  # the digest of all that precedes it
    after: str


class MessagesEncoder(Encoder):
    """A signature is bound to everything before its thinking.

    So each thinking part carries a seal of the request that it answered, and goes
    back only behind the very same system prompt, tools and messages.
    """

    path = "/messages"

    def __init__(self, dialect: Dialect) -> None:
        super().__init__(dialect)
        self._cache: WeakKeyDictionary[Message, _Encoded] = WeakKeyDictionary()

    def decoder(self, request: Request, unopened: bool) -> MessagesDecoder:
        _, digest = self._conversation(request)
        return MessagesDecoder(unopened, digest)

    def body(self, request: Request) -> bytes:
        dialect = self.dialect
        messages, _ = self._conversation(request)
        system = {"type": "text", "text": request.system, "cache_control": CACHE_MARKER}
        effort = thinking.effort(dialect)
        fields = {
            "model": dialect.origin.model,
            "stream": True,
            "max_tokens": thinking.max_tokens(dialect),
            "thinking": self._thinking_option(messages),
            "output_config": {"effort": effort} if effort else None,
            "temperature": dialect.temperature,
            "tools": [self._tool(tool) for tool in request.tools] or None,
            "system": [self._wanted(system)] if request.system.strip() else None,
        }
        return self._document(fields, "messages", self._turns(messages))

    def mended(
        self, rejection: Rejection, request: Request, body: bytes
    ) -> Dialect | None:
        dialect = self.dialect
        if rejection.says(
            "signature|different conversation|redacted_thinking.{0,9}block"
        ):
            return dialect.without_thinking_of(request)
        if rejection.says("passed back"):
            return dialect.with_filler()
        limit = re.search(r"max_tokens: \d+ > (\d+)", rejection.raw)
        if limit and not dialect.max_output_tokens:
            return replace(dialect, max_output_tokens=int(limit[1]))
        other_thinking = thinking.mended(dialect, rejection)
        return other_thinking or dialect.without_named(OPTIONAL, rejection, body)

    def _thinking_option(self, messages: list[_Encoded]) -> Json | None:
        option = thinking.option(self.dialect)
        if option is None:
            return None
        if option["type"] == "enabled" and _in_unthinking_turn(messages):
            return None  # thinking with a budget cannot start in the middle of a turn
        return self._wanted(option)

    def _tool(self, tool: ToolSpec) -> Json:
        # Unless arguments stream eagerly, a long `write` looks like a stall.
        return self._wanted(
            {
                "name": tool.name,
                "description": tool.description,
                "input_schema": tool.parameters,
                "eager_input_streaming": True,
            }
        )

    def _turns(self, messages: list[_Encoded]) -> Iterator[bytes]:
        """Neighbours of one role are joined, since results must share one message."""
        turns = [
            (role, [block for message in group for block in message.blocks])
            for role, group in groupby(messages, lambda message: message.role)
        ]
        if not turns or turns[0][0] != "user":
            turns.insert(0, ("user", [GO_ON]))
        if turns[-1][0] != "user":
            turns.append(("user", [GO_ON]))
        if "cache_control" not in self.dialect.dropped:
            # The end of this request is written to the cache. The end of the last one
            # is marked too, because a marker looks back only 20 blocks.
            for _, blocks in turns[-1:] + turns[-3:-2]:
                blocks[-1] = _marked(blocks[-1])
        for role, blocks in turns:
            yield b'{"role":"%s","content":[%s]}' % (role.encode(), b",".join(blocks))

    def _conversation(self, request: Request) -> tuple[list[_Encoded], str]:
        """The messages that have something to send, and the digest of it all."""
        tools = [self._tool(tool) for tool in request.tools]
        digest = _digest("", [encode([request.system, tools])])
        messages = []
        for message in request.messages:
            encoded = self._cache.get(message)
            if encoded is None or encoded.before != digest:
                encoded = self._cache[message] = self._encode(message, digest)
            digest = encoded.after
            if encoded.blocks:
                messages.append(encoded)
        return messages, digest

    def _encode(self, message: Message, before: str) -> _Encoded:
        if message.role == "assistant":
            role, blocks = "assistant", self._assistant(message, before)
        elif message.role == "tool":
            role, blocks = "user", [self._result(message)]
        else:
            role, blocks = "user", _blocks(self._content(message))
        encoded = list(map(encode, blocks))
        types = frozenset(block["type"] for block in blocks)
        return _Encoded(role, encoded, types, before, _digest(before, encoded))

    def _result(self, message: Message) -> Json:
        result = message.only(Result)[0]
        content = self._content(message)
        block: Json = {
            "type": "tool_result",
            "tool_use_id": self._tool_use_id(message, result.call_id),
            "content": _blocks(content) if has_image(content) else joined(content),
        }
        if isinstance(block["content"], str) and not block["content"].strip():
            block["content"] = BLANK.text
        if result.failed:
            block["is_error"] = True
        return block

    def _assistant(self, message: Message, before: str) -> list[Json]:
        blocks = list(self._assistant_blocks(message, before))
        while blocks and blocks[-1]["type"].endswith("thinking"):
            blocks.pop()  # a message cannot end in thinking
        if self.dialect.filler and blocks and blocks[0]["type"] != "thinking":
            blocks.insert(0, _thinking_block(Thinking(self.dialect.filler)))
        return blocks

    def _assistant_blocks(self, message: Message, before: str) -> Iterator[Json]:
        for part in message.parts:
            if isinstance(part, Thinking):
                if self._goes_back(message, part) and thinking.is_sealed(part, before):
                    yield _thinking_block(part)
            elif isinstance(part, Text):
                if part.text.strip() and part.phase != DISCARDED:
                    yield _block(part)
            elif isinstance(part, Call):
                yield {
                    "type": "tool_use",
                    "id": self._tool_use_id(message, part.id),
                    "name": call_name(part),
                    "input": part.params,
                }

    def _tool_use_id(self, message: Message, id: str) -> str:
        return re.sub(r"[^\w-]", "_", self._call_id(message, id), flags=re.ASCII)


def _digest(before: str, blocks: list[bytes]) -> str:
    return hashlib.sha256(b"".join([before.encode(), *blocks])).hexdigest()


def _marked(block: bytes) -> bytes:
    return b'%s,"cache_control":%s}' % (block[:-1], encode(CACHE_MARKER))


def _in_unthinking_turn(messages: list[_Encoded]) -> bool:
    """Whether the calls now being answered belong to a run that has no thinking."""
    replies = (message for message in reversed(messages) if message.role == "assistant")
    run = list(takewhile(lambda reply: "tool_use" in reply.types, replies))
    return bool(run) and not run[-1].types & {"thinking", "redacted_thinking"}


def _thinking_block(part: Thinking) -> Json:
    if "data" in part.opaque:
        return {"type": "redacted_thinking", "data": part.opaque["data"]}
    signature = part.opaque.get("signature", "")
    return {"type": "thinking", "thinking": part.text, "signature": signature}


def _blocks(content: list[Text | Image]) -> list[Json]:
    parts = [part for part in content if isinstance(part, Image) or part.text.strip()]
    return [_block(part) for part in parts or [BLANK]]


def _block(part: Text | Image) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    source = {"type": "base64", "media_type": part.media_type, "data": base64_of(part)}
    return {"type": "image", "source": source}
