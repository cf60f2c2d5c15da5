"""The ways in which a server fails. Each message completes "MCP server NAME ...: "."""

from harness.core.errors import HarnessError


class ServerFault(HarnessError):
    """A server could not be reached, or refused a request."""


class LoginNeeded(ServerFault):
    """Only `mini-harness mcp login` helps."""


class Disconnected(ServerFault):
    """The connection is gone. The server may have acted on the request."""


class SessionExpired(Disconnected):
    """The server has forgotten this connection, and did not act on the request."""


class Silent(ServerFault):
    """The server let a request's time pass with neither an answer nor progress."""
