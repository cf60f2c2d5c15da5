"""One turn with nobody to ask: the reply or the events on stdout, progress on stderr."""

import asyncio
import json
import signal
import sys
from contextlib import aclosing

from harness.cli.launch import EXIT, Setup, Start
from harness.llm.base import Client
from harness.loop.gate import ApprovalRequest
from harness.util.text import visible

HINT = "Something needed approval, and nobody could be asked. Use --mode auto, or add an `allow` rule to config.toml."


async def _yes(request: ApprovalRequest) -> bool:
    return True


async def headless(
    setup: Setup,
    start: Start,
    as_json: bool,
    client: Client | None = None,
    unasked: bool = False,
) -> int:
    async with setup.agent(client) as agent:
        agent.runtime.gate.approve = _yes if unasked else None
        if setup.settings.sandbox != "auto":
            await (
                agent.runtime.bench.runner.choose()
            )  # a back end that was asked for must work
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, agent.interrupt)
        trace = None
        if not as_json:
            from harness.cli.render.screen import Screen
            from harness.cli.render.trace import Trace

            trace = Trace(Screen.of(sys.stderr))
        status, answer, parts, step = "error", "", "", list[str]()
        async with aclosing(start(agent)) as events:
            async for event in events:
                if trace:
                    trace.show(event)
                else:
                    print(json.dumps(event), flush=True)
                if event["type"] == "text_delta":
                    step.append(event["text"])
                elif event["type"] == "step_end":
                    # A reply that the token limit cut is whole only with the steps that continue it.
                    answer, step = parts + "".join(step), []
                    parts = answer if event["cut"] else ""
                elif event["type"] in ("retry", "tool_call"):
                    step = []
                    if event["type"] == "tool_call":
                        answer = parts = ""
                elif event["type"] == "summary":
                    status = event["status"]
    if (
        trace
        and answer.strip()
        and status in ("done", "needs_approval", "check_failed")
    ):
        print(
            (visible(answer) if sys.stdout.isatty() else answer).strip("\n"), flush=True
        )
    if status == "needs_approval":
        print(HINT, file=sys.stderr)
    elif status in ("budget", "interrupted") and not client:
        print(
            f"To go on, use the same options with: -p --resume {agent.session}",
            file=sys.stderr,
        )
    return EXIT[status]
