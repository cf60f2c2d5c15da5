"""/continue goes on with a turn that stopped."""

from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command


async def run(chat: Chat, argument: str) -> None:
    await chat.turns.go_on()


COMMAND = Command("/continue", "go on with a turn that stopped", run)
