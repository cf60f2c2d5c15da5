"""Whether the work is done: the user's check command, and the scope that changes must stay in."""

from harness.core.errors import ConfigError, ToolError
from harness.core.events import Check, Emit, discard
from harness.llm.entries import Call
from harness.loop.runtime import Runtime
from harness.safety.effects import Effect
from harness.safety.policy import breach, matches, walled
from harness.session import diffs
from harness.session.history import CHECK
from harness.session.tree import IGNORED
from harness.tools.shell import bash
from harness.util.text import clip, some

SECONDS = 900
MAX_FEEDBACK = 3
FEEDBACK = (
    "The work is not done: the harness ran `{command}` and it failed.\n{output}\nFix the cause with the tools, "
    "then stop and it runs again."
)


def refuse_walled(runtime: Runtime) -> None:
    """Raises before the model does any work, if the check could never run."""
    if (command := runtime.settings.check) and (
        refusal := walled(command, runtime.bench.policy)
    ):
        raise ConfigError(f"The check `{command}` cannot run. {refusal}")


async def verify(runtime: Runtime, emit: Emit) -> Check | None:
    """Runs what is due, and records it. None if there is nothing to check, or nothing new."""
    settings, bench = runtime.settings, runtime.bench
    command, passed, output, ran = settings.check or "scope", False, "", False
    turn = bench.session.history.turns[-1]
    changed = diffs.files([turn]) if settings.scope else {}
    touched = [
        path
        for path in changed
        if path in turn.touched and changed[path] != (None, IGNORED)
    ]
    if outside := [
        path
        for path in touched
        if not matches(f"{bench.root}/{path}", settings.scope, bench.root)
    ]:
        output = f"These changed outside the scope ({some(settings.scope)}): {some(outside, 30)}. Put them back."
    elif not settings.check:
        if turn.check_passed is not False:
            return None
        passed = True
    elif await bench.still_passes(command):
        bench.session.record(
            "check", command=command, passed=True, output="", ran=False
        )
        return None
    else:
        (passed, output), ran = await _run(runtime, command, emit), True
        bench.note_check(command, passed)
    record = bench.session.record(
        "check", command=command, passed=passed, output=output, ran=ran
    )
    return {
        "type": "check",
        "command": record["command"],
        "passed": passed,
        "output": record["output"],
    }


async def _run(runtime: Runtime, command: str, emit: Emit) -> tuple[bool, str]:
    """A person chose this command, so nobody is asked; the wall and the sandbox still hold."""

    async def permit(effect: Effect) -> None:
        if refusal := breach(effect, runtime.bench.policy):
            raise ConfigError(f"The check `{command}` cannot run. {refusal}")

    bench, call = (
        runtime.bench,
        Call(CHECK, "bash", {"command": command, "timeout": SECONDS}),
    )
    await runtime.window.measure()
    context, args = (
        bench.context(call, runtime.window.output_limit, discard, permit),
        bash.validate(call.params),
    )
    try:
        await permit(await bench.describe(bash, context, args, emit))
        result = await bench.perform(call, bash, context, args, emit)
    except ToolError as error:
        raise ConfigError(f"The check `{command}` cannot run. {error}") from None
    return result.error is None, clip(f"{result.output}\n{result.alert}".strip(), 8000)
