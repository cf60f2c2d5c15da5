"""Styled text on its way to a terminal. Only the 16 theme colours are used, so any theme reads well."""

import os
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from typing import TextIO

from rich.color import ColorSystem
from rich.console import Console
from rich.text import Text

from harness.util.text import visible


def styled(text: str, style: str = "") -> Text:
    """Text from a model, tool or file: never read as markup, and never able to drive the terminal."""
    made = Text()
    made.append(visible(text), style or None)
    return made


def columns(stream: TextIO) -> int:
    with suppress(OSError, ValueError):
        return os.get_terminal_size(stream.fileno()).columns or 100
    return 100


class Screen:
    def __init__(self, write: Callable[[str], object], stream: TextIO) -> None:
        self.console = Console(file=stream, color_system=None)
        self._write, self._stream = write, stream
        self._styles = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._colours = not os.environ.get("NO_COLOR")

    @classmethod
    def of(cls, stream: TextIO) -> "Screen":
        return cls(lambda text: print(text, end="", file=stream, flush=True), stream)

    @property
    def width(self) -> int:
        return max(columns(self._stream), 20)

    def paint(self, text: Text) -> str:
        if not (self._styles and text.spans):
            return text.plain
        pieces = []
        for style, run in groupby(
            text.render(self.console), lambda segment: segment.style
        ):
            piece = "".join(each.text for each in run)
            if style and not self._colours:
                style = style.without_color
            pieces.append(
                style.render(piece, color_system=ColorSystem.STANDARD)
                if style
                else piece
            )
        return "".join(pieces)

    def print(self, *rows: Text) -> None:
        """Prints rows as they are. The terminal folds long ones, so they copy as one line."""
        if rows:
            self._write("".join(self.paint(row) + "\n" for row in rows))

    def say(self, text: str, style: str = "", lead: str = "") -> None:
        """Prints prose, wrapped at words."""
        for line in text.split("\n"):
            self.print(*self.wrap(styled(line, style), styled(lead, style)))
            lead = " " * len(lead)

    def wrap(self, text: Text, lead: Text, hang: Text | None = None) -> list[Text]:
        """`text` wrapped behind `lead`. Text for a pipe or a log stays on one line."""
        width = max(self.width - lead.cell_len, 10)
        if text.cell_len <= width or not self._stream.isatty():
            return [lead + text]
        rows = list(text.wrap(self.console, width))
        for row in rows:
            row.rstrip()
        return [
            (hang or Text(" " * lead.cell_len) if number else lead) + row
            for number, row in enumerate(rows)
        ]

    def fit(self, text: Text) -> Text:
        text.expand_tabs(4)
        text.truncate(self.width - 1, overflow="ellipsis")
        return text
