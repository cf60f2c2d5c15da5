"""Whether a hook's matcher, and its `if` rule, apply to an event."""

import os
import re
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from harness.core.hooks import HookEvent
from harness.core.messages import Call
from harness.extend.hooks.payloads import (
    absolute,
    notification_type,
    source,
    tool_name,
)

_NAMES = re.compile(r"[\w|, -]+")
_CONDITION = re.compile(r"([\w-]+)(?:\((.*)\))?", re.DOTALL)


def check_matcher(matcher: str) -> str:
    """The matcher, or "" for one that matches everything."""
    if matcher == "*":
        return ""
    try:
        re.compile(matcher)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(
            f"the matcher {matcher!r} is not a regular expression: {error}."
        ) from None
    return matcher


def check_condition(condition: str) -> str:
    if condition and not _CONDITION.fullmatch(condition):
        raise ValueError('if must be one rule, such as "Bash(git push *)".')
    return condition


def matches(matcher: str, event: HookEvent) -> bool:
    """Plain names match whole and in any letter case. Anything else is a regular expression."""
    subjects = _subjects(event)
    if not matcher or not subjects:
        return True
    if _NAMES.fullmatch(matcher):
        names = re.split(r"[|, ]+", matcher.lower())
        return any(subject.lower() in names for subject in subjects)
    return any(re.search(matcher, subject) for subject in subjects)


def _subjects(event: HookEvent) -> tuple[str, ...]:
    if event.name == "SessionStart":
        return (source(event),)
    if event.name == "Notification":
        return (notification_type(event),)
    if event.call:
        return (event.call.name, tool_name(event.call))
    return ()


def meets(condition: str, call: Call | None, workspace: str) -> bool:
    """It errs towards running the hook, which can look more closely."""
    rule = _CONDITION.fullmatch(condition)
    if rule is None:
        return True
    if call is None or rule[1].lower() not in _rule_names(call):
        return False
    pattern = rule[2] or "*"
    if call.name == "bash":
        return _holds_command(str(call.params.get("command", "")), pattern)
    if call.name == "fetch":
        host = urlsplit(str(call.params.get("url", ""))).hostname or ""
        return fnmatchcase(host, pattern.removeprefix("domain:"))
    if call.name in ("read", "write", "edit"):
        path = absolute(str(call.params.get("path", "")), workspace)
        return fnmatchcase(path, _path_pattern(pattern))
    return True


def _rule_names(call: Call) -> list[str]:
    """A rule for Edit covers every tool that changes a file."""
    names = [call.name.lower(), tool_name(call).lower()]
    return [*names, "edit"] if call.name == "write" else names


def _holds_command(command: str, pattern: str) -> bool:
    """Whether the pattern starts at any word, as it does behind `cd x &&` or `env`."""
    prefix = re.sub(r"[: ]\*$", "", pattern)
    expression = ".*".join(map(re.escape, prefix.split("*")))
    words = " ".join(re.sub(r"""["'\\]""", "", command).split())
    return bool(re.search(rf"(?<![\w-]){expression}(?![\w-])", words))


def _path_pattern(pattern: str) -> str:
    below = os.path.expanduser(pattern).removeprefix("./").lstrip("/")
    return "*/" + below.replace("**/", "*")
