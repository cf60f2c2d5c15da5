"""Thinking on the Messages API: how it is asked for, and when it may go back."""

import hashlib
from dataclasses import replace

from harness.config.connection import EFFORTS
from harness.core.messages import Json, Thinking
from harness.llm.faults import Rejection
from harness.llm.wire.dialect import CANNOT_THINK, Dialect, nearest_effort

TYPES = frozenset({"adaptive", "enabled", "disabled"})
LEVELS = frozenset({"low", "medium", "high", "xhigh", "max"})
LEAST_BUDGET = 1024
BUDGETS = {
    "minimal": LEAST_BUDGET,
    "low": 4_000,
    "medium": 10_000,
    "high": 16_000,
    "xhigh": 24_000,
    "max": 32_000,
}
USUAL_MAX_TOKENS = 32_000
MOST_MAX_TOKENS = 64_000


def max_tokens(dialect: Dialect) -> int:
    """The API requires one, and thinking counts towards it."""
    allowed = dialect.abilities.max_tokens or USUAL_MAX_TOKENS
    return dialect.max_output_tokens or min(allowed, MOST_MAX_TOKENS)


def option(dialect: Dialect) -> Json | None:
    """The request's `thinking` field."""
    told = dialect.abilities.thinking
    types = (TYPES if told is None else told) - dialect.dropped
    if dialect.effort == "none":
        return {"type": "disabled"} if "disabled" in types else None
    # A temperature is refused together with thinking, so it turns the default off.
    by_default = told is not None and dialect.temperature is None
    if "adaptive" in types and (dialect.effort or by_default):
        return {"type": "adaptive", "display": "summarized"}
    budget = min(BUDGETS.get(dialect.effort or "", 0), max_tokens(dialect) // 2)
    if "enabled" in types and budget >= LEAST_BUDGET:
        return {"type": "enabled", "budget_tokens": budget}
    return None


def effort(dialect: Dialect) -> str | None:
    """The request's `output_config.effort`."""
    wanted = dialect.effort
    if wanted is None or wanted not in EFFORTS:
        return wanted
    if option(dialect) == {"type": "disabled"}:
        return None
    told = dialect.abilities.efforts
    return nearest_effort(wanted, LEVELS if told is None else told)


def mended(dialect: Dialect, rejection: Rejection) -> Dialect | None:
    sent = option(dialect)
    if sent and rejection.says("thinking") and rejection.says(sent["type"]):
        return dialect.without(sent["type"])
    other = dialect.with_other_effort(rejection)
    if rejection.says(CANNOT_THINK):
        return other
    if other is None or "output_config" in dialect.dropped:
        return None
    # A model that takes no level may still take a budget.
    return other if other.effort else dialect.without("output_config")


def sealed(part: Thinking, prefix: str) -> Thinking:
    """`part`, bound to its own text and to the digest of the request that it answers."""
    return replace(part, opaque=part.opaque | {"seal": _seal(part, prefix)})


def is_sealed(part: Thinking, prefix: str) -> bool:
    return part.opaque.get("seal") == _seal(part, prefix)


def _seal(part: Thinking, prefix: str) -> str:
    return hashlib.sha256((prefix + part.text).encode(errors="replace")).hexdigest()[
        :24
    ]
