"""Why a call may not run at all, each time with what the model can do instead."""

import os

from harness.config.planfile import is_plan
from harness.config.settings import Mode
from harness.safety.effects import Effect, describe_command
from harness.safety.forbidden import PLAN_RULE
from harness.safety.paths import matches
from harness.safety.policy import Policy
from harness.safety.shell.command import UNKNOWN
from harness.util.text import first_few
from harness.util.workspace import relative, within


def refusal(effect: Effect, policy: Policy) -> str:
    """The refusal that no answer at an approval can lift, or ""."""
    if text := _breach(effect, policy):
        return text
    if rule := policy.denied.first_touching(effect):
        return (
            f"Refused by the user's deny rule {rule}. Do not work around it: "
            "go on without it, or tell the user what you need."
        )
    if effect.own:
        return ""
    if effect.risk not in ("read", "write", "exec", "network"):
        return "Refused: the call's effect is unknown. Use another tool."
    if policy.mode == Mode.READ and effect.risk in ("write", "exec"):
        return (
            "Refused: the mode is read, so only reading and searching work. "
            "Use read, grep and glob, and say what you would change."
        )
    if effect.tool:
        return ""
    if effect.risk == "network" and not policy.network:
        return (
            "Refused: the user switched the network off. "
            "Use local files, or ask the user for the page's text."
        )
    if effect.risk == "write":
        return _out_of_scope(effect.paths[0], policy)
    return ""


def _breach(effect: Effect, policy: Policy) -> str:
    """The hard wall's refusal, or ""."""
    rule = effect.breach or _closed_path(effect, policy) or _bad_write(effect, policy)
    return f"Refused by the hard wall: {rule}." if rule else ""


def walled(command: str, policy: Policy) -> str:
    """The hard wall's refusal of a shell command, or ""."""
    return _breach(describe_command(command, policy.wall), policy)


def _closed_path(effect: Effect, policy: Policy) -> str:
    if effect.own and effect.risk == "read":
        return ""  # saved output lies in the state folder
    for path in effect.paths:
        if reason := policy.closed(path):
            name = relative(path, policy.wall.workspace).replace(UNKNOWN, "…")
            return f"{name} {reason}"
    return ""


def _bad_write(effect: Effect, policy: Policy) -> str:
    if effect.risk != "write" or not effect.paths:
        return ""
    workspace, target = policy.wall.workspace, effect.paths[0]
    if not within(target, workspace) and os.path.lexists(target):
        return (
            f"{target} is outside the workspace, and only files under {workspace} can "
            "change. Tell the user what should change there"
        )
    if not within(target, workspace):
        return (
            f"{target} is outside the workspace. "
            f"Give a path inside it, such as {os.path.basename(target)}"
        )
    if ".git" in relative(target, workspace).lower().split("/"):
        return "nothing under .git is written directly. Use a git command"
    if is_plan(target, workspace) and not effect.own:
        return PLAN_RULE
    return ""


def _out_of_scope(target: str, policy: Policy) -> str:
    workspace = policy.wall.workspace
    if not policy.scope or matches(target, policy.scope, workspace):
        return ""
    return (
        f"Refused: {relative(target, workspace)} is outside this task's scope "
        f"({first_few(policy.scope)}). Change only those files, or tell the user why this one must."
    )
