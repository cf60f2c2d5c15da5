"""Line diffs that stay quick on long files, where difflib alone takes quadratic time."""

from bisect import bisect
from collections import Counter
from difflib import Match, SequenceMatcher
from itertools import count
from typing import Any

from harness.util.text import lines

EFFORT = 1_000_000  # search steps for one diff; after that, lines between anchors are compared in one pass


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest run, in order, of lines that occur once on each side."""
    in_old, in_new = Counter(old), Counter(new)
    place = {
        line: j for j, line in enumerate(new) if in_new[line] == 1 and in_old[line] == 1
    }
    ends: list[int] = []
    before: dict[
        int, tuple[int, int]
    ] = {}  # by place in `new`: the place in `old`, and the anchor before
    for i, line in enumerate(old):
        if (j := place.get(line)) is not None:
            length = bisect(ends, j)
            before[j] = i, ends[length - 1] if length else -1
            ends[length : length + 1] = [j]
    found, j = [], ends[-1] if ends else -1
    while j >= 0:
        found.append((before[j][0], j))
        j = before[j][1]
    return found[::-1]


def _fewest_edits(
    old: list[str], new: list[str], effort: int
) -> tuple[list[tuple[int, int]] | None, int]:
    """The lines that stay, by Myers's greedy search, or None if that takes too long; and the effort left."""
    both = set(old) & set(new)
    left, right = (
        [at for at, line in enumerate(side) if line in both] for side in (old, new)
    )
    a, b = [old[at] for at in left], [new[at] for at in right]
    # For each diagonal: how far along `a` the best path is, and its runs of equal lines as a linked list.
    best: dict[int, tuple[int, Any]] = {1: (0, None)}
    for edits in count():
        for k in range(-edits, edits + 1, 2):
            down = k == -edits or (k != edits and best[k - 1][0] < best[k + 1][0])
            x, runs = best[k + 1 if down else k - 1]
            start = x = x + (not down)
            while x < len(a) and x - k < len(b) and a[x] == b[x - k]:
                x += 1
            best[k] = x, runs = x, (start, x, k, runs) if x > start else runs
            effort -= 1 + x - start
            if x >= len(a) and x - k >= len(b):
                pairs: list[tuple[int, int]] = []
                while runs:
                    start, x, k, runs = runs
                    pairs += [
                        (left[at], right[at - k]) for at in reversed(range(start, x))
                    ]
                return pairs[::-1], effort
        if effort < 0:
            break
    return None, effort


def _quickly(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Lines that stay, in one pass. It is right for changes in place, only additions or only removals."""
    if len(old) == len(new):
        return [(at, at) for at, line in enumerate(old) if line == new[at]]
    short, long = sorted((old, new), key=len)
    pairs: list[tuple[int, int]] = []
    for at, line in enumerate(long):
        if (done := len(pairs)) < len(short) and line == short[done]:
            pairs.append((done, at) if short is old else (at, done))
    return pairs


def shared_lines(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The places, in `old` and in `new`, of the lines that stay."""
    pairs: list[tuple[int, int]] = []
    i, j, effort = 0, 0, EFFORT
    for anchor in (*_anchors(old, new), (len(old), len(new))):
        end_i, end_j = anchor
        while i < end_i and j < end_j and old[i] == new[j]:
            pairs.append((i, j))
            i, j = i + 1, j + 1
        while i < end_i and j < end_j and old[end_i - 1] == new[end_j - 1]:
            end_i, end_j = end_i - 1, end_j - 1
        found = None
        if i < end_i and j < end_j and effort > 0:
            found, effort = _fewest_edits(old[i:end_i], new[j:end_j], effort)
        pairs += [
            (i + a, j + b)
            for a, b in (
                _quickly(old[i:end_i], new[j:end_j]) if found is None else found
            )
        ]
        pairs += zip(
            range(end_i, anchor[0] + 1), range(end_j, anchor[1] + 1), strict=True
        )
        i, j = anchor[0] + 1, anchor[1] + 1
    return pairs[:-1]


class _Matcher(SequenceMatcher):  # type: ignore[type-arg]
    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        runs: list[list[int]] = []
        for i, j in shared_lines(old, new):
            if runs and (runs[-1][0] + runs[-1][2], runs[-1][1] + runs[-1][2]) == (
                i,
                j,
            ):
                runs[-1][2] += 1
            else:
                runs.append([i, j, 1])
        self._blocks = [Match(*run) for run in (*runs, [len(old), len(new), 0])]

    def get_matching_blocks(self) -> list[Match]:
        return self._blocks


def unified(before: str, after: str, name: str, context: int = 3) -> str:
    old, new, rows = lines(before), lines(after), []
    for hunk in _Matcher(old, new).get_grouped_opcodes(context):
        (_, i, _, j, _), (_, _, end_i, _, end_j) = hunk[0], hunk[-1]
        rows.append(
            f"@@ -{i + (end_i > i)},{end_i - i} +{j + (end_j > j)},{end_j - j} @@"
        )
        for tag, i, end_i, j, end_j in hunk:
            sides = (
                [(" ", old[i:end_i])]
                if tag == "equal"
                else [("-", old[i:end_i]), ("+", new[j:end_j])]
            )
            for sign, side in sides:
                rows += [sign + line.rstrip("\r\n") for line in side]
                if side and not side[-1].endswith(("\n", "\r")):
                    rows.append("\\ No newline at end of file")
    if (
        rows
        and ("\r\n" in before) != ("\r\n" in after)
        and "\n" in before
        and "\n" in after
    ):
        rows.append("\\ Line endings changed")
    return "\n".join([f"--- a/{name}", f"+++ b/{name}", *rows]) if rows else ""
