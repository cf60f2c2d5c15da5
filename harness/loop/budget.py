"""What one run of a turn has used, against its limits."""

import time

from harness.config.settings import Settings
from harness.core.errors import BudgetSpent
from harness.core.events import Usage
from harness.llm.entries import total
from harness.util.text import count


class Budget:
    def __init__(self, settings: Settings) -> None:
        self.steps = 0
        self._settings, self._began = settings, time.monotonic()
        self.count_from([])

    def count_from(self, usages: list[Usage]) -> None:
        """Counts what is added to this list from now on."""
        self._usages, self._first = usages, len(usages)

    @property
    def usage(self) -> Usage:
        return total(self._usages[self._first :])

    @property
    def duration_ms(self) -> int:
        return round((time.monotonic() - self._began) * 1000)

    def take_step(self) -> None:
        limits = self._settings
        if self.steps >= limits.max_steps:
            raise BudgetSpent(
                f"Stopped at the limit of {count(limits.max_steps, 'step')} (max_steps)."
            )
        if self.steps and (limits.max_tokens or limits.max_cost):
            usage = self.usage
            if (
                limits.max_tokens
                and (tokens := usage["input"] + usage["output"]) >= limits.max_tokens
            ):
                raise BudgetSpent(
                    f"Stopped after {tokens:,} tokens; the budget is {limits.max_tokens:,} (max_tokens)."
                )
            if limits.max_cost and usage["cost"] is None:
                raise BudgetSpent(
                    "Stopped: max_cost cannot be kept, as this model's cost is unknown. Set `price`, or use max_tokens."
                )
            if limits.max_cost and (cost := usage["cost"] or 0) >= limits.max_cost:
                raise BudgetSpent(
                    f"Stopped after ${cost:.4f}; the budget is ${limits.max_cost:g} (max_cost)."
                )
        self.steps += 1
