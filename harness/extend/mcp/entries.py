"""Which servers there are, from the config's table or another agent's JSON file.

Nothing here imports the SDK.
"""

import json
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness.core.errors import ConfigError
from harness.extend.mcp.files import KEYS, read_env_file, read_file
from harness.extend.mcp.variables import Variables
from harness.util.text import first_few, suggest

__all__ = ["OAuthClient", "ServerEntry", "from_table", "read_file"]

DEFAULT_TIMEOUT = 300.0

_TYPES = ("stdio", "local", "http", "streamablehttp", "sse")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True)
class OAuthClient:
    """A client registered by hand, for a service where clients cannot register themselves."""

    client_id: str
    client_secret: str = field(default="", repr=False)
    callback_port: int = 0


@dataclass(frozen=True)
class ServerEntry:
    """One server, with its variables filled in. It has a `command`, a `url` or a `problem`."""

    name: str
    command: str = ""
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str = ""
    unsandboxed: bool = False
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    oauth: OAuthClient | None = None
    sse: bool = False  # the transport that came before streamable HTTP
    timeout: float = DEFAULT_TIMEOUT  # the seconds that a call may stay silent
    tools: tuple[str, ...] = ("*",)  # names or globs of the tools to offer
    problem: str = ""  # why it cannot be used

    @property
    def has_credentials(self) -> bool:
        """Whether it authenticates by itself, and so not with OAuth."""
        names = [name.lower() for name in self.headers]
        return "authorization" in names or "@" in urlsplit(self.url).netloc


def from_table(
    table: Mapping[str, Any], environ: Mapping[str, str], workspace: Path
) -> tuple[list[ServerEntry], list[str]]:
    """The entries and the notices about them. A bad entry costs only itself."""
    if not isinstance(table, Mapping):
        raise ConfigError("mcp_servers must be a table with an entry for each server.")
    entries: list[ServerEntry] = []
    notices: list[str] = []
    for name, fields in table.items():
        try:
            reader = _Reader(fields, Variables(environ, workspace), workspace)
            if reader.flag("disabled"):
                continue
            notices += [
                f"MCP server {name} has the unknown key {key}.{suggest(key, KEYS)}"
                for key in map(str, fields)
                if key not in KEYS
            ]
            entries.append(reader.entry(name))
        except ConfigError as error:
            entries.append(ServerEntry(name, problem=str(error)))
            notices.append(f"MCP server {name} is not used: {error}")
    return entries, notices


class _Reader:
    """Checks one entry. Its errors never quote a value, which may be a secret."""

    def __init__(self, fields: object, variables: Variables, workspace: Path) -> None:
        if not isinstance(fields, Mapping):
            raise ConfigError("its entry must be a table with a command or a url.")
        self._fields: Mapping[str, Any] = fields
        self._variables = variables
        self._workspace = workspace

    def entry(self, name: str) -> ServerEntry:
        kind = re.sub(r"[-_]", "", self._text("type").lower())
        if kind and kind not in _TYPES:
            raise ConfigError("its type must be stdio, http or sse.")
        if bool(self._fields.get("command")) == bool(self._fields.get("url")):
            raise ConfigError("it needs either a command or a url.")
        entry = ServerEntry(
            name,
            timeout=self._timeout(),
            tools=tuple(self._texts("tools", ["*"])),
            sse=kind == "sse",
        )
        if self._fields.get("url"):
            return self._remote(entry)
        return self._local(entry)

    def flag(self, key: str) -> bool:
        value = self._fields.get(key, False)
        if not isinstance(value, bool):
            raise ConfigError(f"{key} must be true or false.")
        return value

    def _local(self, entry: ServerEntry) -> ServerEntry:
        expand = self._variables.expand_path
        command, *args = map(expand, self._command_line())
        env = self._pairs("env")
        cwd = expand(self._text("cwd"))
        env_file = expand(self._text("env_file"))
        self._require_variables()
        if env_file:
            env = read_env_file(self._workspace / env_file) | env
        if not command:
            raise ConfigError("its command is empty.")
        if "\0" in "".join([command, *args, cwd, *env, *env.values()]):
            raise ConfigError("its command, args or env hold a NUL character.")
        if any(not name or "=" in name for name in env):
            raise ConfigError("a name in env is empty or holds an equals sign.")
        return replace(
            entry,
            command=command,
            args=tuple(args),
            env=env,
            cwd=cwd,
            unsandboxed=self.flag("unsandboxed"),
        )

    def _command_line(self) -> list[str]:
        """Cursor allows the whole line in `command`; a real path may hold spaces too."""
        command = self._text("command")
        args = self._texts("args", [])
        if args or os.path.isfile(
            self._workspace / self._variables.expand_path(command)
        ):
            return [command, *args]
        try:
            return shlex.split(command) or [""]
        except ValueError:
            raise ConfigError("its command has a quote that is not closed.") from None

    def _remote(self, entry: ServerEntry) -> ServerEntry:
        url = self._variables.expand(self._text("url")).strip()
        headers = {key: text.strip() for key, text in self._pairs("headers").items()}
        oauth = self._oauth()
        self._require_variables()
        if not _is_web_address(url):
            raise ConfigError("its url must be an http:// or https:// address.")
        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise ConfigError("a name in headers is not a valid header name.")
            if not (value.isascii() and value.isprintable()):
                raise ConfigError(f"the header {name} must be one line of ASCII.")
        return replace(entry, url=url, headers=headers, oauth=oauth)

    def _oauth(self) -> OAuthClient | None:
        fields = self._pairs("oauth")
        if not fields.get("client_id"):
            return None
        port = fields.get("callback_port", "0")
        if not re.fullmatch(r"[0-9]{1,5}", port) or int(port) > 65535:
            raise ConfigError("oauth.callback_port must be a port number.")
        secret = fields.get("client_secret", "")
        return OAuthClient(fields["client_id"], secret, int(port))

    def _require_variables(self) -> None:
        unset = list(dict.fromkeys(self._variables.unset))
        if len(unset) == 1:
            raise ConfigError(f"the variable {unset[0]} is not set.")
        if unset:
            raise ConfigError(f"the variables {first_few(unset)} are not set.")

    def _timeout(self) -> float:
        value = self._fields.get("timeout", DEFAULT_TIMEOUT)
        if type(value) not in (int, float) or not 0 < value < 10**9:
            raise ConfigError("timeout must be a positive number of seconds.")
        return float(value)

    def _text(self, key: str) -> str:
        value = self._fields.get(key, "")
        if not isinstance(value, str | Path):
            raise ConfigError(f"{key} must be a string.")
        return str(value)

    def _texts(self, key: str, default: list[str]) -> list[str]:
        values = self._fields.get(key, default)
        if not isinstance(values, list | tuple):
            raise ConfigError(f"{key} must be a list of strings.")
        return [_as_text(value, f"each item of {key}") for value in values]

    def _pairs(self, key: str) -> dict[str, str]:
        values = self._fields.get(key, {})
        if not isinstance(values, Mapping):
            raise ConfigError(f"{key} must be a table of names and values.")
        return {
            str(name): self._variables.expand(_as_text(value, f"{key}.{name}"))
            for name, value in values.items()
            if value is not None
        }


def _as_text(value: object, what: str) -> str:
    """People leave the quotes off a port or a `true`."""
    if isinstance(value, str | Path):
        return str(value)
    if isinstance(value, int | float):
        return json.dumps(value)
    raise ConfigError(f"{what} must be a string.")


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return (
            parts.scheme in ("http", "https")
            and bool(parts.hostname)
            and parts.port != 0
        )
    except ValueError:
        return False
