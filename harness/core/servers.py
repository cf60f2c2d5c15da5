"""What front ends are told of MCP servers."""

from dataclasses import dataclass
from typing import Literal

# An idle server has not been needed yet, or was closed. A stopped one had been ready.
ServerState = Literal["idle", "starting", "ready", "stopped", "failed", "needs login"]


@dataclass(frozen=True)
class ServerStatus:
    name: str
    state: ServerState
    tools: tuple[str, ...] = ()  # as the model, rules and hooks name them
    tokens: int = 0  # what their schemas add to each request, estimated
    error: str = ""  # why it is not ready, or what of it is left out


@dataclass(frozen=True)
class PromptArgument:
    name: str
    required: bool = False


@dataclass(frozen=True)
class ServerPrompt:
    """A server's prompt, which the user runs as `/NAME arguments`."""

    name: str
    description: str = ""
    arguments: tuple[PromptArgument, ...] = ()

    @property
    def argument_hint(self) -> str:
        return " ".join(
            f"<{each.name}>" if each.required else f"[{each.name}]"
            for each in self.arguments
        )
