"""The bash tool."""

import os
import re
import tempfile
import threading
from pathlib import Path
from typing import Annotated

from harness.core.errors import ToolError
from harness.llm.entries import Json
from harness.safety import commands
from harness.safety.effects import Effect, command_effect
from harness.safety.syntax import Script
from harness.sandbox.profile import guarded_git_files
from harness.session.store import cleaned
from harness.tools.context import Context, Result
from harness.tools.output import Output
from harness.tools.registry import builtin
from harness.util.text import some
from harness.util.threads import stoppable
from harness.util.workspace import rebuildable, repository_root, within

MAX_COMMAND_BYTES = 100_000  # the kernel takes no longer argument
MAX_SECONDS = 3600
_BLOCKED = re.compile(
    r"(?i)read-only file system|permission denied|operation not permitted|resource busy|EROFS|EACCES|cross-device link"
)
_OFFLINE = re.compile(
    r"(?i)network is unreachable|resolve host|name resolution|(couldn't|failed to) connect"
)


def _effect(
    context: Context, command: str, unsandboxed: bool, stop: threading.Event
) -> Effect:
    root = context.workspace
    script = Script(command, root, context.policy.wall.home)
    effect = command_effect(script, root)
    effect.unsandboxed = unsandboxed
    if effect.breach:
        return effect
    targets = commands.deleted(script.commands)
    for each in script.commands:
        subcommand, args, folder = commands.git_call(each)
        flags, paths = commands.split_flags(args)
        context.foresight.uses += commands.copied(each, root)
        context.foresight.moves |= commands.moved(each)
        context.foresight.prunes |= commands.prunes_objects(each)
        if (
            commands.rewrites_tree(each)
            and context.runner.confines(unsandboxed)
            and within(folder, root)
        ):
            top = repository_root(Path(folder))
            if top and not within(str(top), root):
                raise ToolError(
                    f"Not run: `git {subcommand}` can change files anywhere in {top}, and the sandbox would let it "
                    "change only the workspace's. Call again with unsandboxed=true, and the user will be asked."
                )
        if subcommand == "clean" and not commands.has_flag(flags, "n", "--dry-run"):
            targets += cleaned(
                os.path.realpath(folder),
                flags,
                [] if commands.has_flag(flags, "e", "--exclude") else paths,
            )
    scratch = [os.path.realpath(folder) for folder in (tempfile.gettempdir(), "/tmp")]
    outside = [
        path
        for path in targets
        if not any(within(path, folder) for folder in (root, *scratch))
    ]
    effect.uncovered = context.snapshots.beyond_undo(targets, stop)
    context.foresight.deletes += effect.uncovered
    effect.uncovered += [
        path for path in outside if os.path.lexists(path) and not rebuildable(path)
    ]
    return effect


async def _describe(context: Context, args: Json) -> Effect:
    command = args["command"]
    if (
        not command.strip()
        or "\0" in command
        or len(command.encode(errors="replace")) > MAX_COMMAND_BYTES
    ):
        raise ToolError(
            f"A command is 1 to {MAX_COMMAND_BYTES:,} bytes with no NUL. Put a long script in a file.",
            "invalid_args",
        )
    if not 0 < args["timeout"] < float("inf"):
        raise ToolError("timeout is a number of seconds above zero.", "invalid_args")
    context.refuse_masks(command)
    await context.runner.choose()
    return await stoppable(
        lambda stop: _effect(context, command, args["unsandboxed"], stop)
    )


async def _preview(context: Context, args: Json) -> str:
    return str(args["command"])


def _git_controls(workspace: str) -> dict[str, object]:
    files = [
        file
        for path in guarded_git_files(Path(workspace))
        for file in (path, *path.glob("*"))
    ]
    return {
        str(file): (info := file.lstat()).st_ctime_ns + info.st_size
        for file in files
        if file.is_file()
    }


@builtin("exec", _describe, _preview)
async def bash(
    context: Context,
    command: str,
    timeout: Annotated[float, "Seconds"] = 120,
    unsandboxed: Annotated[
        bool, "Only after the sandbox blocked it; the user is asked"
    ] = False,
) -> Result:
    """Run a bash command. Each call starts in the workspace, with no stdin. Jobs started with & keep running."""
    shell = await context.runner.shell(context.snapshots.folder, unsandboxed)
    output, controls = Output(context), _git_controls(context.workspace)
    context.so_far, timeout = output.text, min(timeout, MAX_SECONDS)
    status = await shell.run(command, timeout, output.feed)
    await output.feed(b"", final=True)
    text = output.text().rstrip("\n")
    rows = [text] if text else []
    if status is None:
        rows.append(
            f"[Timed out after {timeout:g} s and killed. Raise timeout, "
            "or start a server with & and redirect its output.]"
        )
    else:
        rows.append(f"[exit status {status}]")
    if context.runner.confines(unsandboxed):
        if _BLOCKED.search(text):
            rows.append(
                "[The sandbox may have blocked this: commands can write only to the workspace, the temp folder and "
                "package caches. If it must happen, call again with unsandboxed=true, and the user will be asked.]"
            )
        if not context.policy.network and _OFFLINE.search(text):
            rows.append(
                "[The sandbox blocked this: the user switched the network off.]"
            )
    now = _git_controls(context.workspace) if controls else {}
    changed = sorted({context.name(path) for path, _ in controls.items() ^ now.items()})
    alert = (
        f"A command changed the repository's hooks or config, which undo leaves alone: {some(changed)}"
        if changed
        else ""
    )
    return Result(
        "\n".join(rows),
        "timeout" if status is None else "failed" if status else None,
        alert=alert,
    )
