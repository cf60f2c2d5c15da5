"""What a compaction record does to the messages."""

from dataclasses import replace

from harness.core.messages import (
    Call,
    Image,
    Message,
    Part,
    Result,
    Text,
    Thinking,
    user_message,
)
from harness.session.records import Compacted
from harness.util.text import clip, map_strings

OLD_OUTPUT = 200  # the characters that are left of old tool output
WORTH_CUTTING = 100
SHORTENED = "\n[Shortened to save context.]"
IMAGE_DROPPED = "\n[An image was dropped to save context.]"


def compacted(messages: list[Message], record: Compacted) -> list[Message]:
    split = len(messages) - record.keep
    head, tail = messages[:split], messages[split:]
    if record.clip:
        tail = [_shrink(message, record.clip, prose=True) for message in tail]
    if record.summary:
        return [user_message(record.summary), *tail]
    return [_shrink(message, OLD_OUTPUT, prose=False) for message in head] + tail


def _shrink(message: Message, limit: int, prose: bool) -> Message:
    """Without images, long output and long arguments; with `prose`, the model's words are cut too."""
    cuts_prose = prose and message.role == "assistant"
    parts = tuple(_shrink_part(part, limit, cuts_prose) for part in message.parts)
    return message if parts == message.parts else replace(message, parts=parts)


def _shrink_part(part: Part, limit: int, prose: bool) -> Part:
    def cut(text: str) -> str:
        return clip(text, limit) if len(text) > limit + WORTH_CUTTING else text

    match part:
        case Image():
            return Text(IMAGE_DROPPED)
        case Call():
            return replace(part, params=map_strings(part.params, cut))
        case Result():
            text = cut(part.text)
            text += SHORTENED if text != part.text else ""
            text += IMAGE_DROPPED if part.images else ""
            return replace(part, text=text, images=())
        case Text() | Thinking() if prose:
            return replace(part, text=clip(part.text, limit))
    return part
