"""One reply's calls. Each takes the same road: validate, decide, approve, snapshot, run, record."""

import errno
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import anyio

from harness.core.errors import ConfigError, SessionError, ToolError
from harness.core.events import Event, notice
from harness.llm.entries import Call, Reply
from harness.loop.channel import Channel
from harness.loop.runtime import Runtime
from harness.safety.effects import Effect
from harness.session.history import NOT_RUN
from harness.tools.context import Context, Result
from harness.util.text import clip, deep, suggest, whole

INTERRUPTED = "Interrupted before it finished. It may have done part of its work; look before you repeat it."
REPEATED = "\n[You have made this same call, with this same result, several times in a row. Do something else.]"
WARN_AT, STOP_AT = 3, 5


@dataclass
class _Job:
    call: Call
    announced: bool = False
    run: Callable[[], Awaitable[Result]] | None = None
    context: Context | None = None
    started: bool = False
    result: Result | None = None
    reported: bool = False


class Dispatcher:
    def __init__(self, runtime: Runtime, channel: Channel) -> None:
        self.repeats = 0
        self._runtime, self._channel = runtime, channel
        self._last: object = None

    async def dispatch(self, reply: Reply, step: int) -> None:
        self._reply, self._step = reply, step
        jobs = [_Job(call) for call in reply.calls]
        try:
            await self._runtime.window.measure()
            for group in self._groups(jobs):
                for job in group:
                    await self._channel.emit(self._announcement(job))
                    await self._guarded(job, partial(self._admit, job))
                await self._run([job for job in group if job.result is None])
                for job in group:
                    await self._channel.emit(self._report(job))
                    if job.result and job.result.alert:
                        await self._channel.emit(notice(job.result.alert))
        except BaseException:
            self._abandon(jobs)
            raise

    def _groups(self, jobs: list[_Job]) -> list[list[_Job]]:
        """Neighbouring read-only calls go together; every other call is alone."""
        groups: list[list[_Job]] = []
        reading = False
        for job in jobs:
            tool = self._runtime.tools.get(job.call.name)
            reads = tool is not None and tool.risk == "read"
            if not (reads and reading):
                groups.append([])
            groups[-1].append(job)
            reading = reads
        return groups

    async def _admit(self, job: _Job) -> None:
        runtime, call, emit = self._runtime, job.call, self._channel.emit
        bench, tool = runtime.bench, runtime.tools.get(call.name)
        if tool is None:
            names = list(runtime.tools)
            raise ToolError(
                f"There is no tool {call.name!r}.{suggest(call.name, names)} The tools are: {', '.join(names)}.",
                "invalid_args",
            )
        if call.fault:
            raise ToolError(call.fault, "invalid_args")
        args = tool.validate(call.params)

        async def permit(effect: Effect) -> None:
            await runtime.gate.admit(
                call, effect, lambda: bench.preview(tool, context, args)
            )

        job.context = context = bench.context(
            call, runtime.window.output_limit, emit, permit
        )
        await permit(await bench.describe(tool, context, args, emit))
        job.run = partial(bench.perform, call, tool, context, args, emit)

    async def _run(self, jobs: list[_Job]) -> None:
        async def run(job: _Job) -> None:
            assert job.run
            job.started = True
            await self._guarded(job, job.run)

        self._channel.check()
        if len(jobs) == 1:
            return await run(jobs[0])
        try:
            async with anyio.create_task_group() as group:
                for job in jobs:
                    group.start_soon(run, job)
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _guarded(
        self, job: _Job, work: Callable[[], Awaitable[Result | None]]
    ) -> None:
        """Turns a failure into a result for the model, unless it is one that must end the turn."""
        try:
            result = await work()
        except (SessionError, ConfigError):
            raise
        except ToolError as error:
            result = Result(str(error), error.kind)
        except Exception as error:
            full = isinstance(error, OSError) and error.errno in (
                errno.ENOSPC,
                errno.EDQUOT,
            )
            advice = (
                "Tell the user that the disk is full"
                if full
                else "Check the arguments, or try another way"
            )
            result = Result(
                f"{job.call.name} failed: {type(error).__name__}: {error}. {advice}.",
                "failed",
            )
        if result:
            self._record(job, result)

    def _record(self, job: _Job, result: Result) -> None:
        call, bench = job.call, self._runtime.bench
        # Undecodable bytes in a file name become escapes, which any request can carry.
        text = result.output.encode(errors="backslashreplace").decode() + (
            f"\n[{result.alert}]" if result.alert else ""
        )
        result.output = (
            clip(bench.secrets.mask(text), self._runtime.window.output_limit + 500)
            or "[No output.]"
        )
        same = (call.name, json.dumps(call.params, sort_keys=True), result.output)
        self.repeats, self._last = self.repeats + 1 if same == self._last else 1, same
        if self.repeats >= WARN_AT and result.error != "interrupted":
            result.output += REPEATED
        job.result = result
        command = (
            call.params.get("command", "")
            if call.name == "bash" and job.started
            else ""
        )
        bench.session.record(
            "result",
            id=call.id,
            output=result.output,
            error=result.error,
            seen=result.seen,
            command=str(command),
        )

    def _abandon(self, jobs: list[_Job]) -> None:
        """Answers the cut call and those behind it. It cannot wait: the turn is being stopped."""
        for job in jobs:
            if job.result is None:
                so_far = job.context.so_far() if job.context else ""
                with suppress(
                    SessionError
                ):  # the history answers a call that has no record
                    self._record(
                        job,
                        Result(
                            f"{so_far}\n{INTERRUPTED}".lstrip()
                            if job.started
                            else NOT_RUN,
                            "interrupted",
                        ),
                    )
            if not job.announced:
                self._channel.post(self._announcement(job))
            if not job.reported:
                self._channel.post(self._report(job))

    def _announcement(self, job: _Job) -> Event:
        job.announced = True
        return {
            "type": "tool_call",
            "id": job.call.id,
            "tool": job.call.name,
            "params": deep(job.call.params, self._runtime.bench.secrets.mask),
            "step": self._step,
            "max_steps": self._runtime.settings.max_steps,
            "duration_ms": self._reply.duration_ms,
            "tokens": self._reply.usage["output"],
        }

    def _report(self, job: _Job) -> Event:
        result, job.reported = job.result, True
        assert result
        return {
            "type": "tool_result",
            "id": job.call.id,
            "tool": job.call.name,
            "success": result.error is None,
            "output": result.output,
            "step": self._step,
            "error": result.error,
            "diff": whole(self._runtime.bench.secrets.mask(result.diff)),
        }
