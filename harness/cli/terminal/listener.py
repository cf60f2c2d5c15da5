"""What a terminal tells the REPL, and what it asks of it."""

from collections.abc import Mapping
from typing import Protocol


class Listener(Protocol):
    def line(self, text: str | None) -> None:
        """The user sent `text`, which may be empty, or with None ended the input."""

    def interrupt(self) -> None:
        """Ctrl+C, while something runs."""

    def escape(self) -> None:
        """Esc, while something runs."""

    def next_mode(self) -> None:
        """Shift+Tab."""

    def live(self) -> list[str]:
        """The rows above the prompt, with their colours. They never reach the scrollback."""

    def status(self, width: int) -> str:
        """The row below the prompt."""

    def details(self) -> str:
        """The last output or diff in full, for the pager."""

    def commands(self) -> Mapping[str, str]:
        """What each slash command does, by its name."""

    def mask(self, text: str) -> str:
        """`text` as it may be kept in the history."""
