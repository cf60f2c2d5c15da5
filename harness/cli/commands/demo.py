"""`mini-harness demo`: a scripted model fixes a test in a temporary project."""

import asyncio
import sys
from argparse import Namespace

from harness.cli.launch import is_interactive, setup_from
from harness.config.connection import Connection
from harness.config.settings import Settings
from harness.core.approval import ApprovalRequest
from harness.features import demo
from harness.features.setup import Setup

WORD_SECONDS = 0.03


def run(args: Namespace) -> int:
    settings = Settings.of(
        {
            "mode": "auto" if args.mode == "auto" else "yn",
            "sandbox": setup_from(args).settings.sandbox,
            "check": demo.TESTS,
        }
    )
    print(demo.LABEL, file=sys.stderr)
    with demo.stage() as (workspace, state):
        setup = Setup(state, workspace, Connection(model="scripted"), settings)
        if is_interactive(args):
            from harness.cli.repl.app import Repl

            repl = Repl(setup, demo.model(WORD_SECONDS))
            return asyncio.run(repl.run(demo.TASK, once=demo.start))
        from harness.cli.headless import at_once, headless

        agent = setup.agent(demo.model(0))
        agent.approve = _yes
        return asyncio.run(
            headless(agent, at_once(demo.start), args.json, lasting=False)
        )


async def _yes(request: ApprovalRequest) -> bool:
    return True
