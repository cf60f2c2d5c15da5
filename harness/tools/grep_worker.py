"""The script that stands in for `rg`, with the same output. It is a process of its own because a
running regular expression can only be stopped by killing it."""

import codecs
import io
import os
import re
import signal
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

BLOCK = 1 << 20
UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def blocks(path: bytes) -> Iterator[str]:
    """The file's text in runs of whole lines. Raises `ValueError` if it is binary."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        data = os.read(descriptor, 1 << 16)
        if len(data) < 1 << 16 and data.isascii():
            yield _checked(data.decode())
            return
        os.lseek(descriptor, 0, os.SEEK_SET)
        encoding = "utf-16" if data.startswith(UTF16) else "utf-8-sig"
        with io.TextIOWrapper(
            open(descriptor, "rb", closefd=False), encoding, "replace", newline="\n"
        ) as file:
            while text := file.read(BLOCK):
                yield _checked(text + file.readline(BLOCK))
    finally:
        os.close(descriptor)


def _checked(text: str) -> str:
    if "\0" in text:
        raise ValueError
    return text.replace("\r\n", "\n") if "\r" in text else text


def count(pattern: re.Pattern[str], path: bytes) -> int:
    found = 0
    for text in blocks(path):
        if pattern.search(text):
            found += (
                sum(
                    1
                    for line in text.removesuffix("\n").split("\n")
                    if pattern.search(line)
                )
                if text
                else 0
            )
    return found


def show(
    pattern: re.Pattern[str], path: bytes, around: int, most: int
) -> Iterator[str]:
    before: deque[str] = deque(maxlen=around)
    after, number = 0, 1
    for text in blocks(path):
        for line in text.removesuffix("\n").split("\n"):
            if most and (found := pattern.search(line)):
                yield from before
                before.clear()
                yield f"{number}:{len(line[: found.start()].encode()) + 1}:{line}"
                after, most = around, most - 1
            elif after:
                yield f"{number}-{line}"
                after -= 1
            elif not most:
                return
            else:
                before.append(f"{number}-{line}")
            number += 1
        number -= not text.endswith("\n")  # a very long line goes on in the next block


def main(listing: str, source: str, around: str, most: str, seconds: str) -> None:
    signal.alarm(int(seconds))  # ends a runaway even if the harness is gone
    pattern, write = re.compile(source, re.MULTILINE), sys.stdout.buffer.write
    with open(listing, "rb") as file:
        paths = file.read().split(b"\0")
    for path in paths:
        with suppress(OSError, ValueError):
            if int(most):
                for row in show(pattern, path, int(around), int(most)):
                    write(b"%s\0%s\n" % (path, row.encode()))
            elif found := count(pattern, path):
                write(b"%s\0%d\n" % (path, found))


if __name__ == "__main__":
    main(*sys.argv[1:])
