"""`mini-harness [PROMPT]` and `-p`: the conversation, or one turn of it."""

import asyncio
import json
import time
from argparse import Namespace
from collections.abc import AsyncGenerator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.cli.launch import is_interactive, setup_from, with_key
from harness.core.errors import ConfigError
from harness.features.setup import Setup
from harness.util.workspace import typed_path

if TYPE_CHECKING:
    from harness.agent import Agent
    from harness.core.events import Event

NO_PROMPT = (
    'There is no prompt. Give one, as in: mini-harness -p "explain this project"'
)


def run(args: Namespace) -> int:
    setup = with_key(setup_from(args), args)
    images = tuple(typed_path(path).absolute() for path in args.image or ())
    if not is_interactive(args):
        return _one_turn(setup, args, images)
    if args.output_schema:
        raise ConfigError("--output-schema goes with -p.")
    from harness.cli.repl.app import Repl

    return asyncio.run(Repl(replace(setup, images=images)).run(args.text))


def _one_turn(setup: Setup, args: Namespace, images: tuple[Path, ...]) -> int:
    from harness.cli.headless import headless
    from harness.cli.piped import read_piped

    schema = _read_schema(Path(args.output_schema)) if args.output_schema else None
    seconds, began = setup.settings.max_seconds, time.monotonic()
    piped = read_piped(seconds)
    if not (args.text or piped or setup.resume):
        raise ConfigError(NO_PROMPT)
    agent = setup.agent()
    waited = time.monotonic() - began
    if seconds and waited > 1:  # the wait for input counts towards the limit
        agent.configure(max_seconds=max(round(seconds - waited, 1), 0.1))

    async def prepare(agent: "Agent") -> AsyncGenerator["Event", None]:
        text = await agent.expand(args.text) if args.text.startswith("/") else None
        prompt = "\n\n".join(filter(None, [text or args.text, piped])) or None
        return agent.run(prompt, images=images, output=schema)

    return asyncio.run(
        headless(agent, prepare, args.json, structured=schema is not None)
    )


def _read_schema(path: Path) -> dict[str, Any]:
    try:
        schema = json.loads(typed_path(path).read_bytes())
    except OSError as error:
        raise ConfigError(
            f"The output schema {path} cannot be read: {error.strerror}."
        ) from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"The output schema {path} is not JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise ConfigError(f"The output schema {path} must be a JSON object.")
    return schema
