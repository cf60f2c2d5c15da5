"""/mcp shows the MCP servers' state, tools and size."""

from harness.cli.render.screen import styled
from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command
from harness.core.errors import ConfigError
from harness.core.servers import ServerStatus
from harness.util.text import count, first_few, suggest

LISTED_TOOLS = 8
STYLES = {"ready": "green", "failed": "red", "needs login": "yellow"}


async def run(chat: Chat, argument: str) -> None:
    servers = chat.agent.servers()
    named = [server for server in servers if server.name == argument]
    if argument and not named:
        near = suggest(argument, [server.name for server in servers])
        raise ConfigError(f"There is no server {argument}.{near}")
    for server in named or servers:
        _show(chat, server, len(server.tools) if named else LISTED_TOOLS)
    if not servers:
        chat.screen.say("No server is in use. `mini-harness mcp add` adds one.")
    if chat.agent.untrusted():
        advice = "`mini-harness trust` shows them."
        chat.screen.warn(f"This project's own servers and hooks are off. {advice}")


def _show(chat: Chat, server: ServerStatus, most_tools: int) -> None:
    row = styled(f"{server.name}  ", "bold")
    row += styled(server.state, STYLES.get(server.state, "dim"))
    if server.tools:
        size = f"{count(len(server.tools), 'tool')} · {count(server.tokens, 'token')}"
        row += styled(f" · {size}", "dim")
    chat.screen.print(row)
    if server.tools:
        chat.screen.say(first_few(server.tools, most_tools), "dim", "  ")
    if server.error:
        chat.screen.say(chat.agent.mask(server.error), "red", "  ")


COMMAND = Command("/mcp [NAME]", "MCP servers and their tools", run, at_once=True)
