"""Hooks, in the format that Claude Code and Codex share."""

from harness.extend.hooks.firing import HookFunction, HookSet

__all__ = ["HookFunction", "HookSet"]
