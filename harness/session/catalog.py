"""Finding sessions in the state folder, and keeping what is stored beside them within bounds."""

import fcntl
import hashlib
import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness.core.errors import SessionError

STORE_BYTES = 2 << 30


class Listing(NamedTuple):
    id: str
    updated: float
    origin: str
    workspace: str
    title: str
    path: Path


def shelf(workspace: Path) -> str:
    """The name of the folder that holds this workspace's journals."""
    return hashlib.sha1(bytes(workspace)).hexdigest()[:12]


def _listing(path: Path) -> Listing:
    with path.open("rb") as file:
        updated = os.fstat(file.fileno()).st_mtime
        try:
            header = json.loads(file.readline())
            return Listing(
                path.stem,
                updated,
                header["origin"],
                header["workspace"],
                header["title"],
                path,
            )
        except (ValueError, KeyError, TypeError):
            return Listing(
                path.stem,
                updated,
                "unknown",
                "",
                "(damaged, or from a newer version)",
                path,
            )


def sessions(state: Path, workspace: Path | None) -> list[Listing]:
    """The sessions of a workspace, or of all, the last used first."""
    paths = state.glob(f"sessions/{shelf(workspace) if workspace else '*'}/*.jsonl")
    return sorted(
        (_listing(path) for path in paths if path.stat().st_size),
        key=lambda each: -each.updated,
    )


def own_sessions(state: Path, workspace: Path) -> list[Listing]:
    """The command line's sessions. A damaged one stays in, so that it is named rather than passed over."""
    return [each for each in sessions(state, workspace) if each.origin != "api"]


def find(state: Path, workspace: Path, id: str | None) -> Listing:
    """The session with this id or start of one; with none, the command line's latest in the workspace."""
    if id is None:
        for listing in own_sessions(state, workspace):
            return listing
        raise SessionError(f"There is no session in {workspace} yet.")
    paths = (
        sorted(state.glob(f"sessions/*/{id.lower()}*.jsonl"))
        if re.fullmatch(r"[\w-]+", id)
        else []
    )
    if len(paths) != 1:
        problem = (
            f"{len(paths)} sessions start with" if paths else "There is no session"
        )
        raise SessionError(f"{problem} {id!r}. `mini-harness sessions` lists them.")
    return _listing(paths[0])


def prune(state: Path, limit: int = STORE_BYTES) -> None:
    """Removes the oldest snapshots and saved output of closed sessions until the rest fit `limit`."""
    folders = []
    for folder in state.glob("store/*"):
        with suppress(OSError):  # another process may be pruning too
            size = sum(file.stat().st_size for file in folder.iterdir())
            folders.append((folder.stat().st_mtime, size, folder))
    excess = sum(size for _, size, _ in folders) - limit
    for _, size, folder in sorted(folders):
        if excess > 0 and not any(
            map(in_use, state.glob(f"sessions/*/{folder.name}.jsonl"))
        ):
            shutil.rmtree(folder, ignore_errors=True)
            excess -= size


def in_use(journal: Path) -> bool:
    with journal.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
