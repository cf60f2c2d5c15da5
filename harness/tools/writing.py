"""The write and edit tools."""

import json
import os
import tomllib
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from harness.core.errors import ToolError
from harness.llm.entries import Json
from harness.session.states import blob_id
from harness.tools import splice
from harness.tools.context import Context, Result
from harness.tools.reading import MAX_EDIT_BYTES, regular_size
from harness.tools.registry import Preview, builtin
from harness.util import diffing, text
from harness.util.encoding import Text, decode
from harness.util.threads import abandonable

DIFF_LINES = 40


@dataclass
class Revision:
    """A change that is worked out but not yet made."""

    data: bytes
    diff: str
    report: str
    unchanged: bool


def _current(context: Context) -> tuple[bytes, Text]:
    """The target as the model last saw it; an error if it never did, or if it has changed since."""
    name = context.name(context.target)
    if regular_size(context) > MAX_EDIT_BYTES:
        raise ToolError(
            f"{name} is over {MAX_EDIT_BYTES >> 20} MB, too large for this tool. Use bash."
        )
    if context.target not in context.seen:
        raise ToolError(
            f"{name} exists and you have not read it. Call read on it first, then try again."
        )
    data = Path(context.target).read_bytes()
    if context.seen[context.target] != blob_id(data):
        raise ToolError(
            f"{name} has changed since you read it. Read it again, then redo the change."
        )
    if not os.access(context.target, os.W_OK):
        raise ToolError(f"{name} is read-only. Ask the user whether it may change.")
    if (found := decode(data)) is None:
        raise ToolError(f"{name} is binary, and this tool handles text only. Use bash.")
    return data, found


def _revision(
    context: Context, data: bytes | None, old: Text, new: str, report: str
) -> Revision:
    name, encoded = context.name(context.target), old.encode(new)
    if len(encoded) > MAX_EDIT_BYTES:
        raise ToolError(
            f"The result would be over {MAX_EDIT_BYTES >> 20} MB, too large for this tool. Use bash."
        )
    diff = diffing.unified(old.text, new, name)
    if data is not None:
        rows = [
            row[:200]
            for row in context.secrets.mask(
                diffing.unified(old.text, new, name, context=1)
            ).split("\n")[2:]
        ]
        more = (
            [f"[{len(rows) - DIFF_LINES} more lines of diff]"]
            if len(rows) > DIFF_LINES
            else []
        )
        report = "\n".join([report, *rows[:DIFF_LINES], *more])
    if (problem := _syntax_error(name, new)) and (
        data is None or not _syntax_error(name, old.text)
    ):
        report += f"\nWarning: {name} {'does not parse' if data is None else 'no longer parses'}: {problem}. Fix that next."
    return Revision(encoded, diff, report, encoded == data)


def _syntax_error(name: str, source: str) -> str:
    suffix = Path(name).suffix.lower()
    try:
        if suffix in (".py", ".pyi"):
            with warnings.catch_warnings(action="ignore"):
                compile(source, name, "exec", dont_inherit=True)
        elif suffix in (".json", ".toml"):
            (json if suffix == ".json" else tomllib).loads(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return str(error) or "it is nested too deeply"
    return ""


def _plan_write(context: Context, path: str, content: str) -> Revision:
    name, size = (
        context.name(context.target),
        text.count(len(text.lines(content)), "line"),
    )
    if path.endswith("/"):
        raise ToolError(
            f"{path} names a folder. Give a file's path; its folders are made for you.",
            "invalid_args",
        )
    data, old = _current(context) if os.path.lexists(context.target) else (None, Text())
    context.refuse_masks(content, old.text)
    if data is not None:
        content = content.removeprefix("\ufeff")
        if text.lines(old.text)[:1] != [
            old.text.rstrip("\r\n")
        ]:  # it has line endings to follow
            content = splice.with_endings(content, old.text) if old.text else content
    return _revision(
        context,
        data,
        old,
        content,
        f"{'Created' if data is None else 'Replaced'} {name} ({size}).",
    )


def _plan_edit(
    context: Context, path: str, old_string: str, new_string: str, replace_all: bool
) -> Revision:
    if not old_string and not os.path.lexists(context.target):
        raise ToolError(f"{path} does not exist. Use write to create a file.")
    data, old = _current(context)
    context.refuse_masks(old_string + new_string, old.text)
    new, times = splice.replace(
        old.text, old_string, new_string, replace_all, context.secrets.mask
    )
    return _revision(
        context,
        data,
        old,
        new,
        f"Edited {context.name(context.target)} ({text.count(times, 'replacement')}).",
    )


def _preview(plan: Callable[..., Revision]) -> Preview:
    async def preview(context: Context, args: Json) -> str:
        return (await abandonable(plan, context, **args)).diff

    return preview


async def _commit(context: Context, revision: Revision) -> Result:
    if revision.unchanged:
        return Result(
            "Nothing changed: the file has this text already. Line endings are kept; bash can convert them."
        )
    await context.save(context.target, revision.data)
    return Result(
        revision.report,
        diff=revision.diff,
        seen={context.target: blob_id(revision.data)},
    )


@builtin("write", preview=_preview(_plan_write))
async def write(context: Context, path: str, content: str) -> Result:
    """Create a file, or replace the whole of one that you have read."""
    return await _commit(
        context, await abandonable(_plan_write, context, path, content)
    )


@builtin("write", preview=_preview(_plan_edit))
async def edit(
    context: Context,
    path: str,
    old_string: Annotated[
        str, "Whole lines copied from the file, without line numbers"
    ],
    new_string: str,
    replace_all: bool = False,
) -> Result:
    """Replace text in a file that you have read. old_string must occur once, unless replace_all."""
    return await _commit(
        context,
        await abandonable(
            _plan_edit, context, path, old_string, new_string, replace_all
        ),
    )
