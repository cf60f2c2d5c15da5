"""`mini-harness plan TASK`: a turn that only reads, and saves a plan."""

from argparse import Namespace

from harness.cli.launch import is_interactive, one_turn, setup_from, with_key
from harness.cli.piped import read_piped
from harness.features.plan import draft


def run(args: Namespace) -> int:
    setup = with_key(setup_from(args), args)
    piped = "" if is_interactive(args) else read_piped(setup.settings.max_seconds)
    task = "\n\n".join(filter(None, [args.text, piped]))
    return one_turn(setup, args, lambda agent: draft(agent, task))
