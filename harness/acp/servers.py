"""The MCP servers that an editor passes, as entries of `mcp_servers`."""

from collections.abc import Sequence

from acp import schema

from harness.core.errors import ConfigError
from harness.core.messages import Json

EditorServer = (
    schema.McpServerStdio
    | schema.HttpMcpServer
    | schema.SseMcpServer
    | schema.AcpMcpServer
)
# An entry has no escape for `${`, but an unset variable's default is not read again.
LITERAL_OPENING = "${MINI_HARNESS_NEVER_SET:-$}{"


def as_table(servers: Sequence[EditorServer]) -> dict[str, Json]:
    return {server.name: _entry(server) for server in servers}


def _entry(server: EditorServer) -> Json:
    if isinstance(server, schema.McpServerStdio):
        return {
            "command": _literal(server.command),
            "args": [_literal(argument) for argument in server.args],
            "env": {each.name: _literal(each.value) for each in server.env},
        }
    if isinstance(server, schema.AcpMcpServer):
        raise ConfigError(f"The MCP server {server.name} must use stdio, HTTP or SSE.")
    return {
        "type": server.type,
        "url": _literal(server.url),
        "headers": {each.name: _literal(each.value) for each in server.headers},
    }


def _literal(text: str) -> str:
    """The editor has filled in its own variables, so what is left is text."""
    return text.replace("${", LITERAL_OPENING)
