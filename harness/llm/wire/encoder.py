"""What the three encoders share."""

import base64
import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar

from harness.core.messages import (
    Call,
    Image,
    Json,
    Message,
    Request,
    Result,
    Text,
    Thinking,
)
from harness.llm.faults import Rejection
from harness.llm.wire.decoder import Decoder
from harness.llm.wire.dialect import Dialect, fingerprint

# The phase of text that a refusal cut short: it was shown, but must not go back.
DISCARDED = "discarded"
CACHE_MARKER = {"type": "ephemeral"}


class Encoder(ABC):
    """Writes requests in one dialect.

    The conversation goes last and each message keeps its bytes, so a request extends
    the one before it and costs the same to build however long the session is.
    """

    path: ClassVar[str]

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect

    @abstractmethod
    def body(self, request: Request) -> bytes: ...

    @abstractmethod
    def decoder(self, request: Request, unopened: bool) -> Decoder:
        """A decoder for one reply to `request`."""

    @abstractmethod
    def mended(
        self, rejection: Rejection, request: Request, body: bytes
    ) -> Dialect | None:
        """A dialect that avoids what the server refused, if one is left to try."""

    def _document(self, fields: Json, name: str, items: Iterable[bytes]) -> bytes:
        """A JSON object of `fields`, and last the list `name` of encoded `items`."""
        head = encode(self._wanted(fields)).removesuffix(b"}")
        pieces = [head, f',"{name}":['.encode()]
        for item in items:
            pieces += (item, b",")
        if pieces[-1] == b",":
            pieces.pop()
        return b"".join([*pieces, b"]}"])

    def _wanted(self, fields: Json) -> Json:
        return {
            name: value
            for name, value in fields.items()
            if value is not None and name not in self.dialect.dropped
        }

    def _is_ours(self, message: Message) -> bool:
        return message.origin == self.dialect.origin

    def _goes_back(self, message: Message, thinking: Thinking) -> bool:
        if not (thinking.opaque and self._is_ours(message)):
            return False
        return fingerprint(thinking) not in self.dialect.refused

    def _call_id(self, message: Message, id: str) -> str:
        """Another server's id is replaced, since each has its own rules for them."""
        ours = self.dialect.origin
        if (message.origin.endpoint, message.origin.api) == (ours.endpoint, ours.api):
            return id
        return hashlib.sha1(id.encode(errors="replace")).hexdigest()[:9]

    def _content(self, message: Message) -> list[Text | Image]:
        """What a user or tool message shows, with a placeholder for a refused image."""
        content: list[Text | Image] = []
        for part in shown(message):
            if isinstance(part, Text):
                content.append(part)
            elif fingerprint(part) in self.dialect.refused:
                content.append(Text(f"[{label(part)}: this model cannot see it.]"))
            else:
                content.append(part)
        return content


def encode(value: object) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="replace")


def shown(message: Message) -> Iterator[Text | Image]:
    for part in message.parts:
        if isinstance(part, Result):
            yield Text(part.text)
            yield from part.images
        elif isinstance(part, Text | Image):
            yield part


def images_in(request: Request) -> Iterator[Image]:
    for message in request.messages:
        for part in message.parts:
            if isinstance(part, Result):
                yield from part.images
            elif isinstance(part, Image):
                yield part


def spoken(message: Message) -> str:
    """The text of an assistant message, as it goes back."""
    texts = message.only(Text)
    return "".join(text.text for text in texts if text.phase != DISCARDED)


def joined(content: Iterable[Text | Image]) -> str:
    return "\n".join(
        part.text for part in content if isinstance(part, Text) and part.text
    )


def has_image(content: Iterable[Text | Image]) -> bool:
    return any(isinstance(part, Image) for part in content)


def label(image: Image) -> str:
    name = re.sub(r"\s+", " ", f"Image {image.name}").strip()
    return f"{name}, {image.width}x{image.height}"


def base64_of(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64_of(image)}"


def call_name(call: Call) -> str:
    """A name that a model made up would have every later request refused."""
    return re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)[:64]


def arguments(params: Json) -> str:
    return json.dumps(params, ensure_ascii=False)
