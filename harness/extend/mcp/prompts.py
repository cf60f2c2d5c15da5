"""Fitting what the user typed after a prompt's name to the prompt's arguments."""

import re

from harness.core.errors import HarnessError
from harness.core.servers import ServerPrompt

# Not shlex: this is prose, in which an apostrophe opens no quotation.
_WORD = re.compile(r"""\s*(?:([\w.-]+)=)?(?:"([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+))""")


def bind(prompt: ServerPrompt, typed: str) -> dict[str, str]:
    """`name=value` sets one; other words fill the rest in order, the last taking all."""
    names = [each.name for each in prompt.arguments]
    values: dict[str, str] = {}
    loose: list[re.Match[str]] = []
    for word in _WORD.finditer(typed.strip()):
        if word[1] in names:
            values[word[1]] = _unquoted(word)
        else:
            loose.append(word)
    free = [name for name in names if name not in values]
    usage = f"Usage: /{prompt.name} {prompt.argument_hint}".rstrip()
    if loose and not free:
        raise HarnessError(
            f"The prompt has no argument for {loose[0][0].strip()}. {usage}"
        )
    for name, word in zip(free, loose, strict=False):
        values[name] = word[0].strip() if word[1] else _unquoted(word)
    if len(loose) > len(free):
        values[free[-1]] = "".join(word[0] for word in loose[len(free) - 1 :]).strip()
    for each in prompt.arguments:
        if each.required and each.name not in values:
            raise HarnessError(f"The prompt needs its {each.name}. {usage}")
    return values


def _unquoted(word: re.Match[str]) -> str:
    return word[2] or word[3] or word[4] or ""
