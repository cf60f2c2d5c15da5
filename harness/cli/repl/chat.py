"""One conversation in the terminal: what a slash command works on."""

import asyncio
import sys
from collections.abc import Coroutine
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from harness.agent import Agent
from harness.cli.render.figures import cost
from harness.cli.render.live import LiveView
from harness.cli.render.markdown import MarkdownStream
from harness.cli.render.screen import Screen, styled
from harness.cli.repl.approvals import approve
from harness.cli.repl.status import Status
from harness.cli.repl.turns import Turns
from harness.cli.repl.waiting import Waiting
from harness.cli.terminal.base import Terminal
from harness.core.errors import HarnessError
from harness.features.setup import Setup
from harness.util.text import brief, clip, count

T = TypeVar("T")
UNFINISHED = (
    "That turn did not finish: Enter or /continue goes on, /undo takes it back."
)
UNTRUSTED = "They stay off. `mini-harness trust` shows them again."


class Stopped(HarnessError):
    """The user stopped an errand."""


class Chat:
    def __init__(
        self, setup: Setup, terminal: Terminal, agent: Agent, waiting: Waiting
    ) -> None:
        self.setup = setup
        self.terminal = terminal
        self.screen = Screen(terminal.write, sys.stdout)
        self.view = LiveView(self.screen)
        self.sandbox = ""
        self.leaving = False
        self._waiting = waiting
        self._errand: asyncio.Task[Any] | None = None
        self._warming: asyncio.Task[None] | None = None
        self._adopt(agent)

    def _adopt(self, agent: Agent) -> None:
        self.agent = agent
        self.turns = Turns(agent, self.terminal, self.view, self._waiting, self.measure)
        agent.approve = partial(approve, self.terminal, self.view)
        self.measure()

    async def open(self) -> None:
        """Starts what can be done while the user types."""
        self.sandbox = await self.agent.sandbox()
        self._warming = asyncio.create_task(self.agent.warm_up())
        self.terminal.refresh()

    async def close(self) -> None:
        if self._warming:
            self._warming.cancel()
            await asyncio.wait([self._warming])
        await self.agent.aclose()

    async def switch(self, session: str | None) -> None:
        """Goes over to another session, or with None to a new one. Settings and rules stay."""
        setup = replace(self.setup, settings=self.agent.settings, resume=session)
        agent = setup.agent(self.agent.client)
        inherited = agent.rules()
        for rule in self.agent.rules():
            if rule not in inherited:  # a deny rule must not lapse unseen
                agent.add_rule(rule.kind, rule.text)
        if jobs := sum(job.running for job in self.agent.jobs):
            self.screen.say(f"Stopped {count(jobs, 'job')}.", "dim")
        await self.close()
        self._adopt(agent)
        await self.open()

    async def ask_for_trust(self) -> None:
        definitions = self.agent.untrusted()
        if not definitions:
            return
        self.screen.gap()
        self.screen.say("This project brings programs of its own:", "yellow")
        self.screen.print(*map(styled, definitions.split("\n")))
        hint = "They run only if you trust them. You are asked again when they change."
        if await self.terminal.choose("Trust them? [Y]es [N]o", "yn", hint=hint) == "n":
            self.screen.say(UNTRUSTED, "dim")
            return
        await self.agent.trust()
        self.screen.say("Trusted.", "dim")

    def recap(self) -> None:
        """Shows where a resumed session left off."""
        turns = self.agent.turns
        if not turns:
            return
        self.screen.gap()
        so_far = count(len(turns), "turn")
        self.screen.say(
            f"Resumed {self.agent.session}, {so_far}. It left off at:", "dim"
        )
        self.screen.say(brief(turns[-1].prompt, 300), "bold", "> ")
        reply = MarkdownStream(self.screen)
        reply.feed(clip(turns[-1].reply.strip(), 1500) or "(no reply yet)")
        reply.finish()
        if self.agent.unfinished:
            self.turns.pause(UNFINISHED)

    def echo(self, prompt: str, line: str) -> None:
        self.view.echo(prompt, self.agent.mask(line))

    async def errand(self, activity: str, work: Coroutine[Any, Any, T]) -> T:
        """Runs something that is not a turn, so that Esc and Ctrl+C stop it too."""
        self.view.begin(activity)
        self._errand = errand = asyncio.create_task(work)
        try:
            await asyncio.wait([errand])
        finally:
            errand.cancel()
            self._errand = None
            self.view.begin("")
        if errand.cancelled():
            raise Stopped("Interrupted.")
        return errand.result()

    def stop(self, *, dialog: bool) -> None:
        """Stops whatever goes on."""
        if self.turns.running:
            self.turns.stop(dialog=dialog)
        elif self._errand:
            self._errand.cancel()
        elif self.terminal.question:
            self.terminal.question.decline("n")
        elif self.terminal.asking:
            self.terminal.escape()

    def measure(self) -> None:
        """Works out the figures that cost too much to do for each frame."""
        use = self.agent.context()
        if use.known:
            self._context = f"{use.used * 100 // use.window}%"
        else:
            self._context = f"{use.used / 1000:.1f}k"
        self._cost = cost(self.agent.usage)

    def status(self) -> Status:
        agent = self.agent
        return Status(
            agent.model,
            agent.settings.mode,
            agent.effort or "",
            self.sandbox,
            self._context,
            self._cost,
            sum(job.running for job in agent.jobs),
        )
