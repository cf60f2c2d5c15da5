"""The ReAct loop: ask the model, run its calls, and go on until the harness agrees that it is done."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress

from harness.core.errors import BudgetSpent, HarnessError, ModelError, SessionError
from harness.core.events import FileStat, Status, notice
from harness.llm.calls import new_id
from harness.llm.entries import Reply
from harness.loop import check
from harness.loop.budget import Budget
from harness.loop.channel import Channel
from harness.loop.deltas import MaskedDeltas
from harness.loop.dispatch import STOP_AT, Dispatcher
from harness.loop.nudges import CUT, nudge_for
from harness.loop.runtime import Runtime
from harness.session import diffs
from harness.session.history import Turn
from harness.util.text import whole
from harness.util.threads import to_the_end


class Loop:
    """One run of a turn. All that it must remember goes to the journal, so it can stop at any await."""

    def __init__(self, runtime: Runtime, channel: Channel) -> None:
        self._runtime, self._channel, self._emit = runtime, channel, channel.emit
        self._session = runtime.bench.session
        self._budget = Budget(runtime.settings)
        self._dispatcher = Dispatcher(runtime, channel)
        self._nudged: Counter[str] = Counter()
        self._turn: Turn | None = None

    async def run(self, begin: Callable[[], Awaitable[None]]) -> None:
        """Ends with a summary, however it ends. `begin` records the prompt."""
        post, seconds = self._channel.post, self._runtime.settings.max_seconds
        status: Status
        try:
            await begin()
            self._turn = self._session.history.turns[-1]
            self._budget.count_from(self._session.history.usages)
            while self._session.notices:
                await self._emit(notice(self._session.notices.pop(0)))
            try:
                async with asyncio.timeout(seconds):
                    status = await self._work()
            except TimeoutError:
                raise BudgetSpent(
                    f"Stopped at the limit of {seconds:g} seconds (max_seconds)."
                ) from None
        except asyncio.CancelledError:
            status = "interrupted"
            post(
                {
                    "type": "interrupted",
                    "step": self._budget.steps,
                    "message": "Interrupted.",
                }
            )
        except (HarnessError, OSError) as error:
            status = "budget" if isinstance(error, BudgetSpent) else "error"
            post(
                {
                    "type": "error",
                    "message": self._runtime.bench.secrets.mask(str(error)),
                }
            )
        self._channel.ending = True
        await self._close(status)

    async def _work(self) -> Status:
        session, steering, failures = self._session, self._runtime.steering, 0
        self._runtime.gate.unasked = False
        check.refuse_walled(self._runtime)
        while True:
            self._channel.check()
            while steering:
                session.record("steer", text=steering.popleft())
            if session.history.awaits_reply:
                await self._step()
                continue
            if (
                self._turn
                and self._turn.brief.get("planning")
                and not self._turn.changes
            ):
                session.record("note", text="No plan is saved yet. Call write_plan.")
                if (failures := failures + 1) > 1:
                    raise ModelError(
                        "The model wrote no plan. Continue to try again, or say more about the task."
                    )
                continue
            verdict = await check.verify(self._runtime, self._emit)
            if verdict:
                await self._emit(verdict)
            if verdict and not verdict["passed"]:
                if (failures := failures + 1) > check.MAX_FEEDBACK:
                    return "check_failed"
                session.record("note", text=check.FEEDBACK.format_map(verdict))
            elif not steering:
                return "needs_approval" if self._runtime.gate.unasked else "done"

    async def _step(self) -> None:
        self._budget.take_step()
        reply, step = await self._ask(), self._budget.steps
        nudge = None if reply.calls else nudge_for(reply, self._runtime.tools)
        self._session.record("reply", reply=reply.to_json())
        if reply.calls:
            self._nudged.clear()
            if reply.finish == "length":
                self._channel.post(notice(CUT.problem))
            await self._dispatcher.dispatch(reply, step)
            if self._dispatcher.repeats >= STOP_AT:
                raise BudgetSpent(
                    f"Stopped: the model made the same call {STOP_AT} times in a row, with the same result."
                )
            return
        self._nudged.update([nudge.problem] if nudge else [])
        again = nudge is not None and self._nudged[nudge.problem] <= nudge.tries
        if nudge and nudge.advice and (again or nudge.fatal):
            # Recorded before any wait, so that a stop cannot lose it.
            self._session.record(
                "note", text=nudge.advice.format(tools=", ".join(self._runtime.tools))
            )
        await self._emit(
            {
                "type": "step_end",
                "step": step,
                "max_steps": self._runtime.settings.max_steps,
                "kind": "text",
                "duration_ms": reply.duration_ms,
                "tokens": reply.usage["output"],
                "cut": nudge is CUT,
            }
        )
        if nudge and again:
            await self._emit(notice(nudge.problem))
        elif nudge and nudge.fatal:
            raise ModelError(
                f"{nudge.problem} Continue to try again, or use another model."
            )

    async def _ask(self) -> Reply:
        deltas, began = (
            MaskedDeltas(self._runtime.bench.secrets, self._emit),
            time.monotonic(),
        )
        reply = await self._runtime.window.ask(deltas.emit)
        await deltas.flush()
        reply.duration_ms = round((time.monotonic() - began) * 1000)
        taken = self._session.history.call_ids
        for call in reply.calls:
            call.id = (
                new_id() if call.id in taken else call.id
            )  # some servers number each reply from 0
            taken.add(call.id)
        return reply

    async def _close(self, status: Status) -> None:
        turn, usage = self._turn, self._budget.usage
        changes = diffs.files([turn] if turn else [])
        stats: list[FileStat] = []
        with suppress(SessionError):  # the summary is still owed when the disk is full
            if turn:
                self._session.record("end", status=status)
            if changes:
                stats = await to_the_end(
                    lambda: diffs.stats(changes, self._session.snapshots)
                )
        self._channel.post(
            {
                "type": "summary",
                "steps": self._budget.steps,
                "duration_ms": self._budget.duration_ms,
                "tokens": usage["output"],
                "status": status,
                "files_changed": list(map(whole, changes)),
                "usage": usage,
                "session": self._session.id,
                "diffstat": stats,
                "commands": list(turn.commands) if turn else [],
                "check_passed": turn.check_passed if turn else None,
            }
        )
