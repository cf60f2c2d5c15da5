"""Stretches of text to mask."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

LONG_TEXT = 4096
_NOT_CAPITALS = bytes(code for code in range(128) if not chr(code).isupper())


class Span(NamedTuple):
    start: int
    end: int
    mask: str


def mask_for(name: str) -> str:
    return f"[secret:{name}]"


def occurrences(text: str, needle: str) -> Iterator[int]:
    at = text.find(needle)
    while at >= 0:
        yield at
        at = text.find(needle, at + 1)


def present(text: str, needles: Collection[str]) -> list[str]:
    """The needles that stand in the text.

    In a long text, two quick tests spare most of the searches: a needle's first characters
    must all be there, and so must its capitals, side by side among the text's capitals.
    """
    if len(text) > LONG_TEXT and needles:
        capitals = _capitals(text)
        needles = [
            needle
            for needle in needles
            if _capitals(needle) in capitals
            and all(each in text for each in needle[:4])
        ]
    return [needle for needle in needles if needle in text]


def _capitals(text: str) -> bytes:
    return text.encode("ascii", "ignore").translate(None, _NOT_CAPITALS)


def merged(spans: Iterable[Span]) -> list[Span]:
    """The spans in order. Those that overlap become one, with the mask of the first."""
    result: list[Span] = []
    for span in sorted(spans, key=lambda each: (each.start, -each.end)):
        if not result or span.start >= result[-1].end:
            result.append(span)
        elif span.end > result[-1].end:
            result[-1] = result[-1]._replace(end=span.end)
    return result


def apply(text: str, spans: Iterable[Span]) -> str:
    """`text` with a mask in place of each of the spans, which are in order and apart."""
    pieces = []
    at = 0
    for span in spans:
        pieces += [text[at : span.start], span.mask]
        at = span.end
    return "".join([*pieces, text[at:]])
