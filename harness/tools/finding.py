"""The glob tool, and the listing of files that grep shares with it."""

import os
import re
import threading
from collections.abc import Callable
from typing import Annotated

from harness.core.errors import ToolError
from harness.llm.entries import Json
from harness.safety.effects import Effect
from harness.tools.context import Context
from harness.tools.registry import builtin
from harness.util.ignore import Ignore
from harness.util.text import count
from harness.util.threads import stoppable
from harness.util.workspace import relative

MAX_PATHS = 200
MAX_WALK = 1_000_000


def matcher(pattern: str) -> Callable[[str], object]:
    from wcmatch import glob as globbing

    flags = globbing.GLOBSTAR | globbing.DOTGLOB | globbing.BRACE
    try:
        return re.compile(
            "|".join(globbing.translate(pattern.removeprefix("./"), flags=flags)[0])
        ).match
    except Exception as error:  # wcmatch has no public base class for its limits
        raise ToolError(
            f"The glob cannot be used ({error}). Simplify it.", "invalid_args"
        ) from None


def files_in(context: Context, stop: threading.Event, links: bool) -> list[str]:
    """The regular files, and perhaps links, below the target that are not ignored."""
    files: list[str] = []
    for entry in Ignore.around(context.target, context.workspace).walk(context.target):
        if stop.is_set():
            break
        if len(files) == MAX_WALK:
            raise ToolError(
                f"There are over {MAX_WALK:,} files here. Give a narrower path."
            )
        if entry.is_file(follow_symlinks=False) or (links and entry.is_symlink()):
            files.append(entry.path)
    return files


def _split(context: Context, path: str, pattern: str) -> tuple[str, str]:
    """The folders that a pattern starts with, which count as part of `path`, and the rest."""
    start = ""
    for part in pattern.split("/")[:-1]:
        # Brackets are a folder's own name if there is one, as in app/[id]/.
        if re.search(r"[*?\[{\\]", part) and not os.path.isdir(
            os.path.join(context.workspace, path, start, part)
        ):
            break
        start += part + "/"
    return start, pattern[len(start) :] or "**"


async def _describe(context: Context, args: Json) -> Effect:
    return context.effect_on(
        "read",
        os.path.join(args["path"], os.path.expanduser(_split(context, **args)[0])),
    )


@builtin("read", _describe)
async def glob(
    context: Context,
    pattern: Annotated[str, "Such as **/*.py or src/*.{js,ts}"],
    path: str = "",
) -> str:
    """List the files whose paths match a pattern. Ignored files are skipped."""
    return await stoppable(lambda stop: _glob(context, path, pattern, stop))


def _glob(context: Context, path: str, pattern: str, stop: threading.Event) -> str:
    if not os.path.exists(context.target):
        raise context.missing()
    if not os.path.isdir(context.target):
        raise ToolError(
            f"{context.name(context.target)} is a file. Give a folder as path, or none.",
            "invalid_args",
        )
    start, rest = _split(context, path, pattern)
    files = sorted(files_in(context, stop, links=True))

    def matching(pattern: str) -> list[str]:
        matches = matcher(pattern)
        return [
            f
            for f in files
            if matches(relative(f, context.target)) and not context.policy.hides(f)
        ]

    found = matching(rest)
    if not found:
        deeper = len(matching("**/" + rest))
        return "No match." + (
            f" Subfolders have {count(deeper, 'match')}: use {start}**/{rest}"
            if deeper
            else ""
        )
    rows, total = [context.name(file) for file in found[:MAX_PATHS]], len(found)
    while len(rows) > 1 and sum(map(len, rows)) + len(rows) > context.limit - 100:
        rows.pop()
    more = (
        f"\n[{total - len(rows):,} more not shown. Narrow the pattern or path.]"
        if total > len(rows)
        else ""
    )
    return "\n".join(rows) + more
