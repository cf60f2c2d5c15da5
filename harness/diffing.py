"""Line diffs that stay quick on long files, where difflib alone takes quadratic time."""

from bisect import bisect
from collections import Counter
from difflib import Match, SequenceMatcher

from harness.text import lines

LARGEST_GAP = 1_000_000  # old lines times new lines; a larger stretch with no anchor counts as replaced


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest run, in order, of lines that occur once on each side."""
    in_old, in_new = Counter(old), Counter(new)
    place = {line: j for j, line in enumerate(new) if in_new[line] == 1 and in_old[line] == 1}
    ends: list[int] = []
    before: dict[int, tuple[int, int]] = {}  # by place in `new`: the place in `old`, and the anchor before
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


def shared_lines(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The places, in `old` and in `new`, of the lines that stay."""
    pairs: list[tuple[int, int]] = []
    i = j = 0
    for anchor in (*_anchors(old, new), (len(old), len(new))):
        end_i, end_j = anchor
        while i < end_i and j < end_j and old[i] == new[j]:
            pairs.append((i, j))
            i, j = i + 1, j + 1
        while i < end_i and j < end_j and old[end_i - 1] == new[end_j - 1]:
            end_i, end_j = end_i - 1, end_j - 1
        if 0 < (end_i - i) * (end_j - j) <= LARGEST_GAP:
            blocks = SequenceMatcher(None, old[i:end_i], new[j:end_j]).get_matching_blocks()
            pairs += [(i + a + k, j + b + k) for a, b, size in blocks for k in range(size)]
        elif end_i - i == end_j - j:
            pairs += [(i + k, j + k) for k in range(end_i - i) if old[i + k] == new[j + k]]
        pairs += zip(range(end_i, anchor[0] + 1), range(end_j, anchor[1] + 1), strict=True)
        i, j = anchor[0] + 1, anchor[1] + 1
    return pairs[:-1]


class _Matcher(SequenceMatcher):  # type: ignore[type-arg]
    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        runs: list[list[int]] = []
        for i, j in shared_lines(old, new):
            if runs and (runs[-1][0] + runs[-1][2], runs[-1][1] + runs[-1][2]) == (i, j):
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
        rows.append(f"@@ -{i + (end_i > i)},{end_i - i} +{j + (end_j > j)},{end_j - j} @@")
        for tag, i, end_i, j, end_j in hunk:
            sides = [(" ", old[i:end_i])] if tag == "equal" else [("-", old[i:end_i]), ("+", new[j:end_j])]
            for sign, side in sides:
                rows += [sign + line.rstrip("\r\n") for line in side]
                if side and not side[-1].endswith(("\n", "\r")):
                    rows.append("\\ No newline at end of file")
    return "\n".join([f"--- a/{name}", f"+++ b/{name}", *rows]) if rows else ""
