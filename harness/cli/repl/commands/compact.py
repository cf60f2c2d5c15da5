"""/compact shrinks the conversation."""

from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command


async def run(chat: Chat, argument: str) -> None:
    report = await chat.errand("compacting", chat.agent.compact())
    chat.screen.say(report or "There is too little to compact.")


COMMAND = Command("/compact", "shrink the conversation now", run)
