"""The conversation in the REPL: turns, approvals and the Ctrl+C dialog."""

import asyncio
import re
import sys
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing
from importlib import import_module
from typing import Any

from rich.text import Text

from harness.agent import Agent
from harness.cli.launch import EXIT, Setup, Start
from harness.cli.render.live import LiveView
from harness.cli.render.screen import Screen, styled
from harness.cli.render.trace import cost, diff_rows, report_undo
from harness.cli.repl import sharing, slash
from harness.cli.terminal.base import Terminal
from harness.config.settings import Mode
from harness.core.errors import HarnessError
from harness.core.events import Event, Summary
from harness.llm.entries import total
from harness.loop.gate import Answer, ApprovalRequest
from harness.util.threads import abandonable, to_the_end


class Chat:
    def __init__(
        self,
        setup: Setup,
        terminal: Terminal,
        agent: Agent,
        lines: "asyncio.Queue[str | None]",
    ) -> None:
        self.setup, self.terminal, self._lines = setup, terminal, lines
        self.screen = Screen(terminal.write, sys.stdout)
        self.view = LiveView(self.screen)
        self.leaving: int | None = (
            None  # the exit status, once the user has chosen to go
        )
        self._in_turn = False
        self._errand: asyncio.Task[Any] | None = None
        self._steers: set[asyncio.Task[None]] = set()
        self._typed: dict[
            str, str
        ] = {}  # each queued message as it was typed, without its attachments
        self.adopt(agent)

    def adopt(self, agent: Agent) -> None:
        self.agent = agent
        self._reports: list[str] = []  # of `!` commands, for the next prompt
        self._sent: list[str] = []  # those that went with the last one
        agent.runtime.gate.approve = self._approve
        self._measure()

    async def warm_up(self) -> None:
        """Loads the SDK while the user types."""
        if self.agent.client.model != "scripted":
            await abandonable(import_module, "harness.llm.link")

    async def converse(self, first: str) -> int:
        slash.recap(self)
        line: str | None = first
        while line is not None:
            if line.strip():
                await self._attend(self._handle(line.strip()), line)
            if self.leaving is not None:
                return self.leaving
            self.terminal.refresh()
            line = await self._lines.get()
        return 0

    async def once(self, prompt: str, start: Start) -> int:
        async def work() -> None:
            self.leaving = EXIT[(await self.turn(start(self.agent)))["status"]]

        await self._attend(work(), prompt)
        return 1 if self.leaving is None else self.leaving

    async def _attend(self, work: Coroutine[Any, Any, None], line: str) -> None:
        self._echo("> ", line)
        self.terminal.busy = True
        try:
            await work
        except (HarnessError, OSError) as error:
            self.screen.say(str(error), "red", "✗ ")
        finally:
            self.terminal.busy = False
            self.view.doing("")
            self._measure()

    def _echo(self, prompt: str, line: str) -> None:
        self.screen.print(
            Text(),
            styled(prompt, "bold cyan")
            + styled(self.mask(line).replace("\n", "\n  "), "bold"),
        )

    async def _handle(self, line: str) -> None:
        if line.startswith("!") and line[1:]:
            await self.errand("running", self._run_own(line[1:]))
        elif slash.is_command(line):
            await slash.run(self, line)
        else:
            await sharing.attach(self.agent, self.screen, line)
            self._sent, self._reports = self._reports, []
            await self.turn(self.agent.run(line))

    async def _run_own(self, command: str) -> None:
        self._share([await sharing.run_command(self.agent, self.view, command)])

    def _share(self, reports: list[str]) -> None:
        self._reports += reports
        for report in reports:
            self.agent.share(report)

    async def errand(self, activity: str, work: Coroutine[Any, Any, None]) -> None:
        """Runs something that is not a turn, so that Ctrl+C stops it too."""
        self.view.doing(activity)
        self._errand = errand = asyncio.create_task(work)
        try:
            await asyncio.wait([errand])
        finally:
            errand.cancel()
        self.screen.say(
            "Interrupted.", "yellow"
        ) if errand.cancelled() else errand.result()

    async def turn(self, events: AsyncGenerator[Event, None]) -> Summary:
        """Shows a turn, and goes on with it for as long as the user says so."""
        while True:
            summary = await self._follow(events)
            if summary["status"] == "interrupted":
                go_on = await self._interrupted()
            elif summary["status"] == "budget":
                go_on = await self.terminal.choose("Go on? [Y]es [N]o", "yn") == "y"
            else:
                go_on = summary["status"] == "done" and bool(
                    self.agent.runtime.steering
                )
                if summary["status"] == "error" and self.agent.unfinished:
                    self.screen.say("/continue tries again.", "dim")
            if not go_on:
                self._return_to_draft([])
                return summary
            events = self.agent.run()

    async def _follow(self, events: AsyncGenerator[Event, None]) -> Summary:
        self.view.doing("working")
        self._in_turn = True
        try:
            async with aclosing(events):
                async for event in events:
                    self.view.show(event)
                    if event["type"] in ("tool_result", "step_end"):
                        self._measure()
        finally:
            self._in_turn = False
        await asyncio.gather(*self._steers)
        assert event["type"] == "summary"
        return event

    async def _interrupted(self) -> bool:
        session = self.agent.runtime.bench.session
        waiting = [
            self._lines.get_nowait() for _ in range(self._lines.qsize())
        ]  # commands queued behind the turn
        self.terminal.swap_draft(
            "\n".join(filter(None, [*waiting, self.terminal.swap_draft("")]))
        )
        report_undo(
            self.screen, await to_the_end(session.preview_undo), "Discard would restore"
        )
        key = await self.terminal.choose("[C]ontinue [D]iscard [Q]uit", "cdq")
        if key == "d":
            self._return_to_draft([await self.undo("Discarded. Restored")])
            self._share(self._sent)
            self._sent = []
        elif key == "q":
            for text in self.agent.runtime.steering:
                session.record("steer", text=text)
            self.leaving = 130
        return key == "c"

    async def undo(self, verb: str) -> str:
        """Takes back the last turn, and returns its prompt."""
        self._return_to_draft([])
        result = await self.agent.undo()
        report_undo(self.screen, result, verb)
        return result.prompt

    def _return_to_draft(self, texts: list[str]) -> None:
        """Offers `texts`, and messages that the model never got, for editing."""
        steering = self.agent.runtime.steering
        if texts or steering:
            typed = (self._typed.get(text, text) for text in steering)
            self.terminal.swap_draft(
                "\n".join(filter(None, [*texts, *typed, self.terminal.swap_draft("")]))
            )
            steering.clear()

    async def _approve(self, request: ApprovalRequest) -> Answer:
        self.screen.say(f"This call {request.reason}:", "yellow")
        if request.tool in ("write", "edit") and request.preview:
            self.screen.print(*diff_rows(request.preview)[2:])
            self.view.trace.previewed = True
        else:
            shown = request.preview or "\n".join(
                f"{name}: {value}" for name, value in request.params.items()
            )
            self.screen.print(*(styled(row, "bold") for row in shown.split("\n")))
        if request.always:
            self.screen.say(
                f"Always allows {', '.join(request.always)} for this session.", "dim"
            )
        always = " [A]lways" if request.always else ""
        key = await self.terminal.choose(
            f"Allow? [Y]es [N]o [R]eason{always}", "ynra" if always else "ynr"
        )
        reason = await self.terminal.ask("No, because> ") if key == "r" else ""
        self.view.doing("")
        self.view.doing(f"running {request.tool}")
        return Answer(key in "ya", reason.strip(), always=key == "a")

    def overhear(self, line: str) -> bool:
        """Takes a line typed during a turn. False if it must wait for the turn's end."""
        if not self._in_turn:
            return False
        at_once = re.match(r"/(help|mode|cost|permissions|reasoning)\b", line)
        # Behind a line that waits, a message waits too: it may be about that command's output.
        if not at_once and (
            line.startswith("!") or slash.is_command(line) or not self._lines.empty()
        ):
            self.screen.say(f"{line} waits for the end of this turn.", "dim")
            return False

        async def hear() -> None:
            try:
                if slash.is_command(line):
                    await slash.run(self, line)
                else:
                    await sharing.attach(self.agent, self.screen, line)
                    self.agent.steer(line)
                    self._typed[self.agent.runtime.steering[-1]] = line
            except HarnessError as error:
                self.screen.say(str(error), "red", "✗ ")

        self._echo("» ", line)
        self._steers.add(task := asyncio.create_task(hear()))
        task.add_done_callback(self._steers.discard)
        return True

    def interrupt(self) -> None:
        self.agent.interrupt()
        if self.terminal.question and not self._in_turn:
            self.terminal.question.decline("n")
        if self._errand:
            self._errand.cancel()

    def next_mode(self) -> None:
        modes = list(Mode)
        self.agent.set_mode(
            modes[(modes.index(self.agent.settings.mode) + 1) % len(modes)]
        )

    def mask(self, text: str) -> str:
        return self.agent.runtime.bench.secrets.mask(text)

    def live(self) -> list[str]:
        rows, queued = self.view.rows(), len(self.agent.runtime.steering)
        return [
            self.screen.paint(row)
            for row in rows + [styled(f"  {queued} queued", "dim")] * bool(queued)
        ]

    def _measure(self) -> None:
        window, history = (
            self.agent.runtime.window,
            self.agent.runtime.bench.session.history,
        )
        share = (
            f"{window.used * 100 // window.tokens}%"
            if window.known
            else f"{window.used / 1000:.1f}k"
        )
        self._figures = (f"{share} context", cost(total(history.usages)))

    def status(self) -> tuple[str, ...]:
        return (self.agent.client.model, self.agent.settings.mode, *self._figures)
