"""`mini-harness acp`: serves an editor on stdin and stdout. `acp setup` asks for a key."""

import asyncio
import os
import sys
from argparse import Namespace
from typing import BinaryIO

from harness.cli.launch import flags_of, setup_from, with_key
from harness.config.load import PARSERS
from harness.config.settings import default_state_dir, validated
from harness.core.errors import ConfigError

# What these would say, the editor says for each session or prompt.
NOT_FOR_EDITORS = {
    "latest": "-c",
    "resume": "--resume",
    "workspace": "--workspace",
    "image": "--image",
    "output_schema": "--output-schema",
}


def run(args: Namespace) -> int:
    for name, flag in NOT_FOR_EDITORS.items():
        if getattr(args, name):
            raise ConfigError(f"{flag} does not go with acp: the editor decides that.")
    if args.text == "setup":
        return _set_up(args)
    if args.text:
        raise ConfigError(f"acp takes no word but setup, not {args.text!r}.")
    flags = flags_of(args)
    validated(flags, PARSERS)
    if os.isatty(0):
        print("Waiting for an editor on stdin. Ctrl+C leaves.", file=sys.stderr)
    incoming, outgoing = take_standard_streams()
    from harness.acp.serve import serve

    asyncio.run(serve(incoming, outgoing, default_state_dir(), flags))
    return 0


def take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Keeps them for the protocol. Any other code then reads nothing, and prints to stderr."""
    incoming, outgoing = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    # They stay open until the process ends, as a thread may still be waiting on one.
    return open(incoming, "rb", closefd=False), open(outgoing, "wb", closefd=False)


def _set_up(args: Namespace) -> int:
    with_key(setup_from(args), args)
    if variable := setup_from(args).connection.missing_key:
        raise ConfigError(
            f"An editor cannot use a choice that is not saved. Set {variable} in the "
            "editor's entry for mini-harness, or change config.toml."
        )
    print("mini-harness has a model. You can go back to the editor.")
    return 0
