"""What the loop tells hooks, and what it takes from their answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

from harness.core.messages import Call, Json

HookName = Literal[
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "Stop",
    "Notification",
]


@dataclass(frozen=True)
class HookEvent:
    name: HookName
    session: str = ""
    journal: str = ""
    mode: str = ""
    call: Call | None = None  # around a tool
    output: str = ""  # of that call, afterwards
    failed: bool = False
    text: str = ""  # the prompt, the final reply or the notification
    resumed: bool = False  # at the session's start
    again: bool = False  # at a stop, if a hook already sent the model back


@dataclass(frozen=True)
class HookVerdict:
    """The answers of all hooks for one event, put together."""

    block: str = ""  # why the prompt or call is refused, or the model must go on
    halt: str = ""  # why the turn must end
    permission: Literal["allow", "ask"] | None = None
    params: Json | None = None  # the call's new arguments
    context: str = ""  # for the model
    notices: tuple[str, ...] = ()  # for the user


@dataclass(frozen=True)
class HookCommand:
    command: str
    stdin: bytes
    timeout: float
    unsandboxed: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Completed:
    """How a command ended. `status` is None after a time-out."""

    status: int | None
    stdout: str
    stderr: str = ""


class RunHookCommand(Protocol):
    async def __call__(self, command: HookCommand, /) -> Completed:
        """Takes the executor's road. Raises `ToolError` if it cannot start."""


class Hooks(Protocol):
    def listen_to(self, event: HookEvent) -> bool:
        """Whether any hook matches."""

    async def fire(self, event: HookEvent, run: RunHookCommand) -> HookVerdict: ...
