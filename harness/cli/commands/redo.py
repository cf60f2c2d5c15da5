"""`mini-harness redo [N]`: puts back what was last undone in this workspace."""

import asyncio
from argparse import Namespace

from harness.cli.commands.undo import report, turns_in
from harness.cli.launch import setup_from
from harness.features import take_back


def run(args: Namespace) -> int:
    report(asyncio.run(take_back.redo(setup_from(args), turns_in(args))), "Redid")
    return 0
