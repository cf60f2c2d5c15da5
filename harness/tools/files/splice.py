"""Replacing text while every other character, line endings included, stays as it is."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import islice

from harness.core.errors import ToolError
from harness.tools.files.nearest import explain_miss
from harness.util.alignment import shared_lines
from harness.util.diffing import count_lines
from harness.util.text import first_few, lines

_ENDING = re.compile(r"\r\n?|\n")
_ANY_ENDING = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
NEARBY = 4096


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _endings(text: str) -> list[str]:
    """The kinds of line ending in `text`, the commonest first."""
    pairs = text.count("\r\n")
    kinds = {"\r\n": pairs} | {each: text.count(each) - pairs for each in "\n\r"}
    return [ending for ending, times in Counter(kinds).most_common() if times]


def with_endings(new: str, old: str, fallback: str = "\n") -> str:
    """`new`, where a line of `old` keeps its ending and any other takes its neighbour's."""
    endings = _endings(old) or [fallback]
    if len(endings) == 1:
        return _plain(new).replace("\n", endings[0])
    before, after = lines(old), lines(_plain(new))
    sources = {to: source for source, to in shared_lines(lines(_plain(old)), after)}
    rows = []
    source = -1
    for number, line in enumerate(after):
        source = sources.get(number, min(source + 1, len(before) - 1))
        ending = _ENDING.search(before[source])
        rows.append(line.replace("\n", ending[0] if ending else endings[0]))
    return "".join(rows)


def replace(
    text: str, old: str, new: str, everywhere: bool, mask: Callable[[str], str] = str
) -> tuple[str, int]:
    """The new text and the number of replacements. Endings aside, the match is exact."""
    if text and not old:
        raise ToolError(
            "old_string is empty. Give the text to replace; to add lines, repeat a "
            "neighbouring line in both strings.",
            "invalid_args",
        )
    pattern = re.compile(_ANY_ENDING.join(map(re.escape, _plain(old).split("\n"))))
    if _plain(old) == _plain(new):
        raise ToolError(
            "old_string and new_string are the same, so nothing would change"
            f"{_where(text, pattern)}. Put the changed text in new_string.",
            "invalid_args",
        )
    first = pattern.search(text)
    if not first:
        # Masked first, since a secret that is clipped would no longer be recognised.
        raise ToolError(explain_miss(_plain(mask(text)), _plain(old)))
    if text and not everywhere and pattern.search(text, first.start() + 1):
        raise ToolError(
            f"old_string occurs more than once{_where(text, pattern)}. Make it longer, "
            "with the whole line or its neighbours. Set replace_all only if every one "
            "of those should change."
        )
    usual = _ENDING.search(text)

    def fitted(found: re.Match[str]) -> str:
        near = _ENDING.search(text, found.end(), found.end() + NEARBY) or usual
        return with_endings(new, found[0], near[0] if near else "\n")

    return pattern.subn(fitted, text)


def _where(text: str, pattern: re.Pattern[str]) -> str:
    places = islice(re.finditer(f"(?={pattern.pattern})", text), 10)
    numbers = [str(count_lines(text[: place.start()] + ".")) for place in places]
    if not numbers:
        return ""
    noun = "line" if len(numbers) == 1 else "lines"
    return f" ({noun} {first_few(numbers)})"
