"""The secrets that we were told of, and where they stand in a text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from harness.safety.secrets import shapes
from harness.safety.secrets.files import Entry
from harness.safety.secrets.names import is_credential
from harness.safety.secrets.spans import Span, mask_for, merged, occurrences, present
from harness.safety.secrets.values import is_extraordinary

# A shorter value counts only as a whole word behind a whole name: A=1 is not in DATA=12.
DISTINCT_LENGTH = 6
# A shorter line of a value counts only where it ends a line.
DISTINCT_LINE_LENGTH = 16

# Between a name and its value in a file, in `env`, in YAML, in JSON and in a printed dict.
_ASSIGNS = re.compile(r"""(?:\\?["'])?[ \t]*(?:=>|=|:)""")
# In a table, or in a printed pair.
_FOLLOWS = re.compile(r"""["'],|[ \t]""")
_PADDING = re.compile(r"""[ \t]*(\\?["'])?""")
_REST_OF_LINE = re.compile(r"[^\r\n]{3,4096}(?=[\r\n]|\Z)")
_LINE_END = re.compile(r"""["']?[ \t]*(#.*)?(?:[\r\n]|\Z)""")
# Behind the name in a line of a secrets file. Source code has spaces, brackets or commas.
_ENV_VALUE = re.compile(r"""=["']?(?P<value>(?![`$])[^\s"'()\[,]+)["']?(?!\S)""")
_WORD = re.compile(r"\w\w")
_MASK = re.compile(r"\[secret:[^\]\s]{1,200}\]")


@dataclass
class Catalogue:
    # Rule 1: the spellings of each name's value, up to the end of their first line.
    named: dict[str, set[str]] = field(default_factory=dict)
    # The other lines of those values, each with its name.
    later_lines: dict[str, str] = field(default_factory=dict)
    # Rule 2: the values that are masked anywhere, each with its name.
    bare: dict[str, str] = field(default_factory=dict)
    # No secrets: the NAME=value lines and the values of templates, and folders' names.
    public: set[str] = field(default_factory=set)

    def copy(self) -> "Catalogue":
        named = {name: set(values) for name, values in self.named.items()}
        return Catalogue(
            named, dict(self.later_lines), dict(self.bare), set(self.public)
        )

    def add_named(self, entry: Entry) -> None:
        """Learns the ways in which programs print this value behind its name."""
        for name in _spellings(entry.name):
            for value in _spellings(entry.value) | _spellings(entry.written):
                self._add_spelling(name, value)

    def _add_spelling(self, name: str, spelling: str) -> None:
        first, *later = re.split(r"[\r\n]", spelling)
        if first.strip():
            self.named.setdefault(name, set()).add(first.rstrip())
        lines = [line.strip() for line in later if line.strip()]
        # A lone bracket of a JSON value is no secret, and ends many a line of source.
        wordy = [line for line in lines if re.search(r"\w", line)]
        if wordy or first.strip():
            lines = wordy
        for line in lines:
            self.later_lines.setdefault(line, name)

    def add_bare(self, name: str, value: str) -> None:
        for spelling in _spellings(value):
            self.bare.setdefault(spelling, name)

    def masks(self) -> set[str]:
        names = {*self.named, *self.later_lines.values(), *self.bare.values()}
        unnamed = {shapes.TOKEN_MASK, shapes.PASSWORD_MASK, shapes.VALUE_MASK}
        return set(map(mask_for, names)) | unnamed

    def openings(self) -> list[str]:
        """The texts that begin whatever `output_spans` finds."""
        marks = (shapes.URL_MARK, shapes.FILE_MARK, *shapes.VENDOR_PREFIXES)
        return [*self.named, *self.later_lines, *self.bare, *marks]

    def bare_spans(self, text: str) -> Iterator[Span]:
        """Rule 2."""
        for value in present(text, self.bare):
            for start in occurrences(text, value):
                yield Span(start, start + len(value), mask_for(self.bare[value]))
        yield from shapes.vendor_tokens(text, present(text, shapes.VENDOR_PREFIXES))
        if "@" in text:
            yield from shapes.url_passwords(text, self.public)

    def output_spans(self, text: str) -> Iterator[Span]:
        """Rules 1 and 2."""
        for name in present(text, self.named):
            yield from self._behind_name(text, name)
        for line in present(text, self.later_lines):
            yield from self._later_line(text, line)
        yield from self.bare_spans(text)
        yield from shapes.grepped_values(text, self.public)

    def file_spans(self, text: str) -> Iterator[Span]:
        """For the text of a secrets file itself."""
        yield from self.output_spans(text)
        yield from shapes.assigned_values(text, self.public)

    def settle(self, text: str, spans: Iterator[Span]) -> list[Span]:
        """The spans in order and apart. A mask already in the text stays as it is."""
        standing = [Span(*found.span(), found[0]) for found in _MASK.finditer(text)]
        known = self.masks() if standing else set()
        return merged([*(span for span in standing if span.mask in known), *spans])

    def _behind_name(self, text: str, name: str) -> Iterator[Span]:
        separators = (_ASSIGNS, _FOLLOWS) if is_credential(name) else (_ASSIGNS,)
        for at in occurrences(text, name):
            whole_name = bool(shapes.WORD_START.match(text, at))
            for separator in separators:
                if found := separator.match(text, at + len(name)):
                    yield from self._values_at(text, found.end(), name, whole_name)
            if whole_name:
                yield from self._other_value(text, at, name)

    def _other_value(self, text: str, at: int, name: str) -> Iterator[Span]:
        """A value that the name may once have had, as `git log -p` shows it."""
        line = _ENV_VALUE.match(text, at + len(name))
        if not line:
            return
        value = line["value"]
        if f"{name}={value}" in self.public or value in self.public:
            return
        if is_extraordinary(value, credential=is_credential(name)):
            yield Span(*line.span("value"), mask_for(name))

    def _values_at(
        self, text: str, at: int, name: str, whole_name: bool
    ) -> Iterator[Span]:
        for start in _value_starts(text, at):
            for value in self.named[name]:
                end = start + _shown_length(text, start, value)
                if end == start:
                    continue
                stands_alone = whole_name and not _WORD.match(text, end - 1)
                if stands_alone or end - start >= DISTINCT_LENGTH:
                    yield Span(start, end, mask_for(name))

    def _later_line(self, text: str, line: str) -> Iterator[Span]:
        for start in occurrences(text, line):
            end = start + len(line)
            starts_word = shapes.WORD_START.match(text, start)
            ends_line = _LINE_END.match(text, end)
            if (starts_word and ends_line) or len(line) >= DISTINCT_LINE_LENGTH:
                yield Span(start, end, mask_for(self.later_lines[line]))


def _spellings(text: str) -> set[str]:
    """The text as it is, and as it stands between the quotes of JSON or of repr()."""
    quoted = (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text))
    return {text, *(each[1:-1] for each in quoted)}


def _value_starts(text: str, at: int) -> set[int]:
    """Where a value may start after its separator. Spaces and a quote may be its own or not."""
    padding = _PADDING.match(text, at)
    assert padding  # it can be empty
    return {at, padding.start(1) if padding[1] else at, padding.end()}


def _shown_length(text: str, start: int, value: str) -> int:
    """How much of the value stands there: all, a beginning that `cut` left, or nothing."""
    if text.startswith(value, start):
        return len(value)
    if not text.startswith(value[:3], start):
        return 0
    rest = _REST_OF_LINE.match(text, start)
    return len(rest[0]) if rest and value.startswith(rest[0]) else 0
