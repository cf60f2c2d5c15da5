"""Requests for the Responses API, which is told to keep nothing."""

from collections.abc import Iterator
from itertools import chain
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
from harness.llm.wire.dialect import Dialect
from harness.llm.wire.encoder import (
    CACHE_MARKER,
    DISCARDED,
    Encoder,
    arguments,
    call_name,
    data_url,
    encode,
    has_image,
    joined,
)
from harness.llm.wire.responses_stream import ResponsesDecoder

OPTIONAL = (
    "prompt_cache_key",
    "cache_control",
    "summary",
    "include",
    "reasoning",
    "store",
)


class ResponsesEncoder(Encoder):
    path = "/responses"

    def __init__(self, dialect: Dialect) -> None:
        super().__init__(dialect)
        self._cache: WeakKeyDictionary[Message, list[bytes]] = WeakKeyDictionary()

    def decoder(self, request: Request, unopened: bool) -> ResponsesDecoder:
        return ResponsesDecoder(unopened, self.dialect.max_output_tokens)

    def body(self, request: Request) -> bytes:
        dialect = self.dialect
        reasoning = self._wanted({"effort": dialect.effort, "summary": "auto"})
        fields = {
            "model": dialect.origin.model,
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "reasoning": reasoning or None,
            "temperature": dialect.temperature,
            "max_output_tokens": dialect.max_output_tokens,
            "prompt_cache_key": request.session[:64] or None,
            "cache_control": CACHE_MARKER if dialect.asks_for_caching else None,
            "instructions": request.system or None,
            "tools": [_tool(tool) for tool in request.tools] or None,
        }
        items = chain.from_iterable(map(self._encoded, request.messages))
        return self._document(fields, "input", items)

    def mended(
        self, rejection: Rejection, request: Request, body: bytes
    ) -> Dialect | None:
        dialect = self.dialect
        if rejection.says("invalid_encrypted_content"):  # it is another account's
            return dialect.without_thinking_of(request)
        if rejection.says("passed back"):
            return dialect.with_filler()
        other_effort = dialect.with_other_effort(rejection)
        return other_effort or dialect.without_named(OPTIONAL, rejection, body)

    def _encoded(self, message: Message) -> list[bytes]:
        items = self._cache.get(message)
        if items is None:
            items = self._cache[message] = list(map(encode, self._items(message)))
        return items

    def _items(self, message: Message) -> list[Json]:
        if message.role == "assistant":
            return self._assistant(message)
        content = _content(self._content(message))
        if message.role == "user":
            return [{"type": "message", "role": "user", "content": content}]
        call_id = self._call_id(message, message.only(Result)[0].call_id)
        return [{"type": "function_call_output", "call_id": call_id, "output": content}]

    def _assistant(self, message: Message) -> list[Json]:
        items = list(self._assistant_items(message))
        # Reasoning is refused without the item that it led to.
        while items and items[-1]["type"] == "reasoning":
            items.pop()
        if self.dialect.filler and items and items[0]["type"] != "reasoning":
            items.insert(0, _plain_reasoning(self.dialect.filler))
        return items

    def _assistant_items(self, message: Message) -> Iterator[Json]:
        for part in message.parts:
            if isinstance(part, Thinking) and self._goes_back(message, part):
                yield _reasoning(part)
            elif isinstance(part, Text) and part.text and part.phase != DISCARDED:
                item = {"type": "message", "role": "assistant", "content": part.text}
                labelled = part.phase and self._is_ours(message)
                yield item | {"phase": part.phase} if labelled else item
            elif isinstance(part, Call):
                yield {
                    "type": "function_call",
                    "call_id": self._call_id(message, part.id),
                    "name": call_name(part),
                    "arguments": arguments(part.params),
                }


def _reasoning(thinking: Thinking) -> Json:
    if thinking.opaque.keys() & {"encrypted_content", "signature"}:
        return thinking.opaque
    return thinking.opaque | _plain_reasoning(thinking.text)


def _plain_reasoning(text: str) -> Json:
    content = [{"type": "reasoning_text", "text": text}]
    return {"type": "reasoning", "summary": [], "content": content}


def _tool(tool: ToolSpec) -> Json:
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": False,  # the default would make every optional parameter required
    }


def _content(content: list[Text | Image]) -> str | list[Json]:
    if not has_image(content):
        return joined(content)
    return [_part(part) for part in content if part != Text("")]


def _part(part: Text | Image) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
