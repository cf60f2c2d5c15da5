"""Facts about the folder that the agent works in: paths, its repository, and what can be rebuilt."""

import os
from pathlib import Path

from harness.core.errors import ConfigError

CACHES = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"}
)
# Never searched or snapshotted, whether or not a .gitignore lists them.
SKIPPED = CACHES | {".git", "node_modules", ".venv", ".tox", ".nox"}
REBUILDABLE = (SKIPPED - {".git"}) | {
    "venv",
    "build",
    "dist",
    "target",
    ".cache",
    ".next",
    ".nuxt",
    ".gradle",
    ".turbo",
    "htmlcov",
    "coverage",
}


def open_workspace(folder: str | os.PathLike[str] | None) -> Path:
    try:
        root = Path(folder or ".").expanduser().resolve()
    except FileNotFoundError:
        raise ConfigError("The current folder no longer exists.") from None
    if not root.is_dir():
        raise ConfigError(f"The workspace {root} is not a folder.")
    return root


def spellings(base: str | Path, path: str) -> tuple[str, ...]:
    """Where `path` leads once links are resolved, then its plain absolute form if that differs."""
    joined = os.path.join(base, os.path.expanduser(path))
    return tuple(dict.fromkeys((os.path.realpath(joined), os.path.normpath(joined))))


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def relative(path: str | Path, root: str | Path) -> str:
    """`path` from the workspace if it lies inside, else unchanged."""
    path, root = str(path), str(root)
    return (path[len(root) :].lstrip("/") or ".") if within(path, root) else path


def is_venv(folder: str) -> bool:
    return os.path.exists(folder + "/pyvenv.cfg")


def rebuildable(path: str) -> bool:
    name = os.path.basename(path)
    return name in REBUILDABLE or name.endswith(".egg-info") or is_venv(path)


def repository_root(folder: Path) -> Path | None:
    return next(
        (each for each in (folder, *folder.parents) if os.path.exists(each / ".git")),
        None,
    )


def git_folder(folder: Path) -> Path | None:
    """The folder with the repository's objects, hooks and config, also from a linked worktree or submodule."""
    root = repository_root(folder)
    if root is None:
        return None
    entry = root / ".git"
    if entry.is_dir():
        return None if entry.is_symlink() else entry
    # A `.git` file is workspace content and can point anywhere, so its target must vouch for it.
    try:
        target = (root / entry.read_text().removeprefix("gitdir:").strip()).resolve()
        if any(
            target.is_relative_to(outer / ".git" / "modules") for outer in root.parents
        ):
            return target
        if (
            target.parent.name == "worktrees"
            and (target / (target / "gitdir").read_text().strip()).resolve() == entry
        ):
            return target.parent.parent
    except (OSError, ValueError):
        pass
    return None
