"""One reply's calls: which run together, and the events and records of each."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace

from harness.core.errors import BudgetSpent, SessionError
from harness.core.events import StepFigures, ToolCall, ToolResult, notice
from harness.core.messages import Call
from harness.loop.budget import Budget
from harness.loop.channel import Channel
from harness.loop.hooks import HookPoints
from harness.loop.seams import Executor, Work
from harness.session.conversation import NOT_RUN
from harness.session.records import Answered, Replied
from harness.session.session import Recorder
from harness.tools.base import Outcome, Tool
from harness.tools.toolbox import find_tool
from harness.util.text import suggest

INTERRUPTED = (
    "Interrupted before it finished. It may have done part of its work; "
    "look before you repeat it."
)
REPEATED = (
    "\n[You have made this same call, with this same result, several times in a row. "
    "Do something else, or give your answer.]"
)
WARN_AT = 3
STOP_AT = 5


@dataclass
class _Slot:
    """One call on its way."""

    call: Call
    tool: Tool | None
    announced: bool = False
    work: Work | None = None
    started: float | None = None
    duration_ms: int = 0
    outcome: Outcome | None = None
    reported: bool = False

    @property
    def only_reads(self) -> bool:
        return self.tool is not None and self.tool.risk == "read"


class Dispatcher:
    def __init__(
        self, session: Recorder, executor: Executor, hooks: HookPoints, channel: Channel
    ) -> None:
        self._session = session
        self._executor = executor
        self._hooks = hooks
        self._channel = channel
        self._last_exchange: object = None
        self._repeats = 0

    async def dispatch(
        self, replied: Replied, tools: Mapping[str, Tool], budget: Budget
    ) -> None:
        slots = [_slot(call, tools) for call in replied.reply.calls]
        figures = budget.figures(replied)
        try:
            for group in _groups(slots):
                for slot in group:
                    await self._channel.emit(_announce(slot, figures))
                    await self._admit(slot, list(tools))
                await self._run_together([slot for slot in group if slot.work])
                for slot in group:
                    await self._conclude(slot, figures)
        except BaseException:
            self._abandon(slots, figures)
            raise
        if self._repeats >= STOP_AT:
            raise BudgetSpent(
                f"Stopped: the model made the same call {STOP_AT} times in a row, "
                "with the same result"
            )

    async def _admit(self, slot: _Slot, names: list[str]) -> None:
        admitted = await self._judge(slot, names)
        if isinstance(admitted, Work):
            slot.work = admitted
        else:
            self._record(slot, admitted)

    async def _judge(self, slot: _Slot, names: list[str]) -> Work | Outcome:
        call = slot.call
        if slot.tool is None:
            missing = f"There is no tool {call.name!r}.{suggest(call.name, names)}"
            return Outcome(
                f"{missing} The tools are: {', '.join(names)}.", "invalid_args"
            )
        if call.fault:
            return Outcome(call.fault, "invalid_args")
        verdict = await self._hooks.before(call)
        if verdict.block:
            return Outcome(f"A hook blocked this call: {verdict.block}", "denied")
        if verdict.params is not None:
            slot.call = replace(call, params=verdict.params)
        return await self._executor.admit(slot.tool, slot.call, verdict.permission)

    async def _run_together(self, slots: list[_Slot]) -> None:
        self._channel.check()
        if len(slots) == 1:
            await self._run(slots[0])
            return
        try:
            async with asyncio.TaskGroup() as group:
                for slot in slots:
                    group.create_task(self._run(slot))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        self._channel.check()  # a task group passes over a task that was cancelled

    async def _run(self, slot: _Slot) -> None:
        assert slot.work
        slot.started = time.monotonic()
        self._record(slot, await slot.work.run())

    async def _conclude(self, slot: _Slot, figures: StepFigures) -> None:
        outcome = slot.outcome
        if outcome is None:
            raise asyncio.CancelledError  # as the tool itself was
        await self._channel.emit(_report(slot, figures))
        if outcome.alert:
            await self._channel.emit(notice(outcome.alert))
        if slot.work:
            await self._hooks.after(slot.call, outcome)

    def _record(self, slot: _Slot, outcome: Outcome) -> None:
        call = slot.call
        if self._count_repeats(call, outcome) >= WARN_AT:
            outcome = replace(outcome, output=outcome.output + REPEATED)
        slot.outcome = outcome
        command = ""
        if slot.started is not None:
            slot.duration_ms = round((time.monotonic() - slot.started) * 1000)
            command = str(call.params.get("command", "")) if call.name == "bash" else ""
        self._session.append(
            Answered(
                call.id,
                outcome.output,
                outcome.error,
                outcome.images,
                outcome.seen,
                command,
                outcome.brief,
                outcome.waiting,
            )
        )

    def _count_repeats(self, call: Call, outcome: Outcome) -> int:
        """How often in a row this call has had this result. Waiting for a job does not count."""
        exchange = (call.name, call.params, outcome.output)
        counts = not outcome.waiting and outcome.error != "interrupted"
        again = counts and exchange == self._last_exchange
        self._repeats = self._repeats + 1 if again else 1
        self._last_exchange = exchange
        return self._repeats

    def _abandon(self, slots: list[_Slot], figures: StepFigures) -> None:
        """Answers the cut call and those behind it. It cannot wait: the turn is being stopped."""
        for slot in slots:
            if slot.outcome is None:
                # The history answers a call that has no record.
                with suppress(SessionError):
                    self._record(slot, _cut_short(slot))
            if not slot.announced:
                self._channel.post(_announce(slot, figures))
            if not slot.reported:
                self._channel.post(_report(slot, figures))


def _slot(call: Call, tools: Mapping[str, Tool]) -> _Slot:
    tool = find_tool(call.name, tools)
    if tool:
        call = replace(call, name=tool.name, params=tool.normalise(call.params))
    return _Slot(call, tool)


def _groups(slots: list[_Slot]) -> list[list[_Slot]]:
    """Neighbouring read-only calls go together; every other call is alone."""
    groups: list[list[_Slot]] = []
    for slot in slots:
        if groups and slot.only_reads and groups[-1][-1].only_reads:
            groups[-1].append(slot)
        else:
            groups.append([slot])
    return groups


def _cut_short(slot: _Slot) -> Outcome:
    if not slot.work or slot.started is None:
        return Outcome(NOT_RUN, "interrupted", brief="not run")
    printed = slot.work.so_far()
    output = f"{printed}\n{INTERRUPTED}".lstrip()
    return Outcome(output, "interrupted", brief="stopped", printed=printed)


def _announce(slot: _Slot, figures: StepFigures) -> ToolCall:
    slot.announced = True
    return {
        "type": "tool_call",
        "id": slot.call.id,
        "tool": slot.call.name,
        "params": deepcopy(slot.call.params),  # the consumer's own copy
        **figures,
    }


def _complaint(outcome: Outcome) -> str:
    if outcome.exit_status:
        return f"exit status {outcome.exit_status}"
    return outcome.output.partition("\n")[0] if outcome.error else ""


def _report(slot: _Slot, figures: StepFigures) -> ToolResult:
    outcome = slot.outcome
    assert outcome
    slot.reported = True
    return {
        "type": "tool_result",
        "id": slot.call.id,
        "tool": slot.call.name,
        "step": figures["step"],
        "success": outcome.error is None,
        "error": outcome.error,
        "output": outcome.output,
        "brief": outcome.brief or _complaint(outcome),
        "diff": outcome.diff,
        "printed": outcome.printed,
        "exit_status": outcome.exit_status,
        "duration_ms": slot.duration_ms,
    }
