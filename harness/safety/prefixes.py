"""The words by which a rule knows a command."""

import os
from itertools import dropwhile, takewhile

from harness.safety.commands import FILE_PROGRAMS, RUNNERS, git_call
from harness.safety.syntax import ASSIGNMENT, Command

END = "$"  # closes a rule that is for exactly these words
# Programs that do much the same whatever their arguments. Others are remembered with all of them.
_BY_NAME = frozenset(
    (
        "ls",
        "cat",
        "head",
        "tail",
        "wc",
        "grep",
        "echo",
        "printf",
        "pwd",
        "diff",
        "stat",
        "file",
        "du",
        "tree",
        "cut",
        "sort",
        "uniq",
        "tr",
        "jq",
        "sleep",
        "mkdir",
        "touch",
        "pytest",
        "mypy",
        "tsc",
        "eslint",
        "jest",
        "vitest",
    )
)
_RUNS = frozenset(("-m", "run", "exec", "compose"))
# Subcommands after which the next word names the job: `git stash list` must not allow `git stash clear`.
_GROUPS = frozenset(
    (
        "stash",
        "remote",
        "worktree",
        "submodule",
        "reflog",
        "notes",
        "pip",
        "tool",
        "cache",
        "volume",
        "system",
        "image",
        "container",
        "network",
    )
)
# And those that look or destroy, depending on their options.
_BY_FLAGS = frozenset(("branch", "tag", "config", "reset", "push", "api"))


def essence(words: list[str]) -> list[str]:
    """A command without its NAME=value prefixes, its program's folder and git's own options."""
    command = Command(list(dropwhile(ASSIGNMENT.match, words)), "")
    subcommand, args, _ = git_call(command)
    return [
        command.program,
        *([subcommand, *args] if subcommand else command.words[1:]),
    ]


def prefix(words: list[str]) -> list[str]:
    """What "always" remembers of a command: enough to name the job, or else all of it and END."""
    settings = list(takewhile(ASSIGNMENT.match, words))
    rest = words[len(settings) :]
    program = os.path.basename(rest[0]) if rest else ""
    second = "".join(rest[1:2])
    if program in RUNNERS or program in ("git", "ruff", "poetry"):
        length = (
            0
            if second in _BY_FLAGS
            else 3
            if program == "gh" or second in _RUNS | _GROUPS
            else 2
        )
    elif second in _RUNS and program not in FILE_PROGRAMS:
        length = 3
    else:
        length = int(program in _BY_NAME)
    if not 0 < length <= len(rest) or rest[length - 1].startswith("-"):
        return [*words, END]
    return settings + rest[:length]
