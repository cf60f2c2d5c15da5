"""The hard wall in a few sentences, so that the model need not find it by failing."""

from harness.safety.policy import Policy
from harness.util.text import some


def wall_summary(policy: Policy) -> str:
    sentences = [
        "Always refused: `rm -rf` (use `rm -r`), sudo, forced pushes, removing .git."
    ]
    protected = [
        pattern for pattern in policy.wall.protected if not pattern.startswith("!")
    ]
    closed = [*protected, "/etc", "/proc", "/sys", "credential stores"]
    sentences.append(f"Closed paths: {some(closed, 12)}.")
    if policy.deny:
        sentences.append(f"The user denies: {some(policy.deny, 6)}.")
    return " ".join(sentences)
