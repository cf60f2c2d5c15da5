"""What the three decoders share: from a response's bytes to deltas and one reply."""

import json
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any

from harness.core.errors import ModelError
from harness.core.events import Event, Usage
from harness.core.messages import Finish, Json, Part, Reply
from harness.llm.calls import CallDraft
from harness.llm.faults import Rejection
from harness.llm.wire.drafts import TextDraft, ThinkingDraft
from harness.llm.wire.sse import MOST_BYTES, EventReader, too_long
from harness.util.text import brief

MOST_TEXT = 4_000_000
MOST_PARTS = 1_000

Draft = TextDraft | ThinkingDraft | CallDraft
_MALFORMED = (AttributeError, TypeError, LookupError)


def cut_off(cause: str) -> ModelError:
    return ModelError(f"The reply was cut off ({cause}).", transient=True)


class Decoder(ABC):
    """`feed` it bytes as they come, `close` it, then take the `reply`.

    `unopened` says that the model's last reply had `</think>` with no opening tag.
    """

    def __init__(self, unopened: bool = False) -> None:
        self.progress = 0  # characters that the model has produced
        self.pondering = False  # inside reasoning that the server may keep silent about
        self.finish: Finish | None = None
        self._ended = False
        self._unopened = unopened
        self._reader = EventReader()
        self._drafts: dict[Hashable, Draft] = {}
        self._shown = 0

    @abstractmethod
    def _event(self, event: Json) -> None:
        """Takes in one event of the stream."""

    @abstractmethod
    def _unstreamed(self, body: Json) -> bool:
        """Takes in a reply that came as one JSON body. False if it is no reply."""

    @abstractmethod
    def _usage(self) -> Usage | None: ...

    @property
    def done(self) -> bool:
        """Whether the server has said that nothing more will come."""
        return self._ended or self._reader.done

    @property
    def lone_close(self) -> bool:
        drafts = self._drafts.values()
        return any(isinstance(each, TextDraft) and each.lone_close for each in drafts)

    def feed(self, data: bytes) -> list[Event]:
        """The deltas that `data` completes."""
        self._read(data)
        return self._deltas(final=False)

    def close(self) -> list[Event]:
        """The last deltas. Raises unless the server ended the stream properly."""
        self._read(b"\n")
        if self._reader.other_text and not (self.progress or self.done):
            self._read_body(self._reader.other_text)
        if self._reader.broken or not (self.done or self.finish):
            raise cut_off("the stream ended early")
        return self._deltas(final=True)

    def reply(self) -> Reply:
        finish = self.finish or "stop"
        parts: list[Part] = []
        for draft in self._drafts.values():
            if not isinstance(draft, CallDraft):
                parts += draft.parts()
            elif finish != "refusal" and (draft.name or draft.fragments):
                parts.append(draft.finish(cut=finish == "length"))
        return Reply(tuple(parts), finish, self._usage())

    def _read(self, data: bytes) -> None:
        for event in self._reader.read(data):
            if not isinstance(event, dict) or event.get("error"):
                raise Rejection(200, event)
            try:
                self._event(event)
            except _MALFORMED:
                raise _malformed(event) from None
        if self.progress > MOST_BYTES:
            raise too_long(f"{MOST_BYTES // 10**6} MB")

    def _read_body(self, text: str) -> None:
        try:
            body = json.loads(text, strict=False)
            if not (isinstance(body, dict) and self._unstreamed(body)):
                raise Rejection(200, body)
        except (ValueError, RecursionError, *_MALFORMED):
            raise ModelError(
                f"The answer is not a model's reply: {brief(text, 120)} "
                "Check the base URL."
            ) from None

    def _deltas(self, final: bool) -> list[Event]:
        events: list[Event] = []
        for draft in self._drafts.values():
            if isinstance(draft, CallDraft) or not (draft.pending or final):
                continue
            reasoning, text = draft.take(final)
            self._shown += len(reasoning) + len(text)
            if reasoning:
                events.append({"type": "reasoning_delta", "text": reasoning})
            if text:
                events.append({"type": "text_delta", "text": text})
        if self._shown > MOST_TEXT:
            raise too_long(f"{MOST_TEXT:,} characters of text")
        return events

    def _open(self, key: Hashable, draft: Draft) -> None:
        if len(self._drafts) == MOST_PARTS:
            raise too_long(f"{MOST_PARTS:,} calls or blocks")
        self._drafts[key] = draft

    def _text(self, key: Hashable) -> TextDraft:
        draft = self._drafts.get(key)
        if not isinstance(draft, TextDraft):
            draft = TextDraft(self._unopened)
            self._open(key, draft)
        return draft

    def _thinking(self, key: Hashable) -> ThinkingDraft:
        draft = self._drafts.get(key)
        if not isinstance(draft, ThinkingDraft):
            draft = ThinkingDraft()
            self._open(key, draft)
        return draft

    def _call(self, key: Hashable) -> CallDraft:
        draft = self._drafts.get(key)
        if not isinstance(draft, CallDraft):
            draft = CallDraft()
            self._open(key, draft)
        return draft

    def _add(self, pieces: list[str], piece: str | None) -> None:
        if not piece:
            return
        if not isinstance(piece, str):
            raise TypeError(piece)
        pieces.append(piece)
        self.progress += len(piece)


def _malformed(event: object) -> ModelError:
    return ModelError(
        f"The server sent a malformed chunk: {brief(json.dumps(event), 120)}",
        transient=True,
    )


def count(report: Any, *path: str) -> int:
    """A number in a server's report of usage; 0 where it has none."""
    for name in path:
        report = report.get(name) if isinstance(report, dict) else None
    valid = isinstance(report, int | float) and 0 <= report < 1e12
    return int(report) if valid else 0


def reported_cost(report: Json) -> float | None:
    cost = report.get("cost")
    return cost if isinstance(cost, int | float) and 0 <= cost < 1e12 else None
