"""The command in a real pty, seen through a terminal emulator."""

import os
import time

import pexpect
import pyte

from tests.support.helpers import COMMAND


class Terminal:
    def __init__(self, *args, columns=80, rows=24, **env):
        self.screen = pyte.HistoryScreen(columns, rows, history=10_000)
        self.raw = b""
        self._stream = pyte.ByteStream(self.screen)
        self.child = pexpect.spawn(
            COMMAND[0],
            [*COMMAND[1:], *args],
            dimensions=(rows, columns),
            env=os.environ | {"TERM": "xterm-256color", **env},
        )
        self.child.delaybeforesend = None

    def pump(self, seconds=0.03):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            try:
                data = self.child.read_nonblocking(65536, 0.01)
            except pexpect.TIMEOUT:
                continue
            except pexpect.EOF:
                return False
            self.raw += data
            self._stream.feed(data)
        return True

    @property
    def lines(self):
        """The scrollback, then the screen."""
        past = [
            "".join(row[x].data for x in range(self.screen.columns))
            for row in self.screen.history.top
        ]
        return [line.rstrip() for line in past + self.screen.display]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def draft(self):
        return self.screen.display[self.screen.cursor.y].rstrip()

    def until(self, condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert (self.pump() or condition()) and time.monotonic() < deadline, (
                self.text
            )

    def see(self, text, times=1):
        self.until(lambda: self.text.count(text) >= times)

    def send(self, keys):
        self.child.send(keys.encode())

    def say(self, line):
        """Enters a line once the prompt is idle."""
        self.until(lambda: self.draft == ">")
        self.send(line + "\r")
        self.see(f"> {line}"[: self.screen.columns].rstrip())

    def answer(self, question, key):
        self.until(lambda: question in self.screen.display[self.screen.cursor.y - 1])
        self.send(key)
        self.until(
            lambda: (
                any(
                    question in line and line.endswith(f" {key}")
                    for line in self.lines[-30:]
                )
                and (
                    question
                    not in (above := self.screen.display[self.screen.cursor.y - 1])
                    or above.rstrip().endswith(f" {key}")
                )
            )
        )

    def replay(self, change):
        self.screen.reset()
        self._stream.feed(change(self.raw))

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        self.child.setwinsize(rows, columns)

    def finish(self):
        self.until(lambda: not self.pump())
        self.child.close()
        return self.child.exitstatus
