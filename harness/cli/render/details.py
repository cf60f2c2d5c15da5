"""The last output or diff in full, which the trace shows only in part."""

from collections import deque

from harness.cli.render import diff
from harness.cli.render.calls import key_argument
from harness.cli.render.screen import Screen, styled
from harness.core.events import Event
from harness.util.text import visible

MOST_KEPT = 2_000_000  # characters at the end of a command's output


class Details:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._title = ""
        self._is_diff = False
        self._pieces: deque[str] = deque()
        self._size = 0
        self._cut = False
        self._call = ""  # the title of what runs now
        self._streaming = False

    def keep(self, title: str, text: str, *, is_diff: bool = False) -> None:
        self._title = title
        self._is_diff = is_diff
        self._pieces = deque([text])
        self._size = len(text)
        self._cut = False

    def expect(self, title: str) -> None:
        """Names what is about to run. What is kept stays until that has something to show."""
        self._call = title
        self._streaming = False

    def add(self, text: str) -> None:
        if not self._streaming:
            self._streaming = True
            self.keep(self._call, "")
        self._pieces.append(text)
        self._size += len(text)
        while self._size - len(self._pieces[0]) > MOST_KEPT:
            self._size -= len(self._pieces.popleft())
            self._cut = True

    def follow(self, event: Event) -> None:
        if event["type"] == "tool_call":
            self.expect(f"{event['tool']}  {key_argument(event['params'])}")
        elif event["type"] == "tool_output":
            self.add(event["text"])
        elif event["type"] == "check" and event["output"]:
            self.keep(event["command"], event["output"])
        elif event["type"] == "tool_result" and event["diff"]:
            self.keep("", event["diff"], is_diff=True)
        elif event["type"] == "tool_result" and not self._streaming:
            self.keep(self._call, event["output"])

    def text(self) -> str:
        """What is kept, with its colours, or "" if nothing is."""
        body = "".join(self._pieces)
        paint = self._screen.paint
        if not body:
            return ""
        if self._is_diff:
            rows = diff.diff_rows(self._screen, diff.parse(body))
            return "".join(paint(row) + "\n" for row in rows)
        head = [paint(styled(line, "bold")) for line in self._title.split("\n")]
        if self._cut:
            head.append(paint(styled("… the start is left out", "dim")))
        lines = body.rstrip("\n").split("\n")
        settled = (line.rstrip("\r").rpartition("\r")[2] for line in lines)
        return "\n".join([*head, "", *map(visible, settled)]) + "\n"
