"""A session: a journal, the history that it adds up to, and the snapshots that go with it."""

import json
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.config import load as config
from harness.config.settings import PROTECTED, private_dir
from harness.core.errors import SessionError, UndoError
from harness.llm.entries import Json
from harness.safety.paths import PathWall
from harness.session import catalog, journal, restore
from harness.session.history import History
from harness.session.journal import Journal
from harness.session.restore import UndoResult
from harness.session.snapshots import Snapshots
from harness.util.text import brief, deep

EXACT = (
    "session",
    "start",
    "changes",
    "undo",
    "redo",
)  # paths and hashes only: a mask would break undo


def view(path: Path, records: list[Json]) -> History:
    history = History()
    for number, record in enumerate(records, 1):
        try:
            history.apply(record)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise journal.damaged(path, number) from None
    return history


def configured_wall(workspace: str, state: Path) -> PathWall:
    """The wall for taking up a session for its files alone, with no agent."""
    protected = config.read(state).get("protected_paths", PROTECTED)
    return PathWall(workspace, str(Path.home().resolve()), str(state), protected)


class Session:
    """Nothing is written until the first prompt. With `path`, an earlier session is taken up."""

    def __init__(
        self,
        wall: PathWall,
        origin: str,
        mask: Callable[[str], str],
        path: Path | None = None,
    ) -> None:
        self.id = path.stem if path else time.strftime("%y%m%d-") + secrets.token_hex(4)
        self._state, self._workspace = Path(wall.state), Path(wall.workspace)
        self._origin, self._mask = origin, mask
        self.path = (
            path
            or self._state
            / "sessions"
            / catalog.shelf(self._workspace)
            / f"{self.id}.jsonl"
        )
        self.snapshots = Snapshots(self._state / "store" / self.id, wall)
        self.history = History()
        self.notices: list[str] = []
        self._journal: Journal | None = None
        self._begun = path is not None
        if path:
            self.open()
            self.settle()  # now, before a new supervisor's note can replace the one from the crash

    def open(self, title: str = "") -> None:
        """Becomes the journal's writer, unless it already is."""
        if self._journal:
            return
        try:
            private_dir(self._state, "sessions", self.path.parent.name)
            self._journal = Journal(self.path)
            records = self._journal.load()
            if self._begun:
                self.history = view(self.path, records)
            if self._journal.torn:
                self.notices.append(
                    "The journal's last record was only partly written, and was dropped."
                )
            if not records:
                header = {
                    "id": self.id,
                    "workspace": str(self._workspace),
                    "origin": self._origin,
                }
                self.record(
                    "session",
                    version=journal.VERSION,
                    **header,
                    title=brief(self._mask(title), 80),
                )
            self._begun = True
        except (OSError, SessionError) as error:
            if self._journal:
                self._journal.close()
                self._journal = None
            raise SessionError(
                f"The session cannot be opened: {error}"
                if isinstance(error, OSError)
                else str(error)
            ) from None

    def record(self, type: str, **fields: Any) -> Json:
        """Appends a record, and only then lets the history see it."""
        assert self._journal, "the session is not open"
        if type not in EXACT:
            fields = deep(fields, self._mask)
        record = {"type": type, "time": round(time.time(), 3), **fields}
        self._journal.append(json.dumps(record, separators=(",", ":")))
        self.history.apply(record)
        return record

    def sync(self) -> None:
        assert self._journal
        self._journal.sync()

    def settle(self) -> None:
        """Records what a call changed if the harness died before it could. Blocks."""
        if start := self.history.unsettled:
            self.record("changes", id=start["id"], **self.snapshots.recover(start))

    def _last(self, redo: bool) -> UndoResult:
        if self._begun:
            self.open()
            self.settle()
        turns = self.history.undone if redo else self.history.turns
        if not turns:
            raise UndoError(f"There is nothing to {'redo' if redo else 'undo'}.")
        return UndoResult(turns[-1].prompt, notes=[] if redo else list(turns[-1].notes))

    def preview_undo(self) -> UndoResult:
        result = self._last(redo=False)
        result.restored = list(
            restore.select(self.history.turns[-1].reversible, self.snapshots, result)
        )
        return result

    def undo(self) -> UndoResult:
        """Files first, then the record: an undo that is killed in between can simply be run again."""
        result = self._last(redo=False)
        turn = self.history.turns[-1]
        moves = restore.reverse(turn.reversible, self.snapshots, result)
        result.conflicts = sorted({*result.conflicts, *turn.shared})
        self.record("undo", files=moves)
        return result

    def redo(self) -> UndoResult:
        result = self._last(redo=True)
        self.record(
            "redo",
            files=restore.reverse(
                self.history.undone[-1].undone, self.snapshots, result
            ),
        )
        return result

    def close(self) -> None:
        if self._journal:
            self.snapshots.close(settled=self.history.unsettled is None)
            self._journal.close()
            self._journal = None


def settle_crashed(wall: PathWall) -> None:
    """Records the last call of each session that died in this workspace, before newer changes blur its traces."""
    state = Path(wall.state)
    for baseline in state.glob("store/*/baseline.db"):
        path = (
            state
            / "sessions"
            / catalog.shelf(Path(wall.workspace))
            / f"{baseline.parent.name}.jsonl"
        )
        with suppress(
            SessionError, FileNotFoundError
        ):  # damaged, or another workspace's
            if not catalog.in_use(path):
                Session(wall, "cli", str, path).close()
