"""`mini-harness completion SHELL`: a completion script, generated from the parser."""

from argparse import Namespace

import shtab

from harness.cli.arguments import COMMANDS, parser
from harness.config.providers import APIS, PROVIDERS
from harness.config.settings import SANDBOXES, Mode
from harness.core.errors import ConfigError

SHELLS = ("bash", "zsh", "fish")


def run(args: Namespace) -> int:
    shell = args.text.lower()
    if shell not in SHELLS:
        raise ConfigError(
            f"There is completion for {', '.join(SHELLS)}; not for {args.text!r}."
        )
    choices: dict[str, list[str]] = {
        "provider": list(PROVIDERS),
        "api": list(APIS),
        "mode": [mode.value for mode in Mode],
        "sandbox": list(SANDBOXES),
    }
    described = parser(choices)
    described.add_argument("command", nargs="?", choices=list(COMMANDS))
    print(shtab.complete(described, shell))
    return 0
