"""The words by which a rule knows a command."""

import os
import shlex
from itertools import dropwhile, takewhile

from harness.safety.shell.command import ASSIGNMENT, Command, git_call, names
from harness.safety.shell.programs import FILE_PROGRAMS, RUNNERS

END = "$"  # closes a rule that is for exactly these words

# Programs that do much the same whatever their arguments.
_KNOWN_BY_NAME = names(
    "ls cat head tail wc grep echo printf pwd diff stat file du tree cut sort uniq tr jq "
    "sleep mkdir touch pytest mypy tsc eslint jest vitest"
)
_HAVE_SUBCOMMANDS = RUNNERS | names("git ruff poetry")
# After these words the next one names the job, as in `python -m pytest`.
_RUNS = names("-m run exec compose")
# And after these subcommands: `git stash list` must not allow `git stash clear`.
_GROUPS = names(
    "stash remote worktree submodule reflog notes pip tool cache "
    "volume system image container network"
)
# These subcommands look or destroy, depending on their options.
_DEPEND_ON_OPTIONS = names("branch tag config reset push api")


def starts_with(words: list[str], prefix: str) -> bool:
    try:
        wanted = shlex.split(prefix)
    except ValueError:
        wanted = prefix.split()
    return [*words, END][: len(wanted)] == wanted


def essence(words: list[str]) -> list[str]:
    """A command without its NAME=value prefixes, its program's folder and git's own options."""
    command = Command(list(dropwhile(ASSIGNMENT.match, words)), cwd="")
    git = git_call(command)
    if git.subcommand:
        return ["git", git.subcommand, *git.arguments]
    return [command.program, *command.arguments]


def remembered_prefix(words: list[str]) -> str:
    """What "always" remembers of a command: enough to name the job, or else all of it."""
    assignments = list(takewhile(ASSIGNMENT.match, words))
    rest = words[len(assignments) :]
    length = _words_that_name_the_job(rest)
    if 0 < length <= len(rest) and not rest[length - 1].startswith("-"):
        kept = assignments + rest[:length]
    else:
        kept = [*words, END]
    return " ".join(word if word in (">", END) else shlex.quote(word) for word in kept)


def _words_that_name_the_job(words: list[str]) -> int:
    """How many words do, or 0 if any of them may matter."""
    if not words:
        return 0
    program = os.path.basename(words[0])
    second = words[1] if len(words) > 1 else ""
    if second in _RUNS and program not in FILE_PROGRAMS:
        return 3
    if program not in _HAVE_SUBCOMMANDS:
        return 1 if program in _KNOWN_BY_NAME else 0
    if second in _DEPEND_ON_OPTIONS:
        return 0
    return 3 if program == "gh" or second in _GROUPS else 2
