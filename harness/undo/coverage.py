"""What a command must be kept from, in as few paths as will do."""

from collections import Counter

from harness.core.changes import Coverage
from harness.undo import disk, states
from harness.undo.git import layout
from harness.undo.picture import Folder, Picture
from harness.undo.states import REBUILDABLE, TOO_MANY

MAX_LOCKS = 64


def of(picture: Picture, root: str, blind: bool) -> Coverage:
    unheld = {
        prefix + name: folder.others[name]
        for prefix, folder in picture.folders.items()
        for name in folder.unheld
        if states.reason(folder.others[name]) != states.BUSY
    }
    env_files = tuple(disk.absolute(root, path) for path in _env_files(picture))
    if blind:
        return Coverage((root,), False, env_files)
    paths = _fewest(set(unheld), picture)
    lockable = (
        len(paths) <= MAX_LOCKS
        and TOO_MANY not in unheld.values()
        # A lock holds for one name, and the file can be written through another.
        and states.LINKED_PAST_LIMIT not in map(states.reason, unheld.values())
        and not any(map(layout.split, unheld))
    )
    absolute = [disk.absolute(root, path) for path in sorted(paths)]
    if len(paths) > MAX_LOCKS:
        absolute = [root]
    return Coverage(tuple(absolute), lockable, env_files)


def rebuildable(picture: Picture) -> list[str]:
    return sorted(
        prefix + name
        for prefix, folder in picture.folders.items()
        for name, state in folder.others.items()
        if state == REBUILDABLE
    )


def _env_files(picture: Picture) -> list[str]:
    return [
        prefix + name
        for prefix, folder in picture.folders.items()
        for name in folder.env_files
    ]


def _fewest(paths: set[str], picture: Picture) -> set[str]:
    """A folder stands in for its files if it has no others."""
    counts = Counter(parent for path in paths for parent in disk.parents(path))
    whole: set[str] = set()
    for folder in sorted(counts, key=len, reverse=True):
        inner = picture.folders.get(f"{folder}/", Folder()).names
        inside = (f"{folder}/{name}" for name in inner)
        if inner and all(path in paths or path in whole for path in inside):
            whole.add(folder)
    return within_bound(_merged(paths, {each for each in whole if counts[each] > 1}))


def within_bound(paths: set[str]) -> set[str]:
    """Each lock is a mount, so folders stand in for their files if there are many."""
    while len(paths) > MAX_LOCKS:
        folders = _best_to_merge(paths)
        if not folders:
            break
        paths = _merged(paths, folders)
    return paths


def _best_to_merge(paths: set[str]) -> set[str]:
    """The crowded folders among the deepest, so that little else is locked with them."""
    counts = Counter(parent for path in paths for parent in disk.parents(path))
    shared = [folder for folder, count in counts.most_common() if count > 1]
    depth = max((folder.count("/") for folder in shared), default=0)
    excess = len(paths) - MAX_LOCKS
    chosen = set()
    for folder in shared:
        if excess > 0 and folder.count("/") == depth:
            chosen.add(folder)
            excess -= counts[folder] - 1
    return chosen


def _merged(paths: set[str], folders: set[str]) -> set[str]:
    return {path for path in paths | folders if folders.isdisjoint(disk.parents(path))}
