"""A coding agent that you can always stop and take back."""

__version__ = "0.1.0"

# Names load on first use, so that `mini-harness --version` pays for none of them, nor for `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from harness.agent import Agent
    from harness.config.settings import Mode
    from harness.core.errors import (
        ConfigError,
        HarnessError,
        SessionError,
        ToolError,
        UndoError,
    )
    from harness.core.events import Event
    from harness.features.replay import ReplayResult, replay_session
    from harness.llm.client import DeepSeekClient, OpenAIClient
    from harness.llm.scripted import ScriptedClient
    from harness.loop.gate import Answer, ApprovalRequest
    from harness.session.restore import UndoResult
    from harness.tools.registry import tool

_HOMES = {
    "core.errors": (
        "ConfigError",
        "HarnessError",
        "SessionError",
        "ToolError",
        "UndoError",
    ),
    "core.events": ("Event",),
    "llm.client": ("DeepSeekClient", "OpenAIClient"),
    "llm.scripted": ("ScriptedClient",),
    "agent": ("Agent",),
    "loop.gate": ("Answer", "ApprovalRequest"),
    "features.replay": ("ReplayResult", "replay_session"),
    "session.restore": ("UndoResult",),
    "config.settings": ("Mode",),
    "tools.registry": ("tool",),
}

__all__ = [
    "Agent",
    "Answer",
    "ApprovalRequest",
    "ConfigError",
    "DeepSeekClient",
    "Event",
    "HarnessError",
    "Mode",
    "OpenAIClient",
    "ReplayResult",
    "ScriptedClient",
    "SessionError",
    "ToolError",
    "UndoError",
    "UndoResult",
    "replay_session",
    "tool",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"harness.{home}"), name)
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
