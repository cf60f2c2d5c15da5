"""The first run: a key, or a local server that is already running."""

import json
from getpass import getpass
from http.client import HTTPException
from urllib.request import ProxyHandler, build_opener

from harness.cli.launch import Setup
from harness.config import load as config
from harness.config.providers import PROVIDERS, provider_at, same_endpoint
from harness.core.errors import ConfigError
from harness.util.text import visible

LOCAL = {"ollama": "Ollama", "llamacpp": "llama.cpp", "lmstudio": "LM Studio"}


def models_at(base_url: str) -> list[str]:
    try:
        with build_opener(ProxyHandler({})).open(
            base_url + "/models", timeout=0.5
        ) as response:
            return [str(row["id"]) for row in json.load(response)["data"]]
    except (OSError, HTTPException, ValueError, LookupError, TypeError):
        return []


def welcome(setup: Setup) -> config.Connection:
    provider = next(
        name
        for name, known in PROVIDERS.items()
        if known == provider_at(setup.connection.base_url)
    )
    title = "DeepSeek" if provider == "deepseek" else provider
    servers = LOCAL if provider == "deepseek" else {}
    offers = [
        (name, model)
        for name in servers
        for model in models_at(PROVIDERS[name].base_url)[:10]
    ]
    print(
        "Welcome to mini-harness. It needs a model. (`mini-harness demo` runs without one.)"
    )
    try:
        choice = _pick(offers) if offers else None
        choice = choice or {"provider": provider, "api_key": _key(title)}
    except EOFError:
        raise ConfigError(
            f"No key was given. Set {PROVIDERS[provider].key_variable}, or run this again."
        ) from None
    chosen, saved = PROVIDERS[choice["provider"]].base_url, config.read(setup.state)
    if saved.keys() & {"api_key", "provider", "base_url"} and not same_endpoint(
        config.endpoint(saved) or config.Connection.base_url, chosen
    ):
        print(
            "Using this for now. config.toml is set up for another server, and stays as it is.\n"
        )
    else:
        print(f"Saved in {config.save(setup.state, **choice)}\n")
    return config.Connection.of(
        vars(setup.connection)
        | {"model": setup.connection.model or None, "base_url": chosen}
        | choice
    )


def _pick(offers: list[tuple[str, str]]) -> dict[str, str] | None:
    for number, (name, model) in enumerate(offers, 1):
        print(visible(f"  {number}  {model}, on {LOCAL[name]}"))
    while answer := input(
        "Type a number to use that local model, or press Enter for a DeepSeek key: "
    ).strip():
        if answer.isdecimal() and 0 < int(answer) <= len(offers):
            name, model = offers[int(answer) - 1]
            return {"provider": name, "model": model}
    return None


def _key(title: str) -> str:
    while True:
        try:
            return config.key(getpass(f"{title} API key (hidden): "))
        except ValueError:
            print("That is not a key. Paste it again, or press Ctrl+C to leave.")
