"""Reads a table of hooks: an event, its groups with a matcher each, and their commands."""

import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, get_args

from harness.core.errors import ConfigError
from harness.core.hooks import HookName
from harness.extend.hooks.matching import check_condition, check_matcher
from harness.util.text import suggest

EVENTS: dict[str, HookName] = {name.lower(): name for name in get_args(HookName)}
DEFAULT_TIMEOUT = 600.0

_GROUP_KEYS = ("matcher", "hooks", "description")
_HOOK_KEYS = ("type", "command", "args", "timeout", "unsandboxed", "if", "async")
_COSMETIC_KEYS = ("statusMessage", "description", "name")
_PROJECT_VARIABLE = re.compile(r"\$\{CLAUDE_PROJECT_DIR\}")


@dataclass(frozen=True)
class Hook:
    event: HookName
    command: str
    matcher: str = ""
    condition: str = ""  # a rule such as Bash(git push *)
    timeout: float = DEFAULT_TIMEOUT
    unsandboxed: bool = False
    decides: bool = True  # one written to run in the background has no say
    from_project: bool = False


@dataclass
class Parsed:
    hooks: list[Hook] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def user_hooks(table: object) -> list[Hook]:
    """Raises for any mistake, since a guard must not be lost to a misspelling."""
    parsed = _Parser(from_project=False).parse(table)
    if parsed.problems:
        raise ConfigError(parsed.problems[0])
    return parsed.hooks


def project_hooks(table: object) -> Parsed:
    """The file may be meant for another agent, so what has no use here costs only itself."""
    return _Parser(from_project=True).parse(table)


class _Parser:
    def __init__(self, *, from_project: bool) -> None:
        self._from_project = from_project
        self._parsed = Parsed()

    def parse(self, table: object) -> Parsed:
        if not isinstance(table, Mapping):
            return Parsed(problems=["hooks must be a table of events."])
        for name, groups in table.items():
            event = EVENTS.get(str(name).lower())
            if event is None:
                events = ", ".join(EVENTS.values())
                self._refuse(name, f"the events here are {events}.")
                continue
            for group in _listed(groups):
                self._group(event, group)
        return self._parsed

    def _refuse(self, event: str, why: object) -> None:
        problem = f"A hook in hooks.{event} cannot be used: {why}"
        if problem not in self._parsed.problems:
            self._parsed.problems.append(problem)

    def _group(self, event: HookName, group: object) -> None:
        if not isinstance(group, Mapping) or "hooks" not in group:
            self._refuse(
                event, "each entry needs a list named hooks, with the commands."
            )
            return
        for fields in _listed(group["hooks"]):
            try:
                self._check_keys(group, _GROUP_KEYS)
                matcher = check_matcher(_text(group, "matcher"))
                self._parsed.hooks.append(self._hook(event, matcher, fields))
            except ValueError as why:
                self._refuse(event, why)

    def _hook(self, event: HookName, matcher: str, fields: object) -> Hook:
        if not isinstance(fields, Mapping):
            raise ValueError("it must be a table with a command.")
        kind = _text(fields, "type") or "command"
        if kind.lower() != "command":
            raise ValueError(f'its type must be "command", not {kind!r}.')
        self._check_keys(fields, _HOOK_KEYS + _COSMETIC_KEYS)
        return Hook(
            event,
            _command(fields),
            matcher,
            condition=check_condition(_text(fields, "if")),
            timeout=_timeout(fields),
            unsandboxed=not self._from_project and _flag(fields, "unsandboxed"),
            decides=not _flag(fields, "async"),
            from_project=self._from_project,
        )

    def _check_keys(self, fields: Mapping[str, Any], known: tuple[str, ...]) -> None:
        unknown = [str(key) for key in fields if key not in known]
        if unknown and not self._from_project:
            key = unknown[0]
            raise ValueError(f"the key {key!r} is unknown.{suggest(key, known)}")


def _listed(value: object) -> list[object]:
    """TOML's [hooks.Stop] gives one table where [[hooks.Stop]] gives a list."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _text(fields: Mapping[str, Any], key: str) -> str:
    value = fields.get(key)
    if value is None:
        return ""
    if not isinstance(value, str) or "\0" in value:
        raise ValueError(f"{key} must be text.")
    return value.strip()


def _flag(fields: Mapping[str, Any], key: str) -> bool:
    value = fields.get(key, False)
    if not isinstance(value, bool):
        raise ValueError(f"{key} must be true or false.")
    return value


def _timeout(fields: Mapping[str, Any]) -> float:
    if fields.get("timeout") is None:
        return DEFAULT_TIMEOUT
    with suppress(ValueError):
        seconds = float(str(fields["timeout"]))  # people also write it in quotes
        if 0 < seconds < 10**9:
            return seconds
    raise ValueError("timeout must be a number of seconds above zero.")


def _command(fields: Mapping[str, Any]) -> str:
    """With `args`, the command is a program, and no word is meant for a shell."""
    command = _text(fields, "command")
    if not command:
        raise ValueError("it has no command.")
    if "args" not in fields:
        return command
    words = [command, *_listed(fields["args"])]
    if not all(isinstance(word, str) and "\0" not in word for word in words):
        raise ValueError("args must be a list of strings.")
    return " ".join(_quoted(str(word)) for word in words)


def _quoted(word: str) -> str:
    pieces = [piece and shlex.quote(piece) for piece in _PROJECT_VARIABLE.split(word)]
    return '"$CLAUDE_PROJECT_DIR"'.join(pieces) or "''"
