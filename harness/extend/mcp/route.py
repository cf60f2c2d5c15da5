"""What a connection needs of the way to its server, be that pipes or the network."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterator

from mcp.client import Transport
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from harness.extend.mcp.faults import Disconnected, ServerFault, SessionExpired


class Route(ABC):
    def __init__(self) -> None:
        self.stirred = asyncio.Event()  # the lists changed, or the connection is lost
        self.lost: ServerFault | None = None

    @abstractmethod
    def attempts(self) -> Iterator[tuple[Transport, str]]:
        """Transports with the SDK's mode for each. The next is drawn after a failure."""

    def lose(self, fault: ServerFault) -> None:
        self.lost = self.lost or fault
        self.stirred.set()

    def explain(self, error: Exception) -> ServerFault:
        """The cause of `error`, which is no group, in words for the user."""
        match error:
            case ServerFault():
                return error
            case SessionNotFoundError():
                return SessionExpired("it has forgotten this connection.")
            case ConnectionClosedError():
                return self.lost or Disconnected("it closed the connection.")
            case MCPError():
                return ServerFault(f"it answered with an error: {error.message}")
            case ValidationError():
                first = error.errors()[0]
                place = ".".join(map(str, first["loc"]))
                return ServerFault(
                    f"its answer is not valid ({place}: {first['msg']})."
                )
        return ServerFault(str(error) or type(error).__name__)


def root_cause(error: Exception) -> Exception:
    """The SDK's task groups wrap what goes wrong in them, several layers deep."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error
