"""What a call would do, described without reference to any tool."""

import ipaddress
import os
from dataclasses import dataclass, field
from typing import Literal

from harness.safety.forbidden import broken_rule
from harness.safety.looking import script_only_looks
from harness.safety.paths import PathWall
from harness.safety.shell.command import UNKNOWN, Command
from harness.safety.shell.operands import named_paths
from harness.safety.shell.script import parse

Risk = Literal["read", "write", "exec", "network"]


@dataclass
class Effect:
    """Every fact that the policy needs, so that a journalled effect can be judged again."""

    risk: Risk
    tool: str = (
        ""  # set for a user's or a server's tool, of which only the risk is known
    )
    server: bool = False  # the tool belongs to an MCP server
    paths: list[str] = field(default_factory=list)  # absolute; the real target is first
    own: bool = False  # a file of the harness's making: saved output, or a new plan
    # Paths that undo cannot hold, and that the sandbox cannot lock for this call.
    uncovered: list[str] = field(default_factory=list)

    # For a command:
    parts: list[list[str]] = field(default_factory=list)  # what rules must allow
    breach: str = ""  # the rule of the hard wall that it breaks
    understood: bool = True
    looks: bool = False  # every part only looks
    unsandboxed: bool = False

    # For a fetch:
    host: str = ""
    port: int = 0
    private: bool = False


def describe_command(command: str, wall: PathWall) -> Effect:
    """What a shell command would do, as far as its text tells. Nothing is run."""
    workspace = wall.workspace
    script = parse(command, workspace, wall.home)
    certain = [each for each in script.commands if not each.guessed]
    paths = [path for each in certain for path in (*named_paths(each), each.cwd)]
    parts = [part for each in certain for part in _parts(each, workspace)]
    return Effect(
        "exec",
        paths=[path for path in dict.fromkeys(paths) if path != workspace],
        parts=parts or [["cd"]],  # even a command that does nothing is one to ask about
        breach=broken_rule(script.commands, workspace),
        understood=script.understood,
        looks=script.understood and script_only_looks(script.commands),
    )


def _parts(command: Command, workspace: str) -> list[list[str]]:
    """The command's own words, and one more part for each file that a redirect writes."""
    redirects = [
        [">", os.path.relpath(path, workspace)] for path in command.written_files
    ]
    needs_no_rule = command.wrapper or command.program in ("", "cd")
    if needs_no_rule and not command.assignments:
        return redirects
    words = command.assignments + command.words
    if command.fed or command.stdin:
        words.append(UNKNOWN)  # its input decides what it does
    return [words, *redirects]


def is_public(address: str) -> bool:
    """Whether an IP address is on the open internet, also when it is IPv4 carried in IPv6."""
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):
        ip = _carried_address(ip) or ip
    return ip.is_global and not ip.is_multicast


def _carried_address(ip: ipaddress.IPv6Address) -> ipaddress.IPv4Address | None:
    for network in ("64:ff9b::/96", "::/96"):  # NAT64, and the IPv4-compatible form
        if ip in ipaddress.ip_network(network):
            return ipaddress.IPv4Address(ip.packed[-4:])
    return ip.ipv4_mapped or ip.sixtofour
