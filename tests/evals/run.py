"""Runs the tasks against the endpoint that mini-harness is set up for: python -m tests.evals.run"""

import argparse
import asyncio
import json
import os
import tempfile
from pathlib import Path

from harness import Agent
from harness.config import load as config
from harness.config.settings import default_state_dir
from harness.llm.client import connect
from tests.evals.tasks import TASKS
from tests.support.helpers import put

SAVED = Path(__file__).with_name("saved.json")


async def attempt(task, client, **options):
    """One try in a fresh folder: its figures, and its conversation."""
    with tempfile.TemporaryDirectory() as scratch:
        put(workspace := Path(scratch), task.files)
        limits = {"max_steps": 10, "max_seconds": 300, "check": task.check}
        async with Agent(
            client, mode="auto", workspace=workspace, **limits, **options
        ) as agent:
            summary = [event async for event in agent.run(task.prompt)][-1]
        last = agent.messages[-1]
        figures = {
            "passes": int(
                task.passes(
                    workspace, last["content"] if last["role"] == "assistant" else ""
                )
            ),
            "steps": summary["steps"],
            "tokens": summary["usage"]["input"] + summary["usage"]["output"],
            "seconds": round(summary["duration_ms"] / 1000),
        }
        return figures | {"tries": 1}, agent.messages


def add(rows):
    return {name: sum(row[name] for row in rows) for name in rows[0]}


def cells(row):
    if not row:
        return ""
    steps, tokens, seconds = (
        row[name] / row["tries"] for name in ("steps", "tokens", "seconds")
    )
    return f"{row['passes']:>3}/{row['tries']:<3}{steps:>6.1f}{tokens:>8.0f}{seconds:>6.0f}s"


async def main(args):
    client = connect(config.load(default_state_dir(), {}, os.environ)[0])
    saved = (
        json.loads(SAVED.read_text())
        if SAVED.exists()
        else {"model": "none", "tasks": {}}
    )
    print(
        f"{'':<22}{'this run':<32}saved run ({saved['model']})\n{'':<22}"
        + " passes steps  tokens   time    " * 2
    )
    results = {}
    for task in (task for task in TASKS if not args.only or task.name in args.only):
        rows = []
        for number in range(args.tries):
            figures, messages = await attempt(task, client)
            rows.append(figures)
            if args.transcripts:
                put(
                    args.transcripts,
                    {
                        f"{task.name}-{number}-{figures['passes']}.json": json.dumps(
                            messages, indent=1
                        )
                    },
                )
        results[task.name] = add(rows)
        print(
            f"{task.name:<22}{cells(results[task.name]):<32}{cells(saved['tasks'].get(task.name))}",
            flush=True,
        )
    earlier = [row for name, row in saved["tasks"].items() if name in results]
    print(
        f"{'all':<22}{cells(add(list(results.values()))):<32}{cells(earlier and add(earlier))}"
    )
    if args.save:
        SAVED.write_text(
            json.dumps({"model": client.model, "tasks": results}, indent=1) + "\n"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=[task.name for task in TASKS])
    parser.add_argument(
        "--transcripts", type=Path, help="a folder to write each conversation to"
    )
    parser.add_argument("--save", action="store_true", help="make this the saved run")
    asyncio.run(main(parser.parse_args()))
