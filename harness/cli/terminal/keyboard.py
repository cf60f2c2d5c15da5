"""From the terminal's bytes to key presses."""

import sys
import time

from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

from harness.cli.terminal.base import Terminal

SHIFT_ENTER = ("\x1b[13;2u", "\x1b[27;2;13~")
NOT_TYPING = (Keys.Enter, Keys.ControlC, Keys.ControlD, Keys.ControlO, Keys.Escape)


class Keyboard(Vt100Input):
    """Sees keys before they are handled."""

    def __init__(self, terminal: Terminal) -> None:
        super().__init__(sys.stdin)
        ANSI_SEQUENCES.update(dict.fromkeys(SHIFT_ENTER, Keys.ControlJ))
        self.early = True  # what is waiting was typed before raw mode
        self._terminal = terminal

    def read_keys(self) -> list[KeyPress]:
        presses = super().read_keys()
        if self.early:
            presses = [_as_typed(press) for press in presses]
        if presses:
            self._terminal.touched_at = time.monotonic()
        if any(_edits(press) for press in presses):
            self._terminal.edited()
        return presses

    def flush_keys(self) -> list[KeyPress]:
        presses = super().flush_keys()
        if presses and presses[-1].key == Keys.Escape:
            # Nothing came with it, so it is Esc. Left open, it would make Alt of the next letter.
            presses.append(KeyPress(Keys.Ignore, ""))
        return presses


def _as_typed(press: KeyPress) -> KeyPress:
    """Outside raw mode, the terminal turns Enter into a line feed."""
    return KeyPress(Keys.Enter, "\r") if press.data == "\n" else press


def _edits(press: KeyPress) -> bool:
    return isinstance(press.key, Keys) and press.key not in NOT_TYPING
