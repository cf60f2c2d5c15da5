"""The row below the prompt."""

from dataclasses import dataclass

from harness.util.text import brief, count, visible

SHORTEST_NAME = 8


@dataclass(frozen=True)
class Status:
    model: str
    mode: str
    effort: str = ""
    sandbox: str = ""
    context: str = ""
    cost: str = ""
    jobs: int = 0

    def line(self, width: int) -> str:
        """What does not fit goes, the least needed first; the model's name is cut last."""
        unsandboxed = self.sandbox in ("none", "off")
        parts = {
            "effort": self.effort,
            "mode": self.mode,
            "warning": "no sandbox" if unsandboxed else "",
            "sandbox": "" if unsandboxed else self.sandbox,
            "context": self.context and f"{self.context} context",
            "cost": self.cost,
            "jobs": count(self.jobs, "job") if self.jobs else "",
        }
        for name in ("sandbox", "effort", "cost"):
            if len(_joined(self.model, *parts.values())) > width:
                del parts[name]
        rest = _joined(*parts.values())
        room = width - len(rest) - len(" · ")
        model = brief(self.model, max(room, SHORTEST_NAME))
        return visible(_joined(model, rest))[:width]


def _joined(*parts: str) -> str:
    return " · ".join(filter(None, parts))
