"""Erasing the live area after the window was narrowed. Most terminals fold its rows, so it has grown."""

import os
from typing import Any

from prompt_toolkit import Application
from prompt_toolkit.data_structures import Point
from prompt_toolkit.layout import Layout
from prompt_toolkit.renderer import Renderer

# Set by terminals that are known to fold. Elsewhere, as in xterm, erasing more would take finished lines.
FOLDING_VARIABLES = (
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


def _folds() -> bool:
    if os.environ.get("TERM_PROGRAM") in FOLDING_PROGRAMS:
        return True
    return any(os.environ.get(name) for name in FOLDING_VARIABLES)


class FoldAwareRenderer(Renderer):
    _drawn_columns = 0
    _drawn_cursor = Point(0, 0)

    def render(
        self, app: Application[Any], layout: Layout, is_done: bool = False
    ) -> None:
        columns = self.output.get_size().columns
        if columns < self._drawn_columns:  # a frame can come before the signal does
            self.erase(leave_alternate_screen=False)
        super().render(app, layout, is_done)
        self._drawn_columns = columns
        if screen := self.last_rendered_screen:
            self._drawn_cursor = screen.get_cursor_position(layout.current_window)

    def erase(self, leave_alternate_screen: bool = True) -> None:
        self.output.cursor_up(self._rows_gained())
        super().erase(leave_alternate_screen)

    def _rows_gained(self) -> int:
        """How many more rows lie above the cursor than were drawn there."""
        screen = self.last_rendered_screen
        columns = self.output.get_size().columns
        if not screen or columns >= self._drawn_columns or not _folds():
            return 0
        gained = max(self._drawn_cursor.x - 1, 0) // columns
        for number in range(self._drawn_cursor.y):
            cells = screen.data_buffer[number].items()
            end = max((x for x, cell in cells if cell.char != " "), default=0)
            gained += end // columns
        return gained
