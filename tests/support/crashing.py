"""A real agent in a process of its own, to be killed."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

PROGRAM = """
import asyncio, json, sys
from harness import Agent, ScriptedClient

async def main():
    steps, options = json.load(sys.stdin)
    script = [[tuple(call) for call in step] for step in steps]
    agent = Agent(ScriptedClient(script), mode="auto", origin="cli", **options)
    async for event in agent.run("go"):
        print(json.dumps(event), flush=True)

asyncio.run(main())
"""


def start(steps, **options):
    """The process prints each event as a line of JSON."""
    child = subprocess.Popen(
        [sys.executable, "-c", PROGRAM], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    with child.stdin:
        child.stdin.write(json.dumps([steps, options]).encode())
    return child


def kill_tree(child):
    """Kills it and all its descendants at once, as a power cut or a container's end does."""
    listing = subprocess.run(
        ["ps", "-ax", "-o", "pid=,ppid="], capture_output=True, text=True, check=True
    )
    pairs = [tuple(map(int, row.split())) for row in listing.stdout.splitlines()]
    tree = [child.pid]
    for parent in tree:
        tree += [pid for pid, above in pairs if above == parent]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in tree:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
    child.wait()
