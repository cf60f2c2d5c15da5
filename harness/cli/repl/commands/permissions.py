"""/permissions lists, adds and removes rules."""

import re
from collections.abc import Sequence

from harness.cli.repl.chat import Chat
from harness.cli.repl.slash import Command
from harness.core.errors import ConfigError
from harness.core.views import Rule, RuleKind
from harness.features.controls import split

USAGE = "/permissions allow|deny RULE [--project] adds a rule.\n/permissions remove [RULE] ends one."
SOURCES = {
    "session": "this session",
    "project": "this project",
    "settings": "config.toml or a flag",
}
_PROJECT = re.compile(r"^--project\s+|\s+--project$")


async def run(chat: Chat, argument: str) -> None:
    verb, rest = split(argument)
    if not verb:
        _show(chat)
    elif verb == "allow" and rest:
        _add(chat, "allow", rest)
    elif verb == "deny" and rest:
        _add(chat, "deny", rest)
    elif verb == "remove":
        await _remove(chat, rest)
    else:
        raise ConfigError(USAGE)


def _show(chat: Chat) -> None:
    settings = chat.agent.settings
    facts: dict[str, Sequence[str]] = {
        "Mode": [settings.mode],
        "Sandbox": [chat.sandbox],
        "Network": ["on" if settings.network else "off"],
        "Protected": settings.protected_paths,
        "Scope": settings.scope,
        "Also writable": settings.writable_paths,
        "Fetch hosts": settings.fetch_hosts,
    }
    for name, values in facts.items():
        if values:
            chat.screen.say(f"{name}: {', '.join(values)}")
    chat.screen.gap()
    for rule in chat.agent.rules():
        chat.screen.say(_describe(rule), lead="  ")
    chat.screen.say(USAGE, "dim")


def _add(chat: Chat, kind: RuleKind, rest: str) -> None:
    text, project = _PROJECT.subn("", rest)
    rule = chat.agent.add_rule(kind, _unquoted(text), project=bool(project))
    chat.screen.say(f"Added: {_describe(rule)}")


async def _remove(chat: Chat, text: str) -> None:
    if not text:
        rules = chat.agent.rules()
        if not rules:
            raise ConfigError("There is no rule to remove.")
        rows = [_describe(rule) for rule in rules]
        index = await chat.terminal.pick("Remove which rule?", rows)
        if index is None:
            return
        text = rules[index].text
    rule = chat.agent.remove_rule(_unquoted(text))
    chat.screen.say(f"Removed: {_describe(rule)}")
    if rule.source == "settings":
        chat.screen.say("It is back at the next start, if it is in config.toml.", "dim")


def _unquoted(text: str) -> str:
    """People quote a rule as they would for --allow."""
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if quoted else text


def _describe(rule: Rule) -> str:
    return f"{rule.kind} {rule.text} · {SOURCES[rule.source]}"


COMMAND = Command("/permissions", "list, add and remove rules", run, at_once=True)
