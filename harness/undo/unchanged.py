"""Finding the folders that a scan can pass over, on several cores if they are many."""

import marshal
import os
import threading
from functools import partial

from harness.undo import background, checker, disk, locks
from harness.undo.checker import Expected
from harness.undo.git import layout
from harness.undo.picture import UNTRUSTED, Picture
from harness.util import process

SHARE = 12_000  # entries that are worth starting a process for
MAX_SHARES = 4
STEP = 2_000  # entries between two looks at `stop`
HEAD_START = 6_000  # entries that this process checks while another one starts

Part = tuple[str, Expected]  # with its folder's prefix


def find(
    picture: Picture, root: str, stop: threading.Event, thorough: bool
) -> set[str]:
    """Unless `thorough`, it trusts git never to change a loose object in place."""
    parts: list[Part] = []
    for prefix, folder in picture.folders.items():
        path = disk.absolute(root, prefix).rstrip("/") or "/"
        names, signatures = folder.names, folder.signatures
        trusted = not thorough and layout.is_loose_objects(prefix)
        if trusted and UNTRUSTED not in signatures:
            names, signatures = [], []
        for at in range(0, len(names) or 1, STEP):
            part = names[at : at + STEP], signatures[at : at + STEP]
            parts.append((prefix, (path, folder.stamp, *part)))
    ours, *others = _shares(parts)
    helpers = [background.start(partial(_changed_elsewhere, each)) for each in others]
    changed = _changed(ours, stop)
    for helper in helpers:
        changed |= background.result(helper, stop)
    return picture.folders.keys() - changed


def _shares(parts: list[Part]) -> list[list[Part]]:
    total = sum(len(expected[2]) for _, expected in parts)
    count = max(1, min(total // SHARE, os.cpu_count() or 1, MAX_SHARES))
    size = max(total - HEAD_START, 1) / count
    shares: list[list[Part]] = [[] for _ in range(count)]
    position = -HEAD_START
    for part in parts:
        number = int(max(position, 0) // size)
        shares[min(number, count - 1)].append(part)
        position += len(part[1][2])
    return shares


def _changed(share: list[Part], stop: threading.Event) -> set[str]:
    changed = set()
    for prefix, expected in share:
        locks.check(stop)
        if not checker.is_unchanged(expected):
            changed.add(prefix)
    return changed


def _changed_elsewhere(share: list[Part]) -> set[str]:
    """If the process fails, the scan looks through its folders itself."""
    question = marshal.dumps([expected for _, expected in share])
    answer = process.output_of(process.python(checker.__file__), question, {})
    verdicts = answer or bytes(len(share))
    pairs = zip(share, verdicts, strict=True)
    return {prefix for (prefix, _), unchanged in pairs if not unchanged}
