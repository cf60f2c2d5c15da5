"""Reading and editing the user's TOML files."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.config.settings import private_dir
from harness.core.errors import ConfigError
from harness.util import atomic

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

# What copying from a web page or a chat leaves behind.
_PASTED = {
    "a Markdown fence (```). Delete that line": re.compile(r"\s*(```|~~~)"),
    "a no-break or other special space. Type a plain one in its place": re.compile(
        ".*[\u00a0\u2000-\u200b\u202f\u3000]"
    ),
    'typographic quotes. Type plain ones (") in their place': re.compile(".*[“”‘’]"),
}


def read_table(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    import tomllib

    text = _text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: {error}.{_pasted(text, str(error))}") from None


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError(
            f"{path} is not UTF-8. Save it as UTF-8, as TOML requires."
        ) from None
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None


def _pasted(text: str, error: str) -> str:
    """Names a cause that cannot be seen on the line that TOML's error points to."""
    place = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(place[1]) - 1 if place else -1]
    for cause, pattern in _PASTED.items():
        if pattern.match(line):
            return f" That line has {cause}."
    return ""


@contextmanager
def editing(path: Path) -> Iterator["TOMLDocument"]:
    """The file as a document to change. It is saved privately, with its comments."""
    import tomlkit

    folder = os.open(private_dir(path.parent), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # another session may be saving a rule too
        read_table(path)  # names a mistake in it
        document = tomlkit.parse(_text(path) if path.exists() else "")
        yield document
        data = tomlkit.dumps(document).encode(errors="backslashreplace")
        atomic.write(str(path.resolve()), data, mode=0o600)
    finally:
        os.close(folder)


def options_in(table: dict[str, Any]) -> dict[str, Any]:
    """Under their plain names, without those that were left empty."""
    return {option_name(key): value for key, value in table.items() if value != ""}


def option_name(key: str) -> str:
    """`Max-Steps` means `max_steps`."""
    return key.lower().replace("-", "_")
