"""Reading a call's footprint from the log: what is ours, uncertain or theirs."""

from dataclasses import dataclass, field

from harness.core.changes import Change, Footprint
from harness.undo import chains, states
from harness.undo.git import layout
from harness.undo.log import Row
from harness.undo.states import REBUILDABLE, kind

OVERLAP = "another session was working here at the same time"
JOB = "it changed while a background job ran"


@dataclass
class Sorting:
    """Changes, sorted into the fields of a footprint."""

    files: dict[str, Change] = field(default_factory=dict)
    git: dict[str, Change] = field(default_factory=dict)
    uncertain: dict[str, str] = field(default_factory=dict)
    later: set[str] = field(default_factory=set)
    rebuilt: set[str] = field(default_factory=set)

    def add_call(self, rows: list[Row], call: int) -> None:
        claim = str(call)
        ours: list[dict[str, Change]] = [{}]
        doubted = {}
        for path, change, claims in rows:
            if claims == claim:
                if path in ours[-1]:
                    ours.append({})
                ours[-1][path] = change
            elif claim in claims.split():
                doubted[path] = change
            elif not claims and not _is_git(path, change) and REBUILDABLE not in change:
                self.later.add(path)
        for path, change in chains.latest(chains.stretches(ours)).items():
            self._add(path, change)
        for path, change in doubted.items():
            self.doubt(path, change, OVERLAP)

    def add_idle(self, rows: list[Row]) -> None:
        """What no call claims may be the work of a job."""
        for path, change, claims in rows:
            if not claims:
                self.doubt(path, change, JOB)

    def _add(self, path: str, change: Change) -> None:
        before, after = change
        if REBUILDABLE in change:
            self.rebuilt.add(path)
            if before == REBUILDABLE and after:
                self.files[path] = Change(None, after)
            elif before and after:
                self.files[path] = change
        elif _is_git(path, change):
            self.git[path] = change
        else:
            self.files[path] = change

    def doubt(self, path: str, change: Change, why: str) -> None:
        if REBUILDABLE in change:
            self.rebuilt.add(path)
        elif not _is_git(path, change):
            self.files.pop(path, None)
            self.uncertain[path] = why
        elif (parts := layout.split(path)) and layout.is_ref(parts[1]):
            self._doubt_repository(layout.common(parts[0]), why)

    def _doubt_repository(self, folder: str, why: str) -> None:
        """Its state only fits as a whole. Adding objects back is always safe."""
        if folder not in self.uncertain:
            self.uncertain[folder] = why
            self.git = {
                path: change
                for path, change in self.git.items()
                if layout.is_object(path) or not path.startswith(f"{folder}/")
            }

    def spare_busy(self, busy: set[str]) -> None:
        for path in busy:
            self.doubt(path, self.files[path], states.BUSY)

    def footprint(
        self, scan: int, refs: dict[str, Change], notes: list[str]
    ) -> Footprint:
        return Footprint(
            files=self.files,
            later=tuple(sorted(self.later)),
            notes=tuple(notes),
            uncertain=self.uncertain,
            rebuilt=tuple(sorted(self.rebuilt)),
            git=self.git,
            refs=refs,
            scan=scan,
        )


def _is_git(path: str, change: Change) -> bool:
    """A worktree's `.git` is an ordinary file that points to a git folder."""
    if path == ".git" or path.endswith("/.git"):
        return {kind(change.before), kind(change.after)} <= {"d", ""}
    return path.startswith("../") or layout.split(path) is not None
