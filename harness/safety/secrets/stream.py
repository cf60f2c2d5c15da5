"""Masking output that arrives in pieces."""

import re

from harness.safety.secrets.known import Secrets
from harness.safety.secrets.spans import apply, present

# A line that never ends is let through but for this much, which no name or password outgrows.
HELD_CHARACTERS = 1 << 14
# Secrets files are checked for changes before each early piece, then once in this much output.
RECHECK_CHARACTERS = 1 << 20

_WORD_BACKWARDS = re.compile(r"[\w\\]{0,255}")


class MaskedStream:
    """Applies both rules, also where a secret is split between two pieces.

    No secret spans lines, so whole lines pass at once. So does the beginning of an unfinished
    line, up to where a secret may start: a row of progress dots must not wait for its end.
    """

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held = ""
        self._fed = 0

    def feed(self, text: str, final: bool = False) -> str:
        self._recheck_files(len(text))
        catalogue = self._secrets.catalogue
        text = self._held + text
        spans = catalogue.settle(text, catalogue.output_spans(text))

        cut = len(text) if final else _safe_cut(text, catalogue.openings())
        while spans and spans[-1].end > cut:
            cut = min(cut, spans.pop().start)
        self._held = text[cut:]
        return apply(text[:cut], spans)

    def _recheck_files(self, length: int) -> None:
        before, self._fed = self._fed, self._fed + length
        is_early = before < RECHECK_CHARACTERS
        if is_early or before // RECHECK_CHARACTERS != self._fed // RECHECK_CHARACTERS:
            self._secrets.learn([])


def _safe_cut(text: str, openings: list[str]) -> int:
    """Up to where `text` can be masked without knowing what follows."""
    line_start = max(text.rfind("\n"), text.rfind("\r")) + 1
    start = max(line_start, len(text) - HELD_CHARACTERS)
    line = text[start:]
    begun = [line.index(opening) for opening in present(line, openings)]
    cut = min(*begun, *(_unfinished(line, opening) for opening in openings))
    word = _WORD_BACKWARDS.match(line[:cut][::-1])
    return start + cut - (word.end() if word else 0)


def _unfinished(line: str, opening: str) -> int:
    """Where the opening may begin at the end of the line. Else the line's length."""
    at = line.find(opening[0], max(0, len(line) - len(opening)))
    while at >= 0 and not opening.startswith(line[at:]):
        at = line.find(opening[0], at + 1)
    return at if at >= 0 else len(line)
