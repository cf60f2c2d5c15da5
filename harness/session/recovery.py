"""After a crash in the middle of a call: which changes were the call's, and which came later and are the user's."""

import fcntl
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness.session import states
from harness.session.states import Change, Changes, kind


class Death(NamedTuple):
    time: int = 0  # in nanoseconds; 0 if unknown
    listings: dict[str, list[str]] | None = (
        None  # of the folders that had changed by then, if the supervisor lived on
    )


def read_notes(folder: Path) -> Death:
    """The harness's death, as its supervisors noted it."""
    death = Death()
    for path in folder.glob("*.note"):
        with path.open("rb") as note:
            for _ in range(500):  # a supervisor holds its lock until it has finished
                with suppress(BlockingIOError):
                    fcntl.flock(note, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.01)
            if (stamp := os.fstat(note.fileno()).st_mtime_ns) > death.time:
                death = Death(stamp)
                with suppress(ValueError):
                    death = Death(stamp, json.load(note))
    return death


def deletions(root: str, before: dict[str, str], changes: Changes) -> Changes:
    """The paths that are gone, also those behind a folder that has become something else, such as a link."""

    def displaced(path: str) -> bool:
        return any(
            kind(changes[up].after) != "d"
            for up in map(str, Path(path).parents)
            if up in changes
        )

    gone = (
        path
        for path in before
        if not os.path.lexists(f"{root}/{path}") or (changes and displaced(path))
    )
    return {path: Change(before[path], None) for path in gone}


def came_later(root: str, path: str, changes: Changes, death: Death) -> bool:
    full, (before, after) = f"{root}/{path}", changes[path]
    if after is None:
        return death.listings is not None and not _gone_by_then(full, death.listings)
    info = os.lstat(full)
    if (
        states.born(full, info)
        if before is None and kind(after) == "d"
        else info.st_ctime_ns
    ) > death.time:
        return True
    if before is not None:
        return False
    # Renaming a folder leaves no mark on what is in it, so a new path is as old as the topmost new folder.
    new = [
        each
        for each in (path, *map(str, Path(path).parents))
        if each in changes and kind(changes[each].before) != "d"
    ]
    parent, name = os.path.split(top := f"{root}/{new[-1]}")
    if death.listings is None:
        return os.lstat(top).st_ctime_ns > death.time
    return name not in death.listings.get(parent, ())


def _gone_by_then(path: str, listings: dict[str, list[str]]) -> bool:
    parent, name = os.path.split(path)
    if parent in listings:
        return name not in listings[parent]
    return bool(name) and _gone_by_then(parent, listings)
