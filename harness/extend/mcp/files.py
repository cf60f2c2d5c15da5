"""Reading the server files of Claude Code, Cursor and VS Code as people save them."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from io import StringIO
from pathlib import Path
from typing import Any

from harness.core.errors import ConfigError
from harness.core.messages import Json
from harness.util.text import map_strings, well_formed

LARGEST_FILE = 1 << 20
KEYS = (
    "command",
    "args",
    "env",
    "env_file",
    "cwd",
    "unsandboxed",
    "url",
    "headers",
    "oauth",
    "type",
    "timeout",
    "tools",
    "disabled",
)
_OAUTH_KEYS = ("client_id", "client_secret", "callback_port")
_OTHER_SPELLINGS = {
    "envFile": "env_file",
    "serverUrl": "url",
    "httpUrl": "url",
    "includeTools": "tools",
    "clientId": "client_id",
    "clientSecret": "client_secret",
    "callbackPort": "callback_port",
}
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*[\]}}])")


def read_file(path: Path) -> dict[str, Json]:
    """The file's servers in the form of the config's table, variables not yet filled in.

    Keys that mean something only to another agent are left out.
    """
    document = read_json(path)
    if not isinstance(document, dict):
        raise ConfigError(f'{path} must hold an object with the key "mcpServers".')
    defaults = _input_defaults(document.get("inputs"))

    def with_defaults(text: str) -> str:
        for name, default in defaults.items():
            text = text.replace(f"${{input:{name}}}", f"${{input:{name}:-{default}}}")
        return text

    return {
        name: map_strings(_translate(fields), with_defaults)
        for name, fields in _servers(document, path).items()
    }


def read_env_file(path: Path) -> dict[str, str]:
    from dotenv import dotenv_values

    stream = StringIO(_read_text(path), newline=None)
    values = dotenv_values(stream=stream, interpolate=False)
    return {name: value for name, value in values.items() if value is not None}


def _read_text(path: Path) -> str:
    try:
        if not path.is_file():
            raise ConfigError(f"{path} does not exist, or is not a file.")
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > LARGEST_FILE:
        raise ConfigError(f"{path} is larger than 1 MB.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_json(path: Path) -> object:
    """JSON as editors allow it: with a BOM, comments and trailing commas."""
    text = _COMMENT.sub(
        _blank, _read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    )
    text = _LAST_COMMA.sub(_blank, text)
    try:
        return map_strings(json.loads(text.rstrip() or "{}"), well_formed)
    except ValueError as error:
        raise ConfigError(f"{path} is not valid JSON: {error}.") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply.") from None


def _blank(found: re.Match[str]) -> str:
    """Keeps a string. The rest becomes spaces, so that an error names the right place."""
    return found[1] or re.sub(r".", " ", found[0])


def _servers(document: Json, path: Path) -> Json:
    """VS Code's settings.json nests them under "mcp", and a plugin's file has them bare."""
    if isinstance(document.get("mcp"), dict) and "servers" in document["mcp"]:
        document = document["mcp"]
    for key in ("mcpServers", "servers"):
        if isinstance(document.get(key), dict):
            return dict(document[key])
    if all(map(_is_entry, document.values())):
        return document
    raise ConfigError(f'{path} must hold an object with the key "mcpServers".')


def _is_entry(value: object) -> bool:
    return isinstance(value, dict) and ("command" in value or "url" in value)


def _input_defaults(inputs: object) -> dict[str, str]:
    if not isinstance(inputs, list):
        return {}
    return {
        str(each["id"]): str(each["default"])
        for each in inputs
        if isinstance(each, dict) and {"id", "default"} <= each.keys()
    }


def _translate(fields: object) -> Json:
    if not isinstance(fields, dict):
        return {}
    entry = _known(fields, KEYS)
    if isinstance(entry.get("oauth"), dict):
        entry["oauth"] = _known(entry["oauth"], _OAUTH_KEYS)
    if fields.get("enabled") is False:
        entry["disabled"] = True
    # Most agents count milliseconds here and some seconds; nobody means under a second.
    with suppress(ValueError):  # `from_table` names a timeout that is no number
        timeout = float(str(entry.get("timeout")))
        entry["timeout"] = timeout / 1000 if timeout >= 1000 else timeout
    return entry


def _known(fields: Mapping[str, Any], keys: tuple[str, ...]) -> Json:
    renamed = {_OTHER_SPELLINGS.get(key, key): value for key, value in fields.items()}
    return {
        key: value
        for key, value in renamed.items()
        if key in keys and value is not None
    }
