"""/execute carries out a plan, once the user has approved it."""

import os
from dataclasses import replace
from pathlib import Path

from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command
from harness.config.planfile import Plan
from harness.core.errors import ConfigError
from harness.features import controls
from harness.features import plan as plans


async def run(chat: Chat, argument: str) -> None:
    if not argument:
        raise ConfigError("Name the plan: /execute plans/NAME.md")
    path = chat.agent.workspace / os.path.expanduser(controls.path(argument))
    plan = await _approved(chat, path)
    if plan is None:
        chat.screen.say(f"Edit it as you like, then: /execute {argument}", "dim")
        return
    events = plans.execute(chat.agent, plan)
    await chat.turns.start(events, f"/execute {argument}", planned=True)


async def _approved(chat: Chat, path: Path) -> Plan | None:
    plan = plans.load(path, chat.agent.workspace, chat.setup.state)
    while not plan.approved:
        chat.screen.gap()
        chat.screen.say(plan.body)  # as it is written, since this is what is approved
        chat.screen.say(plans.terms(plan), "yellow")
        if await chat.terminal.choose("Approve and run it? [Y]es [N]o", "yn") == "n":
            return None
        shown = plan
        plan = plans.load(path, chat.agent.workspace, chat.setup.state)
        if plan == shown:  # else it changed while the question stood
            plans.approve(path)
            return replace(plan, approved=True)
    chat.screen.say(plans.terms(plan), "yellow")
    return plan


COMMAND = Command("/execute PLAN", "carry out a plan", run)
