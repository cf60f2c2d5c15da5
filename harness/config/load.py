"""The command line's configuration: flags over the environment over config.toml."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness.config.providers import PROVIDERS, provider_at, same_endpoint
from harness.config.settings import (
    Options,
    Settings,
    one_of,
    option,
    private_dir,
    text,
    validated,
    whole_number,
)
from harness.core.errors import ConfigError
from harness.util import atomic


def url(value: Any) -> str:
    try:
        parts = urlsplit(text(value))
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and text(value).isprintable()
        ):
            return text(value).rstrip("/").removesuffix("/chat/completions")
    except ValueError:
        pass
    raise ValueError("an http:// or https:// address")


def key(value: Any) -> str:
    if not re.fullmatch(r"[!-~]+", text(value)):
        raise ValueError("plain ASCII with no spaces")
    return text(value)


def temperature(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value <= 2:
        raise ValueError("a number from 0 to 2")
    return float(value)


def prices(value: Any) -> tuple[float, ...]:
    valid = isinstance(value, list | tuple) and all(
        type(n) in (int, float) and n >= 0 for n in value
    )
    if not valid or len(value) != 3:
        raise ValueError(
            "three numbers: dollars per million cached, other input and output tokens"
        )
    return tuple(value)


@dataclass(frozen=True)
class Connection(Options):
    """Which model to talk to, and how."""

    provider: str | None = option(None, one_of(*PROVIDERS))
    base_url: str = option(PROVIDERS["deepseek"].base_url, url)
    api_key: str | None = option(None, key)
    model: str = option("", text)
    effort: str | None = option(None, text)
    temperature: float | None = option(None, temperature)
    price: tuple[float, float, float] | None = option(None, prices)
    max_output_tokens: int | None = option(None, whole_number)

    @property
    def missing_key(self) -> str:
        """The variable to set, if this endpoint needs a key and has none."""
        known = provider_at(self.base_url)
        return known.key_variable if known and not self.api_key else ""


PARSERS = Settings.parsers() | Connection.parsers()


def read(state: Path) -> dict[str, Any]:
    path = state / "config.toml"
    if not path.exists():
        return {}
    import tomllib

    try:
        saved = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        named = {
            name.lower().replace("-", "_"): value
            for name, value in saved.items()
            if value != ""
        }
        return validated(named, PARSERS)
    except UnicodeDecodeError:
        raise ConfigError(
            f"{path} is not UTF-8. Save it as UTF-8, as TOML requires."
        ) from None
    except (OSError, tomllib.TOMLDecodeError, ConfigError) as error:
        raise ConfigError(f"{path}: {error}") from None


def save(state: Path, **values: str) -> Path:
    """Sets top-level keys in config.toml, and leaves the user's other lines and comments as they are."""
    import tomli_w

    path = private_dir(state) / "config.toml"
    old = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    replaced = re.compile(
        rf"(?im)^[ \t]*({'|'.join(values).replace('_', '[-_]')})[ \t]*=.*\n?"
    )
    atomic.write(
        str(path.resolve()),
        (tomli_w.dumps(values) + replaced.sub("", old)).encode(),
        mode=0o600,
    )
    return path


def load(
    state: Path, flags: Mapping[str, Any], environ: Mapping[str, str]
) -> tuple[Connection, Settings]:
    saved = read(state)
    variables = {
        name: environ.get(f"MINI_HARNESS_{name.upper()}") or None
        for name in ("base_url", "model")
    }
    layers = [saved, validated(variables, PARSERS), validated(flags, PARSERS)]
    named = [endpoint(layer) for layer in layers]
    base_url = next(filter(None, reversed(named)), Connection.base_url)
    if not same_endpoint(base_url, named[0] or Connection.base_url):
        # These describe the saved endpoint, so they do not follow the user to another.
        bound = (
            ("provider", "model", "price", "context_window", "effort", "temperature")
            if named[0] or "api_key" in saved
            else ()
        )
        for name in ("api_key", *bound):
            saved.pop(name, None)
    if (layers[1] | layers[2]).get("model", saved.get("model")) != saved.get(
        "model"
    ) and "model" in saved:
        saved.pop("price", None)
    merged = layers[0] | layers[1] | layers[2] | {"base_url": base_url}
    known = provider_at(base_url)
    keys = (
        environ.get(name, "").strip()
        for name in ("MINI_HARNESS_API_KEY", known and known.key_variable)
        if name
    )
    merged["api_key"] = next(filter(None, keys), saved.get("api_key"))
    connection = {
        name: merged.pop(name) for name in Connection.parsers() if name in merged
    }
    return Connection.of(connection), Settings.of(merged)


def endpoint(layer: Mapping[str, Any]) -> str | None:
    return layer.get("base_url") or (
        PROVIDERS[layer["provider"]].base_url if "provider" in layer else None
    )
