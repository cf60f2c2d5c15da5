"""A page of lines from a text of any size, in flat memory."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TextIO

from harness.core.errors import ToolError
from harness.util.text import count

MAX_LINES = 2000
MAX_WIDTH = 2000
# Reading past the clip lets a secret that straddles it be masked whole.
READ_WIDTH = 2 * MAX_WIDTH
ROOM_FOR_NOTES = 300


class Line(NamedTuple):
    number: int
    text: str
    length: int  # in the file
    whole: bool = True


def lines_of(stream: TextIO, width: int, stop: threading.Event) -> Iterator[Line]:
    """The first `width` characters of each line."""
    number = 0
    while not stop.is_set() and (start := stream.readline(width)):
        number += 1
        text = start.removesuffix("\n")
        length, piece = len(text), start
        while piece and not piece.endswith("\n") and not stop.is_set():
            piece = stream.readline(1 << 20)
            length += len(piece.removesuffix("\n"))
        yield Line(number, text, length, whole=length == len(text))


@dataclass
class Page:
    lines: list[Line] = field(default_factory=list)
    following: int = 0  # the number of the next line, if there is one
    clipped_at: int = 0

    def text(self, numbered: bool) -> str:
        rows = [
            f"{line.number}\t{line.text}" if numbered else line.text
            for line in self.lines
        ]
        if self.following:
            rows.append(f"[More follows. Go on with offset={self.following}.]")
        if self.clipped_at:
            rows.append(
                "[For more of a clipped line use grep, or bash: sed -n 'LINEp' FILE "
                f"| cut -c {self.clipped_at + 1}-{self.clipped_at * 2}]"
            )
        return "\n".join(rows)


@dataclass(frozen=True)
class Pager:
    offset: int
    limit: int  # of lines
    room: int  # in characters
    mask: Callable[[str], str]

    def page(self, lines: Iterator[Line]) -> Page:
        page = Page()
        room = self.room - ROOM_FOR_NOTES
        width = min(MAX_WIDTH, room // 2)
        total = 0
        for line in lines:
            total = line.number
            if line.number < self.offset:
                continue
            text = self.mask(line.text)
            clipped = len(text) > width
            if clipped:
                text = f"{text[:width]}… [clipped: {line.length:,} characters]"
            room -= len(f"{line.number}\t{text}\n")
            if len(page.lines) == self.limit or (page.lines and room < 0):
                page.following = line.number
                break
            if clipped:
                page.clipped_at = width
            whole = line.whole and not clipped
            page.lines.append(line._replace(text=text, whole=whole))
        if total and not page.lines:
            raise ToolError(
                f"offset {self.offset} is past the end: there are "
                f"{count(total, 'line')}.",
                "invalid_args",
            )
        return page
