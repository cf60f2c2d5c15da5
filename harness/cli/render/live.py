"""A turn as the REPL shows it: the trace, with the streaming reply and what is running right now."""

import time

from rich.text import Text

from harness.cli.render.calls import PAGER_HINT, output_lines
from harness.cli.render.details import Details
from harness.cli.render.markdown import MarkdownStream
from harness.cli.render.screen import Screen, styled
from harness.cli.render.trace import Trace
from harness.core.events import Event
from harness.util.text import brief

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
THOUGHT = "dim italic"
OUTPUT_ROWS = 4


class Thoughts:
    """Reasoning: its end while it streams, and then its start, or all of it."""

    def __init__(self, screen: Screen) -> None:
        self.in_full = False
        self._screen = screen
        self._start = ""
        self._unprinted = ""

    def feed(self, text: str) -> None:
        if self.in_full and not self._start:
            self._screen.gap()
        self._start += text[: 300 - len(self._start)]
        self._unprinted += text
        if not self.in_full:
            self._unprinted = self._unprinted[-500:]
        elif "\n" in text:
            done, _, self._unprinted = self._unprinted.rpartition("\n")
            self._screen.say(done, THOUGHT)

    def finish(self) -> None:
        if self.in_full and self._unprinted.strip():
            self._screen.say(self._unprinted, THOUGHT)
        elif not self.in_full and self._start.strip():
            self._screen.gap()
            row = styled(f"∴ {brief(self._start, 200)}", THOUGHT)
            self._screen.print(self._screen.fit(row))
        self._start = self._unprinted = ""

    def tail(self) -> list[Text]:
        words = " ".join(self._unprinted[-500:].split())
        if not words:
            return []
        return [Text(), *self._screen.wrap(styled(words, THOUGHT), Text())[-2:]]


class LiveView:
    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self.trace = Trace(screen, PAGER_HINT)
        self.details = Details(screen)
        self.thoughts = Thoughts(screen)
        self._reply = MarkdownStream(screen)
        self._activity = ""
        self._stoppable = True
        self._since = 0.0
        self._progress = ""
        self._output = ""

    def begin(self, activity: str, *, stoppable: bool = True) -> None:
        """Names what goes on from now, or with "" that nothing does."""
        self._activity = activity
        self._stoppable = stoppable
        self._since = time.monotonic()
        self._progress = self._output = ""

    def _carry_on(self, activity: str) -> None:
        if activity != self._activity:
            self.begin(activity)

    def show(self, event: Event) -> None:
        if event["type"] == "progress":
            self._progress = event["message"]
            return
        if event["type"] == "reasoning_delta":
            self._carry_on("thinking")
            self.thoughts.feed(event["text"])
            return
        self.thoughts.finish()
        if event["type"] == "text_delta":
            self._carry_on("writing")
            self._reply.feed(event["text"])
        elif event["type"] == "tool_output":
            self.output(event["text"])
        else:
            self._record(event)

    def echo(self, prompt: str, line: str) -> None:
        """Records what the user sent."""
        text = styled(line.replace("\n", "\n  "), "bold")
        self.screen.gap()
        self.screen.print(styled(prompt, "bold cyan") + text)

    def output(self, text: str) -> None:
        """Takes in what a running command prints."""
        self._progress = ""
        self._output = (self._output + text)[-2000:]
        self.details.add(text)

    def _record(self, event: Event) -> None:
        self._reply.finish()
        self._reply = MarkdownStream(self.screen)
        self.trace.show(event)
        self.details.follow(event)
        match event["type"]:
            case "tool_call":
                self.begin("running")
            case "interrupted":
                self.begin("noting what changed", stoppable=False)
            case "summary":
                self.begin("")
            case "notice":
                pass
            case _:
                self.begin("working")

    def rows(self) -> list[Text]:
        if not self._activity:
            return []
        fit = self.screen.fit
        rows = self._reply.tail() + self.thoughts.tail()
        for line in output_lines(self._output)[-OUTPUT_ROWS:]:
            rows.append(fit(styled(f"  │ {line}", "dim")))
        if rows or not self.screen.after_gap:
            rows.append(Text())
        now = time.monotonic()
        spinner = styled(SPINNER[int(now * 10) % len(SPINNER)], "cyan")
        activity = self._progress or self._activity
        words = f" {activity} · {now - self._since:.0f}s"
        if self._stoppable:
            words += " · Esc stops"
        return [*rows, fit(spinner + styled(words, "dim"))]
