"""/exit leaves."""

from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command


async def run(chat: Chat, argument: str) -> None:
    chat.leaving = True


COMMAND = Command("/exit", "leave", run, aliases=("/quit",))
