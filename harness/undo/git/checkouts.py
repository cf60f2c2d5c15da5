"""The work trees that share a repository, and which of them are the workspace's."""

import os
import re
from pathlib import Path

from harness.undo import disk
from harness.undo.git import layout, refs
from harness.util.workspace import repository_root, within

_BARE = re.compile(rb"(?im)^\s*bare\s*=\s*true\b")


def is_ours(root: str, folder: str) -> bool:
    """Whether this git folder's work tree is the workspace, or in it, or around it."""
    top = repository_root(Path(root))
    if top and layout.own(str(top)) == disk.absolute(root, folder):
        return True
    if folder == layout.common(folder):
        return not folder.startswith("../")
    pointer = refs.on_disk(root)(f"{folder}/gitdir")
    if pointer is None:
        return True  # it is gone, so nobody works there
    target = os.path.join(disk.absolute(root, folder), os.fsdecode(pointer).strip())
    return within(os.path.normpath(target), root)


def all_of(root: str, common: str) -> list[str]:
    """The git folders that have a work tree."""
    worktrees = Path(disk.absolute(root, common)).glob("worktrees/*")
    linked = [f"{common}/worktrees/{each.name}" for each in worktrees]
    config = refs.on_disk(root)(f"{common}/config") or b""
    return linked if _BARE.search(config) else [common, *linked]
