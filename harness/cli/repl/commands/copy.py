"""/copy puts the last reply on the clipboard."""

from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command
from harness.cli.terminal import desktop
from harness.core.errors import HarnessError
from harness.util.text import count, visible
from harness.util.threads import abandonable


async def run(chat: Chat, argument: str) -> None:
    replies = [turn.reply.strip() for turn in chat.agent.turns if turn.reply.strip()]
    if not replies:
        raise HarnessError("There is no reply to copy yet.")
    # As it was shown: a control character would act when the text is pasted into a shell.
    text = visible(replies[-1].replace("\r", ""))
    lines = count(text.count("\n") + 1, "line")
    chat.terminal.control(desktop.copying_sequence(text))
    if await abandonable(desktop.copy, text):
        chat.screen.say(f"Copied the last reply, {lines}.")
    else:
        chat.screen.say(f"Asked your terminal to copy the last reply, {lines}.")


COMMAND = Command("/copy", "copy the last reply", run, at_once=True)
