"""Input that is piped to the command, which joins the prompt."""

import os
import select
import sys
import time
from collections.abc import Iterator

from harness.core.errors import BudgetSpent, ConfigError

MAX_BYTES = 4 << 20
PATIENCE = 1.0
WAITING = "Waiting for standard input. If there is none, add </dev/null."
USE_A_FILE = "Save it to a file and name that in the prompt."


def read_piped(max_seconds: float | None) -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    data = bytearray()
    for piece in _pieces(max_seconds):
        data += piece
        if len(data) > MAX_BYTES:
            raise ConfigError(
                f"The piped input is over {MAX_BYTES >> 20} MB. {USE_A_FILE}"
            )
    if not data:
        return ""
    from harness.util.encoding import decode

    found = decode(bytes(data))
    if found is None:
        raise ConfigError(f"The piped input is binary. {USE_A_FILE}")
    return found.text.rstrip()


def _pieces(max_seconds: float | None) -> Iterator[bytes]:
    began, told = time.monotonic(), False
    while True:
        left = max_seconds - (time.monotonic() - began) if max_seconds else PATIENCE
        if left <= 0:
            reason = f"Standard input did not end within {max_seconds:g} seconds"
            raise BudgetSpent(reason, "max_seconds")
        if select.select([sys.stdin], [], [], min(left, PATIENCE))[0]:
            piece = os.read(sys.stdin.fileno(), 1 << 16)
            if not piece:
                return
            yield piece
        elif not told:
            told = True
            print(WAITING, file=sys.stderr, flush=True)
