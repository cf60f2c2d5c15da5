"""Refusing the git commands that the sandbox would let finish only in part.

Git moves the branch, fails on a file that it may not replace, and carries on. The next
`commit -a` would then record the stale file as a change.
"""

from collections.abc import Iterable
from pathlib import Path

from harness.core.errors import ToolError
from harness.safety.git import rewritten_folders
from harness.safety.paths import PathWall
from harness.tools.command.hints import ASK
from harness.util.ignore import tracked_among
from harness.util.text import first_few
from harness.util.workspace import relative, repository_root, within


def refuse_half_checkouts(command: str, wall: PathWall, locked: Iterable[str]) -> None:
    """`locked` are the paths that the sandbox keeps read-only."""
    for subcommand, folder in rewritten_folders(command, wall):
        top = repository_root(Path(folder))
        if top is None or not within(folder, wall.workspace):
            continue
        if obstacle := _obstacle(str(top), wall.workspace, locked):
            raise ToolError(
                f"Not run: `git {subcommand}` can change files anywhere in {top}, and "
                f"the sandbox would {obstacle}. {ASK}"
            )


def _obstacle(top: str, workspace: str, locked: Iterable[str]) -> str:
    if not within(top, workspace):
        return "let it change only the workspace's"
    names = [relative(path, workspace) for path in tracked_among(top, locked)]
    return f"stop it at {first_few(names, 5)}, which git tracks" if names else ""
