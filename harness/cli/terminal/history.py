"""The lines that the user sent, in a private file and without secrets."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.history import FileHistory


class MaskedHistory(FileHistory):
    def __init__(self, path: Path, mask: Callable[[str], str]) -> None:
        super().__init__(path)
        self._path = path
        self._mask = mask

    def store_string(self, string: str) -> None:
        with suppress(OSError, UnicodeError):
            self._path.touch(mode=0o600)
            super().store_string(self._mask(string))
