"""The lasting record of a turn: a line for each step, what came of it, and the summary."""

from rich.text import Text

from harness.cli.render.calls import CallView, print_tail, step_line
from harness.cli.render.figures import cost, seconds
from harness.cli.render.screen import Screen, styled
from harness.core.changes import UndoResult
from harness.core.events import Check, Event, FileStat, Summary, ToolCall
from harness.features.controls import undo_facts, undo_warnings
from harness.util.text import brief, count

STAT_ROWS = 20


def report_undo(screen: Screen, result: UndoResult, verb: str) -> None:
    for fact in undo_facts(result, verb):
        screen.say(fact)
    for warning in undo_warnings(result):
        screen.say(warning, "yellow")


class Trace:
    def __init__(self, screen: Screen, hint: str = "") -> None:
        """`hint` follows each mention of rows that were left out."""
        self.screen = screen
        self._calls: dict[
            str, tuple[ToolCall, CallView]
        ] = {}  # those with no result yet, by id
        self._hint = hint
        self._focused: CallView | None = None
        self._progress_shown = False

    def show(self, event: Event) -> None:
        screen = self.screen
        match event["type"]:
            case "tool_call":
                self._call(event)
            case "tool_result":
                if view := self.focus(event["id"]):
                    view.finish(event)
                    del self._calls[event["id"]]
            case "step_end":
                self._space()
                screen.print(step_line(event, "text", "dim"))
            case "check":
                self._check(event)
            case "retry":
                delay = seconds(event["delay_ms"])
                screen.warn(f"{event['message']} Starting this step again in {delay}.")
            case "notice":
                screen.warn(event["message"])
            case "progress":
                self._progress(event["message"])
            case "interrupted":
                self._space()
                screen.say(event["message"], "yellow")
            case "error":
                self._space()
                screen.fail(event["message"])
            case "summary":
                self._summary(event)

    def _space(self) -> None:
        if self.screen.is_terminal:  # a log stays dense
            self.screen.gap()

    def _progress(self, message: str) -> None:
        """A lasting record cannot count up, so it says once why it waits."""
        if message and not self._progress_shown:
            self._progress_shown = True
            self.screen.say(message, "dim", "  ")

    def _call(self, event: ToolCall) -> None:
        self._calls[event["id"]] = event, CallView(self.screen, self._hint)
        # Of calls that run side by side, the later ones appear with their results.
        if len(self._calls) == 1:
            self.focus(event["id"])

    def focus(self, id: str) -> CallView | None:
        """The view of an unfinished call, with its line as the last step on screen."""
        if id not in self._calls:
            return None
        call, view = self._calls[id]
        if view is not self._focused:
            self._focused = view
            self._space()
            view.start(call)
        return view

    def _check(self, event: Check) -> None:
        if event["passed"]:
            verdict = styled("✓ check passed", "green")
        else:
            verdict = styled("✗ check failed", "red")
        command = styled(f"  {brief(event['command'], 200)}")
        self.screen.print(self.screen.fit(verdict + command))
        if not event["passed"]:
            print_tail(self.screen, event["output"], self._hint)

    def _summary(self, event: Summary) -> None:
        self._calls.clear()
        self.screen.print(*map(_stat_row, event["diffstat"][:STAT_ROWS]))
        unlisted = len(event["files_changed"]) - STAT_ROWS
        if unlisted > 0:
            self.screen.say(f"… {count(unlisted, 'more file')}", "dim", "  ")
        parts = [
            count(event["steps"], "step"),
            seconds(event["duration_ms"]),
            f"{event['tokens']}t",
        ]
        if dollars := cost(event["usage"]):
            parts.append(dollars)
        if event["commands"]:
            parts.append(count(len(event["commands"]), "command"))
        if event["check_passed"] is not None:
            parts.append("check passed" if event["check_passed"] else "check failed")
        self.screen.say(" · ".join(parts), "dim", "— ")


def _stat_row(stat: FileStat) -> Text:
    row = styled(f"  {stat['change']} ", "dim") + styled(stat["path"])
    if stat["added"] or stat["removed"]:
        row += styled(f" +{stat['added']}", "green")
        row += styled(f" -{stat['removed']}", "red")
    return row
