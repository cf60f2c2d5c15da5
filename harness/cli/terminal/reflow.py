"""Erasing the live area after the window was narrowed. Most terminals fold its rows, so it has grown."""

import os
from typing import Any

from prompt_toolkit.data_structures import Point
from prompt_toolkit.renderer import Renderer

# Set by terminals that are known to fold. Elsewhere, as in xterm, erasing more would take finished lines.
FOLDING = (
    "TMUX",
    "VTE_VERSION",
    "KONSOLE_VERSION",
    "KITTY_WINDOW_ID",
    "ALACRITTY_WINDOW_ID",
    "WT_SESSION",
)
FOLDING_PROGRAMS = (
    "tmux",
    "iTerm.app",
    "Apple_Terminal",
    "WezTerm",
    "ghostty",
    "vscode",
)


class FoldAwareRenderer(Renderer):
    def _narrowed(self) -> int:
        """The new width, if the window has shrunk since the last frame."""
        columns = self.output.get_size().columns
        return columns if self._last_size and columns < self._last_size.columns else 0

    def render(self, *args: Any, **kwargs: Any) -> None:
        if self._narrowed():  # a frame can come before the signal does
            self.erase(leave_alternate_screen=False)
        super().render(*args, **kwargs)

    def erase(self, leave_alternate_screen: bool = True) -> None:
        folds = (
            any(map(os.environ.get, FOLDING))
            or os.environ.get("TERM_PROGRAM") in FOLDING_PROGRAMS
        )
        if folds and self._last_screen and (columns := self._narrowed()):
            x, y = self._cursor_pos
            rows = (
                self._last_screen.data_buffer[number].items() for number in range(y)
            )
            ends = [
                max((at for at, cell in row if cell.char != " "), default=0)
                for row in rows
            ]
            self._cursor_pos = Point(
                x, y + sum(end // columns for end in (*ends, max(x - 1, 0)))
            )
        super().erase(leave_alternate_screen)
