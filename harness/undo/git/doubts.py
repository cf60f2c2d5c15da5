"""Which changes in git folders may be somebody else's."""

from collections.abc import Callable, Iterable, Mapping

from harness.core.changes import Change
from harness.undo import disk, states
from harness.undo.git import checkouts, index, layout, refs
from harness.undo.git.plan import read
from harness.undo.store import Store

ELSEWHERE = "somebody was working in another of its checkouts at the same time"


def repository_of(path: str) -> str:
    return layout.common(layout.parts(path)[0])


def matters(path: str, change: Change, store: Store) -> bool:
    """New objects harm nobody, and `git status` rewrites the index to no effect."""
    folder, name = layout.parts(path)
    if layout.is_object(path) or "f" not in map(states.kind, change):
        return False
    if name != "index":
        return not name.endswith(".lock")
    full = disk.absolute(store.root, folder)
    before, after = (index.parse(read(store, state), full) for state in change)
    return before != after


def was_wiped(repository: str, changes: Mapping[str, Change]) -> bool:
    """Bringing that back overwrites nobody's work, whoever deleted it."""
    head = changes.get(f"{repository}/HEAD")
    return head is not None and head.after is None


def used_elsewhere(paths: Mapping[str, Change], root: str) -> set[str]:
    """The repositories in which a checkout that is not ours has moved."""
    moved = set()
    for path, change in paths.items():
        folder, name = layout.parts(path)
        if name in ("HEAD", "logs/HEAD", "ORIG_HEAD") and change.after:
            moved.add(folder)
    return {layout.common(each) for each in moved if not checkouts.is_ours(root, each)}


def own_checkouts(
    repository: str, root: str, moments: Iterable[refs.Refs]
) -> Callable[[str], bool]:
    """Tells the paths that only our own checkouts change: theirs, and their branches'."""
    every = checkouts.all_of(root, repository)
    ours = {folder for folder in every if checkouts.is_ours(root, folder)}
    branches = {
        refs.branch_of(folder, moment.value(f"{folder}/HEAD"))
        for moment in moments
        for folder in ours
    }

    def is_own(path: str) -> bool:
        folder, name = layout.parts(path)
        if layout.is_shared(name):
            return f"{folder}/{name.removeprefix('logs/')}" in branches
        return folder in ours

    return is_own
