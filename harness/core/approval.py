"""Asking a person whether a call may run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from harness.core.messages import Json


@dataclass(frozen=True)
class ApprovalRequest:
    tool: str
    params: Json
    reason: str  # why it asks, such as "runs a command"
    preview: str  # the whole diff, command or URL
    always: tuple[str, ...]  # the rules that "always" would add
    id: str = ""  # of the call, as in its events


@dataclass(frozen=True)
class Answer:
    allow: bool
    reason: str = ""  # for the model, with a no
    always: bool = False  # for this session
    project: bool = False  # always, and in later sessions of this workspace


Approve = Callable[[ApprovalRequest], Awaitable[bool | Answer | None]]
