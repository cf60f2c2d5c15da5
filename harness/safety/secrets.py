"""Which values are secret, and keeping them out of commands and text."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from harness.util.workspace import SKIPPED

_CERTAIN = re.compile(
    r"(?i)(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|(API|PRIVATE|SECRET)_?KEY|CREDENTIAL)S?(_|\d*$)"
    r"|(?<!BY|OM)PASS$|(^|_)PW$|_PWD$"
)
_LIKELY = re.compile(
    r"(?i)(^|_)((ACCESS)?KEY|PAT|AUTH|AUTHORIZATION|DSN|CONNECTION_?STRING)(_|\d*$)|(CUSTOM|OTLP\w*)_HEADERS$"
)
_HARMLESS = re.compile(
    r"(?i)_(SOCK|FILE|PATH|DIR|URL|URI|HOST|ENDPOINT|NAME|USER|TYPE|MODE|TIMEOUT|TTL|ENABLED|PROVIDER|LENGTH|LIMIT"
    r"|METHOD|HASHER|ALGORITHM|FORMAT|ENCODING|SCOPE)$|PUBLIC_KEY|^GIT_CONFIG_KEY_|^MAX_"
)
# Inside a longer value, such as a connection string or a list of headers.
_EMBEDDED = re.compile(
    r"(?i)(?:(?:password|pwd|secret|token|(?:account|access|api)[-_]?key)=(?!/)|\bbearer (?=\S*\d))([^\s;,&$'\"]+)"
)
_PLAIN_URL = re.compile(r"(?!.*[A-Za-z\d]{16})[\w+]+://[\w.:/-]*")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*[A-Za-z\d]{16})[\w+=-][\w+/=.-]{19,}")
_URL_TOKEN = re.compile(
    r"(?i)[?&]\w*(?:key|token|secret|sig)\w*=([^&#\s]+)|/((?=[\w-]*\d)[\w-]{24,})(?=/|$)"
)
_WORDS = re.compile(r"[A-Za-z_.:-]{,19}")
_PLACEHOLDER = re.compile(
    r"(?i)password|postgres|changeme|localhost|example|development|production|"
    r"\$\{?\w+\}?|[~.]?/[\w./-]*/[\w.-]*\.\w+"
)
_ASSIGNMENT = re.compile(
    r"""(?m)^[ \t]*(?:export[ \t]+|//\S+:)?([\w.]+)[ \t]*(?:=|(?<=[A-Z\d]): )[ \t]*"""
    r"""(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(.*))"""
)
SHORTEST = 8  # a shorter value would mask ordinary words and numbers


def is_credential(name: str) -> bool:
    named = (_CERTAIN.search(name) or _LIKELY.search(name)) and not _HARMLESS.search(
        name
    )
    return bool(named) or name.upper().endswith(("WEBHOOK", "WEBHOOK_URL"))


def _is_setting(name: str, value: str) -> bool:
    """Whether the value shows that a variable is no credential after all, as in CACHE_KEY=v1."""
    if name.upper().endswith("_HEADER"):
        return bool(re.fullmatch(r"[A-Za-z-]+", value))
    if value.lower() in ("true", "false"):
        return True
    short_key = len(value) < SHORTEST and name.upper().endswith("_KEY")
    plain_url = _PLAIN_URL.fullmatch(value) and not _URL_TOKEN.search(value)
    return bool(short_key or plain_url) and not _CERTAIN.search(name)


def is_env_file(name: str) -> bool:
    name = name.lower()
    return (name == ".env" or name.startswith(".env.")) and not name.endswith(
        (".example", ".sample", ".template")
    )


def env_files_near(root: str) -> Iterator[str]:
    """The .env files in the 200 folders nearest the top. Before a command, its snapshot finds more."""
    queue = [root]
    for folder in islice(queue, 200):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in islice(entries, 5000):
                if entry.is_dir(follow_symlinks=False):
                    queue += [] if entry.name in SKIPPED else [entry.path]
                elif is_env_file(entry.name):
                    yield entry.path


def project_names(root: str) -> Iterator[str]:
    """The names of the workspace, and of the folders at its top and in `src`."""
    yield os.path.basename(root)
    for folder in (root, root + "/src"):
        with suppress(OSError), os.scandir(folder) as entries:
            yield from (entry.name for entry in islice(entries, 5000) if entry.is_dir())


class Secrets:
    """The secret values met so far, each with the mask that stands for it."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._masks: dict[str, str] = {}
        self._keys: set[str] = set()
        self._public: set[str] = set()
        for name, value in environ.items():
            self._consider(name, value, is_credential(name))

    def add_key(self, key: str | None) -> None:
        if key and len(key) >= SHORTEST:
            self._keys.add(key)
            self._add("API_KEY", key)

    def exempt(self, names: Iterable[str]) -> None:
        """Never masks these. A password that is the project's own name would garble every path and import."""
        self._public |= set(names) - self._keys
        self._masks = {
            value: mask
            for value, mask in self._masks.items()
            if value not in self._public
        }

    def learn(self, env_files: Iterable[str]) -> None:
        for path in filter(os.path.isfile, env_files):
            with (
                suppress(OSError),
                Path(path).open(encoding="utf-8-sig", errors="replace") as file,
            ):
                for name, double, single, bare in _ASSIGNMENT.findall(
                    file.read(1 << 20)
                ):
                    value = double or single or re.sub(r"\s+#.*", "", bare).strip()
                    self._consider(
                        name,
                        value,
                        is_credential(name) or bool(_RANDOM.fullmatch(value)),
                    )
                    for query, segment in (
                        _URL_TOKEN.findall(value) if "://" in value else ()
                    ):
                        self._add(name, query or segment)

    def _consider(self, name: str, value: str, secret: bool) -> None:
        # SORT_KEY=created_at is no secret, and masking it would garble source code.
        if _is_setting(name, value) or (
            _WORDS.fullmatch(value) and not _CERTAIN.search(name)
        ):
            return
        # Each line of a multi-line key counts alone, because grep shows them alone.
        parts = (
            re.split(r"\n|\\n", value) + [value.replace('\\"', '"')] * ('\\"' in value)
            if secret
            else []
        )
        for part in _URL_PASSWORD.findall(value) + _EMBEDDED.findall(value) + parts:
            if not _PLACEHOLDER.fullmatch(part) and not part.startswith("-----"):
                self._add(name, part.strip())

    def _add(self, name: str, value: str) -> None:
        if (
            len(value) >= SHORTEST
            and value not in self._masks
            and value not in self._public
        ):
            masks = self._masks | {value: f"[secret:{name}]"}
            self._masks = dict(sorted(masks.items(), key=lambda item: -len(item[0])))

    def mask(self, text: str) -> str:
        for value, mask in self._masks.items():
            text = text.replace(value, mask)
        return text

    def mask_output(self, text: str) -> str:
        return self.mask(text)

    def masker(self, path: str) -> Callable[[str], str]:
        """The function that masks the text of this file, whole or line by line."""
        if not is_env_file(os.path.basename(path)):
            return self.mask
        self.learn([path])
        return self.mask_output

    def masks_in(self, text: str) -> list[str]:
        return [mask for mask in self._masks.values() if mask in text]

    def unfinished(self, text: str) -> int:
        """How many characters at the end of `text` could be the start of a secret."""
        longest = 0
        for value in self._masks:
            at = text.find(value[0], max(0, len(text) - len(value) + 1))
            while at >= 0 and not value.startswith(text[at:]):
                at = text.find(value[0], at + 1)
            if at >= 0:
                longest = max(longest, len(text) - at)
        return longest

    def scrub(
        self, environ: Mapping[str, str], passed: Iterable[str]
    ) -> dict[str, str]:
        """`environ` without credentials, but for the names or globs in `passed`."""

        def secret(name: str, value: str) -> bool:
            # Proxy and package index addresses stay, or nothing could be installed; they are still masked.
            login = _URL_PASSWORD.search(value) and not re.search(
                r"(?i)proxy|index|registry", name
            )
            return (
                (is_credential(name) and not _is_setting(name, value))
                or bool(login)
                or any(key in value for key in self._keys)
            )

        return {
            name: value
            for name, value in environ.items()
            if not secret(name, value)
            or any(fnmatchcase(name, pattern) for pattern in passed)
        }


class MaskedStream:
    """Masks text that arrives in pieces, also where a secret is split between two."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._held = ""

    def feed(self, text: str, final: bool = False) -> str:
        text = self._secrets.mask(self._held + text)
        keep = len(text) - (0 if final else self._secrets.unfinished(text))
        self._held = text[keep:]
        return text[:keep]
