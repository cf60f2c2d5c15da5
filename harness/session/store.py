"""File contents by blob id: in the session's own database, or borrowed from the repository."""

import json
import os
import re
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.core.errors import SessionError
from harness.llm.entries import Json
from harness.session.states import blob_id
from harness.util import process
from harness.util.workspace import git_folder


class Store:
    """One SQLite file, which holds many small contents far more cheaply than a folder would."""

    def __init__(self, path: Path, *, durable: bool = True) -> None:
        self.path = path
        self._durable = durable
        self._database: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                if self._database and not self.path.exists():
                    self.close()
                if self._database is None:
                    self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    self._database = sqlite3.connect(self.path, check_same_thread=False)
                    self._database.executescript(
                        f"PRAGMA synchronous = {int(self._durable)};"
                        "BEGIN; CREATE TABLE IF NOT EXISTS blobs (id TEXT PRIMARY KEY, data BLOB);"
                        "CREATE TABLE IF NOT EXISTS scans (states BLOB); COMMIT;"
                    )
                with self._database:
                    yield self._database
        except (sqlite3.Error, OSError, zlib.error) as error:
            raise SessionError(
                f"The snapshot store {self.path} cannot be used ({error})."
            ) from None

    def put(self, contents: Iterable[tuple[str, bytes]]) -> None:
        rows = ((id, zlib.compress(data, 1)) for id, data in contents)
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", rows)

    def get(self, id: str) -> bytes | None:
        if not self.path.exists():
            return None
        with self._transaction() as database:
            row = database.execute(
                "SELECT data FROM blobs WHERE id = ?", (id,)
            ).fetchone()
            return zlib.decompress(row[0]) if row else None

    def add_scan(self, states: Json) -> None:
        with self._transaction() as database:
            database.execute(
                "INSERT INTO scans VALUES (?)",
                (zlib.compress(json.dumps(states).encode(), 1),),
            )

    def scan_count(self) -> int:
        with self._transaction() as database:
            return int(database.execute("SELECT count(*) FROM scans").fetchone()[0])

    def scans(self) -> list[Json]:
        if not self.path.exists():
            return []
        with self._transaction() as database:
            rows = database.execute("SELECT states FROM scans ORDER BY rowid")
            return [json.loads(zlib.decompress(states)) for (states,) in rows]

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def delete(self) -> None:
        self.close()
        for suffix in ("", "-journal"):
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)


def _git(root: str, *args: str, stdin: bytes = b"") -> bytes:
    """Output of a git command that only reads, and that runs nothing named by the repository's config."""
    env = {
        name: value for name, value in os.environ.items() if not name.startswith("GIT_")
    }
    env |= {
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_NO_LAZY_FETCH": "1",
        "GIT_ALLOW_PROTOCOL": "",
        "LC_ALL": "C",
    }
    return (
        process.output_of(
            ["git", "-C", root, "-c", "core.fsmonitor=false", *args], stdin, env
        )
        or b""
    )


def indexed(root: str) -> tuple[set[str], set[str]]:
    """The blob ids in the repository's index, and the folders that hold tracked files."""
    rows = os.fsdecode(_git(root, "ls-files", "--stage", "-z")).split("\0")[:-1]
    folders = parents = {row[row.index("\t") + 1 :].rpartition("/")[0] for row in rows}
    while parents := {folder.rpartition("/")[0] for folder in parents} - folders:
        folders = folders | parents
    return {row[7:47] for row in rows} - {blob_id(b"")}, folders


def stamp(root: str) -> tuple[int, int] | None:
    """A value that changes when the repository is repacked or replaced."""
    if git := git_folder(Path(root)):
        with suppress(OSError):
            info = (git / "objects/pack").stat()
            return info.st_ino, info.st_ctime_ns
    return None


def borrowed(root: str, ids: list[str]) -> Iterator[tuple[str, bytes]]:
    """Those of the blobs that the repository still has."""
    for start in range(0, len(ids), 500):
        output, at = (
            _git(
                root,
                "cat-file",
                "--batch",
                stdin="\n".join(ids[start : start + 500]).encode(),
            ),
            0,
        )
        while at < len(output):
            end = output.index(b"\n", at) + 1
            header, at = output[at:end].split(), end
            if len(header) == 3:
                at += int(header[2]) + 1
                yield blob_id(data := output[end : at - 1]), data


def cleaned(folder: str, flags: list[str], paths: list[str]) -> list[str]:
    """The absolute paths that `git clean` would delete."""
    letters = "".join(flag for flag in flags if not flag.startswith("--"))
    options = [f"-{letter}" for letter in letters if letter in "dxXf"]
    listed = os.fsdecode(
        _git(
            folder, "-c", "core.quotepath=false", "clean", "-n", *options, "--", *paths
        )
    )
    rows = (row for row in listed.split("\n") if row.startswith("Would remove "))
    return [
        os.path.normpath(
            os.path.join(folder, row.removeprefix("Would remove ").strip('"'))
        )
        for row in rows
    ]


def stashes(root: str) -> list[str]:
    """The commits in the stash."""
    if git := git_folder(Path(root)):
        with suppress(OSError):
            return re.findall(
                r"(?m)^\w+ (\w{12})",
                (git / "logs/refs/stash").read_text(errors="replace"),
            )
    return []


def head(root: str) -> str:
    """The current commit and branch."""
    found = (
        _git(root, "rev-parse", "HEAD", "--abbrev-ref", "HEAD")
        .decode(errors="replace")
        .split()
    )
    return f"{found[0][:9]} ({found[1]})" if len(found) == 2 else "no commit"
