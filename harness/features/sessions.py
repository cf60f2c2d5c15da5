"""Finding stored sessions without an agent."""

from harness.session.catalog import find, sessions

__all__ = ["find", "sessions"]
