"""The allow and deny rules as users write them, such as `bash(git status)` or `edit(docs/**)`."""

import re
from typing import NamedTuple

KINDS = ("bash", "unsandboxed", "look", "read", "edit", "delete", "fetch", "tool")

_RULE = re.compile(r"(\w+)\s*(?:\((.+)\))?", re.DOTALL)
_CLOSING_STAR = re.compile(r"(^|\s+|:)\*$")
_QUOTED = re.compile(r"(['\"]).*?\1")
_HOST = re.compile(r"[\w.*-]*(:\d+)?|[\da-fA-F:]+")


class Rule(NamedTuple):
    kind: str
    argument: str = ""  # empty for a rule that covers its whole kind

    def __str__(self) -> str:
        return f"{self.kind}({self.argument})" if self.argument else self.kind


def split_rule(text: str) -> Rule | None:
    """The kind and argument of a rule, or None if the text is not one."""
    found = _RULE.fullmatch(text.strip())
    if not found or found[1].lower() not in KINDS:
        return None
    return Rule(found[1].lower(), (found[2] or "").strip())


def parse_rules(value: object) -> tuple[str, ...]:
    """One rule or a list of them, each in its standard spelling.

    A rule that could never match is refused, since a deny rule must not fail in silence.
    The `ValueError` says what was wanted, in words that follow "must be".
    """
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        raise ValueError("a list of strings")
    return tuple(str(_parse_rule(item)) for item in items)


def _parse_rule(text: object) -> Rule:
    rule = split_rule(text) if isinstance(text, str) else None
    if rule is None:
        raise ValueError(
            'a list of rules such as "bash(git status)", "edit(src/**)" or "fetch(example.com)"'
        )
    if rule.kind in ("bash", "unsandboxed"):
        return Rule(rule.kind, _command_prefix(rule.argument))
    if rule.kind == "fetch" and not _HOST.fullmatch(rule.argument):
        raise ValueError(
            'rules with a host alone, such as "fetch(example.com)" or "fetch(*.example.com)"'
        )
    if rule.kind == "look" and rule.argument:
        raise ValueError('rules in which "look" stands alone, with no brackets')
    return rule


def _command_prefix(argument: str) -> str:
    prefix = _CLOSING_STAR.sub("", argument)  # a prefix covers what follows it anyway
    if "*" in _QUOTED.sub("", prefix):
        raise ValueError(
            'rules with whole words, such as "bash(git push)"; quote a * that is meant as it is'
        )
    return prefix
