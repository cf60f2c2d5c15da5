"""Styled text on its way to a terminal. Only the 16 theme colours are used, so any theme reads well."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import TextIO

from rich.cells import cell_len, chop_cells
from rich.color import ColorSystem
from rich.console import Console
from rich.text import Text

from harness.util.text import visible

PIPE_WIDTH = 100


def styled(text: str, style: str = "") -> Text:
    """Text from a model, tool or file: never read as markup, and never able to drive the terminal."""
    made = Text()
    made.append(visible(text), style or None)
    return made


class Screen:
    def __init__(self, write: Callable[[str], object], stream: TextIO) -> None:
        self.console = Console(file=stream, color_system=None)
        self.is_terminal = stream.isatty()
        self.after_gap = False  # the last row was blank
        self._write = write
        self._stream = stream
        self._styles = self.is_terminal and os.environ.get("TERM") != "dumb"
        self._colours = not os.environ.get("NO_COLOR")

    @classmethod
    def of(cls, stream: TextIO) -> "Screen":
        return cls(lambda text: print(text, end="", file=stream, flush=True), stream)

    @property
    def width(self) -> int:
        columns = 0
        with suppress(OSError, ValueError):
            columns = os.get_terminal_size(self._stream.fileno()).columns
        return max(columns or PIPE_WIDTH, 20)

    def paint(self, text: Text) -> str:
        if not (self._styles and text.spans):
            return text.plain
        pieces = []
        segments = text.render(self.console)
        for style, run in groupby(segments, lambda segment: segment.style):
            piece = "".join(segment.text for segment in run)
            if style:
                shown = style if self._colours else style.without_color
                piece = shown.render(piece, color_system=ColorSystem.STANDARD)
            pieces.append(piece)
        return "".join(pieces)

    def print(self, *rows: Text) -> None:
        """Prints rows as they are. The terminal folds long ones, so they copy as one line."""
        if rows:
            self._write("".join(self.paint(row) + "\n" for row in rows))
            self.after_gap = not rows[-1].plain

    def gap(self) -> None:
        """Leaves one blank row, however often it is called."""
        if not self.after_gap:
            self.print(Text())

    def say(self, text: str, style: str = "", lead: str = "") -> None:
        """Prints prose, wrapped at words."""
        for line in text.split("\n"):
            self.print(*self.wrap(styled(line, style), styled(lead, style)))
            lead = " " * len(lead)

    def warn(self, text: str) -> None:
        self.say(text, "yellow", "! ")

    def fail(self, text: str) -> None:
        self.say(text, "red", "✗ ")

    def table(self, rows: Sequence[tuple[str, str]], style: str = "cyan") -> None:
        """Prints names beside their texts. A name that is too long gets a row of its own."""
        widths = [cell_len(name) for name, _ in rows]
        fitting = [width for width in widths if width <= self.width // 3]
        column = max(fitting, default=0) + 2
        for name, text in rows:
            lead = styled(name, style)
            if lead.cell_len + 2 > column:
                self.say(name, style)
                lead = Text()
            lead.pad_right(column - lead.cell_len)
            self.print(*self.wrap(styled(text), lead))

    def wrap(self, text: Text, lead: Text, hang: Text | None = None) -> list[Text]:
        """`text` wrapped behind `lead`. Text for a pipe or a log stays on one line."""
        width = max(self.width - lead.cell_len, 10)
        if text.cell_len <= width or not self.is_terminal:
            return [lead + text]
        rows = list(text.wrap(self.console, width))
        for row in rows:
            row.rstrip()
        return _behind(rows, lead, hang)

    def fold(self, text: Text, lead: Text, hang: Text | None = None) -> list[Text]:
        """Like `wrap`, for code: it breaks anywhere and keeps every space."""
        text.expand_tabs(4)
        width = max(self.width - lead.cell_len - 1, 10)
        if text.cell_len <= width or not self.is_terminal:
            return [lead + text]
        offsets = [0]
        for piece in chop_cells(text.plain, width)[:-1]:
            offsets.append(offsets[-1] + len(piece))
        return _behind(list(text.divide(offsets[1:])), lead, hang)

    def fit(self, text: Text) -> Text:
        """`text`, cut to one row."""
        text.expand_tabs(4)
        text.truncate(self.width - 1, overflow="ellipsis")
        return text


def _behind(rows: list[Text], lead: Text, hang: Text | None) -> list[Text]:
    hang = hang or Text(" " * lead.cell_len)
    return [lead + rows[0], *(hang + row for row in rows[1:])]
