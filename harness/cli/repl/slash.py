"""Slash commands. Each is one file in `commands/`, which defines `COMMAND`."""

import os
import pkgutil
import re
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from harness.cli.repl.chat import Chat
from harness.features.controls import split

PACKAGE = "harness.cli.repl.commands"
_LIKE_A_NAME = re.compile(r"/[\w:-]*")


@dataclass(frozen=True)
class Command:
    usage: str  # such as "/undo [N]"
    purpose: str
    run: Callable[[Chat, str], Awaitable[None]]  # given what follows the name
    at_once: bool = False  # during a turn, it need not wait for the end
    aliases: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.usage.split()[0]


@cache
def built_in() -> dict[str, Command]:
    """The commands by name, in alphabetical order."""
    files = pkgutil.iter_modules(import_module(PACKAGE).__path__)
    commands = [import_module(f"{PACKAGE}.{file.name}").COMMAND for file in files]
    return {command.name: command for command in commands}


def find(name: str) -> Command | None:
    for command in built_in().values():
        if name in (command.name, *command.aliases):
            return command
    return None


def is_command(line: str, own_names: Collection[str] = ()) -> bool:
    """A line that starts with a path, such as /usr/bin/env or /tmp, is a prompt, unless a command has that name."""
    name, _ = split(line)
    if not name.startswith("/"):
        return False
    if name in own_names or find(name):
        return True
    return bool(_LIKE_A_NAME.fullmatch(name)) and not os.path.isdir(line.split()[0])
