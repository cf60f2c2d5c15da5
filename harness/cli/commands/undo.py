"""`mini-harness undo [N]`: takes back this workspace's last turns."""

import asyncio
import sys
from argparse import Namespace

from harness.cli.launch import path_from, setup_from
from harness.cli.render.screen import Screen
from harness.cli.render.trace import report_undo
from harness.core.changes import UndoResult
from harness.core.errors import ConfigError
from harness.features import take_back
from harness.features.controls import undo_headline


def run(args: Namespace) -> int:
    setup = setup_from(args)
    keep = [path_from(path, setup) for path in args.keep or ()]
    report(
        asyncio.run(take_back.undo(setup, turns_in(args), keep, args.files_only)),
        "Undid",
    )
    return 0


def turns_in(args: Namespace) -> int:
    if args.text and not (args.text.isdecimal() and int(args.text)):
        raise ConfigError(
            f"{args.command} takes a number of turns, not {args.text!r}. "
            "If this is a prompt, put it in quotes."
        )
    return int(args.text or 1)


def report(result: UndoResult, verb: str) -> None:
    report_undo(Screen.of(sys.stdout), result, undo_headline(result, verb))
