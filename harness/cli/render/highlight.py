"""Highlights a code block a few lines at a time."""

from functools import cache
from typing import Any

from pygments.lexers import get_lexer_by_name
from pygments.token import Token
from pygments.util import ClassNotFound
from rich.text import Text

STYLES = {
    Token.Comment: "dim",
    Token.Keyword: "magenta",
    Token.Operator.Word: "magenta",
    Token.String: "green",
    Token.Number: "cyan",
    Token.Name.Function: "bold",
    Token.Name.Class: "bold",
    Token.Name.Builtin: "cyan",
    Token.Name.Tag: "cyan",
    Token.Name.Decorator: "cyan",
    Token.Generic.Inserted: "green",
    Token.Generic.Deleted: "red",
}
MAX_CARRIED = 4000


@cache
def _style(token: Any) -> str | None:
    return STYLES.get(token) or (_style(token.parent) if token.parent else None)


class Highlighter:
    """Earlier lines are lexed again only while a string or comment stays open, so the cost is linear."""

    def __init__(self, language: str) -> None:
        self._carried = ""
        try:
            self._lexer = get_lexer_by_name(language, stripnl=False)
        except ClassNotFound:
            self._lexer = get_lexer_by_name("text", stripnl=False)

    def rows(self, lines: list[str]) -> list[Text]:
        source = self._carried + "".join(line + "\n" for line in lines)
        if (
            max(map(len, lines)) > 1000
        ):  # some lexers take quadratic time over one long line
            self._carried = ""
            return [Text(line) for line in lines]
        rows, at, settled = [Text()], 0, 0
        for token, value in self._lexer.get_tokens(source):
            first, *rest = value.split("\n")
            rows[-1].append(first, _style(token))
            for piece in rest:
                rows.append(Text().append(piece, _style(token)))
            at += len(value)
            if rest and not str(token).startswith(
                ("Token.Literal.String", "Token.Comment.Multiline")
            ):
                settled = at - len(rest[-1])
        self._carried = source[settled:] if len(source) - settled < MAX_CARRIED else ""
        return rows[-len(lines) - 1 : -1]
