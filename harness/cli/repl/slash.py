"""The REPL's slash commands. Each is the function of its name."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from harness.cli.commands import records
from harness.cli.render.screen import styled
from harness.cli.render.trace import cost, diff_rows, report_undo
from harness.cli.repl import manual
from harness.core.errors import ConfigError
from harness.core.events import Event
from harness.features import plan as plans
from harness.llm.client import OpenAIClient
from harness.llm.entries import total
from harness.session import catalog
from harness.session.compaction import size
from harness.util.text import brief, clip, count, some, suggest

if TYPE_CHECKING:
    from harness.cli.repl.chat import Chat

NAMES = [usage.split()[0] for usage in manual.COMMANDS]


def is_command(line: str) -> bool:
    """A line that starts with a path, such as /usr/bin/env or /tmp, is a prompt, unless a command has that name."""
    word = re.match(r"/[\w-]*(?=\s|$)", line)
    return word is not None and (
        word[0].lower() in (*NAMES, "/quit", "/") or not os.path.isdir(word[0])
    )


async def run(chat: "Chat", line: str) -> None:
    name, _, argument = re.sub(r"\s", " ", line, count=1).partition(" ")
    name = "/exit" if name.lower() == "/quit" else name.lower()
    if name not in NAMES:
        raise ConfigError(
            f"There is no command {name}.{suggest(name, NAMES) or ' /help lists them.'}"
        )
    await globals()[f"_{name[1:]}"](chat, argument.strip())


async def _help(chat: "Chat", argument: str) -> None:
    for table in (manual.COMMANDS, manual.KEYS):
        for usage, purpose in table.items():
            if chat.screen.width < 60:
                chat.screen.say(usage, "cyan")
            lead = styled("  " if chat.screen.width < 60 else usage.ljust(22), "cyan")
            chat.screen.print(*chat.screen.wrap(styled(purpose), lead))
        chat.screen.say("")


async def _mode(chat: "Chat", argument: str) -> None:
    if argument:
        chat.agent.set_mode(argument)
    meaning = {
        "read": "only reads and searches",
        "yn": "asks before each change or command",
        "auto": "works unasked",
    }
    chat.screen.say(
        f"Mode {chat.agent.settings.mode}: {meaning[chat.agent.settings.mode]}."
    )


async def _model(chat: "Chat", argument: str) -> None:
    client = chat.agent.client

    async def show() -> None:
        names = (
            [str(row.get("id")) for row in await client.models()]
            if isinstance(client, OpenAIClient)
            else []
        )
        if (
            argument
            and names
            and argument not in names
            and f"{argument}:latest" not in names
        ):
            chat.screen.say(
                f"The server does not list {argument}.{suggest(argument, names)}",
                "yellow",
                "! ",
            )
        client.model = argument or client.model
        chat.screen.say(
            f"Model: {client.model}."
            + (f" On offer: {some(names, 30)}" if names and not argument else "")
        )

    await chat.errand("asking the server", show())


async def _undo(chat: "Chat", argument: str) -> None:
    turns = chat.agent.runtime.bench.session.history.turns
    await chat.undo(f"Undid {brief(turns[-1].prompt, 40)!r}. Restored" if turns else "")


async def _redo(chat: "Chat", argument: str) -> None:
    result = await chat.agent.redo()
    report_undo(chat.screen, result, f"Redid {brief(result.prompt, 40)!r}. Restored")


async def _diff(chat: "Chat", argument: str) -> None:
    if argument not in ("", "session"):
        raise ConfigError("Use /diff for the last turn, or /diff session.")
    chat.screen.print(
        *diff_rows(await chat.agent.diff(session=bool(argument)) or "No file changed.")
    )


async def _continue(chat: "Chat", argument: str) -> None:
    await chat.turn(chat.agent.run())


async def _check(chat: "Chat", argument: str) -> None:
    if argument:
        chat.agent.configure(check=None if argument == "off" else argument)
    check = chat.agent.settings.check
    chat.screen.say(
        f"A turn is done when this passes: {check}"
        if check
        else "No check is set. /check CMD sets one."
    )


async def _plan(chat: "Chat", argument: str) -> None:
    if not argument:
        raise ConfigError("Say what to plan: /plan TASK")
    summary = await chat.turn(plans.draft(chat.agent, argument))
    if summary["status"] == "done" and summary["files_changed"]:
        await _execute(chat, summary["files_changed"][-1])


async def _execute(chat: "Chat", argument: str) -> None:
    if not argument:
        raise ConfigError("Name the plan: /execute plans/NAME.md")
    agent = chat.agent
    path = agent.workspace / Path(argument.removeprefix("@")).expanduser()
    plan = plans.load(path, agent.workspace, chat.setup.state)
    while not plan.approved:
        chat.screen.say(plan.body)
        chat.screen.say(plans.terms(plan), "yellow")
        if await chat.terminal.choose("Approve and run it? [Y]es [N]o", "yn") == "n":
            chat.screen.say(f"Edit it as you like, then: /execute {argument}", "dim")
            return
        shown, plan = plan, plans.load(path, agent.workspace, chat.setup.state)
        if (
            plan == shown
        ):  # else it changed while the question stood, and is shown again
            plans.approve(path)
            plan = replace(plan, approved=True)
            break
    else:
        chat.screen.say(plans.terms(plan), "yellow")
    await chat.turn(plans.execute(agent, plan))


async def _compact(chat: "Chat", argument: str) -> None:
    runtime = chat.agent.runtime

    async def show(event: Event) -> None:
        chat.view.trace.show(event)

    async def compact() -> None:
        await runtime.window.measure()
        if not await runtime.window.compact(
            show, size(runtime.bench.session.history.entries) / 2
        ):
            chat.screen.say("There is too little to compact.")

    await chat.errand("compacting", compact())


async def _cost(chat: "Chat", argument: str) -> None:
    usages = chat.agent.runtime.bench.session.history.usages
    usage = total(usages)
    chat.screen.say(
        f"{count(len(usages), 'request')} · {usage['input']:,} tokens in ({usage['cached']:,} cached) · "
        f"{usage['output']:,} out ({usage['reasoning']:,} reasoning){' · estimated' * usage['estimated']} · "
        f"{cost(usage) or 'cost unknown'}"
    )


async def _permissions(chat: "Chat", argument: str) -> None:
    runtime, settings = chat.agent.runtime, chat.agent.settings
    rows: dict[str, Sequence[str]] = {
        "Mode": [settings.mode],
        "Sandbox": [await runtime.bench.runner.choose()],
        "Network": ["on" if settings.network else "off"],
        "Allowed for this session": runtime.gate.grants,
        "Allowed by config": settings.allow,
        "Denied by config": settings.deny,
        "Protected": settings.protected_paths,
        "Scope": settings.scope,
        "Also writable": settings.writable_paths,
        "Fetch hosts": settings.fetch_hosts,
    }
    for name, values in rows.items():
        chat.screen.say(f"{name}: {', '.join(values) or 'none'}")


async def _reasoning(chat: "Chat", argument: str) -> None:
    chat.view.full_reasoning = (
        argument == "full"
        if argument in ("full", "brief")
        else not chat.view.full_reasoning
    )
    chat.screen.say(
        f"Reasoning is shown in {'full' if chat.view.full_reasoning else 'brief'}."
    )


async def _switch(chat: "Chat", session: str | None) -> None:
    old = chat.agent
    chat.adopt(
        replace(chat.setup, settings=old.settings, resume=session).agent(old.client)
    )
    await old.aclose()


async def _resume(chat: "Chat", argument: str) -> None:
    setup = chat.setup
    if not argument:
        others = [
            each
            for each in catalog.sessions(setup.state, setup.workspace)
            if each.id != chat.agent.session
        ][:9]
        for number, each in enumerate(others, 1):
            chat.screen.print(chat.screen.fit(styled(f"{number}  {records.row(each)}")))
        if not others:
            raise ConfigError("This workspace has no other session.")
        key = await chat.terminal.choose(
            "Resume which? [1-9] [N]one", "123456789"[: len(others)] + "n"
        )
        if key == "n":
            return
        argument = others[int(key) - 1].id
    if not chat.agent.session.startswith(argument):
        await _switch(chat, argument)
    recap(chat)


async def _clear(chat: "Chat", argument: str) -> None:
    await _switch(chat, None)
    chat.screen.say("This is a new session. /resume goes back.")


async def _exit(chat: "Chat", argument: str) -> None:
    chat.leaving = 0


def recap(chat: "Chat") -> None:
    """Shows where a resumed session left off."""
    history = chat.agent.runtime.bench.session.history
    if history.turns:
        chat.screen.say(
            f"Resumed {chat.agent.session}, {count(len(history.turns), 'turn')}. It left off at:",
            "dim",
        )
        chat.screen.say(brief(history.turns[-1].prompt, 300), "bold", "> ")
        last = history.entries[-1].message
        chat.screen.say(
            clip(last["content"].strip(), 600)
            if last["role"] != "user"
            else "(no reply yet)",
            "dim",
        )
        if chat.agent.unfinished:
            chat.screen.say(
                "That turn did not finish: /continue goes on, /undo takes it back.",
                "yellow",
            )
