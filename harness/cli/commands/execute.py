"""`mini-harness execute PLAN`: carries out a plan that the user approved."""

import sys
from argparse import Namespace

from harness.cli.launch import one_turn, setup_from, with_key
from harness.features import plan as plans
from harness.util.text import visible
from harness.util.workspace import typed_path


def run(args: Namespace) -> int:
    setup = setup_from(args)
    path = typed_path(args.text)
    if not path.exists():
        path = setup.workspace / path
    plan = plans.load(path, setup.workspace, setup.state)
    plans.require_approval(plan)
    print(visible(plans.terms(plan)), file=sys.stderr)
    return one_turn(
        with_key(setup, args), args, lambda agent: plans.execute(agent, plan)
    )
