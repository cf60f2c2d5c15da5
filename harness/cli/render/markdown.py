"""Streams Markdown line by line. A finished line is printed once; only the unfinished one is live."""

import re

from markdown_it import MarkdownIt
from rich import box
from rich.table import Table
from rich.text import Text

from harness.cli.render.highlight import Highlighter
from harness.cli.render.screen import Screen
from harness.util.text import visible

LONGEST_LIVE = 600
TABLE_ROWS = 100
_FENCE = re.compile(r"(\s*(?:[-*+] +|\d+[.)] +)?)(`{3,}(?!.*`)|~{3,})\s*([\w+#.-]*)")
_LEAD = re.compile(r"(\s*)(?:(#{1,6}) +|([-*+]) +|(\d+[.)] +)|((?:> ?)+))?")
_ITEM = re.compile(r"\s*([-*+]|\d+[.)]) ")
_RULE = re.compile(r"\s*([-*_])(\s*\1){2,}\s*")
_MARKUP = re.compile(r"[*`\[~\\]")
# Stars in globs and sums, and brackets that index, are meant as they are, whatever CommonMark says.
_GLOB = re.compile(r"(?<=[/\\])\*+(?=[/.\s]|$)|(?<![^\s/])\*+(?=/|\.\w)")
_IN_WORD = re.compile(
    r"(?<![\w)\]*])(\*{1,3})[^\s*].*?\1|://\S+"  # emphasis that opens outside a word, and addresses, are left alone
    r"|(?P<literal>(?<=[\w)\]])(?:\*+(?=[\w(])|\[(?![^\]]{,200}\]\(\w+://)))",
    re.ASCII,
)
# Control characters stand in for them while parsing; `visible` has removed any real ones.
_HIDE, _REVEAL = str.maketrans("*[", "\x1a\x19"), str.maketrans("\x1a\x19", "*[")
_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "a": "underline"}
_parser = MarkdownIt("zero").enable(["emphasis", "backticks", "link", "strikethrough"])


def inline(source: str, style: str = "") -> Text:
    text, styles, link = Text(), [style], ""
    if not _MARKUP.search(source):
        return text.append(source, style or None)
    source = _GLOB.sub(lambda found: found[0].translate(_HIDE), source)
    source = _IN_WORD.sub(
        lambda found: found[0].translate(_HIDE if found["literal"] else {}), source
    )
    for token in _parser.parseInline(source)[0].children or ():
        if token.markup.startswith("_"):
            text.append(
                token.markup, " ".join(styles).strip() or None
            )  # more often __init__.py than emphasis
        elif token.nesting == 1:
            styles.append(_STYLES[token.tag])
            link = visible(str(token.attrs.get("href", link)))
        elif token.nesting == -1:
            styles.pop()
            if token.tag == "a" and not text.plain.endswith(link):
                text.append(f" ({link})", "dim")
        else:
            text.append(
                token.content.translate(_REVEAL),
                " ".join([*styles, "cyan" * (token.type == "code_inline")]).strip()
                or None,
            )
    return text


class MarkdownStream:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._partial: list[str] = []
        self._length = 0
        self._fence: re.Match[str] | None = None
        self._highlighter = Highlighter("text")
        self._code: list[str] = []
        self._table: list[str] = []
        self._in_list = False  # where an indented line is prose, not code
        self._gap = True  # a blank line is owed before the next row

    def feed(self, text: str) -> None:
        *lines, rest = visible(text.replace("\r", "")).split("\n")
        if lines:
            lines[0] = "".join(self._partial) + lines[0]
            self._partial, self._length = [], 0
        for line in lines:
            self._line(line)
        self._flush_code()
        self._partial.append(rest)
        self._length += len(rest)
        if self._length > LONGEST_LIVE and not self._fence and " " in rest:
            self._shed()

    def _shed(self) -> None:
        """Prints the full rows of a very long paragraph, so that the live part stays small."""
        line = "".join(self._partial)
        if line.lstrip().startswith("|"):
            return
        ends = [found.end() for found in re.finditer(r"[.!?:;,] ", line)] or [
            line.rfind(" ") + 1
        ]
        closed = (
            end
            for end in reversed(ends)
            if not line.count("`", 0, end) % 2 and not line.count("**", 0, end) % 2
        )
        end = next(closed, ends[-1])
        self._line(line[:end].rstrip())
        self._partial, self._length = [line[end:]], len(line) - end

    def finish(self) -> None:
        if self._length:
            self.feed("\n")
        self._flush_table()

    def tail(self) -> list[Text]:
        """What is not yet printed."""
        if len(self._partial) > 1:
            self._partial = ["".join(self._partial)]
        line = "".join(self._partial)[-LONGEST_LIVE:]
        if self._fence or self._table:
            return [
                self._screen.fit(Text(row)) for row in (*self._table[-3:], line) if row
            ]
        return (
            ([Text()] if self._gap else []) + self._prose(line) if line.strip() else []
        )

    def _print(self, rows: list[Text]) -> None:
        self._screen.print(*[Text()] * self._gap, *rows)
        self._gap = False

    def _line(self, line: str) -> None:
        if self._fence:
            indent, marks, _ = self._fence.groups()
            if line.strip().startswith(marks) and not line.strip(marks[0] + " \t"):
                self._flush_code()
                self._fence = None
            else:
                self._code.append(
                    line.removeprefix(" " * len(indent) if indent.strip() else indent)
                )
        elif line.lstrip().startswith("|") and len(self._table) < TABLE_ROWS:
            self._table.append(line)
        else:
            self._flush_table()
            if line.strip():
                ends_list = self._gap and not line[0].isspace()
                self._in_list = bool(_ITEM.match(line)) or (
                    self._in_list and not ends_list
                )
            if fence := _FENCE.match(line):
                if fence[1].strip():
                    self._print(self._prose(fence[1]))
                self._fence, self._highlighter = fence, Highlighter(fence[3])
            elif line.lstrip().startswith("|"):
                self._table.append(line)
            elif line.strip():
                self._print(self._prose(line))
            else:
                self._gap = True

    def _prose(self, line: str) -> list[Text]:
        if line.startswith(("    ", "\t")) and not (self._in_list or _ITEM.match(line)):
            return [Text(line)]
        if _RULE.fullmatch(line):
            return [Text().append("─" * 20, "dim")]
        lead = _LEAD.match(line)
        assert lead
        indent, heading, bullet, number, quote = lead.groups()
        mark = "• " if bullet else "│ " * quote.count(">") if quote else number or ""
        start = Text(indent).append(mark, "dim")
        return self._screen.wrap(
            inline(line[lead.end() :], "bold" if heading else ""),
            start,
            start if quote else None,
        )

    def _flush_code(self) -> None:
        if self._code:
            self._print(self._highlighter.rows(self._code))
            self._code = []

    def _flush_table(self) -> None:
        lines, self._table = self._table, []
        rows = [
            re.findall(
                r"((?:`[^`]*`|\\\||[^|])*)\|", line.strip()[1:].removesuffix("|") + "|"
            )
            for line in lines
        ]
        headed = len(lines) > 1 and bool(re.fullmatch(r"[\s|:-]+", lines[1]))
        if not headed or len(rows[0]) * 8 > self._screen.width:
            for line in lines:
                self._print(self._screen.wrap(inline(line), Text()))
            return
        table = Table(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim"
        )
        for cell in rows[0]:
            table.add_column(inline(cell.strip()), overflow="fold")
        for row in rows[2:]:
            table.add_row(*(inline(cell.strip()) for cell in row))
        console = self._screen.console
        drawn = console.render_lines(
            table, console.options.update_width(self._screen.width - 1), pad=False
        )
        self._print(
            [
                Text.assemble(*((piece.text, piece.style or "") for piece in line))
                for line in drawn
            ]
        )
