"""`mini-harness trust`: shows the project's servers and hooks, and trusts them as they stand."""

import os
from argparse import Namespace

from harness.cli.launch import setup_from
from harness.core.errors import ConfigError
from harness.features.trust import ProjectDefinitions
from harness.util.text import visible


def run(args: Namespace) -> int:
    project = ProjectDefinitions(setup_from(args))
    for problem in project.problems:
        print(visible(problem))
    if not project.description:
        print(
            "This project defines no MCP server or hook, so there is nothing to trust."
        )
        return int(bool(project.problems))
    print(project.description)
    if project.trusted:
        print("These are trusted already.")
        return 0
    if not (args.yes or _agrees()):
        print("Not trusted.")
        return 1
    project.trust()
    print("Trusted. If one of them changes, it needs your trust again.")
    return 0


def _agrees() -> bool:
    if not os.isatty(0):
        raise ConfigError("Nobody can be asked. To trust these, add --yes.")
    try:
        return input("Trust these? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
