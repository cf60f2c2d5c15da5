"""Joining the changes of several calls into one for each path."""

from collections.abc import Iterable, Mapping

from harness.core.changes import Change
from harness.undo.states import same


def stretches(steps: Iterable[Mapping[str, Change]]) -> dict[str, list[Change]]:
    """Each path's net changes, oldest first. Somebody else's change starts a new one."""
    chains: dict[str, list[Change]] = {}
    for step in steps:
        for path, change in step.items():
            chain = chains.setdefault(path, [])
            if chain and same(chain[-1].after, change.before):
                chain[-1] = Change(chain[-1].before, change.after)
            else:
                chain.append(change)
    return chains


def latest(chains: Mapping[str, list[Change]]) -> dict[str, Change]:
    """Going back further than the last stretch would lose somebody else's change."""
    return {path: chain[-1] for path, chain in chains.items() if not same(*chain[-1])}
