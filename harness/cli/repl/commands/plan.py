"""/plan has the model write a plan, and then offers to run it."""

from harness.cli.repl import mentions
from harness.cli.repl.chat import Chat
from harness.cli.repl.commands import execute
from harness.cli.repl.slash import Command
from harness.core.errors import ConfigError
from harness.core.events import Summary
from harness.features import plan


async def run(chat: Chat, argument: str) -> None:
    async def offer(summary: Summary) -> None:
        if summary["files_changed"]:
            await execute.run(chat, summary["files_changed"][-1])

    if not argument:
        raise ConfigError("Say what to plan: /plan TASK")
    await mentions.attach(chat.agent, chat.screen, argument)
    events = plan.draft(chat.agent, argument)
    await chat.turns.start(events, f"/plan {argument}", planned=True, afterwards=offer)


COMMAND = Command("/plan TASK", "write a plan, then offer to run it", run)
