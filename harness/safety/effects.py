"""What a call would do, described without reference to any tool."""

import ipaddress
import os
from dataclasses import dataclass, field
from typing import Literal

from harness.config.planfile import FOLDER as PLANS
from harness.config.planfile import is_plan
from harness.safety import commands
from harness.safety.paths import PathWall
from harness.safety.syntax import UNKNOWN, Script
from harness.util.workspace import within

Risk = Literal["read", "write", "exec", "network"]


@dataclass
class Effect:
    """Holds every fact that the policy needs, so that a journalled effect can be judged again."""

    risk: Risk
    tool: str = ""  # set for a user's tool, of which nothing is known but its risk
    paths: list[str] = field(
        default_factory=list
    )  # absolute; a file tool's real target comes first
    breach: str = ""
    parts: list[list[str]] = field(default_factory=list)  # a command's simple commands
    understood: bool = True
    unsandboxed: bool = False
    uncovered: list[str] = field(
        default_factory=list
    )  # what it deletes beyond the reach of undo
    host: str = ""
    port: int = 0
    private: bool = False
    own: bool = False  # a file of the harness's making: saved output, or a new plan
    looks: bool = False  # every part of the command only looks
    server: bool = False  # `tool` belongs to an MCP server


def describe_command(command: str, wall: PathWall) -> Effect:
    """What a shell command would do, as far as its text tells. Nothing is run."""
    return command_effect(Script(command, wall.workspace, wall.home), wall.workspace)


def command_effect(script: Script, workspace: str) -> Effect:
    effect = Effect("exec", understood=script.understood)
    paths: dict[str, None] = {}
    fed_remover = any(
        each.fed and each.program in commands.REMOVERS for each in script.commands
    )
    for command in script.commands:
        effect.breach = effect.breach or commands.breach(command, fed_remover)
        if any(
            within(workspace, path) for path in commands.removed(command, moves=True)
        ):
            effect.breach = (
                effect.breach
                or "the workspace and its .git folder may not be removed or moved"
            )
        if command.guessed:
            continue
        named = list(commands.named(command))
        written = [
            os.path.normpath(os.path.join(command.cwd, target))
            for target in command.writes
        ]
        looks = command.program in _LOOKERS or (
            command.program,
            command.words[1:2],
        ) == ("sed", ["-n"])
        # A glob such as **/*.md may only be read. If it does change a plan, `execute` refuses that plan.
        aimed = (
            PLANS
            in " ".join(
                [os.path.relpath(command.cwd, workspace), *command.words]
            ).lower()
        )
        aimed = aimed or command.program in (*commands.FILE_PROGRAMS, "truncate", "sed")
        if any(
            is_plan(path, workspace)
            for path in (named if aimed and not looks else written)
        ):
            effect.breach = (
                effect.breach or "only the user changes a plan. Use `read` to see it"
            )
        paths |= dict.fromkeys(named)
        if command.settings or not (command.wrapper or command.program in ("", "cd")):
            effect.parts.append(
                command.settings
                + command.words
                + [UNKNOWN] * bool(command.fed or command.stdin)
            )
        harmless = ("/dev/null", "/dev/stdout", "/dev/stderr")
        effect.parts += [
            [">", os.path.relpath(path, workspace)]
            for path in written
            if path not in harmless
        ]
    effect.parts = effect.parts or [
        ["cd"]
    ]  # even a command that does nothing is one to ask about
    effect.paths = [path for path in paths if path != workspace]
    return effect


_LOOKERS = frozenset(
    (
        "cat",
        "head",
        "tail",
        "grep",
        "rg",
        "wc",
        "ls",
        "diff",
        "git",
        "nl",
        "stat",
        "file",
    )
)


def is_public(address: str) -> bool:
    """Whether an IP address is on the open internet, also when it is IPv4 carried in IPv6."""
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):
        if ip in ipaddress.ip_network("64:ff9b::/96") or ip in ipaddress.ip_network(
            "::/96"
        ):
            ip = ipaddress.IPv4Address(ip.packed[-4:])
        else:
            ip = ip.ipv4_mapped or ip.sixtofour or ip
    return ip.is_global and not ip.is_multicast
