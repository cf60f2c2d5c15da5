"""The one decision: a pure function from an effect and a policy to allow, ask or deny."""

import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal

from harness.config.planfile import is_plan
from harness.config.rules import split_rule
from harness.config.settings import Mode
from harness.safety.effects import Effect, command_effect
from harness.safety.paths import PathWall
from harness.safety.prefixes import END, essence, prefix
from harness.safety.syntax import UNKNOWN, Script
from harness.util.text import some
from harness.util.workspace import relative, within


@dataclass(frozen=True)
class Policy:
    wall: PathWall
    mode: Mode = Mode.YN
    sandbox: str = "none"  # a back end, "off" by the user's choice, or "none" working
    network: bool = True
    scope: tuple[str, ...] = ()
    fetch_hosts: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    repository: str = ""  # the top of the work tree that holds the workspace

    @cached_property
    def _unreadable(self) -> list[str]:
        return _arguments(self.deny, "read")

    def hides(self, path: str) -> bool:
        """Whether searches and diffs must leave out this file's content."""
        denied = self._unreadable and matches(
            path, self._unreadable, self.wall.workspace
        )
        return bool(denied or self.wall.reason(path))


@dataclass(frozen=True)
class Decision:
    verdict: Literal["allow", "ask", "deny"]
    reason: str = ""
    grants: tuple[
        str, ...
    ] = ()  # the rules that "always" would add; empty where it is not on offer
    once: bool = False  # a plain yes adds them too
    lasting: bool = False  # and they are remembered for the project
    read_only: bool = False  # it is allowed only in a read-only, offline sandbox
    advice: str = ""  # the options with which it would run unasked


ALLOW = Decision("allow")


def matches(path: str, globs: list[str] | tuple[str, ...], workspace: str) -> bool:
    """Whether one of the globs names `path` or a folder that it is in. An empty glob names anything."""
    if not globs or "" in globs:
        return bool(globs)
    from wcmatch import glob

    patterns = [
        os.path.normpath(os.path.expanduser(each)) + end
        for each in globs
        for end in ("", "/**")
    ]
    patterns = [pattern.removeprefix("./") for pattern in patterns]
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE
    absolute = [pattern for pattern in patterns if pattern.startswith("/")]
    return glob.globmatch(path, absolute, flags=flags) or (
        within(path, workspace)
        and glob.globmatch(relative(path, workspace), patterns, flags=flags)
    )


def unlifted(paths: Iterable[str], policy: Policy) -> list[str]:
    """Those of the absolute paths that no `delete` rule lets commands change."""
    globs = _arguments(policy.allow, "delete")
    return [path for path in paths if not matches(path, globs, policy.wall.workspace)]


def breach(effect: Effect, policy: Policy) -> str:
    """The hard wall's refusal, or ""."""
    rule = _wall(effect, policy)
    return rule and f"Refused by the hard wall: {rule}."


def walled(command: str, policy: Policy) -> str:
    """The hard wall's refusal of a command, or ""."""
    wall = policy.wall
    return breach(
        command_effect(Script(command, wall.workspace, wall.home), wall.workspace),
        policy,
    )


def decide(effect: Effect, policy: Policy) -> Decision:
    if refusal := breach(effect, policy):
        return Decision("deny", refusal)
    if rule := _denying_rule(effect, policy):
        return Decision("deny", f"Refused by the user's deny rule {rule}.")
    if effect.own:
        return ALLOW
    if policy.mode == Mode.READ and effect.risk in ("write", "exec"):
        return Decision(
            "deny",
            "Refused: the mode is read, so only reading and searching work. Say what you would do.",
        )
    if effect.tool:
        free = (
            effect.risk == "read"
            or policy.mode == Mode.AUTO
            or _named(effect.tool, policy.allow, "tool")
        )
        return (
            ALLOW
            if free
            else Decision(
                "ask", f"runs the tool {effect.tool}", (f"tool({effect.tool})",)
            )
        )
    judge = {"read": _read, "write": _write, "exec": _exec, "network": _network}.get(
        effect.risk
    )
    return (
        judge(effect, policy)
        if judge
        else Decision("deny", "Refused: the call's effect is unknown.")
    )


def _wall(effect: Effect, policy: Policy) -> str:
    root = policy.wall.workspace
    if effect.breach:
        return effect.breach
    for path in effect.paths:
        if (reason := policy.wall.reason(path)) and not (
            effect.own and effect.risk == "read"
        ):
            return f"{relative(path, root).replace(UNKNOWN, '…')} {reason}"
    if effect.risk == "write" and effect.paths:
        target = effect.paths[0]
        if not within(target, root):
            return f"{target} is outside the workspace. Give a path inside it, such as {os.path.basename(target)}"
        if ".git" in relative(target, root).lower().split("/"):
            return "nothing under .git is written directly. Use a git command"
        if is_plan(target, root) and not effect.own:
            return "only the user changes a plan"
    return ""


def _arguments(rules: tuple[str, ...], kind: str) -> list[str]:
    parsed = map(split_rule, rules)
    return [rule.argument for rule in parsed if rule and rule.kind == kind]


def _named(name: str, rules: tuple[str, ...], kind: str) -> bool:
    return any(
        fnmatchcase(name.lower(), argument.lower() or "*")
        for argument in _arguments(rules, kind)
    )


def _starts(part: list[str], prefixes: list[str]) -> bool:
    for text in prefixes:
        try:
            words = shlex.split(text)
        except ValueError:
            words = text.split()
        if [*part, END][: len(words)] == words:
            return True
    return False


def _denying_rule(effect: Effect, policy: Policy) -> str:
    root = policy.wall.workspace
    parts = effect.parts + [essence(part) for part in effect.parts]
    paths = {
        "read": effect.paths,
        "edit": effect.paths if effect.risk == "write" else [],
        "delete": effect.uncovered,
    }
    for rule in policy.deny:
        kind = rule.partition("(")[0]
        argument = _arguments((rule,), kind)
        if (
            any(matches(path, argument, root) for path in paths.get(kind, []))
            or (
                (kind == "bash" or (kind == "unsandboxed" and effect.unsandboxed))
                and any(_starts(part, argument) for part in parts)
            )
            or (
                effect.host
                and any(
                    _named(effect.host + port, (rule,), "fetch")
                    for port in ("", f":{effect.port}")
                )
            )
            or (effect.tool and _named(effect.tool, (rule,), "tool"))
        ):
            return rule
    return ""


def _read(effect: Effect, policy: Policy) -> Decision:
    root, target = policy.wall.workspace, effect.paths[0]
    if within(target, root) or matches(target, _arguments(policy.allow, "read"), root):
        return ALLOW
    return Decision("ask", f"reads {target}, outside the workspace")


def _write(effect: Effect, policy: Policy) -> Decision:
    root, target = policy.wall.workspace, effect.paths[0]
    if policy.scope and not matches(target, policy.scope, root):
        return Decision(
            "deny",
            f"Refused: {relative(target, root)} is outside this task's scope ({some(policy.scope)}).",
        )
    if policy.mode == Mode.AUTO or matches(
        target, _arguments(policy.allow, "edit"), root
    ):
        return ALLOW
    return Decision("ask", f"changes {relative(target, root)}", ("edit",))


def _exec(effect: Effect, policy: Policy) -> Decision:
    root = policy.wall.workspace

    def unruled(kind: str) -> list[list[str]]:
        prefixes = _arguments(policy.allow, kind)
        if "" in prefixes:
            return []
        return (
            [part for part in effect.parts if not _starts(part, prefixes)]
            if effect.understood
            else [[UNKNOWN]]
        )

    concerns = []
    deletable = _arguments(policy.allow, "delete")
    if lost := [
        relative(path, root)
        for path in effect.uncovered
        if not matches(path, deletable, root)
    ]:
        concerns.append(f"deletes what undo cannot bring back: {some(lost, 5)}")
    confined = policy.sandbox not in ("none", "off") and not effect.unsandboxed
    if not confined and policy.sandbox != "off":
        if unruled("unsandboxed"):
            concerns.append(
                "runs outside the sandbox"
                if effect.unsandboxed
                else "runs with no sandbox, as none works here"
            )
        elif not concerns and effect.understood:
            return ALLOW
    if not effect.understood and not (confined and policy.mode == Mode.AUTO):
        concerns.append("could not be parsed, so the wall cannot judge it")
    if concerns:
        if effect.understood and not lost and not effect.unsandboxed:
            return Decision(
                "ask", concerns[0], _grants("unsandboxed", unruled("unsandboxed"))
            )
        return Decision("ask", " and ".join(concerns))
    if policy.mode == Mode.AUTO or not unruled("bash"):
        return ALLOW
    return Decision("ask", "runs a command", _grants("bash", unruled("bash")))


def _grants(kind: str, parts: list[list[str]]) -> tuple[str, ...]:
    rules = tuple(
        dict.fromkeys(
            f"{kind}({' '.join(map(_quote, prefix(part)))})" for part in parts
        )
    )
    return () if any(UNKNOWN in rule for rule in rules) else rules


def _quote(word: str) -> str:
    return word if word in (">", END) else shlex.quote(word)


def _network(effect: Effect, policy: Policy) -> Decision:
    if not policy.network:
        return Decision("deny", "Refused: the user switched the network off.")
    place = f"{effect.host}:{effect.port}"
    if {effect.host, place} & {
        *map(str.lower, policy.fetch_hosts)
    } or f"fetch({place})" in policy.allow:
        return ALLOW
    if effect.private:
        # A yes covers one port: the others on a private host are unrelated services.
        return Decision(
            "ask",
            f"fetches from {place}, which is not a public address",
            (f"fetch({place})",),
            once=True,
        )
    if policy.mode == Mode.AUTO or _named(effect.host, policy.allow, "fetch"):
        return ALLOW
    return Decision(
        "ask", f"fetches from {effect.host}", (f"fetch({effect.host})",), once=True
    )
