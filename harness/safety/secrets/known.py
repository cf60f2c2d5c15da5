"""One agent's knowledge of secrets."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase

from harness.safety.secrets import files, values
from harness.safety.secrets.catalogue import Catalogue
from harness.safety.secrets.files import Entry
from harness.safety.secrets.names import is_credential, is_setting
from harness.safety.secrets.spans import apply

# Addresses that stay even with a password, or nothing could be installed. They are masked.
_NEEDED_TO_INSTALL = re.compile(r"(?i)proxy|index|registry")
_LONGEST_STAND_IN = (
    11  # local servers take any word as their key, such as "placeholder"
)


class Secrets:
    """What was a secret once stays one, also after its file has changed or gone.

    Each change puts a new catalogue in place, so masking needs no lock.
    """

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.catalogue = Catalogue()
        self._keys: frozenset[str] = frozenset()
        self._files: dict[str, tuple[int, ...] | None] = {}  # each as it was last read
        self._lock = threading.Lock()
        for name, value in environ.items():
            if _holds_credential(name, value):
                _add(self.catalogue, Entry(name, value), credential=True)
            for part in values.credentials_inside(value):
                self.catalogue.add_bare(name, part)

    def add_key(self, key: str | None) -> None:
        """The model's key, which is also kept from commands under whatever name."""
        if not key or len(key) < values.SHORTEST:
            return
        if key.isalpha() and len(key) <= _LONGEST_STAND_IN:
            return
        with self._lock:
            catalogue = self.catalogue.copy()
            catalogue.add_bare("API_KEY", key)
            self._keys |= {key}
            self.catalogue = catalogue

    def add_values(self, pairs: Mapping[str, str]) -> None:
        """Headers, or a server's variables: secret unless the name says it is a setting."""
        with self._lock:
            catalogue = self.catalogue.copy()
            for name, value in pairs.items():
                if not is_setting(name):
                    _add(catalogue, Entry(name, value), credential=True)
                for part in values.secrets_in(value, credential=False):
                    catalogue.add_bare(name, part)
            self.catalogue = catalogue

    def learn(self, paths: Iterable[str]) -> None:
        """Reads these secrets files, and any known one that has changed. They need not exist."""
        with self._lock:
            now = {path: files.signature(path) for path in (*self._files, *paths)}
            changed = [p for p in now if now[p] and now[p] != self._files.get(p)]
            self._files = now
            if changed:
                catalogue = self.catalogue.copy()
                _add_files(catalogue, changed)
                self.catalogue = catalogue

    def mask(self, text: str) -> str:
        """Rule 2 alone, for source code and prompts."""
        catalogue = self.catalogue
        return apply(text, catalogue.settle(text, catalogue.bare_spans(text)))

    def mask_output(self, text: str) -> str:
        """Both rules, for the output of a command or a server."""
        self.learn([])  # the command may have written to a secrets file
        catalogue = self.catalogue
        return apply(text, catalogue.settle(text, catalogue.output_spans(text)))

    def masker(self, path: str) -> Callable[[str], str]:
        """The function that masks the text of this file, whole or line by line."""
        names = map(os.path.basename, (path, os.path.realpath(path)))
        if not any(map(files.is_env_file, names)):
            return self.mask
        self.learn([path])
        catalogue = self.catalogue
        return lambda text: apply(
            text, catalogue.settle(text, catalogue.file_spans(text))
        )

    def masks_in(self, text: str) -> list[str]:
        """The masks in text that the model wrote, which must not reach a file."""
        if "[secret:" not in text:
            return []
        return sorted(mask for mask in self.catalogue.masks() if mask in text)

    def scrub(
        self, environ: Mapping[str, str], passed: Iterable[str]
    ) -> dict[str, str]:
        """`environ` without credentials, but for the names or globs in `passed`."""
        patterns = list(passed)
        return {
            name: value
            for name, value in environ.items()
            if not self._is_withheld(name, value)
            or any(fnmatchcase(name, pattern) for pattern in patterns)
        }

    def _is_withheld(self, name: str, value: str) -> bool:
        if _holds_credential(name, value) or any(key in value for key in self._keys):
            return True
        return bool(values.url_passwords(value)) and not _NEEDED_TO_INSTALL.search(name)


def _holds_credential(name: str, value: str) -> bool:
    """Whether the name says so, and the value does not deny it as in CACHE_KEY=v1."""
    if not is_credential(name) or value.lower() in ("true", "false"):
        return False
    if name.upper().endswith("_KEY") and len(value) < values.SHORTEST:
        return name.upper().endswith(("API_KEY", "SECRET_KEY", "PRIVATE_KEY"))
    return not values.is_plain_url(value)


def _add(catalogue: Catalogue, entry: Entry, *, credential: bool) -> None:
    catalogue.add_named(entry)
    for part in values.secrets_in(entry.value, credential=credential):
        if part not in catalogue.public:
            catalogue.add_bare(entry.name, part)


def _add_files(catalogue: Catalogue, paths: list[str]) -> None:
    for folder in set(map(os.path.dirname, paths)):
        _add_public(catalogue, folder)
    for path in paths:
        for entry in files.read_entries(path):
            if f"{entry.name}={entry.value}" in catalogue.public:
                catalogue.public.add(f"{entry.name}={entry.written}")
            else:
                _add(catalogue, entry, credential=is_credential(entry.name))


def _add_public(catalogue: Catalogue, folder: str) -> None:
    """What the folder shows anyway: its templates, and the names in its paths.

    Masking a password that is the project's own name would garble every path and import.
    """
    catalogue.public.update(folder.split("/"))
    for item in files.listing(folder):
        if item.is_dir():
            catalogue.public.add(item.name)
        elif files.is_template(item.name) and item.is_file():
            for entry in files.read_entries(item.path):
                catalogue.public.add(f"{entry.name}={entry.value}")
                catalogue.public.update(values.url_passwords(entry.value))
                catalogue.public.update(values.secrets_in(entry.value, credential=True))
