"""Text and reasoning while they stream in. The work is done once for each batch."""

import re
from enum import Enum, auto
from typing import NamedTuple

from harness.core.messages import Json, Part, Text, Thinking
from harness.util.text import well_formed

OPEN = "<think>"
CLOSE = "</think>"
# How the text ends before a tag that is only spoken of.
_MENTION = re.compile(r"""(["']|\w )\Z""")


class Fresh(NamedTuple):
    """What has not been shown yet."""

    reasoning: str = ""
    text: str = ""


class _Pieces:
    def __init__(self) -> None:
        self.pending: list[str] = []

    def _take_pending(self, final: bool) -> str:
        """Half a surrogate pair waits for its other half."""
        text = "".join(self.pending)
        self.pending.clear()
        if not final and "\ud800" <= text[-1:] <= "\udbff":
            self.pending.append(text[-1])
            text = text[:-1]
        return well_formed(text)


class ThinkingDraft(_Pieces):
    def __init__(self) -> None:
        super().__init__()
        self.opaque: Json = {}
        self._taken: list[str] = []

    @property
    def empty(self) -> bool:
        return not (self.pending or self._taken)

    def take(self, final: bool) -> Fresh:
        text = self._take_pending(final)
        if text:
            self._taken.append(text)
        return Fresh(reasoning=text)

    def parts(self) -> list[Part]:
        text = "".join(self._taken)
        return [Thinking(text, self.opaque)] if text or self.opaque else []


class _Stage(Enum):
    START = auto()
    TAGGED = auto()  # inside a leading <think>
    UNTAGGED = auto()  # the answer, unless a lone </think> shows it to be reasoning
    CLOSED = auto()  # directly behind </think>
    ANSWER = auto()


class TextDraft(_Pieces):
    """Text from which leading reasoning is taken out.

    Some chat templates write the opening tag themselves, so that the reply has only the
    closing one. With `unopened`, such a reply is expected, and shown as reasoning.
    """

    def __init__(self, unopened: bool) -> None:
        super().__init__()
        self.phase = ""
        self.lone_close = False
        self._unopened = unopened
        self._stage = _Stage.START
        self._reasoning: list[str] = []
        self._text: list[str] = []

    @property
    def empty(self) -> bool:
        return not (self.pending or self._text or self._reasoning)

    def take(self, final: bool) -> Fresh:
        piece = self._take_pending(final)
        if self._stage is not _Stage.ANSWER and not final:
            piece = self._hold_back_partial_tag(piece)
        if self._stage is _Stage.START:
            piece = self._start(piece, final)
        if self._stage is _Stage.TAGGED:
            return self._tagged(piece)
        if self._stage is _Stage.UNTAGGED:
            return self._untagged(piece, final)
        return Fresh(text=self._answer(piece))

    def parts(self) -> list[Part]:
        reasoning = "".join(self._reasoning)
        text = "".join(self._text)
        parts: list[Part] = [Thinking(reasoning)] if reasoning else []
        if text:
            parts.append(Text(text, self.phase))
        return parts

    def _hold_back_partial_tag(self, piece: str) -> str:
        before, bracket, after = piece.rpartition("<")
        tail = bracket + after
        partial = OPEN[:-1].startswith(tail) or CLOSE[:-1].startswith(tail)
        if not (bracket and partial):
            return piece
        self.pending.insert(0, tail)
        return before

    def _start(self, piece: str, final: bool) -> str:
        start = piece.lstrip()
        if start.startswith(OPEN):
            self._stage = _Stage.TAGGED
            return start.removeprefix(OPEN)
        if start or final:
            self._stage = _Stage.UNTAGGED
            return piece
        if piece:
            self.pending.insert(0, piece)
        return ""

    def _tagged(self, piece: str) -> Fresh:
        reasoning, closed, rest = piece.partition(CLOSE)
        self._reasoning.append(reasoning)
        if closed:
            self._stage = _Stage.CLOSED
        return Fresh(reasoning, self._answer(rest))

    def _untagged(self, piece: str, final: bool) -> Fresh:
        before, closed, rest = piece.partition(CLOSE)
        if closed and _ends_reasoning("".join(self._text) + before):
            self.lone_close = True
            self._stage = _Stage.CLOSED
            self._reasoning = [*self._text, before]
            self._text = []
            return Fresh(before, self._answer(rest))
        self._answer(piece)
        if closed or final:
            self._stage = _Stage.ANSWER
        if not self._unopened:
            return Fresh(text=piece)
        if self._stage is _Stage.ANSWER:
            return Fresh(text="".join(self._text))  # it was the answer after all
        return Fresh(reasoning=piece)

    def _answer(self, piece: str) -> str:
        if self._stage is _Stage.CLOSED:
            piece = piece.lstrip("\n")
            if piece:
                self._stage = _Stage.ANSWER
        if piece:
            self._text.append(piece)
        return piece


def _ends_reasoning(before: str) -> bool:
    """Whether a closing tag behind this text is meant, not quoted or spoken of."""
    in_code = before.count("`") % 2 == 1
    return not (in_code or OPEN in before or _MENTION.search(before[-2:]))
