"""The workspace's paths, for completion: listed in the background and matched loosely."""

import asyncio
import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from itertools import islice

MOST_FILES = 200_000  # a home folder has no end; the shallowest files come first
FRESH = 3  # seconds for which a listing is not made again


class Listing:
    """Relative paths, short and shallow ones first. A folder's ends in a slash."""

    def __init__(self, paths: list[str]) -> None:
        self._paths = sorted(paths, key=_rank)
        self._lowered = [path.lower() for path in self._paths]
        self._names = [_name(path) for path in self._lowered]

    @classmethod
    def of(cls, workspace: str) -> "Listing":
        from harness.util.ignore import Ignore

        skip = len(workspace.rstrip("/")) + 1
        entries = Ignore.around(workspace, workspace).walk(workspace)
        paths = {entry.path[skip:] for entry in islice(entries, MOST_FILES)}
        for folder in {path.rpartition("/")[0] for path in paths}:
            while folder and folder + "/" not in paths:
                paths.add(folder + "/")
                folder = folder.rpartition("/")[0]
        return cls([path for path in paths if path.isprintable()])

    def search(self, query: str, limit: int) -> list[str]:
        found: dict[str, None] = {}
        for index in self._matches(query.lower()):
            path = self._paths[index]
            if path != query or not path.endswith("/"):
                found[path] = None
            if len(found) == limit:
                break
        return list(found)

    def _matches(self, query: str) -> Iterator[int]:
        """The best kind of match first. A looser kind is tried only if more are wanted."""
        names, paths = self._names, self._lowered
        containing = [index for index, path in enumerate(paths) if query in path]
        yield from (index for index in containing if names[index].startswith(query))
        yield from (index for index in containing if paths[index].startswith(query))
        yield from (index for index in containing if query in names[index])
        yield from containing
        # The letters in order. Possessive, so that no path is ever read twice.
        letters = map(re.escape, query)
        spread = re.compile("".join(f"[^{each}]*+{each}" for each in letters)).match
        loose = [index for index, path in enumerate(paths) if spread(path)]
        yield from (index for index in loose if spread(names[index]))
        yield from loose


def _name(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def _rank(path: str) -> tuple[bool, int, int, str]:
    hidden = path.startswith(".") or "/." in path
    return hidden, path.count("/", 0, -1), len(path), path


class PathIndex:
    """Answers from the last listing while a newer one is being made."""

    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._listing = Listing([])
        self._listed_at: float | None = None
        self._coming: Future[None] | None = None

    async def search(self, query: str, limit: int) -> list[str]:
        stale = self._listed_at is None or time.monotonic() - self._listed_at > FRESH
        if self._coming is None or (stale and self._coming.done()):
            self._coming = Future()
            self._coming.set_running_or_notify_cancel()
            # A daemon, so that leaving never waits for a walk.
            thread = threading.Thread(target=self._list, args=[self._coming])
            thread.daemon = True
            thread.start()
        found = self._listing.search(query, limit)
        if found or self._coming.done():
            return found
        await asyncio.wrap_future(self._coming)
        return self._listing.search(query, limit)

    def _list(self, coming: "Future[None]") -> None:
        try:
            self._listing = Listing.of(self._workspace)
        finally:
            self._listed_at = time.monotonic()
            coming.set_result(None)
