import pytest

from harness import OpenAIClient
from tests.support.helpers import (
    bash,
    events_of,
    messages_of,
    read,
    running,
    summary_of,
)
from tests.support.server import HANG, sse

BUDGETS = [{"max_steps": 2}, {"max_tokens": 2100}, {"max_cost": 0.002}]


@pytest.fixture
def priced(server):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    server.replies = [*(sse(calls=[read(name)], usage=usage) for name in "ab"), "done"]
    return OpenAIClient(None, "m", server.url, price=[1, 1, 1])


@pytest.mark.parametrize("budget", BUDGETS)
async def test_a_budget_stops_the_turn_and_is_named(budget, make, priced):
    summary = await summary_of(make(priced, **budget))
    assert (summary["status"], summary["steps"]) == ("budget", 2)
    assert [summary["limit"]] == list(budget)


@pytest.mark.parametrize("budget", BUDGETS)
async def test_a_continuation_has_a_fresh_budget(budget, make, priced):
    agent = make(priced, **budget)
    await events_of(agent)
    assert (await summary_of(agent, None))["status"] == "done"


async def test_a_cost_budget_with_no_price_stops_rather_than_guesses(make):
    events = await events_of(make([read("a"), "done"], max_cost=1))
    assert "cost is unknown" in messages_of(events, "error")


async def test_time_cuts_a_command(make, marker):
    summary = await summary_of(make([bash(f"sleep {marker}")], max_seconds=0.5))
    assert summary["limit"] == "max_seconds"
    assert not running(marker)


async def test_time_cuts_a_stream(make, client, server):
    server.replies = [[HANG]]
    assert (await summary_of(make(client, max_seconds=0.3)))["limit"] == "max_seconds"
