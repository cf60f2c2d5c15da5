"""A coding agent that you can always stop and take back."""

__version__ = "0.2.0"

# Names load on first use, so that `mini-harness --version` pays for none of them,
# nor for `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from harness.agent import Agent
    from harness.config.settings import Mode
    from harness.core.approval import Answer, ApprovalRequest
    from harness.core.changes import UndoResult
    from harness.core.errors import (
        ConfigError,
        ContextOverflow,
        HarnessError,
        ModelError,
        SessionError,
        ToolError,
        UndoError,
    )
    from harness.core.events import Emit, Event
    from harness.core.messages import (
        Call,
        Image,
        Message,
        Reply,
        Request,
        Result,
        Text,
        Thinking,
        ToolSpec,
    )
    from harness.features.replay.session import ReplayResult, replay_session
    from harness.llm.interface import Client, ContextSize
    from harness.llm.remote import AnthropicClient, DeepSeekClient, OpenAIClient
    from harness.llm.script import ScriptedClient
    from harness.tools.custom import tool

_HOMES = {
    "agent": ["Agent"],
    "config.settings": ["Mode"],
    "core.approval": ["Answer", "ApprovalRequest"],
    "core.changes": ["UndoResult"],
    "core.errors": [
        "ConfigError",
        "ContextOverflow",
        "HarnessError",
        "ModelError",
        "SessionError",
        "ToolError",
        "UndoError",
    ],
    "core.events": ["Emit", "Event"],
    "core.messages": [
        "Call",
        "Image",
        "Message",
        "Reply",
        "Request",
        "Result",
        "Text",
        "Thinking",
        "ToolSpec",
    ],
    "features.replay.session": ["ReplayResult", "replay_session"],
    "llm.interface": ["Client", "ContextSize"],
    "llm.remote": ["AnthropicClient", "DeepSeekClient", "OpenAIClient"],
    "llm.script": ["ScriptedClient"],
    "tools.custom": ["tool"],
}

__all__ = [
    "Agent",
    "Answer",
    "AnthropicClient",
    "ApprovalRequest",
    "Call",
    "Client",
    "ConfigError",
    "ContextOverflow",
    "ContextSize",
    "DeepSeekClient",
    "Emit",
    "Event",
    "HarnessError",
    "Image",
    "Message",
    "Mode",
    "ModelError",
    "OpenAIClient",
    "ReplayResult",
    "Reply",
    "Request",
    "Result",
    "ScriptedClient",
    "SessionError",
    "Text",
    "Thinking",
    "ToolError",
    "ToolSpec",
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
