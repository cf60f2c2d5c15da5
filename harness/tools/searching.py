"""The grep tool. It counts matches in all files, then fetches the lines of the first few, so that the
order is stable and memory is bounded although `rg` works in parallel."""

import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import anyio

from harness.core.errors import ToolError
from harness.tools.context import Context
from harness.tools.finding import files_in, matcher
from harness.tools.reading import regular_size
from harness.tools.registry import builtin
from harness.util import process
from harness.util.encoding import decode
from harness.util.ignore import Ignore
from harness.util.text import count
from harness.util.threads import abandonable, stoppable
from harness.util.workspace import SKIPPED, relative

MAX_MATCHES = 100
MAX_CONTEXT = 10
WIDTH = 300
SECONDS = 30
LONGEST_ROW = 4 << 20
WORKER = str(Path(__file__).with_name("grep_worker.py"))
POSIX = {
    "alpha": "a-zA-Z",
    "digit": "0-9",
    "alnum": "a-zA-Z0-9",
    "upper": "A-Z",
    "lower": "a-z",
    "space": r"\s",
    "blank": r" \t",
}
_ROW = re.compile(rb"([^\0]*)\0([^\n]*)\n")
Take = Callable[[str, bytes], None]


async def _rows(argv: list[str], take: Take) -> int | None:
    """Runs a searcher, passes on each `PATH NUL TEXT` row, and returns its exit status."""
    async with process.reading(argv) as child:
        pending = b""
        while piece := await child.read():
            if b"\n" not in piece:
                pending += piece if len(pending) < LONGEST_ROW else b""
                continue
            pending, end = pending + piece, 0
            while row := _ROW.match(pending, end):
                take(os.fsdecode(row[1]), row[2])
                end = row.end()
            pending = pending[end:]
        return await abandonable(child.process.wait)


@dataclass
class _Search:
    context: Context
    pattern: str
    rg: str | None

    async def count(self, wanted: Callable[[str], bool]) -> dict[str, int]:
        counts: dict[str, int] = {}
        target = self.context.target

        def take(path: str, number: bytes) -> None:
            counts[path] = int(number)

        if self.rg:
            # rg's own ignoring only saves time: the caller applies ours to what it finds.
            options = [
                "--count",
                "--hidden",
                "--no-require-git",
                "--no-ignore-parent",
                "--no-ignore-dot",
                "--no-ignore-global",
            ]
            options += [
                "--no-ignore-exclude",
                *(f"--glob=!{name}" for name in sorted(SKIPPED)),
            ]
            if await _rows(self._rg(options, [target]), take) in (0, 1) or counts:
                return counts
            self.rg = None  # a pattern that it cannot compile, such as a look-ahead
        files = (
            await stoppable(
                lambda stop: [
                    f for f in files_in(self.context, stop, links=False) if wanted(f)
                ]
            )
            if os.path.isdir(target)
            else [target]
        )
        await self._python(files, 0, 0, take)
        return counts

    async def show(self, files: list[str], around: int, take: Take) -> None:
        if self.rg:
            options = [
                "-j1",
                "--text",
                "--column",
                "--no-context-separator",
                f"-C{around}",
                f"-m{MAX_MATCHES}",
            ]
            await _rows(self._rg(options, files), take)
        else:
            await self._python(files, around, MAX_MATCHES, take)

    def _rg(self, options: list[str], paths: list[str]) -> list[str]:
        fixed = [
            "--no-config",
            "--null",
            "--with-filename",
            "--no-heading",
            "--crlf",
            "--no-mmap",
        ]
        return [self.rg or "rg", *fixed, *options, "-e", self.pattern, "--", *paths]

    async def _python(
        self, files: list[str], around: int, most: int, take: Take
    ) -> None:
        source = re.sub(
            r"\[:(\w+):\]", lambda name: POSIX.get(name[1], name[0]), self.pattern
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                re.compile(source)
        except (re.error, OverflowError) as error:
            advice = "Put a backslash before ( [ { * + ? to match them as they are; to find files by name, use glob"
            raise ToolError(
                f"The pattern is not a regular expression ({error}). {advice}.",
                "invalid_args",
            ) from None
        with tempfile.NamedTemporaryFile() as listing:
            listing.write(os.fsencode("\0".join(files)))
            listing.flush()
            await _rows(
                [
                    *process.python(WORKER),
                    listing.name,
                    source,
                    *map(str, (around, most, SECONDS + 5)),
                ],
                take,
            )


def _filter(context: Context, glob: str) -> Callable[[str], bool]:
    if not glob:
        return lambda path: True
    pattern = glob.removeprefix("!")
    whole = (
        pattern + "**"
        if pattern.endswith("/")
        else pattern
        if "/" in pattern
        else "**/" + pattern
    )
    # Brackets may be a folder's own name, as in app/[id]/.
    matchers = [matcher(each) for each in {whole, whole.replace("[", r"\[")}]

    def wanted(path: str) -> bool:
        names = (
            (path,)
            if whole.startswith("/")
            else (relative(path, context.target), context.name(path).lstrip("/"))
        )
        return any(matches(name) for matches in matchers for name in names) == (
            pattern == glob
        )

    return wanted


def _line(context: Context, path: str, row: bytes) -> tuple[str, bool]:
    """A row as the model sees it, and whether it is a match rather than its surroundings."""
    found = re.match(rb"(\d+)(?::(\d+):|-)", row)
    assert found, row[:80]
    at = int(found[2] or 1) - 1
    body = row[found.end() :].removesuffix(b"\r")
    text = context.secrets.mask(body.decode(errors="replace"))
    if at > len(body):
        text = f"[a match at byte {at:,} of a very long line]"
    elif len(text) > WIDTH:
        start = max(
            0,
            len(context.secrets.mask(body[:at].decode(errors="replace"))) - WIDTH // 3,
        )
        text = (
            "…" * (start > 0)
            + text[start : start + WIDTH]
            + "…" * (start + WIDTH < len(text))
        )
    mark = ":" if found[2] else "-"
    return f"{context.name(path)}{mark}{int(found[1])}{mark}{text}", bool(found[2])


async def _grep(search: _Search, glob: str, around: int) -> str:
    context = search.context
    in_folder = os.path.isdir(context.target)
    if not in_folder:
        size = await abandonable(regular_size, context)
        with open(context.target, "rb") as file:
            if b"\0" in (sample := file.read(8192)) and decode(sample) is None:
                return f"Binary, {size} bytes. Not searched."
    wanted = _filter(context, glob)
    counts = await search.count(wanted)

    def visible() -> list[str]:
        rules = Ignore.around(context.target, context.workspace)
        return sorted(
            f
            for f in counts
            if wanted(f) and not rules.hides(f) and not context.policy.hides(f)
        )

    files = await abandonable(visible) if in_folder and counts else list(counts)
    if not files:
        if r"\|" in search.pattern or ("," in glob and "{" not in glob):
            return "No match. For alternatives, write a|b in a pattern and *.{a,b} in a glob."
        return "No match." + " A pattern matches within one line." * bool(
            re.search(r"\n|(?<!\\)\\n", search.pattern)
        )
    first, total = [], 0
    for name in files:
        first += [name] if total < MAX_MATCHES else []
        total += counts[name]
    rows: list[str] = []
    shown, room = 0, context.limit - 200

    def take(path: str, row: bytes) -> None:
        nonlocal shown, room
        if room > 0 and shown < MAX_MATCHES:
            line, is_match = _line(context, path, row)
            if (room := room - len(line) - 1) > 0:
                rows.append(line)
                shown += is_match

    await search.show(first, around, take)
    if shown < total:
        rows.append(
            f"[{shown} of {count(total, 'match')} in {count(len(files), 'file')} shown. Narrow the pattern, "
            "path or glob.]"
        )
    return "\n".join(rows)


@builtin("read")
async def grep(
    context_: Context,
    pattern: Annotated[str, "Regular expression"],
    path: str = "",
    glob: Annotated[str, "Only files such as *.py"] = "",
    ignore_case: bool = False,
    context: Annotated[int, "Lines around each match"] = 0,
) -> str:
    """Find which files contain a name or text. Gives path:line:text. Ignored files are skipped."""
    search = _Search(context_, "(?i)" * ignore_case + pattern, shutil.which("rg"))
    with anyio.move_on_after(SECONDS):
        return await _grep(search, glob, max(0, min(context, MAX_CONTEXT)))
    raise ToolError(
        f"The search took over {SECONDS} s. Simplify the pattern or narrow the path.",
        "timeout",
    )
