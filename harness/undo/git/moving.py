"""Which refs an undo may move, and which checkouts still stand where the agent left them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from harness.core.changes import Change, UndoResult
from harness.undo.git import checkouts, labels, layout, refs
from harness.undo.git.plan import Plan


@dataclass
class RefMoves:
    root: str
    chains: Mapping[str, list[Change]]
    now: refs.Refs
    remotes_changed: Callable[[str], bool]  # in this git folder's config
    plan: Plan
    result: UndoResult
    held: set[str] = field(default_factory=set)  # checkouts and refs that must stay

    def judge_checkouts(self) -> None:
        for path in self.chains:
            folder, name = layout.parts(path)
            if name == "HEAD":
                self._judge_checkout(folder, path)

    def judge_refs(self) -> None:
        for path, chain in self.chains.items():
            folder, name = layout.parts(path)
            is_held = folder in self.held and not layout.is_shared(name)
            if chain[-1].before != chain[-1].after and not is_held:
                self._judge_ref(path, chain)

    def _judge_checkout(self, folder: str, head: str) -> None:
        before, after = self.chains[head][-1]
        if after is not None and not checkouts.is_ours(self.root, folder):
            self.held.add(folder)
            return
        anchors = {
            path: self.chains[path][-1]
            for path in (head, refs.branch_of(folder, after))
            if path and path in self.chains
        }
        if all(self.now.value(path) in change for path, change in anchors.items()):
            for path, (old, new) in anchors.items():
                self.plan.noted[path] = Change(new, old)
            return
        self.held.add(folder)
        if before not in (after, None):
            self.result.conflicts.append(labels.of(folder, "HEAD"))

    def _judge_ref(self, path: str, chain: list[Change]) -> None:
        folder, name = layout.parts(path)
        before, after = chain[-1]
        now = self.now.value(path)
        label = labels.of_ref(path)
        # Remote-tracking refs mirror the remote, unless the remote's entry went too.
        if name.startswith("refs/remotes/") and not self.remotes_changed(folder):
            self.held.add(path)
        elif now == before:
            self.plan.noted[path] = Change(after, before)
        elif now != after:
            self.held.add(path)
            self.result.conflicts.append(label)
        elif now and self._is_in_use(path):
            self.held.add(path)
            self.plan.noted.pop(path, None)
            self.result.not_restored[label] = "it is checked out elsewhere"
        else:
            self.plan.refs[path] = Change(after, before)
            self.result.repository.append(f"{label} ({labels.of_move(after, before)})")
            if any(old != new for old, new in chain[:-1]):
                self.result.conflicts.append(label)

    def _is_in_use(self, branch: str) -> bool:
        """Whether moving it would pull the commit from under somebody's work tree."""
        for folder in checkouts.all_of(self.root, layout.parts(branch)[0]):
            head = f"{folder}/HEAD"
            if refs.branch_of(folder, self.now.value(head)) != branch:
                continue
            if not checkouts.is_ours(self.root, folder) or folder in self.held:
                return True
            if head not in self.plan.noted and self.chains[branch][-1].before is None:
                return True
        return False
