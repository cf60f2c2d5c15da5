"""Where things are in a git folder. Paths are relative to the workspace."""

import os
import re
from pathlib import Path

from harness.util.workspace import git_folder, within

# A git folder outside the workspace can have any name, so `/.` is put after it.
_GIT = r"(?:(?:^|/)\.git|/\.)"
# A submodule's name may have slashes, so its folder ends where git's own names begin.
_OWN = (
    r"objects|refs|logs|hooks|info|lfs|worktrees|rebase-merge|rebase-apply|sequencer"
    r"|reftable|index|config|packed-refs|shallow|description|[A-Z_]*HEAD|[A-Z_]+MSG"
)
_INSIDE = re.compile(
    rf"(.*?{_GIT}(?:/modules/.+?(?=/(?:{_OWN}|modules)(?:/|$)))*"
    r"(?:/worktrees/[^/]+(?=/))?)/(.+)",
    re.DOTALL,
)
_LOOSE = re.compile(rf"{_GIT}/(?:.*/)?objects/[0-9a-f]{{2}}/$")
_WORKTREE = re.compile(r"/worktrees/[^/]+$")
_PRIVATE_REFS = ("refs/bisect/", "refs/worktree/", "refs/rewritten/")


def split(path: str) -> tuple[str, str] | None:
    """The git folder that holds `path`, and the name in it."""
    found = _INSIDE.fullmatch(path) if ".git/" in path or "/./" in path else None
    return (found[1], found[2]) if found else None


def parts(path: str) -> tuple[str, str]:
    """Like `split`, for a path that is in a git folder or is one."""
    return split(path) or (path, "")


def is_object(path: str) -> bool:
    return parts(path)[1].startswith(("objects/", "lfs/objects/"))


def is_loose_objects(prefix: str) -> bool:
    return "objects/" in prefix and _LOOSE.search(prefix) is not None


def common(folder: str) -> str:
    """The folder with the refs and objects that a worktree's git folder shares."""
    return _WORKTREE.sub("", folder)


def is_ref(name: str) -> bool:
    return name == "HEAD" or (name.startswith("refs/") and not name.endswith(".lock"))


def is_shared(name: str) -> bool:
    """Whether all worktrees share this name. The rest describes one checkout."""
    if name.removeprefix("logs/").startswith(_PRIVATE_REFS) or name == "logs/HEAD":
        return False
    shared = ("objects", "refs", "logs", "hooks", "info", "lfs", "modules", "worktrees")
    single = ("config", "packed-refs", "shallow", "description", "branches", "rr-cache")
    return name.partition("/")[0] in shared + single


def outer(root: str) -> str | None:
    """The common git folder, if it lies outside the workspace."""
    folder = git_folder(Path(root))
    if folder is None or within(str(folder), root):
        return None
    path = os.path.relpath(folder, root)
    return path if split(f"{path}/HEAD") == (path, "HEAD") else f"{path}/."


def own(top: str) -> str:
    """The absolute git folder of the work tree at `top`, with its HEAD and index."""
    entry = f"{top}/.git"
    if not os.path.isfile(entry):
        return entry
    try:
        with open(entry, "rb") as file:
            target = os.fsdecode(file.read(4096)).removeprefix("gitdir:").strip()
        return os.path.realpath(os.path.join(top, target))
    except (OSError, ValueError):
        return entry
