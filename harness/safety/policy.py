"""The policy's names, from the modules that hold them."""

from harness.safety.decision import Decision, decide
from harness.safety.paths import matches
from harness.safety.questions import unlifted
from harness.safety.refusals import walled
from harness.safety.standing import Policy

__all__ = ["Decision", "Policy", "decide", "matches", "unlifted", "walled"]
