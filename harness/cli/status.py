"""How a turn is started, and the exit status for each way that it ends."""

from collections.abc import AsyncGenerator, Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.agent import Agent
    from harness.core.events import Event

Start = Callable[["Agent"], "AsyncGenerator[Event, None]"]
EXIT = {
    "done": 0,
    "error": 1,
    "refused": 1,
    "check_failed": 3,
    "budget": 3,
    "needs_approval": 3,
    "interrupted": 130,
}
