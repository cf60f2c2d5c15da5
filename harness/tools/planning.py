"""The write_plan tool, which only a planning turn has."""

import os
import re
import time
from typing import Annotated

from harness.config import planfile
from harness.core.errors import ToolError
from harness.llm.entries import Json
from harness.safety.effects import Effect
from harness.safety.policy import walled
from harness.tools.context import Context
from harness.tools.registry import builtin
from harness.util.text import some
from harness.util.workspace import spellings, within


async def _describe(context: Context, args: Json) -> Effect:
    slug = re.sub(r"[\W_]+", "-", args["slug"].lower())[:50].strip("-")
    if not slug:
        raise ToolError(
            "slug needs some letters or digits, such as add-login.", "invalid_args"
        )
    effect = context.effect_on(
        "write", f"{planfile.FOLDER}/{time.strftime('%Y-%m-%d')}-{slug}.md"
    )
    effect.own = True
    return effect


@builtin("write", _describe)
async def write_plan(
    context: Context,
    slug: Annotated[str, "Short name, such as add-login"],
    title: str,
    summary: str,
    files: Annotated[
        list[str], "Path of each file to change or create; read the existing ones first"
    ],
    steps: list[str],
    risks: list[str],
    verify: Annotated[str, "Shell command that succeeds once the work is done"],
) -> str:
    """Save the plan for the user to approve. Call it once, last."""
    paths = list(dict.fromkeys(spellings(context.workspace, file)[0] for file in files))
    if not paths or not steps:
        raise ToolError("A plan needs at least one file and one step.", "invalid_args")
    for path in paths:
        odd = "`" in path or not path.isprintable()
        if (
            odd
            or not within(path, context.workspace)
            or os.path.isdir(path)
            or context.policy.hides(path)
        ):
            raise ToolError(
                f"{context.name(path)!r} cannot be planned. List single, unprotected files in the workspace."
            )
    if unread := [
        context.name(path)
        for path in paths
        if os.path.exists(path) and path not in context.seen
    ]:
        raise ToolError(
            f"You have not read {some(unread)}. Read each existing file, then call write_plan again."
        )
    if refusal := walled(verify, context.policy):
        raise ToolError(f"verify could never run. {refusal}", "invalid_args")
    if os.path.lexists(context.target):
        raise ToolError(
            f"{context.name(context.target)} exists already. Choose another slug."
        )
    plan = planfile.render(
        title, summary, [context.name(path) for path in paths], steps, risks, verify
    )
    await context.save(context.target, plan.encode())
    return f"Saved {context.name(context.target)}. The user will review it."
