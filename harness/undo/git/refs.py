"""Refs by their values, whether they are loose or packed, and moving one safely."""

import errno
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.core.changes import Change
from harness.undo import disk, states
from harness.undo.git import layout

Read = Callable[[str], bytes | None]  # a file's content, by its relative path
PACKED = "packed-refs"
SYMBOLIC = "ref: "
_PACKED_ROW = re.compile(
    rb"|# pack-refs with:.*|\^[0-9a-f]{40,64}|[0-9a-f]{40,64} refs/.+"
)


class Refs:
    """The refs at one moment. Each goes by the path that it has when it is loose."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self._packed: dict[str, dict[str, str]] = {}

    def value(self, path: str) -> str | None:
        loose = self._read(path)
        if loose is not None:
            return os.fsdecode(loose).strip()
        parts = layout.split(path)
        return self.packed(parts[0]).get(path) if parts else None

    def packed(self, folder: str) -> dict[str, str]:
        if folder not in self._packed:
            text = os.fsdecode(self._read(f"{folder}/{PACKED}") or b"")
            rows = (row.partition(" ") for row in text.split("\n"))
            self._packed[folder] = {
                f"{folder}/{name}": value
                for value, _, name in rows
                if is_valid(name) and not value.startswith("#")
            }
        return self._packed[folder]


def is_valid(name: str) -> bool:
    """A command wrote the name, and it will be used as a path outside the sandbox."""
    parts = name.split("/")
    plain = all(part and not part.startswith(".") for part in parts)
    return plain and parts[0] == "refs" and "\0" not in name


def is_well_packed(data: bytes) -> bool:
    """Git refuses to work with a damaged `packed-refs`, whatever the loose refs say."""
    return all(map(_PACKED_ROW.fullmatch, data.split(b"\n")))


def branch_of(folder: str, head: str | None) -> str | None:
    """The path of the branch that a HEAD with this value is on."""
    if head is None or not head.startswith(SYMBOLIC):
        return None
    name = head.removeprefix(SYMBOLIC)
    return f"{layout.common(folder)}/{name}" if is_valid(name) else None


def moved(files: Mapping[str, Change], before: Refs, after: Refs) -> dict[str, Change]:
    """The refs that changed with these files, and where each changed checkout stood."""
    paths = set()
    anchors = set()
    for path, change in files.items():
        folder, name = layout.split(path) or ("", "")
        if name == PACKED:
            paths |= before.packed(folder).keys() | after.packed(folder).keys()
        elif layout.is_ref(name) and "f" in map(states.kind, change):
            paths.add(path)
        if folder and not layout.is_shared(name):
            head = f"{folder}/HEAD"
            anchors |= {head, branch_of(folder, after.value(head)) or head}
    values = {
        path: Change(before.value(path), after.value(path)) for path in paths | anchors
    }
    return {
        path: change
        for path, change in sorted(values.items())
        if change.before != change.after or path in anchors
    }


def on_disk(root: str) -> Read:
    def read(path: str) -> bytes | None:
        full = disk.absolute(root, path)
        if os.path.realpath(full) != full or not os.path.isfile(full):
            return None
        return Path(full).read_bytes()

    return read


@contextmanager
def locked(path: str) -> Iterator[Callable[[bytes], None]]:
    """Takes git's own lock on a file. Yields the function that replaces its content."""
    folder = os.path.dirname(path)
    if os.path.realpath(folder) != folder:
        raise NotADirectoryError(errno.ENOTDIR, "its folder is a link")
    os.makedirs(folder, exist_ok=True)
    lock = Path(f"{path}.lock")
    lock.touch(exist_ok=False)
    replaced = False

    def replace(data: bytes) -> None:
        nonlocal replaced
        with lock.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        lock.replace(path)
        replaced = True

    try:
        yield replace
    finally:
        if not replaced:
            lock.unlink()


def swap(root: str, path: str, move: Change) -> bool:
    """Moves a ref, if it still has the value that the move starts from."""
    full = disk.absolute(root, path)
    with locked(full) as replace:
        if Refs(on_disk(root)).value(path) not in move:
            return False
        if move.after is None:
            _unpack(root, path)
            Path(full).unlink(missing_ok=True)
        else:
            _remove_empty_folders(full)
            replace(os.fsencode(f"{move.after}\n"))
    return True


def _remove_empty_folders(path: str) -> None:
    """A branch `a/b` leaves a folder behind where a branch `a` may belong."""
    if not os.path.islink(path):
        for folder, _, _ in os.walk(path, topdown=False):
            with suppress(OSError):
                os.rmdir(folder)


def _unpack(root: str, path: str) -> None:
    parts = layout.split(path)
    read = on_disk(root)
    if parts is None or path not in Refs(read).packed(parts[0]):
        return
    packed = f"{parts[0]}/{PACKED}"
    ending = os.fsencode(f" {parts[1]}")
    with locked(disk.absolute(root, packed)) as replace:
        rows = []
        dropping = False
        for row in (read(packed) or b"").split(b"\n"):
            # A row with `^` belongs to the tag above it.
            dropping = row.endswith(ending) or (dropping and row.startswith(b"^"))
            if not dropping:
                rows.append(row)
        replace(b"\n".join(rows))
