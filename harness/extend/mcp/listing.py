"""What a server offers, in types that need no SDK."""

from dataclasses import dataclass

from harness.core.messages import Json
from harness.core.servers import ServerPrompt


@dataclass(frozen=True)
class ListedTool:
    name: str  # the server's own
    description: str
    schema: Json  # in a form that every provider takes
    read_only: bool
    renamed: dict[str, str]  # from a parameter's name in `schema` to the server's


@dataclass(frozen=True, eq=False)
class Listing:
    tools: tuple[ListedTool, ...] = ()
    prompts: tuple[ServerPrompt, ...] = ()
    faults: tuple[str, ...] = ()  # what was left out, and why
