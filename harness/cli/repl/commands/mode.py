"""/mode shows or changes what the agent may do unasked."""

from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command

MEANINGS = {
    "read": "only reads and searches",
    "yn": "asks before each change or command",
    "auto": "works unasked",
}


async def run(chat: Chat, argument: str) -> None:
    if argument:
        chat.agent.set_mode(argument.lower())
    mode = chat.agent.settings.mode
    chat.screen.say(f"Mode {mode}: {MEANINGS[mode]}.")


COMMAND = Command("/mode [read|yn|auto]", "show or change the mode", run, at_once=True)
