"""/check sets the command that decides when work is done."""

from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command


async def run(chat: Chat, argument: str) -> None:
    if argument:
        chat.agent.configure(check=None if argument == "off" else argument)
    if check := chat.agent.settings.check:
        chat.screen.say(f"A turn is done when this passes: {check}")
    else:
        chat.screen.say("No check is set. /check CMD sets one.")


COMMAND = Command("/check [CMD|off]", "the command that decides when work is done", run)
