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
