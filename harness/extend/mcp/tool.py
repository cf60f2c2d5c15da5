"""A server's tool behind the interface that all tools have."""

from functools import partial
from urllib.parse import urlsplit

from harness.core.errors import ToolError
from harness.core.messages import Json, ToolSpec
from harness.extend.mcp.faults import ServerFault, Silent
from harness.extend.mcp.listing import ListedTool
from harness.extend.mcp.server import Server
from harness.safety.effects import Effect
from harness.safety.secrets import Secrets
from harness.tools.base import Action, Outcome, Permit, Tool
from harness.util.text import brief, deep


class ServerTool(Tool):
    def __init__(
        self, name: str, listed: ListedTool, server: Server, secrets: Secrets
    ) -> None:
        self.name = name
        self.risk = "read" if listed.read_only else "exec"
        self._listed = listed
        self._server = server
        self._secrets = secrets
        description = secrets.mask(listed.description)
        self._spec = ToolSpec(name, description, deep(listed.schema, secrets.mask))

    @property
    def spec(self) -> ToolSpec:
        return self._spec

    async def prepare(self, params: Json) -> Action:
        """The server judges the arguments: its schema may be stricter than it is."""
        renamed = self._listed.renamed
        arguments = {renamed.get(key, key): value for key, value in params.items()}
        return Action(
            Effect(self.risk, tool=self.name, server=True),
            partial(self._run, arguments),
            sweeps=_is_local(self._server.entry.url),
        )

    async def _run(self, arguments: Json, permit: Permit) -> Outcome:
        async def show(progress: str) -> None:
            await permit.show(brief(self._secrets.mask_output(progress), 200) + "\n")

        server = self._server
        try:
            return await server.request(
                lambda link: link.call(self._listed.name, arguments, show)
            )
        except ServerFault as fault:
            raise ToolError(
                f"MCP server {server.entry.name} failed: {server.describe(fault)}",
                "timeout" if isinstance(fault, Silent) else "failed",
            ) from None


def _is_local(url: str) -> bool:
    """Whether the server runs on this machine, where it may change the workspace."""
    from harness.util.network import is_loopback

    return not url or is_loopback(urlsplit(url).hostname or "")
