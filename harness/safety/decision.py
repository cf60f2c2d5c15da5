"""The one decision: a pure function from an effect and a policy to allow, ask or deny."""

import shlex
from dataclasses import dataclass, replace
from typing import Literal

from harness.config.settings import Mode
from harness.safety.effects import Effect
from harness.safety.policy import Policy
from harness.safety.questions import (
    Memory,
    Question,
    may_run_read_only,
    questions,
    unlifted,
)
from harness.safety.refusals import refusal

_LOOK = Question("runs a command that only looks", ("look",), Memory.ON_ALWAYS)


@dataclass(frozen=True)
class Decision:
    verdict: Literal["allow", "ask", "deny"]
    reason: str = ""
    grants: tuple[str, ...] = ()  # the rules that "always" adds, where it is on offer
    once: bool = False  # a plain yes adds them too
    lasting: bool = False  # and they are remembered for the project
    read_only: bool = False  # it is allowed only in a read-only, offline sandbox
    advice: str = ""  # the command-line options with which it would run unasked


def decide(effect: Effect, policy: Policy) -> Decision:
    if reason := refusal(effect, policy):
        return Decision("deny", reason)
    asked = questions(effect, policy)
    if not asked:
        return Decision("allow")
    if may_run_read_only(effect, policy):
        if policy.allowed.cover_all("look"):
            return Decision("allow", read_only=True)
        if not unlifted(effect.uncovered, policy):
            asked = [_LOOK]

    gravest = asked[0]
    once = gravest.memory in (Memory.ON_YES, Memory.ON_YES_FOR_PROJECT)
    always = gravest.memory == Memory.ON_ALWAYS and len(asked) == 1
    return Decision(
        "ask",
        " and ".join(question.reason for question in asked),
        grants=gravest.rules if once or always else (),
        once=once,
        lasting=gravest.memory == Memory.ON_YES_FOR_PROJECT,
        advice=_advice(asked, effect, policy),
    )


def _advice(asked: list[Question], effect: Effect, policy: Policy) -> str:
    """Each way is offered only if it leaves no question."""
    ways = []
    if all(question.rules for question in asked):
        ways.append(_allow_options(asked))
    if policy.mode == Mode.YN:
        left = questions(effect, replace(policy, mode=Mode.AUTO))
        if len(left) < len(asked) and all(question.rules for question in left):
            ways.append(f"--mode auto {_allow_options(left)}".rstrip())
    return " or ".join(ways)


def _allow_options(asked: list[Question]) -> str:
    rules = [rule for question in asked for rule in question.rules]
    return " ".join(f"--allow {shlex.quote(rule)}" for rule in rules)
