"""Rule 2: which values, and which parts of a value, could not be ordinary text."""

import re
from collections.abc import Iterator

from harness.safety.secrets.names import is_credential

SHORTEST = 8  # a shorter value could be anything
LONG_RUN = 20  # of letters and digits
LONGEST_PHRASE = 19  # longer words are a passphrase

_RUN = re.compile(rf"[A-Za-z\d]{{{SHORTEST},}}")
_PIECES = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_CAMEL_WORD = re.compile(r"^[a-z]{2,12}(?=[A-Z])|[A-Z][a-z]{1,14}(?![a-z])")
_UUID = re.compile(r"[\da-fA-F]{8}(-[\da-fA-F]{4}){3}-[\da-fA-F]{12}")
_UNPRONOUNCEABLE = re.compile(r"(?i)[b-df-hj-np-tv-xz]{7}")
_PHRASE = re.compile(r"[^\W\d]+([ ./-][^\W\d]+)*|[-+]?[\d.,:]+")
_PATH = re.compile(r"(~|\.\.?)/\S*|/[A-Z]?[a-z_.-]{2,}/\S*")
_PLAIN_URL = re.compile(r"[\w+]+://[\w.:/-]*")
_REFERENCE = re.compile(r"\$[A-Z_]+|\$\{.*\}|<.*>")
_PEM_FRAME = re.compile(r"-----[A-Z\d ]+-----")

_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
# In a query string, a connection string, a list of headers or JSON.
_PAIR = re.compile(r"""(?<![\w-])([\w-]+)(?:=|": ?")([^\s;,&#"']+)""")
_SCHEME = re.compile(r"(?i)\b(?:bearer|basic|token) ([\w+/=.~-]+)")


def url_passwords(value: str) -> list[str]:
    return _URL_PASSWORD.findall(value)


def is_plain_url(value: str) -> bool:
    if not _PLAIN_URL.fullmatch(value) or looks_generated(value):
        return False
    return all(len(run) < LONG_RUN for run in _RUN.findall(value))


def looks_generated(text: str) -> bool:
    """Whether part of the text changes between letters, cases and digits as no name does."""
    return bool(_UUID.search(text)) or any(map(_is_jumble, _RUN.findall(text)))


def _is_jumble(run: str) -> bool:
    # A name such as S3Boto3Storage changes often too, but most of it is words.
    if len("".join(_CAMEL_WORD.findall(run))) > 0.75 * len(run):
        return False
    if len(_PIECES.findall(run)) >= 5:
        return True
    if len(run) < LONG_RUN or run.isdigit():
        return False
    return not run.isalpha() or bool(_UNPRONOUNCEABLE.search(run))


def is_extraordinary(value: str, *, credential: bool) -> bool:
    """Whether masking the value wherever it stands cannot garble ordinary text.

    `plum-otter-4471` is built like `mistral-large-2411`, so there the name has to decide.
    """
    if len(value) < SHORTEST:
        return False
    if any(each.fullmatch(value) for each in (_PATH, _REFERENCE, _PEM_FRAME)):
        return False
    if looks_generated(value):
        return True
    if not credential or is_plain_url(value):
        return False
    if len(value) > LONGEST_PHRASE or _UNPRONOUNCEABLE.search(value):
        return True
    return not _PHRASE.fullmatch(value)


def secrets_in(value: str, *, credential: bool) -> Iterator[str]:
    """What rule 2 masks of one value. Lines count alone, as grep shows them alone."""
    for line in lines_of(value):
        if is_extraordinary(line, credential=credential):
            yield line
        if "://" in line:
            segments = re.split(r"[/?&=@]", line.partition("://")[2])[1:]
            yield from filter(looks_generated, segments)
    yield from credentials_inside(value)


def credentials_inside(value: str) -> Iterator[str]:
    """The passwords and tokens that a longer value marks as such."""
    named = [part for name, part in _PAIR.findall(value) if is_credential("_" + name)]
    for part in (*named, *url_passwords(value), *_SCHEME.findall(value)):
        if is_extraordinary(part, credential=True):
            yield part


def lines_of(value: str) -> list[str]:
    return [line.strip() for line in re.split(r"[\r\n]|\\n", value) if line.strip()]
