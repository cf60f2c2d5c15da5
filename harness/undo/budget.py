"""Which files fit in the limit. Small ones go first."""

from harness.undo import coverage, disk
from harness.undo.git import layout
from harness.undo.intake import LARGE
from harness.undo.states import kind
from harness.undo.walk import Unread

SOURCE_BYTES = 64 << 10
DATA_SHARE = 0.9  # the rest is kept, so that data cannot crowd out new source files


def left_out(unread: list[Unread], held: int, limit: int, first: bool) -> set[str]:
    """The paths not to copy, with `held` bytes taken. The `first` scan has no new files."""
    if held + sum(file.info.st_size for file in unread) <= limit * DATA_SHARE:
        return set()
    out = set()
    for file in sorted(unread, key=_priority):
        size = file.info.st_size
        is_new_source = size < SOURCE_BYTES and not (first or file.old)
        favoured = is_new_source or kind(file.old) == "f"
        room = (limit if favoured else limit * DATA_SHARE) - held
        if size <= max(room, 0) or _git_needs(file.path):
            held += size
        else:
            out.add(file.path)
    return out | _not_worth_copying(unread, out)


def _priority(file: Unread) -> tuple[bool, bool, int]:
    """What was held stays held. Git's objects come last, since they can be linked."""
    return layout.is_object(file.path), kind(file.old) != "f", file.info.st_size


def _git_needs(path: str) -> bool:
    """Git could not work with its index or a ref locked."""
    return layout.split(path) is not None and not layout.is_object(path)


def _not_worth_copying(unread: list[Unread], out: set[str]) -> set[str]:
    """Large files that share the fate of their neighbours would only cost time.

    They are in a folder that will be locked whole, or are packs of a large repository.
    """
    objects = set(filter(layout.is_object, out))
    locked = coverage.within_bound(out - objects)
    skipped = set()
    for path, info, old, _, _ in unread:
        if info.st_size < LARGE or kind(old) == "f" or _git_needs(path):
            continue
        if layout.is_object(path):
            is_lost_cause = bool(objects)
        else:
            is_lost_cause = not locked.isdisjoint(disk.parents(path))
        if is_lost_cause:
            skipped.add(path)
    return skipped
