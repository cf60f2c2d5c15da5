"""The hard wall in a few sentences, so that the model need not find it by failing."""

from harness.safety.policy import Policy
from harness.util.text import first_few


def wall_summary(policy: Policy) -> str:
    sentences = [
        "Always refused: `rm -rf` (use `rm -r`), sudo, forced pushes, removing .git."
    ]
    protected = [
        pattern for pattern in policy.wall.protected if not pattern.startswith("!")
    ]
    closed = [*protected, "/etc", "/proc", "/sys", "credential stores"]
    sentences.append(f"Closed paths: {first_few(closed, 12)}.")
    if policy.deny:
        sentences.append(f"The user denies: {first_few(policy.deny, 6)}.")
    return " ".join(sentences)
