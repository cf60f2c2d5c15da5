"""The command in a real pty, seen through a terminal emulator."""

import os
import time

import pexpect
import pyte

from harness.cli.terminal.question import BURST
from tests.support.helpers import COMMAND

ESC = "\x1b"
CTRL_C = "\x03"
CTRL_D = "\x04"
CTRL_O = "\x0f"
UP = "\x1b[A"
DOWN = "\x1b[B"
PATIENCE = 60
DIM = 2
BLINK = 5


class Emulator(pyte.HistoryScreen):
    """pyte has no dim text, so `blink`, which the product never uses, stands for it."""

    def select_graphic_rendition(self, *attributes, **options):
        changed = [BLINK if each == DIM else each for each in attributes]
        super().select_graphic_rendition(*changed, **options)


class Terminal:
    def __init__(self, *args, columns=80, rows=24, **env):
        self.screen = Emulator(columns, rows, history=10_000)
        self.raw = b""
        self._stream = pyte.ByteStream(self.screen)
        self._sent_at = 0
        self.child = pexpect.spawn(
            COMMAND[0],
            [*COMMAND[1:], *args],
            dimensions=(rows, columns),
            env=os.environ | {"TERM": "xterm-256color", **env},
        )
        self.child.delaybeforesend = None

    def pump(self, seconds=0.03):
        """Shows what the program prints for a while. False once it has ended."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline or self._within_a_frame():
            try:
                data = self.child.read_nonblocking(65536, 0.01)
            except pexpect.TIMEOUT:
                if time.monotonic() > deadline + 1:
                    break
                continue
            except pexpect.EOF:
                return False
            self.raw += data
            self._stream.feed(data)
        return True

    def _within_a_frame(self):
        return self.raw.rfind(b"\x1b[?2026h") > self.raw.rfind(b"\x1b[?2026l")

    @property
    def cells(self):
        """The scrollback, then the screen, as rows of cells."""
        screen = self.screen
        rows = [*screen.history.top, *(screen.buffer[y] for y in range(screen.lines))]
        columns = range(screen.columns)
        return [[row[x] for x in columns] for row in rows]

    @property
    def lines(self):
        return ["".join(cell.data for cell in row).rstrip() for row in self.cells]

    @property
    def text(self):
        return "\n".join(self.lines)

    def row(self, offset):
        """The row that is `offset` below the cursor."""
        return self.screen.display[self.screen.cursor.y + offset].rstrip()

    @property
    def draft(self):
        return self.row(0)

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, self.text
            assert self.pump() or condition(), self.text

    def see(self, text, times=1):
        self.until(lambda: self.text.count(text) >= times)

    def see_draft(self, draft):
        self.until(lambda: self.draft == draft)

    def send(self, keys):
        self.child.send(keys.encode())
        self._sent_at = time.monotonic()

    def pause(self):
        """Waits until the next key no longer counts as typing."""
        self.pump(self._sent_at + BURST + 0.2 - time.monotonic())

    def say(self, line):
        """Enters a line once the prompt is idle."""
        self.see_draft(">")
        echo = f"> {line}"[: self.screen.columns].rstrip()
        before = self.text.count(echo)
        self.send(line + "\r")
        self.until(lambda: self.text.count(echo) > before and self.draft != echo)

    def asked(self, question):
        self.until(lambda: question in self.row(-1))

    def answer(self, question, key):
        self.asked(question)
        self.pause()
        before = self.lines
        self.send(key)
        self.until(lambda: self.lines != before)

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self.child.setwinsize(rows, columns)

    def finish(self):
        self.until(lambda: not self.pump())
        self.child.close()
        return self.child.exitstatus
