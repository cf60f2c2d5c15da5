"""`mini-harness doctor`: tries each thing that a session needs, and says what to fix."""

import asyncio
from argparse import Namespace

from harness.cli.launch import setup_from
from harness.features.doctor import findings
from harness.features.setup import Setup
from harness.util.text import visible


def run(args: Namespace) -> int:
    return asyncio.run(_report(setup_from(args)))


async def _report(setup: Setup) -> int:
    failed = False
    async for finding in findings(setup):
        line = f"{finding.verdict:<5}{finding.subject:<12}{finding.text}"
        print(visible(line), flush=True)
        failed |= finding.verdict == "FAIL"
    return int(failed)
