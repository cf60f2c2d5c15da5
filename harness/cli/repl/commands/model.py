"""/model changes the model, by name or from the server's list."""

from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command
from harness.util.text import suggest


async def run(chat: Chat, argument: str) -> None:
    offered = await chat.errand("asking the server", chat.agent.models())
    name = argument or await _pick(chat, offered)
    listed = name in offered or f"{name}:latest" in offered
    if name and offered and not listed:
        chat.screen.warn(f"The server does not list {name}.{suggest(name, offered)}")
    if name:
        chat.agent.configure(model=name)
    chat.screen.say(f"Model: {chat.agent.model}.")


async def _pick(chat: Chat, offered: list[str]) -> str:
    if not offered:
        chat.screen.say("The server lists no models. /model NAME names one.", "dim")
        return ""
    names = sorted(offered)
    current = names.index(chat.agent.model) if chat.agent.model in names else 0
    index = await chat.terminal.pick("Which model?", names, current)
    return "" if index is None else names[index]


COMMAND = Command("/model [NAME]", "change the model", run)
