"""The terminal for TERM=dumb: lines and single keys, with no escape sequence."""

import asyncio
import codecs
import os
import select
import sys
import termios
import tty
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from rich.cells import cell_len

from harness.cli.terminal.base import Hooks, Terminal
from harness.util.text import uncoloured


class PlainTerminal(Terminal):
    def __init__(self, hooks: Hooks) -> None:
        super().__init__(hooks)
        self._draft = self._shown = ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        before, loop = termios.tcgetattr(0), asyncio.get_running_loop()
        tty.setcbreak(0, termios.TCSANOW)
        attributes = termios.tcgetattr(0)
        attributes[tty.LFLAG] &= ~termios.ISIG
        termios.tcsetattr(0, termios.TCSANOW, attributes)
        loop.add_reader(0, self.drain)
        try:
            self.refresh()
            yield
        finally:
            loop.remove_reader(0)
            self._show("")
            termios.tcsetattr(0, termios.TCSADRAIN, before)

    def _show(self, line: str) -> None:
        added = (
            line[len(self._shown) :]
            if line.startswith(self._shown)
            else f"\r{' ' * cell_len(self._shown)}\r{line}"
        )
        print(added, end="", flush=True)
        self._shown = line

    def write(self, text: str) -> None:
        self._show("")
        sys.stdout.write(text)
        self.refresh()

    def refresh(self) -> None:
        quiet = self.busy and not (self._draft or self.asking)
        self._show(
            f"{self.question.text} "
            if self.question
            else ""
            if quiet
            else self.prompt + self._draft
        )

    def drain(self) -> None:
        if not select.select([0], [], [], 0)[0]:
            return
        for key in uncoloured(self._decoder.decode(os.read(0, 4096) or b"\x04")):
            if key in "\x7f\b\x15":
                self.edited()
            if key in "\x03\x1b" and self.busy:
                self.hooks.interrupt()
            elif key in "\x03\x15":
                self._draft = ""
            elif key == "\x04" and not self._draft:
                self.end_of_input()
            elif key in "\r\n":
                self.enter()
            elif key in "\x7f\b":
                self._draft = self._draft[:-1]
            elif key.isprintable() and self.question:
                self.question.press(key, self.typed_at)
            elif key.isprintable():
                self.typed(key)
        self.refresh()

    def insert(self, text: str) -> None:
        self._draft += text

    def swap_draft(self, text: str) -> str:
        old, self._draft = self._draft, text
        return old
