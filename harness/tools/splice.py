"""Replacing text while every other character, line endings included, stays as it is."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import islice

from harness.core.errors import ToolError
from harness.util.alignment import shared_lines
from harness.util.text import lines, some

_END = re.compile(r"\r\n?|\n")


def _plain(text: str) -> str:
    return _END.sub("\n", text) if "\r" in text else text


def with_endings(new: str, old: str, fallback: str = "\n") -> str:
    """`new`, where a line that `old` also has keeps its ending, and any other takes its neighbour's."""
    endings = Counter(_END.findall(old))
    if len(endings) <= 1:
        return _plain(new).replace("\n", next(iter(endings), fallback))
    before, plain, after = lines(old), lines(_plain(old)), lines(_plain(new))
    source = {j: i for i, j in shared_lines(plain, after)}
    rows, at = [], -1
    for number, line in enumerate(after):
        at = source.get(number, min(at + 1, len(before) - 1))
        ending = _END.search(before[at])
        rows.append(
            line.replace("\n", ending[0] if ending else endings.most_common(1)[0][0])
        )
    return "".join(rows)


def replace(
    text: str, old: str, new: str, everywhere: bool, mask: Callable[[str], str] = str
) -> tuple[str, int]:
    """The new text and the number of replacements. Line endings aside, the match is exact."""
    if not old and text:
        raise ToolError(
            "old_string is empty. Give the text to replace; to add lines, repeat a neighbouring line in both strings.",
            "invalid_args",
        )
    if _plain(old) == _plain(new):
        raise ToolError(
            f"old_string and new_string are the same, so nothing would change{_where(text, old)}. "
            "Put the changed text in new_string.",
            "invalid_args",
        )
    pattern = _pattern(old)
    first = pattern.search(text)
    if not first:
        raise ToolError(
            _miss(mask(text), _plain(old))
        )  # masked first, as a clipped secret would slip past
    if not everywhere and text and pattern.search(text, first.start() + 1):
        raise ToolError(
            f"old_string occurs more than once{_where(text, old)}. Make it longer, with the whole line or its "
            "neighbours. Set replace_all only if every one of those should change."
        )
    usual = _END.search(text)

    def fitted(found: re.Match[str]) -> str:
        near = _END.search(text, found.end(), found.end() + 4096) or usual
        return with_endings(new, found[0], near[0] if near else "\n")

    return pattern.subn(fitted, text)


def _pattern(old: str) -> re.Pattern[str]:
    return re.compile(
        r"(?:\r\n|\r(?!\n)|(?<!\r)\n)".join(map(re.escape, _plain(old).split("\n")))
    )


def _where(text: str, old: str) -> str:
    found = islice(re.finditer(f"(?={_pattern(old).pattern})", text), 10)
    numbers = [str(len(_END.findall(text, 0, each.start())) + 1) for each in found]
    return f" (line{'s' * (len(numbers) > 1)} {some(numbers)})" if numbers else ""


def _miss(text: str, old: str) -> str:
    """Shows the nearest lines and how they differ, so that the next try can copy them."""
    rows, wanted = _plain(text).split("\n"), old.strip("\n").split("\n")
    advice = "Copy old_string from the file exactly."
    if all(re.match(r" *\d+(\t|: )", line) for line in wanted):
        advice = "Leave out the line numbers that read puts in front; they are not in the file."
        wanted = [re.sub(r"^ *\d+(\t|: )", "", line) for line in wanted]
    squeezed, targets = (
        [re.sub(r"\s+", "", line)[:200] for line in each] for each in (rows, wanted)
    )
    places: dict[str, list[int]] = {}
    for number, line in enumerate(squeezed):
        places.setdefault(line, []).append(number)
    votes = Counter(
        at - i
        for i, line in enumerate(targets)
        if line
        for at in places.get(line, [])[:100]
    )
    if votes:
        start = votes.most_common(1)[0][0]
    else:
        from difflib import get_close_matches

        longest = max(targets, key=len)
        holders = [line for line in places if longest and longest in line]
        near = holders or get_close_matches(
            longest, list(places)[:20_000], n=1, cutoff=0.5
        )
        if not near:
            return "old_string is not in the file, and nothing there is like it. Read the file again."
        start = places[near[0]][0] - targets.index(longest)
    start = max(start, 0)
    window = rows[start : start + len(wanted)]
    shown = "\n".join(
        f"{start + 1 + i}\t{line[:300]}" for i, line in enumerate(window[:20])
    )
    difference = ""
    for i, (theirs, ours) in enumerate(zip(window, wanted, strict=False)):
        if theirs != ours and not (
            len(wanted) > 1 and i == 0 and theirs.endswith(ours)
        ):
            what = (
                "Whitespace differs"
                if targets[i] in squeezed[start + i]
                else "The text differs"
            )
            difference = f"{what} at line {start + 1 + i}: the file has {theirs[:200]!r}, you sent {ours[:200]!r}.\n"
            break
    return f"old_string is not in the file. The nearest lines:\n{shown}\n{difference}{advice}"
