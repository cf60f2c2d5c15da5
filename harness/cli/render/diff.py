"""A unified diff as people read it: with line numbers, and the changed words marked."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby

from rich.text import Text

from harness.cli.render.screen import Screen, styled

HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
WORD = re.compile(r"\w+|\s+|.")
COLOURS = {"+": "green", "-": "red", " ": ""}
ALIKE = 0.5  # lines with less in common are shown as replaced, with no word marked
LONGEST_COMPARED = 500  # characters; comparing words takes quadratic time
MOST_COMPARED = 200  # pairs of lines in one block
LOOK_AHEAD = 3  # added lines among which a removed line's new form is sought


@dataclass(frozen=True)
class Line:
    kind: str  # "+", "-" or " " for a line of a file; else "file", "hunk" or "note"
    text: str = ""
    number: int = 0  # in the old file for a removed line, else in the new one


def parse(diff: str) -> list[Line]:
    """A hunk's counts say where it ends, so a removed "-- x" is not taken for a header."""
    lines: list[Line] = []
    old = new = old_end = new_end = 0
    old_name = ""
    for row in diff.rstrip("\n").split("\n"):
        sign, text = row[:1], row[1:]
        if sign in COLOURS and (old < old_end or new < new_end):
            lines.append(Line(sign, text, old if sign == "-" else new))
            old += sign != "+"
            new += sign != "-"
        elif hunk := HUNK.match(row):
            old, new = int(hunk[1]), int(hunk[3])
            old_end = old + int(hunk[2] or 1)
            new_end = new + int(hunk[4] or 1)
            if lines and lines[-1].kind != "file":
                lines.append(Line("hunk"))
        elif row.startswith("--- "):
            old_name = row[4:].removeprefix("a/")
        elif row.startswith("+++ "):
            deleted = row[4:] == "/dev/null"
            name = old_name if deleted else row[4:].removeprefix("b/")
            lines.append(Line("file", name))
        elif row:
            lines.append(Line("note", row.removeprefix("\\ ")))
    return lines


def diff_rows(screen: Screen, lines: list[Line]) -> Iterator[Text]:
    """Rows are made as they are asked for, so the head of a long diff is cheap."""
    digits = len(str(max((line.number for line in lines), default=0)))
    for changed, group in groupby(lines, lambda line: line.kind in ("+", "-")):
        block = list(group)
        marked = _mark_block(block) if changed else {}
        for index, line in enumerate(block):
            if line.kind == "file":
                if line is not lines[0]:
                    yield Text()
                yield styled(line.text, "bold")
            elif line.kind == "hunk":
                yield styled(f"  {'⋮':>{digits}}", "dim")
            elif line.kind == "note":
                yield styled(f"  {line.text}", "dim")
            else:
                colour = COLOURS[line.kind]
                lead = styled(f"  {line.number:>{digits}} ", "dim")
                lead += styled(f"{line.kind} ", colour)
                text = marked.get(index) or styled(line.text, colour)
                yield from screen.fold(text, lead)


def _mark_block(block: list[Line]) -> dict[int, Text]:
    """The lines of a run of changes that are old and new forms of each other, by index."""
    removed = [index for index, line in enumerate(block) if line.kind == "-"]
    added = [index for index, line in enumerate(block) if line.kind == "+"]
    marked = {}
    for old in removed[:MOST_COMPARED]:
        for place, new in enumerate(added[:LOOK_AHEAD]):
            if pair := _mark_words(block[old].text, block[new].text):
                marked[old], marked[new] = pair
                del added[: place + 1]
                break
    return marked


def _mark_words(old: str, new: str) -> tuple[Text, Text] | None:
    if max(len(old), len(new)) > LONGEST_COMPARED:
        return None
    old_indent, old_words = _words(old)
    new_indent, new_words = _words(new)
    matcher = SequenceMatcher(None, old_words, new_words, autojunk=False)
    before, after = styled(old_indent), styled(new_indent)
    shared = 0
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        old_piece = "".join(old_words[old_start:old_end])
        new_piece = "".join(new_words[new_start:new_end])
        mark = " reverse"
        if tag == "equal":
            mark = ""
            shared += _letters(old_piece)
        before += styled(old_piece, "red" + mark)
        after += styled(new_piece, "green" + mark)
    if 2 * shared < ALIKE * (_letters(old) + _letters(new)):
        return None
    return before, after


def _words(line: str) -> tuple[str, list[str]]:
    """The indentation, whose change is plain to see unmarked, and the words behind it."""
    text = line.lstrip()
    return line[: len(line) - len(text)], WORD.findall(text)


def _letters(text: str) -> int:
    return len("".join(text.split()))
