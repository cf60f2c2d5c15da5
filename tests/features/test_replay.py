import json

import pytest

from harness import Answer, replay_session, tool
from tests.support.helpers import (
    bash,
    edit,
    events_of,
    picture,
    put,
    read,
    summary_of,
    write,
)


@tool(risk="exec")
def mine(number: int) -> int:
    return number


async def test_an_eventful_session_replays_the_same_with_no_side_effects(
    make, work, state
):
    async def approve(request):
        return Answer(request.params.get("path") != "no", always=request.tool == "bash")

    put(work, {"a": "1"})
    script = [
        [
            read("a"),
            read("missing"),
            ("nope", {}),
            edit("a", "absent", "x"),
            write("no"),
            bash("rm -rf x"),
        ],
        [bash("touch b"), bash("touch c"), ("mine", {"number": 1}), ("mine", {})],
        "",
        "early",
        write("ok"),
        "done",
        "nothing new",
        [bash("echo cut; sleep 60"), write("never")],
        *[read("a")] * 3,
        "resumed",
        "after undo",
    ]
    agent = make(script, mode="yn", approve=approve, tools=[mine], check="test -f ok")
    async for event in agent.run("one"):
        if event["type"] == "tool_result" and event["tool"] == "nope":
            agent.steer("and this")
    agent.set_mode("auto")
    await events_of(agent, "two")
    async for event in agent.run("three"):
        if event["type"] == "tool_output":
            agent.interrupt()
    await events_of(agent, None)
    await agent.undo()
    await events_of(agent, "four")
    await agent.aclose()
    before = picture(work), picture(state)
    result = await replay_session(agent.session)
    assert (result.divergence, result.steps) == (None, len(script))
    assert before == (
        picture(work),
        picture(state),
    )


@pytest.mark.parametrize(
    "options",
    [{"mode": "read"}, {"mode": "yn"}, {"deny": ["edit(a)"]}, {"scope": ["b"]}],
)
async def test_another_policy_shows_the_first_divergence(options, make):
    agent = make([read("."), write("a"), "done"])
    await events_of(agent)
    assert (
        "recorded: step 2: write(a) is judged allow"
        in (await replay_session(agent.session, **options)).divergence
    )


async def test_a_decision_that_the_policy_would_not_make_is_caught(make, state):
    await events_of(make([write("raw/a"), "done"]))
    (path,) = state.glob("sessions/*/*")
    path.write_text(
        path.read_text().replace('"verdict":"deny"', '"verdict":' + json.dumps("allow"))
    )
    assert (
        "replayed: step 1: write(raw/a) is judged deny"
        in (await replay_session(path)).divergence
    )


async def test_scope_and_check_failures_replay_the_same(make):
    agent = make(
        [bash("touch out"), "a", bash("rm out"), "b", write("in"), "c"],
        scope=["in"],
        check="test -f in",
    )
    assert (await events_of(agent))[-1]["status"] == "done"
    assert (await replay_session(agent.session)).same


async def test_what_the_check_writes_is_not_the_models_also_in_a_replay(make, work):
    put(work, {".gitignore": "out/"})
    script = [
        bash("touch report"),
        "done",
        bash("rm report; mkdir out"),
        "done",
        write("src/a"),
        "done",
    ]
    agent = make(script, scope=["src"], check="touch report; test -f src/a")
    assert (await events_of(agent))[-1]["status"] == "done"
    assert (await replay_session(agent.session)).same


async def test_a_reply_that_only_its_type_accepts_replays_the_same(make):
    agent = make(["nothing", '"3"'])
    await summary_of(agent, output=int)
    assert (await replay_session(agent.session)).divergence is None


async def test_a_call_quoted_from_an_earlier_turn_replays_the_same(make, work):
    quoted = json.dumps({"name": "bash", "arguments": {"command": "touch made"}})
    put(work, {"example": quoted})
    agent = make([read("example"), "Read.", quoted, quoted])
    await events_of(agent)
    await events_of(agent)
    assert (await replay_session(agent.session)).divergence is None


async def test_a_first_prompt_with_inline_shell_replays_the_same(make, work):
    put(work, {".agents/commands/look.md": "See !`echo this`"})
    agent = make([write("a"), "done"])
    await events_of(agent, await agent.expand("/look"))
    assert (await replay_session(agent.session)).divergence is None
