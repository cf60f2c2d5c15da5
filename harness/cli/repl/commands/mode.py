"""/mode shows or changes what the agent may do unasked."""

from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command
from harness.features.controls import MODES


async def run(chat: Chat, argument: str) -> None:
    if argument:
        chat.agent.set_mode(argument.lower())
    mode = chat.agent.settings.mode
    chat.screen.say(f"Mode {mode}: {MODES[mode]}.")


COMMAND = Command("/mode [read|yn|auto]", "show or change the mode", run, at_once=True)
