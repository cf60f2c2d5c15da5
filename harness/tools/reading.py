"""The read tool."""

import io
import os
import stat
import threading
from typing import Annotated, TextIO

from harness.core.errors import ToolError
from harness.session.states import blob_id
from harness.tools.context import Context, Result
from harness.tools.registry import builtin
from harness.util.encoding import decode
from harness.util.text import count
from harness.util.threads import stoppable

MAX_LINES = 2000
MAX_LINE = 2000
MAX_EDIT_BYTES = 10 << 20  # larger files are streamed, and cannot be edited


def regular_size(context: Context) -> int:
    """The target's size. Anything but a regular file is refused unopened, since a FIFO would hang."""
    try:
        info = os.stat(context.target)
    except (FileNotFoundError, NotADirectoryError):
        raise context.missing() from None
    if not stat.S_ISREG(info.st_mode):
        what = "a folder" if stat.S_ISDIR(info.st_mode) else "a pipe, socket or device"
        raise ToolError(
            f"{context.name(context.target)} is {what}. Give the path of a regular file."
        )
    return info.st_size


@builtin("read")
async def read(
    context: Context,
    path: str,
    offset: Annotated[int, "First line, from 1"] = 0,
    limit: Annotated[int, "Number of lines"] = 0,
) -> Result:
    """Read a text file as numbered lines, or list a folder."""
    if offset < 0 or limit < 0:
        raise ToolError(
            "offset and limit cannot be negative. The first line is 1.", "invalid_args"
        )
    return await stoppable(
        lambda stop: _read(
            context, offset or 1, min(limit or MAX_LINES, MAX_LINES), stop
        )
    )


def _read(context: Context, offset: int, limit: int, stop: threading.Event) -> Result:
    target = context.target
    if os.path.isdir(target):
        with os.scandir(target) as entries:
            names = sorted(
                entry.name.replace("\n", "\\n") + "/" * entry.is_dir()
                for entry in entries
            )
        return Result(
            _page(
                context,
                io.StringIO("\n".join(names)),
                offset,
                limit,
                stop,
                numbered=False,
            )
            or "[Empty folder.]"
        )
    size = regular_size(context)
    with open(target, "rb") as file:
        small = size <= MAX_EDIT_BYTES
        data = file.read() if small else file.read(1 << 16)
        # A sample is cut behind an ASCII character, so that it does not end inside a longer one.
        sample = data if small or b"\0" in data else data.rstrip(bytes(range(128, 256)))
        if (found := decode(sample)) is None:
            return Result(
                f"Binary, {size} bytes. Not shown; use bash to inspect it.",
                seen={target: blob_id(data)},
            )
        file.seek(len(found.bom))
        with io.TextIOWrapper(
            io.BytesIO(data[len(found.bom) :]) if small else file,
            found.encoding,
            "replace",
        ) as stream:
            page = _page(context, stream, offset, limit, stop) or "[Empty file.]"
    if found.encoding != "utf-8":
        page += f"\n[Not UTF-8: read as {found.encoding}.]"
    elif found.damaged:
        page += "\n[Some bytes are not UTF-8 and show as \ufffd. Edit around them.]"
    return Result(page, seen={target: blob_id(data)})


def _page(
    context: Context,
    stream: TextIO,
    offset: int,
    limit: int,
    stop: threading.Event,
    numbered: bool = True,
) -> str:
    rows: list[str] = []
    number, room, clipped = 0, context.limit - 300, False
    widest = min(MAX_LINE, room // 2)
    # Reading past the clip lets a secret that straddles it be masked whole.
    while not stop.is_set() and (line := stream.readline(MAX_LINE * 2)):
        number, length, rest = number + 1, len(line), line
        if number >= offset and (
            len(rows) == limit or (rows and room < min(length, widest) + 40)
        ):
            rows.append(f"[More follows. Go on with offset={number}.]")
            break
        while (
            not rest.endswith("\n")
            and not stop.is_set()
            and (rest := stream.readline(1 << 20))
        ):
            length += len(rest)
        if number >= offset:
            line = context.secrets.mask(line.removesuffix("\n"))
            if len(line) > widest:
                line, clipped = (
                    f"{line[:widest]}… [clipped: {length:,} characters]",
                    True,
                )
            rows.append(f"{number}\t{line}" if numbered else line)
            room -= len(rows[-1]) + 1
    if number and not rows:
        raise ToolError(
            f"offset {offset} is past the end: there are {count(number, 'line')}.",
            "invalid_args",
        )
    if clipped:
        rows.append(
            f"[For more of a clipped line use grep, or bash: sed -n 'LINEp' FILE | cut -c {widest + 1}-{widest * 2}]"
        )
    return "\n".join(rows)
