"""/reasoning switches between the model's whole reasoning and its first line."""

from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command
from harness.core.errors import ConfigError


async def run(chat: Chat, argument: str) -> None:
    thoughts = chat.view.thoughts
    if argument not in ("", "full", "brief"):
        raise ConfigError("Use /reasoning, /reasoning full or /reasoning brief.")
    thoughts.in_full = argument == "full" if argument else not thoughts.in_full
    chat.screen.say(f"Reasoning is shown in {'full' if thoughts.in_full else 'brief'}.")


COMMAND = Command("/reasoning", "show reasoning in full or in brief", run, at_once=True)
