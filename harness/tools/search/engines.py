"""The two programs that can search: `rg`, and a script of ours. Both print alike."""

import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from harness.core.errors import ToolError
from harness.tools.search.scope import Scope
from harness.util import process
from harness.util.threads import abandonable
from harness.util.wildmatch import CLASSES
from harness.util.workspace import within

SECONDS = 30
MAX_MATCHES = 100
LONGEST_ROW = 4 << 20
RG_ERROR = 2
WORKER = str(Path(__file__).with_name("worker.py"))

_ROW = re.compile(rb"([^\0]*)\0([^\n]*)\n")
_PLACE = re.compile(rb"(\d+)(?::(\d+):|-)")


class Hit(NamedTuple):
    """A line that matches, or one near it."""

    path: str
    number: int
    column: int  # of the match, in bytes from 1; 0 for a line that is only near one
    text: bytes


class Engine(Protocol):
    async def count(self, scope: Scope) -> dict[str, int]:
        """The matching lines in each file with any. It may add files beyond the scope."""

    async def show(
        self, files: list[str], around: int, take: Callable[[Hit], None]
    ) -> None: ...


class RipgrepFailed(Exception):
    """It could not use the pattern, such as a look-ahead, or could not finish."""


def find_ripgrep(workspace: str) -> str | None:
    """It runs outside the sandbox, so one that a command could have planted is no use."""
    program = shutil.which("rg")
    if program is None:
        return None
    places = os.path.abspath(program), os.path.realpath(program)
    return None if any(within(place, workspace) for place in places) else places[0]


class Ripgrep:
    def __init__(self, program: str, pattern: str) -> None:
        self._program = program
        self._pattern = pattern

    async def count(self, scope: Scope) -> dict[str, int]:
        # Its own reading of .gitignore is not git's, so it is told what to skip.
        names = [
            re.sub(r"[\\*?\[\]{} ]", r"\\\g<0>", path)
            for path in scope.ignored
            if path.isprintable()
        ]
        with _listing("\n".join([".git", *names])) as skipped:
            options = ["--count", "--binary", "--hidden", "--no-ignore"]
            options.append(f"--ignore-file={skipped}")
            counts, status = await _counts(self._command(options, [scope.top]))
        if status == RG_ERROR and not counts:
            # An unreadable file gives the same status as a pattern that it cannot use.
            _, status = await _counts(self._command(["--count"], [os.devnull]))
        if status < 0 or (status == RG_ERROR and not counts):
            raise RipgrepFailed
        return counts

    async def show(
        self, files: list[str], around: int, take: Callable[[Hit], None]
    ) -> None:
        options = ["--threads=1", "--text", "--column", "--no-context-separator"]
        options += [f"--context={around}", f"--max-count={MAX_MATCHES}"]
        await _hits(self._command(options, files), take)

    def _command(self, options: list[str], paths: list[str]) -> list[str]:
        layout = ["--null", "--with-filename", "--no-heading"]
        fixed = ["--no-config", "--crlf", "--no-mmap", *layout]
        return [self._program, *fixed, *options, "-e", self._pattern, "--", *paths]


class Script:
    def __init__(self, pattern: str) -> None:
        self._source = re.sub(
            r"\[:(\w+):\]", lambda found: CLASSES.get(found[1], found[0]), pattern
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                re.compile(self._source)
        except (re.error, OverflowError, RecursionError) as error:
            raise ToolError(
                f"The pattern is not a regular expression ({error}). Put a backslash "
                "before ( [ { * + ? to match them as they are; to find files by name, "
                "use glob.",
                "invalid_args",
            ) from None

    async def count(self, scope: Scope) -> dict[str, int]:
        with _listing("\0".join(scope.files)) as listing:
            counts, status = await _counts(self._command(listing, 0, 0))
        if status:
            raise ToolError(
                f"The search stopped early, with status {status}. Narrow the path."
            )
        return counts

    async def show(
        self, files: list[str], around: int, take: Callable[[Hit], None]
    ) -> None:
        with _listing("\0".join(files)) as listing:
            await _hits(self._command(listing, around, MAX_MATCHES), take)

    def _command(self, listing: str, around: int, most: int) -> list[str]:
        numbers = map(str, (around, most, int(SECONDS) + 5))
        return [*process.python(WORKER), listing, self._source, *numbers]


@contextmanager
def _listing(text: str) -> Iterator[str]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(os.fsencode(text))
        file.flush()
        yield file.name


async def _counts(command: list[str]) -> tuple[dict[str, int], int]:
    counts = {}

    def take(path: str, number: bytes) -> None:
        counts[path] = int(number)

    return counts, await _run(command, take)


async def _hits(command: list[str], take: Callable[[Hit], None]) -> None:
    def parse(path: str, row: bytes) -> None:
        place = _PLACE.match(row)
        if place:
            text = row[place.end() :].removesuffix(b"\r")
            take(Hit(path, int(place[1]), int(place[2] or 0), text))

    await _run(command, parse)


async def _run(command: list[str], take: Callable[[str, bytes], None]) -> int:
    """Passes on each `PATH NUL TEXT` row, and returns the exit status."""
    async with process.reading(command) as child:
        pending = b""
        while piece := await child.read():
            if b"\n" not in piece:
                if len(pending) < LONGEST_ROW:
                    pending += piece
                continue
            pending += piece
            end = 0
            while row := _ROW.match(pending, end):
                take(os.fsdecode(row[1]), row[2])
                end = row.end()
            pending = pending[end:]
        return await abandonable(child.process.wait)
