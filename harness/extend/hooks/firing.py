"""Runs the hooks of an event one after the other, and puts their answers together."""

import asyncio
import inspect
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from harness.core.errors import ConfigError, ToolError
from harness.core.hooks import HookCommand, HookEvent, HookVerdict, RunHookCommand
from harness.core.messages import Json
from harness.extend.hooks.answers import NoAnswer, from_output, from_process
from harness.extend.hooks.matching import matches, meets
from harness.extend.hooks.payloads import payload, updated_params
from harness.extend.hooks.table import DEFAULT_TIMEOUT, Hook, project_hooks, user_hooks
from harness.extend.scripts import fingerprints
from harness.util.text import brief, first_few
from harness.util.threads import abandonable

HookFunction = Callable[[Json], object]

_GUARDED = ("PreToolUse", "UserPromptSubmit")


class HookSet:
    """The project's hooks run first, so that the user's own see any input that they changed."""

    def __init__(
        self,
        table: Json,
        callables: Sequence[HookFunction],
        project: Json,
        workspace: str,
    ) -> None:
        if not isinstance(callables, Sequence) or not all(map(callable, callables)):
            raise ConfigError("hooks must be a list of functions.")
        parsed = project_hooks(project)
        self.notices = parsed.problems
        self._hooks = [*parsed.hooks, *user_hooks(table)]
        self._functions = list(callables)
        self._workspace = workspace
        self._trusted = {hook.command: self._scripts(hook) for hook in parsed.hooks}

    def listen_to(self, event: HookEvent) -> bool:
        return any(self._applies(hook, event) for hook in self._all())

    async def fire(self, event: HookEvent, run: RunHookCommand) -> HookVerdict:
        verdict = HookVerdict()
        done: list[object] = []
        for hook in self._all():
            if not self._applies(hook, event) or _identity(hook) in done:
                continue
            done.append(_identity(hook))
            answer = await self._answer(hook, event, run)
            verdict = _joined(verdict, answer)
            if event.call and answer.params is not None:
                event = replace(event, call=replace(event.call, params=answer.params))
        return verdict

    def _all(self) -> list[Hook | HookFunction]:
        return [*self._hooks, *self._functions]

    def _applies(self, hook: Hook | HookFunction, event: HookEvent) -> bool:
        if event.name == "PostToolUse" and event.failed:
            return False
        if not isinstance(hook, Hook):
            return True
        return (
            hook.event == event.name
            and matches(hook.matcher, event)
            and meets(hook.condition, event.call, self._workspace)
        )

    async def _answer(
        self, hook: Hook | HookFunction, event: HookEvent, run: RunHookCommand
    ) -> HookVerdict:
        try:
            if isinstance(hook, Hook):
                answer = await self._run(hook, event, run)
            else:
                answer = await self._call(hook, event)
        except NoAnswer as why:
            failure = f"{_name(hook, event)} {str(why).rstrip('.')}."
            # A guard that gave no answer has not said yes.
            block = failure if event.name in _GUARDED else ""
            answer = HookVerdict(block=block, notices=(failure,))
        if isinstance(hook, Hook):
            answer = _within_rights(answer, hook)
        return self._for_event(answer, event)

    async def _run(
        self, hook: Hook, event: HookEvent, run: RunHookCommand
    ) -> HookVerdict:
        if hook.from_project:
            await self._require_trusted_scripts(hook)
        line = json.dumps(payload(event, self._workspace), ensure_ascii=False) + "\n"
        command = HookCommand(
            hook.command,
            line.encode(errors="replace"),
            hook.timeout,
            hook.unsandboxed,
            {"CLAUDE_PROJECT_DIR": self._workspace},
        )
        try:
            ended = await run(command)
        except ToolError as error:
            raise NoAnswer(f"could not start: {error}") from None
        if ended.status is None:
            raise NoAnswer(f"timed out after {hook.timeout:g} s")
        return from_process(ended, event.name, _name(hook, event))

    def _scripts(self, hook: Hook) -> dict[str, str]:
        return fingerprints(Path(self._workspace), [hook.command])

    async def _require_trusted_scripts(self, hook: Hook) -> None:
        """A checkout or the model may have changed one since the session began."""
        now = await abandonable(self._scripts, hook)
        differences = now.items() ^ self._trusted[hook.command].items()
        if changed := sorted({path for path, _ in differences}):
            raise NoAnswer(
                f"was not run, because {first_few(changed)} changed after it was trusted. "
                "The user can undo that, or run `mini-harness trust` and start again"
            )

    async def _call(self, function: HookFunction, event: HookEvent) -> HookVerdict:
        copy = json.loads(json.dumps(payload(event, self._workspace)))
        limit = asyncio.timeout(DEFAULT_TIMEOUT)
        try:
            async with limit:
                output = await abandonable(function, copy)
                if inspect.isawaitable(output):
                    output = await output
        except Exception as error:
            if limit.expired():
                raise NoAnswer(f"timed out after {DEFAULT_TIMEOUT:g} s") from None
            raise NoAnswer(f"raised {brief(repr(error), 300)}") from None
        return from_output(output, _name(function, event))

    def _for_event(self, answer: HookVerdict, event: HookEvent) -> HookVerdict:
        """Keeps what the event can use. Where it is too late to block, the reason is passed on."""
        if event.name == "PreToolUse" and event.call:
            if answer.params is None:
                return answer
            params = updated_params(event.call, answer.params, self._workspace)
            return replace(
                answer, params=None if params == event.call.params else params
            )
        answer = replace(answer, permission=None, params=None)
        if event.name == "PostToolUse":
            return replace(
                answer, block="", context=_lines(answer.block, answer.context)
            )
        if event.name in ("SessionStart", "Notification") and answer.block:
            return replace(answer, block="", notices=(*answer.notices, answer.block))
        return answer


def _identity(hook: Hook | HookFunction) -> object:
    """A command that several matchers select runs once."""
    if isinstance(hook, Hook):
        return replace(hook, matcher="", condition="")
    return hook


def _name(hook: Hook | HookFunction, event: HookEvent) -> str:
    if isinstance(hook, Hook):
        return f"The {event.name} hook `{brief(hook.command, 80)}`"
    return f"The {event.name} hook `{getattr(hook, '__name__', type(hook).__name__)}`"


def _within_rights(answer: HookVerdict, hook: Hook) -> HookVerdict:
    if not hook.decides:
        return HookVerdict(context=answer.context, notices=answer.notices)
    if hook.from_project and answer.permission == "allow":
        return replace(answer, permission=None)
    return answer


def _joined(earlier: HookVerdict, later: HookVerdict) -> HookVerdict:
    """A block beats a question, which beats an approval. That lapses when the input changes."""
    permission = later.permission
    if earlier.permission == "ask" or (permission is None and later.params is None):
        permission = earlier.permission
    block = _lines(earlier.block, later.block)
    return HookVerdict(
        block=block,
        halt=earlier.halt or later.halt,
        permission=None if block else permission,
        params=earlier.params if later.params is None else later.params,
        context=_lines(earlier.context, later.context),
        notices=earlier.notices + later.notices,
    )


def _lines(*texts: str) -> str:
    return "\n".join(filter(None, texts))
