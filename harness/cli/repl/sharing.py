"""What the user adds to a message: `@path` attaches a file, and `!command` shares a command's output."""

import os
import re

from harness.agent import Agent
from harness.cli.render.live import LiveView
from harness.cli.render.screen import Screen, styled
from harness.core.errors import ToolError
from harness.core.events import Emit, Event, discard
from harness.llm.entries import Call
from harness.safety.effects import Effect
from harness.safety.policy import decide
from harness.tools.context import Context
from harness.tools.output import Output
from harness.tools.reading import read
from harness.util.threads import abandonable

_MENTION = re.compile(r'(?<![A-Za-z0-9_./@-])@(?:"([^"]+)"|((?:\\ |\S)+))')
_AFTER_PATH = re.compile(
    r"(:\d+(?:[:-]\d+)?)?[.,;:!?)\]'\"]*$|[\u3000-\u303f\uff01-\uff1f].*"
)  # or CJK punctuation


async def _context(agent: Agent, emit: Emit) -> Context:
    async def permit(effect: Effect) -> None:
        # Naming a file is the user's yes to reading it; the wall and deny rules still hold.
        if (decision := decide(effect, bench.policy)).verdict == "deny":
            raise ToolError(decision.reason, "denied")

    bench = agent.runtime.bench
    await abandonable(bench.learn_secrets, search=True)
    return bench.context(
        Call("user", "", {}), agent.runtime.window.output_limit, emit, permit
    )


async def attach(agent: Agent, screen: Screen, line: str) -> None:
    for quoted, bare in dict.fromkeys(_MENTION.findall(line)):
        word = quoted or bare.replace("\\ ", " ")
        named = (
            path
            for path in (word, _AFTER_PATH.sub("", word))
            if path and os.path.lexists(agent.workspace / os.path.expanduser(path))
        )
        if path := next(named, None):  # anything else is a handle or a decorator
            context, args = (
                await _context(agent, discard),
                read.validate({"path": path}),
            )
            try:
                await context.permit(await read.effect(context, args))
                result = await read.run(context, args)
            except (ToolError, OSError) as error:
                screen.say(f"@{path} is not attached. {error}", "yellow", "! ")
                continue
            agent.share(f"Attached {path}:\n{result.output}", result.seen)
            screen.say(f"attached {path}", "dim", "  ")


async def run_command(agent: Agent, view: LiveView, command: str) -> str:
    """Runs the user's own command, with no wall, sandbox or undo. Returns a masked report for the model."""

    async def show(event: Event) -> None:
        view.show(event)

    context = await _context(agent, show)
    shell, output = (
        await context.runner.shell(
            context.snapshots.folder, unsandboxed=True, own=True
        ),
        Output(context),
    )
    try:
        status = await shell.run(command, 24 * 3600, output.feed)
        await output.feed(b"", final=True)
    finally:
        if text := output.text().replace("\r\n", "\n").rstrip("\n"):
            view.screen.print(styled(text))
    view.screen.say(f"exit status {status}; shared with your next message", "dim", "  ")
    return f"I ran `{command.strip()}` myself (exit status {status}):\n{text}"
