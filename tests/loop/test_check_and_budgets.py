import pytest

from harness import OpenAIClient
from tests.support.helpers import bash, events_of, of_type, put, read, running, write
from tests.support.server import HANG, sse


async def test_a_failed_check_goes_back_to_the_model(make):
    agent = make(["done", write("a"), "now done"], check="echo where is a; test -f a")
    events = await events_of(agent)
    assert [check["passed"] for check in of_type(events, "check")] == [False, True]
    assert "where is a" in agent.messages[4]["content"]
    assert (events[-1]["status"], events[-1]["check_passed"]) == ("done", True)


async def test_the_model_hears_of_a_failure_three_times(make):
    events = await events_of(make(["done"] * 9, check="false"))
    assert (events[-1]["status"], events[-1]["steps"]) == ("check_failed", 4)


async def test_a_check_runs_again_only_after_a_change_by_anybody(make, work):
    agent = make(["a", "b", "c"], check="true")
    assert [len(of_type(await events_of(agent), "check")) for _ in range(2)] == [1, 0]
    put(work, {"mine": "x"})
    assert of_type(await events_of(agent), "check")


async def test_the_wall_holds_for_a_check(make, work):
    put(work, {"d/a": "x"})
    events = await events_of(make(["done"], check="rm -rf d"))
    assert "hard wall" in events[-2]["message"] and (work / "d/a").exists()


async def test_scope_refuses_writes_and_fails_on_other_changes(make, work):
    script = [write("src/a"), write("b"), bash("touch c"), "done", bash("rm c"), "done"]
    events = await events_of(make(script, scope=["src/**"], check="touch report"))
    assert [result["error"] for result in of_type(events, "tool_result")] == [
        None,
        "denied",
        None,
        None,
    ]
    failed, passed = of_type(events, "check")
    assert "outside the scope (src/**): c" in failed["output"] and passed["passed"]


@pytest.mark.parametrize(
    "budget", [{"max_steps": 2}, {"max_tokens": 2100}, {"max_cost": 0.002}]
)
async def test_a_budget_stops_the_turn_says_why_and_can_be_continued(
    budget, make, server
):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    server.replies = [*(sse(calls=[read(name)], usage=usage) for name in "ab"), "done"]
    agent = make(OpenAIClient(None, "m", server.url, price=[1, 1, 1]), **budget)
    *_, error, summary = await events_of(agent)
    assert next(iter(budget)) in error["message"] and (
        summary["status"],
        summary["steps"],
    ) == ("budget", 2)
    assert (await events_of(agent, None))[-1]["status"] == "done"


async def test_a_cost_budget_with_no_price_stops_rather_than_guesses(make):
    assert (
        "cost is unknown"
        in (await events_of(make([read("a"), "done"], max_cost=1)))[-2]["message"]
    )


async def test_time_cuts_a_command_and_a_stream(make, client, server, marker):
    assert (await events_of(make([bash(f"sleep {marker}")], max_seconds=0.5)))[-1][
        "status"
    ] == "budget"
    assert not running(marker)
    server.replies = [[HANG]]
    assert (
        "max_seconds" in (await events_of(make(client, max_seconds=0.3)))[-2]["message"]
    )


async def test_repeating_a_call_earns_a_warning_then_ends_the_turn(make):
    events = await events_of(make([read("a")] * 9))
    assert [
        "same call" in result["output"] for result in of_type(events, "tool_result")
    ] == [False] * 2 + [True] * 3
    assert events[-1]["status"] == "budget"


async def test_a_resumed_turn_keeps_its_check_and_scope_and_counts_its_usage(make):
    async with make(
        [read("."), "hi"], max_steps=1, check="false", scope=["src"]
    ) as first:
        await events_of(first)
    second = make([write("outside"), *["done"] * 4], resume=first.session)
    await second.aclose()
    summary = (await events_of(second, None))[-1]
    assert (summary["status"], summary["files_changed"]) == (
        "check_failed",
        [],
    ) and summary["usage"]["input"] > 0
