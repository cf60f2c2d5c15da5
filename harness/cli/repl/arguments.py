"""Options after a slash command, spelled as on the command line."""

import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import NoReturn

from harness.core.errors import ConfigError


class Arguments(ArgumentParser):
    def __init__(self, usage: str) -> None:
        super().__init__(usage=usage, add_help=False, allow_abbrev=False)

    def read(self, text: str) -> Namespace:
        try:
            words = shlex.split(text)
        except ValueError as error:
            self.error(str(error))
        return self.parse_args(words)

    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message[:1].upper()}{message[1:]}. Use: {self.usage}")


def number(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a number of 1 or more, not {text!r}")
    return int(text)


def path(text: str) -> str:
    """An @ may lead, since that is what starts completion."""
    return text.removeprefix("@")
