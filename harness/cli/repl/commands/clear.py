"""/clear starts a new session."""

from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command


async def run(chat: Chat, argument: str) -> None:
    await chat.switch(None)
    chat.screen.say("This is a new session. /resume goes back.")


COMMAND = Command("/clear", "start a new session", run, aliases=("/new",))
