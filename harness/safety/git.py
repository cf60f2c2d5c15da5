"""Git commands that may change files anywhere in a work tree."""

from harness.safety.paths import PathWall
from harness.safety.shell.command import GitCall, git_call, names
from harness.safety.shell.script import parse

_ALWAYS = names("merge rebase pull cherry-pick revert am")


def rewritten_folders(command: str, wall: PathWall) -> list[tuple[str, str]]:
    """The subcommand and the folder of each such git command in a shell command."""
    script = parse(command, wall.workspace, wall.home)
    calls = map(git_call, script.commands)
    return [(git.subcommand, git.folder) for git in calls if _rewrites_tree(git)]


def _rewrites_tree(git: GitCall) -> bool:
    arguments = git.arguments
    if git.subcommand in ("checkout", "switch"):
        names_paths = "--" in arguments or arguments == ["."]
        makes_branch = len(arguments) == 2 and arguments[0] in ("-b", "-c")
        return not (names_paths or makes_branch)
    if git.subcommand == "stash":
        return {"list", "show", "drop", "--"}.isdisjoint(arguments)
    if git.subcommand == "reset":
        return "--hard" in arguments
    return git.subcommand in _ALWAYS
