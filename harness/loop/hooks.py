"""The points in a turn at which the user's hooks have a say."""

from harness.core.errors import Halted
from harness.core.events import Emit, notice
from harness.core.hooks import HookEvent, HookVerdict
from harness.core.messages import Call
from harness.loop.seams import Executor
from harness.session.records import Hooked
from harness.session.session import Recorder
from harness.tools.base import Outcome

SILENCE = HookVerdict()


class HookPoints:
    """Each verdict is journalled. The history adds its context to the conversation."""

    def __init__(self, session: Recorder, executor: Executor, emit: Emit) -> None:
        self._session = session
        self._executor = executor
        self._emit = emit

    async def session_start(self) -> None:
        resumed = bool(self._session.history.usages)
        await self._fire(HookEvent("SessionStart", resumed=resumed))

    async def screen_prompts(self) -> None:
        """Shows hooks each message of the user's before the model gets it."""
        history = self._session.history
        for message in history.conversation.unscreened:
            verdict = await self._fire(HookEvent("UserPromptSubmit", text=message.text))
            if not verdict.block:
                continue
            refusal = f"A hook blocked the message: {verdict.block}"
            if not history.turns[-1].instructions:
                raise Halted(refusal)
            await self._emit(notice(refusal))

    async def before(self, call: Call) -> HookVerdict:
        return await self._fire(HookEvent("PreToolUse", call=call))

    async def after(self, call: Call, outcome: Outcome) -> None:
        failed = outcome.error is not None
        event = HookEvent(
            "PostToolUse", call=call, output=outcome.output, failed=failed
        )
        await self._fire(event)

    async def stop(self, again: bool) -> HookVerdict:
        answer = self._session.history.turns[-1].answer
        return await self._fire(HookEvent("Stop", text=answer, again=again))

    async def idle(self) -> None:
        message = "mini-harness is waiting for your input"
        await self._fire(HookEvent("Notification", text=message))

    async def _fire(self, event: HookEvent) -> HookVerdict:
        verdict = await self._executor.fire(event)
        if verdict is None:
            return SILENCE
        call_id = event.call.id if event.call else ""
        self._session.append(Hooked(event.name, call_id, verdict))
        for message in verdict.notices:
            await self._emit(notice(message))
        if verdict.halt:
            raise Halted(f"A hook stopped the turn: {verdict.halt}")
        return verdict
