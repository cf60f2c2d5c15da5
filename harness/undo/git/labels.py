"""What the user reads for a part of git's state."""

from harness.undo.git import layout

_REFS = (("refs/heads/", "branch"), ("refs/tags/", "tag"))


def of(folder: str, what: str) -> str:
    """Names the repository too, unless it is the workspace's own."""
    if folder == ".git" or folder.startswith("../"):
        return what
    return f"{what} in {folder.removesuffix('/.git')}"


def of_ref(path: str) -> str:
    folder, name = layout.parts(path)
    for prefix, word in _REFS:
        if name.startswith(prefix):
            return of(folder, f"{word} {name.removeprefix(prefix)}")
    return of(folder, name)


def of_move(now: str | None, target: str | None) -> str:
    if target is None:
        return "removed"
    back = f"back to {_short(target)}"
    return f"{_short(now)} {back}" if now else back


def _short(value: str) -> str:
    """A commit's abbreviation, or the branch that a symbolic ref names."""
    _, is_symbolic, name = value.partition("refs/")
    return name.removeprefix("heads/") if is_symbolic else value[:7]
