"""A command's output in bounded memory: head and tail for the model, a bounded copy on disk."""

import codecs
import secrets
import time
from contextlib import suppress

from harness.safety.secrets import MaskedStream
from harness.tools.context import Context
from harness.util.text import uncoloured

SPILL_CHARACTERS = 8 << 20
LIVE_CHARACTERS = 1 << 20  # after this many, the live view gets only samples


class Output:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._room = context.limit - 700  # leaves space for the notes that follow
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._masker = MaskedStream(context.secrets)
        self._path = context.snapshots.folder / f"output-{secrets.token_hex(3)}.log"
        self._head = self._tail = ""
        self._length = self._spilled = 0
        self._sampled = 0.0

    async def feed(self, data: bytes, final: bool = False) -> None:
        text = self._decoder.decode(data, final)
        text = self._masker.feed(uncoloured(text) if "\x1b" in text else text, final)
        if not text:
            return
        self._length += len(text)
        if self._length > self._room:
            self._spill(text if self._spilled else self._head + text)
        self._head += text[: self._room - len(self._head)]
        self._tail = (self._tail + text[-self._room :])[-self._room :]
        if self._length - len(text) < LIVE_CHARACTERS:
            await self._context.show(text)
        elif time.monotonic() > self._sampled + 0.2:
            self._sampled = time.monotonic()
            await self._context.show("\n[...]\n" + text[-1000:])

    def _spill(self, text: str) -> None:
        if text := text[: SPILL_CHARACTERS - self._spilled]:
            self._spilled += len(text)
            with suppress(OSError), self._path.open("a", encoding="utf-8") as file:
                file.write(text)

    def text(self) -> str:
        if self._length <= self._room:
            return self._head
        head, tail = self._head[: self._room // 3], self._tail[self._room // 3 :]
        saved = (
            "All of it is"
            if self._spilled == self._length
            else f"The first {self._spilled:,} are"
        )
        where = (
            f" {saved} in {self._path}, for the read and grep tools."
            if self._path.exists()
            else ""
        )
        return f"{head}\n[... {self._length - len(head) - len(tail):,} characters dropped.{where}]\n{tail}"
