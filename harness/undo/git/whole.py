"""A repository that a turn made goes as plain files, and one that it deleted comes back."""

import os
from collections.abc import Mapping

from harness.core.changes import Change, State
from harness.undo import chains, choosing, disk
from harness.undo.git import layout
from harness.undo.looking import Looker
from harness.undo.states import kind, same

Chains = Mapping[str, list[Change]]  # of one git folder, and of all in it


def removal(folder: str, known: Chains, looker: Looker) -> dict[str, Change] | None:
    """None if somebody has worked in the repository since."""
    present = _contents(folder, looker)
    for path, now in present.items():
        if path not in known:
            return None
        is_cache = layout.parts(path)[1] == "index" or layout.is_object(path)
        is_as_left = len(known[path]) == 1 and same(known[path][0].after, now)
        if not (is_cache or is_as_left or kind(now) == "d"):
            return None
    moves = {path: Change(now, None) for path, now in present.items()}
    if folder in moves:
        moves[folder] = Change(present[folder], known[folder][-1].before)
    return moves


def _contents(folder: str, looker: Looker) -> dict[str, State]:
    paths = [folder]
    for inner, folders, files in os.walk(disk.absolute(looker.root, folder)):
        prefix = os.path.relpath(inner, looker.root)
        paths += (f"{prefix}/{name}" for name in folders + files)
    found = {path: looker.state(path, insist=True) for path in paths}
    return {path: state for path, state in found.items() if state}


def revival(folder: str, known: Chains, looker: Looker) -> dict[str, Change] | None:
    """None if somebody else's work is mixed in, so that it must go piece by piece."""
    is_broken = any(len(chain) > 1 for chain in known.values())
    if is_broken or kind(looker.state(folder)) == "d":
        return None
    choice = choosing.choose(chains.latest(known), looker)
    return None if choice.left else choice.moves


def spare_bare_objects(moves: dict[str, Change], root: str) -> None:
    """A bare repository moves as plain files, but a later push may need its objects."""
    stays: dict[str, bool] = {}
    for path in [path for path in moves if "/objects/" in path]:
        folder = path.rpartition("/objects/")[0]
        if folder not in stays:
            signs = (
                disk.absolute(root, f"{folder}/{name}") for name in ("HEAD", "refs")
            )
            stays[folder] = folder not in moves and all(map(os.path.exists, signs))
        if stays[folder] and moves[path].after is None:
            del moves[path]
