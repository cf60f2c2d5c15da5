"""One turn with nobody to ask: the reply or the events on stdout, progress on stderr."""

import asyncio
import json
import signal
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from harness.agent import Agent
from harness.cli.status import EXIT, Start
from harness.core.errors import BudgetSpent
from harness.core.events import Event, Summary
from harness.util.text import visible

Events = AsyncGenerator[Event, None]
Prepare = Callable[[Agent], Awaitable[Events]]
ANSWERED = ("done", "needs_approval", "check_failed")


async def headless(
    agent: Agent,
    prepare: Prepare,
    as_json: bool,
    *,
    structured: bool = False,
    lasting: bool = True,
) -> int:
    """`structured` prints the final reply's JSON value alone. A `lasting` session can be resumed."""
    loading = asyncio.create_task(agent.warm_up())
    async with agent:
        try:
            await agent.sandbox()  # a back end that was asked for must work
            events = await _prepared(agent, prepare)
            if events is None:
                return EXIT["interrupted"]
            summary = await _follow(events, _print_json if as_json else _tracer())
        finally:
            loading.cancel()
            await asyncio.wait([loading])
    if not as_json:
        _print_answer(summary, structured)
    if lasting and summary["status"] in ("budget", "interrupted"):
        hint = f"To go on, use the same options with: -p --resume {agent.session}"
        print(hint, file=sys.stderr)
    return EXIT[summary["status"]]


def at_once(start: Start) -> Prepare:
    async def prepare(agent: Agent) -> Events:
        return start(agent)

    return prepare


async def _prepared(agent: Agent, prepare: Prepare) -> Events | None:
    """The turn, or None after a signal. From here on, signals stop it."""
    preparing = asyncio.ensure_future(prepare(agent))

    def stop() -> None:
        preparing.cancel()
        agent.interrupt()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    seconds = agent.settings.max_seconds
    await asyncio.wait([preparing], timeout=seconds)
    if preparing.cancel():
        await asyncio.wait([preparing])
        raise BudgetSpent(f"Stopped at the limit of {seconds:g} seconds", "max_seconds")
    return None if preparing.cancelled() else preparing.result()


async def _follow(events: Events, show: Callable[[Event], None]) -> Summary:
    async with aclosing(events):
        async for event in events:
            show(event)
    assert event["type"] == "summary"
    return event


def _print_json(event: Event) -> None:
    print(json.dumps(event), flush=True)


def _tracer() -> Callable[[Event], None]:
    from harness.cli.render.screen import Screen
    from harness.cli.render.trace import Trace

    return Trace(Screen.of(sys.stderr)).show


def _print_answer(summary: Summary, structured: bool) -> None:
    if structured:
        if summary["status"] in ("done", "needs_approval"):
            print(json.dumps(summary["output"]), flush=True)
        return
    answer = summary["text"].strip("\n")
    if answer.strip() and summary["status"] in ANSWERED:
        print(visible(answer) if sys.stdout.isatty() else answer, flush=True)
