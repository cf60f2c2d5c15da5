"""Secrets that show themselves by their shape, so that nobody need have told us of them."""

import re
from collections.abc import Container, Iterator

from harness.safety.secrets.files import ASSIGNMENT, is_env_file
from harness.safety.secrets.spans import Span, mask_for, occurrences
from harness.safety.secrets.values import looks_generated

TOKEN_MASK = mask_for("token")
PASSWORD_MASK = mask_for("password")
VALUE_MASK = mask_for("value")

VENDOR_PREFIXES = (
    *("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-"),
    *("sk-", "xai-", "gsk_", "hf_", "AIza", "AKIA", "ASIA"),
    *("xoxb-", "xoxp-", "xapp-", "npm_", "pypi-", "dop_v1_", "shpat_"),
    *("sk_live_", "sk_test_", "rk_live_", "whsec_"),
)
URL_MARK = "://"
FILE_MARK = ".env"

# What may stand before a name or a token: `\n` too, as JSON and repr() write a line end.
WORD_START = re.compile(r"(?<!\w)|(?<=\\[nrt])")

_TOKEN_BODY = re.compile(r"[A-Za-z\d_-]{16,}")
_LONG_RUN = re.compile(r"[A-Za-z\d]{20}|^[A-Z\d]{16}$")
_LOGIN = re.compile(
    r"""://(?P<user>[^\s/:@"'<>]*)(?::(?P<password>[^\s/"'<>]{1,1000}))?@"""
)
# A stand-in such as {password}, $PASSWORD, %s or ****, or a word that only says what goes there.
_STAND_IN = re.compile(
    r"[$#]?\{.*\}|\$[A-Z_]+|\$\(.*\)|%(\(\w+\))?s|\[.*\]|[*x.…]+"
    r"|(?i:(my|your)?[_-]?(password|passwd|pass|pwd|pw|secret|token))"
)
_GREP_PREFIX = re.compile(r"\.env(?:\.[\w.-]+)?(?P<numbers>(?::\d+){0,2}):(?=\S)")
_NOT_IN_FILE_NAME = re.compile(r"[^\w.-]")


def vendor_tokens(text: str, prefixes: list[str]) -> Iterator[Span]:
    for prefix in prefixes:
        for start in occurrences(text, prefix):
            if not WORD_START.match(text, start):
                continue
            body = _TOKEN_BODY.match(text, start + len(prefix))
            # Names such as hf_hub_download_with_retry share the prefixes.
            if body and (_LONG_RUN.search(body[0]) or looks_generated(body[0])):
                yield Span(start, body.end(), TOKEN_MASK)


def url_passwords(text: str, public: Container[str]) -> Iterator[Span]:
    """The password in each URL, and the user name where that is the token."""
    for login in _LOGIN.finditer(text):
        user, password = login["user"], login["password"]
        if looks_generated(user):
            yield Span(*login.span("user"), TOKEN_MASK)
        if not password or password == user or password in public:
            continue
        if not _STAND_IN.fullmatch(password):
            yield Span(*login.span("password"), PASSWORD_MASK)


def grepped_values(text: str, public: Container[str]) -> Iterator[Span]:
    """The value in a line such as `deep/prod.env:3:NAME=value`, of a file never seen."""
    done = 0
    for prefix in _GREP_PREFIX.finditer(text):
        before = text[max(0, prefix.start() - 255) : prefix.start("numbers")]
        name = _NOT_IN_FILE_NAME.split(before)[-1]
        if prefix.start() >= done and is_env_file(name):
            for span in _assigned_value(text, prefix.end(), public):
                done = span.end
                yield span


def assigned_values(text: str, public: Container[str]) -> Iterator[Span]:
    """The value in each line of what is known to be a secrets file."""
    for line in re.finditer(r"[^\r\n]+", text):
        yield from _assigned_value(text, line.start(), public)


def _assigned_value(text: str, start: int, public: Container[str]) -> Iterator[Span]:
    found = ASSIGNMENT.match(text, start)
    if found and f"{found['name']}={found['value']}" not in public:
        yield Span(*found.span("value"), VALUE_MASK)
