"""/effort changes how hard the model thinks."""

from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command
from harness.config.connection import EFFORTS
from harness.core.errors import ConfigError
from harness.features.controls import COMMON_EFFORTS


async def run(chat: Chat, argument: str) -> None:
    if len(argument.split()) > 1:
        raise ConfigError(f"A level is one word, such as {', '.join(COMMON_EFFORTS)}.")
    level = argument.lower() or await _pick(chat)
    if level:
        chat.agent.configure(effort=level)
    chat.screen.say(f"Effort: {chat.agent.effort or 'the default of the server'}.")
    if level and level not in EFFORTS:
        chat.screen.warn(
            f"The server may not know {level}. The usual levels are "
            f"{', '.join(EFFORTS)}."
        )


async def _pick(chat: Chat) -> str:
    effort = chat.agent.effort or "medium"
    levels = list(dict.fromkeys([*COMMON_EFFORTS, effort]))
    title = "How hard should the model think?"
    index = await chat.terminal.pick(title, levels, levels.index(effort))
    return "" if index is None else levels[index]


COMMAND = Command("/effort [LEVEL]", "change how hard the model thinks", run)
