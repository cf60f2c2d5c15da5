"""The markup within one line of Markdown: emphasis, code and links."""

import re

from markdown_it import MarkdownIt
from rich.text import Text

from harness.util.text import visible

_MARKUP = re.compile(r"[*`\[~\\]")
# Stars in globs and sums, and brackets that index, are meant as they are, whatever CommonMark says.
_GLOB = re.compile(r"(?<=[/\\])\*+(?=[/.\s]|$)|(?<![^\s/])\*+(?=/|\.\w)")
_IN_WORD = re.compile(
    r"(?<![\w)\]*])(\*{1,3})[^\s*].*?\1|://\S+"  # emphasis that opens outside a word, and addresses, are left alone
    r"|(?P<literal>(?<=[\w)\]])(?:\*+(?=[\w(])|\[(?![^\]]{,200}\]\(\w+://)))",
    re.ASCII,
)
# Control characters stand in for them while parsing; `visible` has removed any real ones.
_HIDE = str.maketrans("*[", "\x1a\x19")
_REVEAL = str.maketrans("\x1a\x19", "*[")
_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "a": "underline"}
_parser = MarkdownIt("zero").enable(["emphasis", "backticks", "link", "strikethrough"])


def inline(source: str, style: str = "") -> Text:
    text = Text()
    if not _MARKUP.search(source):
        return text.append(source, style or None)
    styles = [style]
    link = ""
    for token in _parser.parseInline(_hide_literals(source))[0].children or ():
        if token.markup.startswith("_"):  # more often __init__.py than emphasis
            text.append(token.markup, _joined(styles))
        elif token.nesting == 1:
            styles.append(_STYLES[token.tag])
            link = visible(str(token.attrs.get("href", link)))
        elif token.nesting == -1:
            styles.pop()
            if token.tag == "a" and not text.plain.endswith(link):
                text.append(f" ({link})", "dim")
        else:
            colour = "cyan" if token.type == "code_inline" else ""
            text.append(token.content.translate(_REVEAL), _joined([*styles, colour]))
    return text


def _hide_literals(source: str) -> str:
    def hide_if_literal(found: re.Match[str]) -> str:
        return found[0].translate(_HIDE) if found["literal"] else found[0]

    source = _GLOB.sub(lambda found: found[0].translate(_HIDE), source)
    return _IN_WORD.sub(hide_if_literal, source)


def _joined(styles: list[str]) -> str | None:
    return " ".join(styles).strip() or None
