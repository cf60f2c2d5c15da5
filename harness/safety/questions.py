"""What the user must agree to before a call that is not refused may run."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from harness.config.settings import Mode
from harness.safety.effects import Effect
from harness.safety.looking import only_filters
from harness.safety.paths import glob_for
from harness.safety.policy import Policy
from harness.safety.prefixes import remembered_prefix
from harness.safety.shell.command import UNKNOWN
from harness.util.text import first_few
from harness.util.workspace import relative, within


class Memory(Enum):
    """When an answer at the approval adds the question's rules."""

    NEVER = auto()
    ON_ALWAYS = auto()
    ON_YES = auto()
    ON_YES_FOR_PROJECT = auto()


@dataclass(frozen=True)
class Question:
    reason: str  # follows "this", as in "this runs a command"
    rules: tuple[str, ...] = ()  # together they make the question needless
    memory: Memory = Memory.NEVER


def questions(effect: Effect, policy: Policy) -> list[Question]:
    """All that stands between the call and running, the gravest first."""
    if effect.own:
        return []
    found = [_about_undo(effect, policy)]
    if effect.tool:
        found.append(_about_tool(effect, policy))
    elif effect.risk == "read":
        found.append(_about_reading(effect.paths[0], policy))
    elif effect.risk == "write":
        found.append(_about_writing(effect.paths[0], policy))
    elif effect.risk == "network":
        found.append(_about_fetching(effect, policy))
    else:
        found += [_about_running(effect, policy), _about_parsing(effect, policy)]
    return [question for question in found if question]


def unlifted(paths: Iterable[str], policy: Policy) -> list[str]:
    """Those of the absolute paths that no `delete` rule lets commands change."""
    return [
        path
        for path in paths
        if policy.denied.cover_path("delete", path)
        or not policy.allowed.cover_path("delete", path)
    ]


def may_run_read_only(effect: Effect, policy: Policy) -> bool:
    """Whether the call is one for the `look` rule, and a sandbox can hold it to that."""
    if not effect.looks or not _is_confined(effect, policy):
        return False
    return all(_is_readable(path, policy) for path in effect.paths)


def _is_confined(effect: Effect, policy: Policy) -> bool:
    return policy.sandbox not in ("none", "off") and not effect.unsandboxed


def _is_readable(path: str, policy: Policy) -> bool:
    return within(path, policy.project) or policy.allowed.cover_path("read", path)


def _about_undo(effect: Effect, policy: Policy) -> Question | None:
    paths = unlifted(effect.uncovered, policy)
    if not paths:
        return None
    workspace = policy.wall.workspace
    names = [
        "the workspace" if path == workspace else relative(path, workspace)
        for path in paths
    ]
    return Question(
        f"could change what undo cannot bring back ({first_few(names, 5)})",
        tuple(f"delete({glob_for(path, workspace)})" for path in paths),
        # A yes to one call outside the sandbox must not unlock them for all inside it.
        Memory.NEVER if effect.unsandboxed else Memory.ON_YES_FOR_PROJECT,
    )


def _about_tool(effect: Effect, policy: Policy) -> Question | None:
    if policy.mode == Mode.AUTO or policy.allowed.cover_name("tool", effect.tool):
        return None
    if effect.risk == "read" and not effect.server:  # a server's word is not enough
        return None
    rule = f"tool({effect.tool})"
    return Question(f"runs the tool {effect.tool}", (rule,), Memory.ON_ALWAYS)


def _about_reading(path: str, policy: Policy) -> Question | None:
    if _is_readable(path, policy):
        return None
    rule = f"read({glob_for(path, policy.wall.workspace)})"
    return Question(f"reads {path}, outside the workspace", (rule,))


def _about_writing(path: str, policy: Policy) -> Question | None:
    if policy.mode == Mode.AUTO or policy.allowed.cover_path("edit", path):
        return None
    name = relative(path, policy.wall.workspace)
    return Question(f"changes {name}", ("edit",), Memory.ON_ALWAYS)


def _about_fetching(effect: Effect, policy: Policy) -> Question | None:
    host, place = effect.host, f"{effect.host}:{effect.port}"
    listed = [each.lower() for each in policy.fetch_hosts]
    if host in listed or place in listed or place in policy.allowed.arguments("fetch"):
        return None
    if effect.private:
        # A yes covers one port: the others on a private host are unrelated services.
        reason = f"fetches from {place}, which is not a public address"
        return Question(reason, (f"fetch({place})",), Memory.ON_YES)
    if policy.mode == Mode.AUTO or policy.allowed.cover_name("fetch", host):
        return None
    return Question(f"fetches from {host}", (f"fetch({host})",), Memory.ON_YES)


def _about_running(effect: Effect, policy: Policy) -> Question | None:
    if policy.sandbox == "off" or _is_confined(effect, policy):
        if policy.mode == Mode.AUTO:
            return None
        return _unless_ruled("bash", "runs a command", effect, policy)
    if not effect.unsandboxed:
        reason = "runs with no sandbox, as none works here"
        return _unless_ruled("unsandboxed", reason, effect, policy)
    question = _unless_ruled("unsandboxed", "runs outside the sandbox", effect, policy)
    return Question(question.reason, question.rules) if question else None


def _unless_ruled(
    kind: str, reason: str, effect: Effect, policy: Policy
) -> Question | None:
    """A question about the parts of a command that no rule of this kind allows."""
    if policy.allowed.cover_all(kind):
        return None
    parts = [
        each
        for each in _without_filters(effect, policy)
        if not policy.allowed.cover_words(kind, each)
    ]
    if effect.understood and not parts:
        return None
    prefixes = dict.fromkeys(map(remembered_prefix, parts))
    if not effect.understood or any(UNKNOWN in prefix for prefix in prefixes):
        return Question(reason, (kind,))  # no narrower rule can name it
    rules = tuple(f"{kind}({prefix})" for prefix in prefixes)
    return Question(reason, rules, Memory.ON_ALWAYS)


def _without_filters(effect: Effect, policy: Policy) -> list[list[str]]:
    """The parts that need a rule: the one for `make test` covers `make test | tail`."""
    if not all(_is_readable(path, policy) for path in effect.paths):
        return effect.parts
    return [each for each in effect.parts if not only_filters(each)] or effect.parts


def _about_parsing(effect: Effect, policy: Policy) -> Question | None:
    if effect.understood:
        return None
    if policy.mode == Mode.AUTO and _is_confined(effect, policy):
        return None
    return Question("could not be parsed, so the wall cannot judge it")
