"""All of an agent's MCP servers. The SDK is loaded when the first one starts."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from harness.core.errors import HarnessError
from harness.core.servers import ServerPrompt, ServerStatus
from harness.extend.mcp.entries import ServerEntry
from harness.extend.mcp.faults import ServerFault
from harness.extend.mcp.listing import ListedTool, Listing
from harness.extend.mcp.names import public_name
from harness.extend.mcp.program import Program, Spawn
from harness.extend.mcp.prompts import bind
from harness.extend.mcp.server import Server
from harness.extend.mcp.tool import ServerTool
from harness.safety.secrets import Secrets
from harness.tools.base import Tool
from harness.util.text import brief, clip, suggest

BYTES_PER_TOKEN = 3
LONGEST_PROMPT = 100_000


@dataclass
class _Catalog:
    """The servers' tools and prompts under names that no two share."""

    listings: list[Listing]  # what it was made from
    tools: dict[Server, list[Tool]] = field(default_factory=dict)
    prompts: dict[str, tuple[Server, ServerPrompt]] = field(default_factory=dict)


class Servers:
    def __init__(
        self,
        entries: Sequence[ServerEntry],
        spawn: Spawn,
        state: Path,
        workspace: Path,
        secrets: Secrets,
    ) -> None:
        self._secrets = secrets
        self._servers = [
            Server(entry, Program(entry, spawn, workspace, secrets), state, secrets)
            for entry in entries
        ]
        self._known = _Catalog([])
        for entry in entries:
            secrets.add_values({"MCP_URL": entry.url, **entry.env, **entry.headers})
            if entry.oauth:
                secrets.add_key(entry.oauth.client_secret)

    def start(self) -> None:
        """Starts each server that is not running, in the background. For a turn's start."""
        for server in self._servers:
            server.start()

    async def tools(self) -> list[Tool]:
        """The tools for the next request, after a bounded wait for those on their way."""
        for server in self._servers:
            if server.state == "idle":
                server.start()
        for server in self._servers:
            await server.settle()
        return [tool for tools in self._catalog().tools.values() for tool in tools]

    def take_notices(self) -> list[str]:
        return [notice for server in self._servers for notice in server.take_notices()]

    def status(self) -> list[ServerStatus]:
        return [
            ServerStatus(
                name=server.entry.name,
                state=server.state,
                tools=tuple(tool.name for tool in tools),
                tokens=sum(tool.spec.size for tool in tools) // BYTES_PER_TOKEN,
                error=server.error
                or self._secrets.mask("\n".join(server.listing.faults)),
            )
            for server, tools in self._catalog().tools.items()
        ]

    def prompts(self) -> list[ServerPrompt]:
        """Those of the servers that have started. Await `tools` first to have them all."""
        return [
            replace(prompt, name=name, description=brief(prompt.description, 200))
            for name, (_, prompt) in self._catalog().prompts.items()
        ]

    async def prompt(self, name: str, arguments: str) -> str:
        """The text of a prompt, given what the user typed after its name."""
        await self.tools()
        prompts = self._catalog().prompts
        if name not in prompts:
            near = suggest(name, list(prompts))
            raise HarnessError(f"No MCP server has the prompt {name}.{near}")
        server, prompt = prompts[name]
        values = bind(replace(prompt, name=name), arguments)
        try:
            text = await server.request(lambda link: link.prompt(prompt.name, values))
        except ServerFault as fault:
            cause = server.describe(fault)
            raise HarnessError(
                f"MCP server {server.entry.name} failed: {cause}"
            ) from None
        return clip(self._secrets.mask_output(text), LONGEST_PROMPT)

    async def aclose(self) -> None:
        await asyncio.gather(*(server.aclose() for server in self._servers))

    def _catalog(self) -> _Catalog:
        listings = [server.listing for server in self._servers]
        if listings == self._known.listings:
            return self._known
        catalog = self._known = _Catalog(listings)
        taken: set[str] = set()
        for server in self._servers:
            tools = catalog.tools[server] = []
            for listed in _chosen(server):
                name = public_name(server.entry.name, listed.name, taken)
                taken.add(name)
                tools.append(ServerTool(name, listed, server, self._secrets))
            for prompt in server.listing.prompts:
                name = public_name(server.entry.name, prompt.name, catalog.prompts)
                catalog.prompts[name] = (server, prompt)
        return catalog


def _chosen(server: Server) -> list[ListedTool]:
    """The tools that the entry's `tools` list lets through, by either of their names."""
    chosen: set[str] = set()
    tools = server.listing.tools
    for pattern in server.entry.tools:
        matches = {
            tool.name
            for tool in tools
            if fnmatchcase(tool.name, pattern)
            or public_name(server.entry.name, tool.name, ()) == pattern
        }
        if tools and not matches:
            near = suggest(pattern, [tool.name for tool in tools])
            server.notify(f"has no tool {pattern}, which its `tools` list names.{near}")
        chosen |= matches
    return [tool for tool in tools if tool.name in chosen]
