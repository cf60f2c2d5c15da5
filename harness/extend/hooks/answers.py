"""What one hook answered, by its exit status and its JSON output."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

from harness.core.errors import HarnessError
from harness.core.hooks import Completed, HookName, HookVerdict
from harness.util.text import brief, clip, map_strings, uncoloured, well_formed

MAX_CHARACTERS = 10_000
BLOCKING_STATUS = 2

_NOT_STARTED = (126, 127)
_KILLED = (
    *range(-64, 0),
    *range(129, 160),
)  # by a signal, directly or as a shell tells it
_STDOUT_IS_CONTEXT = ("SessionStart", "UserPromptSubmit")
_DECISIONS: dict[str, Literal["allow", "ask", "block"] | None] = {
    "": None,
    "defer": None,
    "allow": "allow",
    "approve": "allow",
    "ask": "ask",
    "block": "block",
    "deny": "block",
}


class NoAnswer(HarnessError):
    """A hook reached no decision. The message is what follows its name in a sentence."""


def from_process(ended: Completed, event: HookName, name: str) -> HookVerdict:
    stdout = _tidy(ended.stdout.removeprefix("\ufeff"))
    stderr = _tidy(ended.stderr)
    if ended.status in _NOT_STARTED:
        raise NoAnswer(f"could not start: {brief(stderr, 300) or ended.status}")
    if ended.status in _KILLED:
        raise NoAnswer(f"was killed, with status {ended.status}")
    output = _json_object(ended.stdout)
    if ended.status == BLOCKING_STATUS:
        said = stdout if output is None else _stated_block(output, name)
        return HookVerdict(block=stderr or said or _no_reason(name))
    if ended.status != 0:
        failure = f"{name} exited with status {ended.status}. {brief(stderr, 300)}"
        block = _stated_block(output or {}, name)
        return HookVerdict(block=block, notices=(failure.strip(),))
    if output is not None:
        return from_output(output, name)
    if event in _STDOUT_IS_CONTEXT:
        return HookVerdict(context=stdout)
    # It may be a refusal whose reason quotes the call without escaping it.
    if stdout.startswith('{"') or stdout.split()[:1] == ["{"]:
        raise NoAnswer(f"printed JSON that is not valid: {brief(stdout, 300)}")
    return HookVerdict()


def from_output(output: object, name: str) -> HookVerdict:
    """`params` is still in the form that hooks see."""
    if output is None:
        return HookVerdict()
    if not isinstance(output, Mapping):
        raise NoAnswer(f"returned a {type(output).__name__}, not None or a dict")
    specific = _table(output, "hookSpecificOutput") or {}
    message = _text(output, "systemMessage")
    verdict = HookVerdict(
        halt=_halt(output, name),
        params=_table(specific, "updatedInput"),
        context=_text(specific, "additionalContext")
        or _text(output, "additionalContext"),
        notices=(message,) if message else (),
    )
    decisions = {
        _decision(output, "decision"),
        _decision(specific, "permissionDecision"),
    }
    reason = _text(specific, "permissionDecisionReason") or _text(output, "reason")
    if "block" in decisions:
        return replace(verdict, block=reason or _no_reason(name))
    if "ask" in decisions:
        why = (f"{name} asks first: {reason}",) if reason else ()
        return replace(verdict, permission="ask", notices=verdict.notices + why)
    if "allow" in decisions:
        return replace(verdict, permission="allow")
    return verdict


def _stated_block(output: Mapping[str, Any], name: str) -> str:
    """A hook that failed can still refuse, though it cannot approve."""
    with suppress(NoAnswer):
        return from_output(output, name).block
    return ""


def _no_reason(name: str) -> str:
    return f"{name} objected, and gave no reason."


def _halt(output: Mapping[str, Any], name: str) -> str:
    if output.get("continue") is not False:
        return ""
    return _text(output, "stopReason") or f"{name} ended the turn."


def _json_object(stdout: str) -> Mapping[str, Any] | None:
    """The whole output, or else its last line, which follows whatever its tools printed."""
    text = stdout.removeprefix("\ufeff").strip()
    for candidate in (text, text.rpartition("\n")[2]):
        with suppress(ValueError, RecursionError):
            value = map_strings(json.loads(candidate, strict=False), well_formed)
            if isinstance(value, dict):
                return value
    return None


def _decision(fields: Mapping[str, Any], key: str) -> str | None:
    word = _text(fields, key).lower()
    if word not in _DECISIONS:
        raise NoAnswer(f"gave the unknown {key} {brief(word, 40)!r}")
    return _DECISIONS[word]


def _table(fields: Mapping[str, Any], key: str) -> dict[str, Any] | None:
    value = fields.get(key)
    if value is None:
        return None
    try:
        table: dict[str, Any] = json.loads(json.dumps({**value}, allow_nan=False))
    except (TypeError, ValueError):
        raise NoAnswer(f"gave a {key} that is not a JSON object") from None
    return table


def _text(fields: Mapping[str, Any], key: str) -> str:
    value = fields.get(key)
    return "" if value is None else _tidy(str(value))


def _tidy(text: str) -> str:
    return clip(well_formed(uncoloured(text)).strip(), MAX_CHARACTERS)
