"""One prompt, from its arrival to its stop reason."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import aclosing
from typing import Literal

from harness.acp import commands, content, permissions
from harness.acp.calls import Call
from harness.acp.content import Block
from harness.acp.editor import Editor
from harness.acp.faults import FAILED, fault
from harness.acp.standing import Standing
from harness.acp.updates import TurnView
from harness.agent import Agent
from harness.core.approval import Answer, ApprovalRequest
from harness.core.errors import HarnessError
from harness.core.events import Summary
from harness.core.messages import Image
from harness.features import controls
from harness.util.threads import abandonable

StopReason = Literal[
    "end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled"
]
TOKEN_LIMITS = ("max_tokens", "max_cost")
GO_ON = "`/continue` goes on with this turn."


class Exchange:
    """It runs by itself, as soon as the `earlier` ones have ended."""

    def __init__(
        self,
        blocks: Sequence[Block],
        agent: Agent,
        editor: Editor,
        standing: Standing,
        earlier: Sequence[asyncio.Task[StopReason]],
    ) -> None:
        self._blocks = blocks
        self._agent = agent
        self._editor = editor
        self._standing = standing
        self._view = TurnView(editor, agent.workspace)
        self._cancelled = False
        self.task = asyncio.create_task(self._run(earlier))
        self._stop: Callable[[], object] | None = self.task.cancel

    def cancel(self) -> None:
        if self._stop and not self._cancelled:
            self._stop()
        self._cancelled = True

    async def outcome(self) -> StopReason:
        """After a cancel the protocol wants `cancelled`, whatever else happened."""
        try:
            await asyncio.wait([self.task])
        except asyncio.CancelledError:  # the editor withdrew the request
            self.cancel()
            raise
        if self.task.cancelled():
            return "cancelled"
        if self._cancelled:
            self.task.exception()
            return "cancelled"
        return self.task.result()

    async def _run(self, earlier: Sequence[asyncio.Task[StopReason]]) -> StopReason:
        if earlier:
            await asyncio.wait(earlier)
        self._editor.begin_message()
        try:
            return await self._answer()
        finally:
            self._stop = None
            self._agent.withdraw(shared=True)  # if the prompt never started
            await self._standing.refresh()

    async def _answer(self) -> StopReason:
        name, argument = controls.split(content.opening_text(self._blocks))
        if command := commands.BUILT_IN.get(name):
            await self._run_command(command, argument)
            return "end_turn"
        await self._standing.take_up_key()
        if name == f"/{commands.CONTINUE.name}":
            return await self._turn(None)
        message = await abandonable(content.read, self._blocks, self._agent.workspace)
        prompt = await commands.expanded(self._agent, message.text)
        await self._attach(message)
        return await self._turn(prompt, message.images)

    async def _run_command(self, command: commands.Command, argument: str) -> None:
        if not command.stoppable:
            self._stop = None
        try:
            await self._editor.say(await command.run(self._agent, argument))
        except (HarnessError, OSError) as error:
            await self._editor.notify(self._agent.mask(str(error)))

    async def _attach(self, message: content.Message) -> None:
        for path in message.files:
            try:
                await self._agent.attach(path)
            except (HarnessError, OSError) as error:
                await self._editor.notify(f"@{path} is not attached. {error}")
        for excerpt in message.excerpts:
            self._agent.share(excerpt)

    async def _turn(
        self, prompt: str | None, images: Sequence[Image] = ()
    ) -> StopReason:
        # An interrupted turn still reports its calls, which a cancelled task would not.
        self._stop = self._agent.interrupt
        errors = []
        async with aclosing(self._agent.run(prompt, images=images)) as events:
            async for event in events:
                await self._view.show(event)
                if event["type"] == "error":
                    errors.append(event["message"])
                if event["type"] in ("tool_call", "step_end"):
                    await self._standing.refresh_usage()
        assert event["type"] == "summary"
        return await self._conclude(event, errors)

    async def _conclude(self, summary: Summary, errors: list[str]) -> StopReason:
        status = summary["status"]
        if status == "error" and not self._cancelled:
            raise fault(FAILED, " ".join(errors))
        if status == "check_failed":
            errors.append("The check still fails, so the work is not done.")
        if status in ("budget", "check_failed"):
            errors.append(GO_ON)
        if errors:
            await self._editor.notify(" ".join(errors))
        return stop_reason(summary)

    async def approve(self, request: ApprovalRequest) -> Answer:
        announced = self._view.running(request.id)
        call = announced or Call(request.tool, request.params, self._agent.workspace)
        if not announced:  # a check, a hook or a command file: no step of the model's
            await self._editor.send(call.started())
        answer = None
        try:
            answer = await permissions.ask(self._editor, call, request)
        finally:
            allowed = answer is not None and answer.allow
            if not announced:
                await self._editor.send(call.now("completed" if allowed else "failed"))
        if answer is None:
            self.cancel()
            raise asyncio.CancelledError
        if announced and allowed:
            await self._editor.send(call.now("in_progress"))
        return answer


def stop_reason(summary: Summary) -> StopReason:
    match summary["status"]:
        case "interrupted":
            return "cancelled"
        case "refused":
            return "refusal"
        case "budget" if summary["limit"] in TOKEN_LIMITS:
            return "max_tokens"
        case "budget":
            return "max_turn_requests"
    return "end_turn"
