"""The lasting record of a turn: a line for each step, what came of it, and the summary."""

import re
from typing import TYPE_CHECKING

from rich.text import Text

from harness.cli.render.screen import Screen, styled
from harness.core.events import Event, StepEnd, Summary, ToolCall, ToolResult, Usage
from harness.llm.entries import Json
from harness.util.text import brief, count, some

if TYPE_CHECKING:
    from harness.session.restore import UndoResult

DIFF_ROWS = 30
OUTPUT_ROWS = 5
STAT_ROWS = 20


def key_argument(params: Json) -> str:
    named = next(
        (
            params[name]
            for name in ("command", "pattern", "path", "url")
            if name in params
        ),
        None,
    )
    return brief(str(named or next(iter(params.values()), "")), 200)


def cost(usage: Usage) -> str:
    return (
        ""
        if usage["cost"] is None
        else f"${usage['cost']:.{4 if usage['cost'] < 1 else 2}f}"
    )


def diff_rows(diff: str) -> list[Text]:
    colours = {
        "+++ b/": "bold",
        "--- a/": "bold",
        "+": "green",
        "-": "red",
        "@@": "dim",
        "\\": "dim",
        "": "",
    }
    return [
        styled(
            row,
            next(style for start, style in colours.items() if row.startswith(start)),
        )
        for row in diff.split("\n")
    ]


def report_undo(screen: Screen, result: "UndoResult", verb: str) -> None:
    """Names every file, since a save from the user's editor may be among them."""
    screen.say(
        f"{verb}: {', '.join(result.restored)}"
        if result.restored
        else f"{verb}: no files."
    )
    if result.conflicts:
        screen.say(
            f"Conflicts, where your later changes stay: {some(result.conflicts, 50)}",
            "yellow",
        )
    if result.not_restored:
        screen.say(
            f"Not covered, so left as they are: {some([f'{p} ({why})' for p, why in result.not_restored.items()], 20)}",
            "yellow",
        )
    for note in result.notes:
        screen.say(note, "yellow")


class Trace:
    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self.previewed = False  # an approval has just shown this call's diff

    def show(self, event: Event) -> None:
        say = self.screen.say
        match event["type"]:
            case "tool_call":
                self._step(event, event["tool"], key_argument(event["params"]))
            case "step_end":
                self._step(event, "text", "")
            case "tool_result":
                self._result(event)
            case "check":
                verdict, style = (
                    ("✓ check passed", "green")
                    if event["passed"]
                    else ("✗ check failed", "red")
                )
                self.screen.print(
                    self.screen.fit(
                        styled(verdict, style)
                        + styled(f"  {brief(event['command'], 200)}")
                    )
                )
                if not event["passed"]:
                    self._output(event["output"])
            case "retry":
                say(
                    f"{event['message']} Starting this step again in {event['delay_ms'] / 1000:.1f}s.",
                    "yellow",
                    "! ",
                )
            case "notice":
                say(event["message"], "yellow", "! ")
            case "interrupted":
                say(event["message"], "yellow")
            case "error":
                say(event["message"], "red", "✗ ")
            case "summary":
                self._summary(event)

    def _step(self, event: ToolCall | StepEnd, name: str, argument: str) -> None:
        line = styled(f"[{event['step']}/{event['max_steps']}] ", "dim") + styled(
            name, "cyan" if argument else "dim"
        )
        line += styled(
            f" · {event['duration_ms'] / 1000:.1f}s · {event['tokens']}t", "dim"
        )
        self.screen.print(
            self.screen.fit(line + styled(f"  {argument}" if argument else ""))
        )

    def _result(self, event: ToolResult) -> None:
        previewed, self.previewed = self.previewed, False
        output, error = event["output"], event["error"]
        if event["tool"] == "bash" and (
            ended := re.fullmatch(
                r"(?s)(.*)\[(exit status \d+|Timed out after \S+ s)(.*)", output
            )
        ):
            self._output(ended[1])
            if error:
                self.screen.say(
                    ended[2]
                    + " (the sandbox may have blocked it)"
                    * ("[The sandbox" in ended[3]),
                    "red",
                    "  ✗ ",
                )
        elif error == "interrupted":
            self._output(output.rpartition("\n")[0])
            self.screen.say(
                "not run" if output.startswith("Not run") else "stopped",
                "yellow",
                "  ✗ ",
            )
        elif error:
            self.screen.say(
                brief(output.partition("\n")[0], 300),
                "yellow" if error == "denied" else "red",
                "  ✗ ",
            )
        elif event["diff"] and not previewed:
            rows = diff_rows(event["diff"])[2:]
            self.screen.print(
                *(self.screen.fit(Text("  ") + row) for row in rows[:DIFF_ROWS])
            )
            if len(rows) > DIFF_ROWS:
                self.screen.say(
                    f"… {count(len(rows) - DIFF_ROWS, 'more line')}", "dim", "  "
                )

    def _output(self, output: str) -> None:
        rows = [
            row.rstrip("\r").rpartition("\r")[2]
            for row in output.split("\n")
            if row.strip("-=_ \t\r")
        ]
        rows = ["…", *rows[1 - OUTPUT_ROWS :]] if len(rows) > OUTPUT_ROWS else rows
        self.screen.print(
            *(self.screen.fit(styled(f"  {row[:500]}", "dim")) for row in rows)
        )

    def _summary(self, event: Summary) -> None:
        for stat in event["diffstat"][:STAT_ROWS]:
            row = styled(f"  {stat['change']} ", "dim") + styled(stat["path"])
            if stat["added"] or stat["removed"]:
                row += styled(f" +{stat['added']}", "green") + styled(
                    f" -{stat['removed']}", "red"
                )
            self.screen.print(row)
        if len(event["files_changed"]) > STAT_ROWS:
            self.screen.say(
                f"… {count(len(event['files_changed']) - STAT_ROWS, 'more file')}",
                "dim",
                "  ",
            )
        parts = [
            count(event["steps"], "step"),
            f"{event['duration_ms'] / 1000:.1f}s",
            f"{event['tokens']}t",
            cost(event["usage"]),
            count(len(event["commands"]), "command") if event["commands"] else "",
            {True: "check passed", False: "check failed", None: ""}[
                event["check_passed"]
            ],
        ]
        self.screen.say(" · ".join(filter(None, parts)), "dim", "— ")
