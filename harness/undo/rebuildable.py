"""The folders that undo need not hold, because a tool can make them again."""

import os
import time
from fnmatch import fnmatchcase

from harness.undo import disk
from harness.undo.git.tracked import Tracked
from harness.util.ignore import Ignore
from harness.util.workspace import relative

ALWAYS = frozenset({"node_modules", "__pycache__"})
MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")
IF_IGNORED = frozenset(
    {
        "build",
        "dist",
        "target",
        "htmlcov",
        ".next",
        ".nuxt",
        ".svelte-kit",
        ".turbo",
        ".parcel-cache",
        ".gradle",
        ".tox",
        ".nox",
    }
)
SEARCH_SECONDS = 0.1


class Rebuildable:
    """The verdicts for one scan. Paths are relative to the workspace."""

    def __init__(self, root: str, patterns: tuple[str, ...], tracked: Tracked) -> None:
        self._root = root
        self._patterns = [
            os.path.normpath(relative(pattern, root).removesuffix("/**"))
            for pattern in patterns
        ]
        self._tracked = tracked
        self._ignore: Ignore | None = None

    def is_named(self, path: str) -> bool:
        """Whether the user's setting names it: by its path, or by a name at any depth."""
        name = path.rpartition("/")[2]
        for pattern in self._patterns:
            anywhere = pattern.removeprefix("**/")
            if fnmatchcase(path, pattern) or fnmatchcase(name, anywhere):
                return not self._holds_source(path)
        return False

    def accepts(self, path: str, *, already: bool) -> bool:
        """A build folder that was `already` accepted need not stay ignored."""
        if ".git" in path.split("/") or path.startswith("../"):
            return False
        if self._looks_built(path, already):
            return not self._holds_source(path)
        return self.is_named(path)

    def _looks_built(self, path: str, already: bool) -> bool:
        name = path.rpartition("/")[2]
        full = disk.absolute(self._root, path)
        if name in ALWAYS:
            return True
        if name in IF_IGNORED and (already or self._is_ignored(full)):
            return True
        return any(os.access(f"{full}/{marker}", os.F_OK) for marker in MARKERS)

    def _is_ignored(self, folder: str) -> bool:
        if self._ignore is None:
            self._ignore = Ignore.around(self._root, self._root)
        return self._ignore.matches(folder, True)

    def _holds_source(self, path: str) -> bool:
        full = disk.absolute(self._root, path)
        return os.access(f"{full}/.git", os.F_OK) or self._tracked.has_files_in(full)


def changed_since(folders: list[str], since: int) -> set[str]:
    """Those with something changed in them: shallow entries first, for a bounded time."""
    deadline = time.monotonic() + SEARCH_SECONDS
    changed: set[str] = set()
    queue = [(folder, folder) for folder in folders]
    for top, folder in queue:
        if time.monotonic() > deadline:
            break
        if top in changed:
            continue
        try:
            with os.scandir(folder) as listing:
                entries = list(listing)
            times = [entry.stat(follow_symlinks=False).st_ctime_ns for entry in entries]
            if max([os.lstat(folder).st_ctime_ns, *times]) >= since:
                changed.add(top)
        except OSError:
            continue
        inner = (entry for entry in entries if entry.is_dir(follow_symlinks=False))
        queue += ((top, entry.path) for entry in inner)
    return changed
