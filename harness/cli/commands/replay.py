"""`mini-harness replay [ID]`: judges a recorded session again."""

import asyncio
from argparse import Namespace

from harness.features.replay.session import replay_session
from harness.util.text import count, visible

REPLACEABLE = ("mode", "scope", "network", "max_steps", "allow", "deny")


def run(args: Namespace) -> int:
    options = {name: getattr(args, name) for name in REPLACEABLE}
    session = args.text or args.resume
    result = asyncio.run(replay_session(session, workspace=args.workspace, **options))
    tally = f"{count(result.steps, 'step')} and {count(result.decisions, 'decision')}"
    if result.same:
        print(f"The same: {tally}.")
        return 0
    print(visible(f"Diverged after {tally}. {result.divergence}"))
    return 1
