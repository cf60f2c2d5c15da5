"""A turn as the REPL shows it: the trace, with the streaming reply and what is running right now."""

import time

from rich.text import Text

from harness.cli.render.markdown import MarkdownStream
from harness.cli.render.screen import Screen, styled
from harness.cli.render.trace import Trace
from harness.core.events import Event
from harness.util.text import brief

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class LiveView:
    def __init__(self, screen: Screen) -> None:
        self.screen, self.trace = screen, Trace(screen)
        self.full_reasoning = False
        self._reply = MarkdownStream(screen)
        self._thought = self._first_thought = self._output = ""
        self._doing, self._since = "", 0.0

    def doing(self, activity: str) -> None:
        """Names what is going on, or with "" that nothing is."""
        if activity != self._doing:
            self._doing, self._since, self._output = activity, time.monotonic(), ""

    def show(self, event: Event) -> None:
        if event["type"] == "reasoning_delta":
            self.doing("thinking")
            self._think(event["text"])
            return
        self._end_thought()
        if event["type"] == "text_delta":
            self.doing("writing")
            self._reply.feed(event["text"])
        elif event["type"] == "tool_output":
            self._output = (self._output + event["text"])[-2000:]
        else:
            self._reply.finish()
            self._reply = MarkdownStream(self.screen)
            self.trace.show(event)
            self.doing("")
            if event["type"] != "summary":
                self.doing(
                    f"running {event['tool']}"
                    if event["type"] == "tool_call"
                    else "working"
                )

    def _think(self, text: str) -> None:
        self._first_thought += text[: 300 - len(self._first_thought)]
        self._thought += text
        if not self.full_reasoning:
            self._thought = self._thought[-500:]
        elif "\n" in text:
            done, _, self._thought = self._thought.rpartition("\n")
            self.screen.say(done, "dim italic")

    def _end_thought(self) -> None:
        if self.full_reasoning and self._thought.strip():
            self.screen.say(self._thought, "dim italic")
        elif not self.full_reasoning and self._first_thought.strip():
            self.screen.print(
                self.screen.fit(
                    styled(f"∴ {brief(self._first_thought, 200)}", "dim italic")
                )
            )
        self._thought = self._first_thought = ""

    def rows(self) -> list[Text]:
        if not self._doing:
            return []
        rows = self._reply.tail()
        if self._thought.strip():
            rows += self.screen.wrap(
                styled(" ".join(self._thought[-500:].split()), "dim italic"), Text()
            )[-2:]
        lines = [
            line.rstrip("\r").rpartition("\r")[2]
            for line in self._output.split("\n")
            if line.strip()
        ]
        rows += [self.screen.fit(styled(f"  {line}", "dim")) for line in lines[-4:]]
        seconds = time.monotonic() - self._since
        spinner = styled(SPINNER[int(time.monotonic() * 10) % len(SPINNER)], "cyan")
        return [
            *rows,
            self.screen.fit(
                spinner + styled(f" {self._doing} · {seconds:.0f}s · Esc stops", "dim")
            ),
        ]
