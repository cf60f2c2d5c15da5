"""Prices and context sizes, from the data that ships with `genai-prices`."""

import re
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from harness.config.connection import Connection
from harness.core.events import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# Nobody can run these at home, so an unknown server that has one is a gateway.
_CLOSED_MODEL = re.compile(r"claude-|gpt-\d|gemini-|grok-|o\d\b")
_SATURDAY = 5


class Listing:
    """One model's entry in the data."""

    def __init__(self, provider: "Provider", model: "ModelInfo") -> None:
        self._provider = provider
        self._model = model
        self.context_window = model.context_window

    def cost(self, usage: Usage, when: datetime | None = None) -> float | None:
        import genai_prices

        when = when or datetime.now(UTC)
        if self._provider.id == "deepseek" and when.weekday() >= _SATURDAY:
            when = when.replace(hour=12)  # the data lacks that weekends are off-peak
        try:
            counts = genai_prices.Usage(
                input_tokens=usage["input"],
                cache_read_tokens=usage["cached"],
                cache_write_tokens=usage.get("cache_write", 0),
                output_tokens=usage["output"],
            )
            price = self._model.calc_price(
                counts, self._provider, genai_request_timestamp=when
            )
        except ValueError:  # the server's counts do not add up
            return None
        return float(price.total_price)


def may_be_listed(to: Connection, model: str) -> bool:
    """False for a local model, which thus never pays for loading the data."""
    return _address(to).startswith("https:") or _closed_name(model) is not None


def find_listing(to: Connection, model: str) -> Listing | None:
    """Blocks for a tenth of a second the first time."""
    from genai_prices.data_snapshot import get_snapshot

    searches: list[tuple[str, str | None]] = [(model, _address(to))]
    if name := _closed_name(model):
        searches.append((name, None))
    for name, address in searches:
        try:
            return Listing(
                *get_snapshot().find_provider_model(name, None, None, address)
            )
        except LookupError:
            continue
    return None


def cost_at(price: tuple[float, float, float], usage: Usage) -> float:
    """The cost at the user's price: dollars per million cached, other input and output."""
    cached, other, output = price
    uncached = usage["input"] - usage["cached"]
    return (
        usage["cached"] * cached + uncached * other + usage["output"] * output
    ) / 1e6


def _address(to: Connection) -> str:
    return to.preset.base_url if to.preset else to.base_url


def _closed_name(model: str) -> str | None:
    name = model.lower().rpartition("/")[2]
    return name if _CLOSED_MODEL.match(name) else None
