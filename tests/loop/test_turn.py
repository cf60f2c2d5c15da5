import asyncio
import json
import os
import threading
from typing import Annotated

import pytest

import harness
from harness import Agent, Answer, ConfigError, ScriptedClient, SessionError, tool
from tests.support.helpers import (
    bash,
    commit_all,
    events_of,
    of_type,
    put,
    read,
    text_of,
    write,
)
from tests.support.server import call, sse


async def test_a_turn_emits_the_contracts_events(make, client, server, work, capfd):
    server.replies = [
        sse("Looking.", [bash("echo hi > a; cat a")], reasoning="hm"),
        "Done.",
    ]
    environment = dict(os.environ)
    events = await events_of(make(client))
    order = list(
        dict.fromkeys(event["type"] for event in json.loads(json.dumps(events)))
    )
    assert order == [
        "reasoning_delta",
        "text_delta",
        "tool_call",
        "tool_output",
        "tool_result",
        "step_end",
        "summary",
    ]
    assert (text_of(events), text_of(events, "tool_output")) == (
        "Looking.Done.",
        "hi\n",
    )
    summary = events[-1]
    assert (summary["steps"], summary["status"], summary["files_changed"]) == (
        2,
        "done",
        ["a"],
    )
    assert summary["diffstat"] == [
        {"path": "a", "change": "created", "added": 1, "removed": 0}
    ]
    assert summary["commands"] == ["echo hi > a; cat a"]
    assert (
        capfd.readouterr() == ("", "")
        and dict(os.environ) == environment
        and os.getcwd() == str(work)
    )


def test_every_public_name_loads():
    assert all(getattr(harness, name) for name in harness.__all__)


async def test_neighbouring_reads_run_together_and_the_rest_alone(make):
    log, both = [], asyncio.Barrier(2)

    @tool(risk="read")
    async def look(name: str) -> str:
        await both.wait()
        await asyncio.sleep(0.02 if name == "a" else 0)
        log.append(name)
        return name

    @tool(risk="write")
    def change(name: str) -> str:
        log.append(name)
        return name

    calls = [
        (kind, {"name": name})
        for kind, name in zip(["look", "look", "change", "change"], "abcd", strict=True)
    ]
    agent = make([calls, "done"], tools=[look, change])
    assert [
        event["output"] for event in of_type(await events_of(agent), "tool_result")
    ] == list("abcd")
    assert [message["content"] for message in agent.messages[4:8]] == list(
        "abcd"
    ) and log == list("bacd")


async def test_bad_calls_tell_the_model_how_to_mend_them(make, client, server):
    @tool(risk="read")
    def boom() -> None:
        raise RuntimeError("no luck")

    server.replies = [
        sse(
            calls=[
                ("reed", {}),
                ("read", {"where": "a"}),
                ("read", '{"path": "a'),
                ("boom", {}),
            ]
        ),
        "ok",
    ]
    events = await events_of(make(client, tools=[boom]))
    results = of_type(events, "tool_result")
    assert [result["error"] for result in results] == ["invalid_args"] * 3 + ["failed"]
    for result, hint in zip(
        results,
        ["Did you mean read?", "read(path, offset?, limit?)", "JSON", "no luck"],
        strict=True,
    ):
        assert hint in result["output"]
    assert len(of_type(events, "tool_call")) == 4 and events[-1]["status"] == "done"


async def test_a_reply_cut_by_the_limit_is_reported_and_its_cut_call_never_runs(
    make, client, server, work
):
    server.replies = [
        sse(calls=[("write", '{"path": "a", "content": "ha')], finish="length"),
        "ok",
    ]
    events = await events_of(make(client))
    assert "token limit" in of_type(events, "notice")[0]["message"]
    assert "Send less at once" in server.said() and not (work / "a").exists()


@pytest.mark.parametrize(
    "reply",
    [
        "",
        '<invoke name="bash">touch a</invoke>',
    ],
)
async def test_an_empty_reply_or_a_call_in_text_is_not_success(
    reply, make, client, server, work
):
    server.replies = [reply, "An answer about `<tool_call>`."]
    agent = make(client)
    assert (await events_of(agent))[-1]["status"] == "done" and len(
        server.requests
    ) == 2
    server.respond = lambda request: reply
    assert (await events_of(agent))[-1]["status"] == "error" and not (
        work / "a"
    ).exists()


def test_a_users_tool_has_a_typed_schema_and_stays_callable():
    @tool(risk="read")
    def area(width: Annotated[float, "In metres"], json: bool = False) -> float:
        """The area of a square."""
        return width**2

    assert area(3) == 9
    assert vars(area.spec) == {
        "name": "area",
        "description": "The area of a square.",
        "parameters": {
            "type": "object",
            "required": ["width"],
            "properties": {
                "width": {"description": "In metres", "type": "number"},
                "json": {"type": "boolean"},
            },
        },
    }
    with pytest.raises(ConfigError, match="with a type"):
        tool(name="f")(lambda untyped: None)


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "yolo"},
        {"max_step": 3},
        {"max_steps": 0},
        {"workspace": "nowhere"},
        {"tools": [print]},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        Agent(ScriptedClient([]), **options)


async def test_yn_is_the_default_and_with_nobody_to_ask_it_denies(work):
    async with Agent(ScriptedClient([write("new/a"), "ok"])) as agent:
        events = await events_of(agent)
    assert (
        of_type(events, "tool_result")[0]["error"] == "denied"
        and events[-1]["status"] == "needs_approval"
    )
    assert os.listdir(work) == []


async def test_approvals(make, work):
    asked, answers = [], [False, Answer(False, "use tabs"), Answer(True, always=True)]

    async def approve(request):
        asked.append(request)
        return answers.pop(0)

    events = await events_of(
        make([*(write(name) for name in "abcd"), "ok"], mode="yn", approve=approve)
    )
    assert sorted(os.listdir(work)) == ["c", "d"] and events[-1]["status"] == "done"
    assert len(asked) == 3 and "+x" in asked[0].preview
    assert "use tabs" in of_type(events, "tool_result")[1]["output"]


async def test_a_file_that_changes_during_its_approval_is_not_overwritten(use, work):
    async def approve(request):
        put(work, {"a": "mine"})
        return True

    assert not (await use(write("a"), mode="yn", approve=approve))[0]["success"]
    assert (work / "a").read_text() == "mine"


def test_guides_are_included_from_the_root_down(make, work, home):
    put(
        work,
        {
            "AGENTS.md": b"\xef\xbb\xbfroot\r\nrule",
            "CLAUDE.md": "unused",
            "a/claude.md": "middle".encode("utf-16"),
        },
    )
    put(home, {"private": "hidden"})
    (work / "a/b").mkdir()
    (work / "a/b/AGENTS.md").symlink_to(home / "private")
    commit_all(work)
    prompt = make([], workspace=work / "a/b", system_prompt="Be brief.").messages[0][
        "content"
    ]
    assert (
        prompt.index(str(work / "a/b"))
        < prompt.index(":\nroot\nrule")
        < prompt.index("middle")
        < prompt.index("Be brief.")
    )
    assert "unused" not in prompt and "hidden" not in prompt


async def test_the_fixed_prompt_is_small(make, client, server):
    server.replies = ["ok"]
    await events_of(make(client))
    assert len(server.log[0][1]) < 5000 and len(server.requests[0]["tools"]) == 7


async def test_steering_reaches_the_next_step_also_after_the_last_reply(
    make, client, server
):
    server.replies = [call("glob", pattern="*"), "one", "two"]
    agent, notes = make(client), ["first", "second"]
    async for event in agent.run("go"):
        if event["type"] in ("tool_result", "step_end") and notes:
            agent.steer(notes.pop(0))
    assert [request["messages"][-1]["content"] for request in server.requests] == [
        "go",
        "first",
        "second",
    ]


async def test_a_second_task_cannot_take_over_a_running_turn(make):
    agent = make([bash("sleep 0.1"), "ok"])
    async for event in agent.run("go"):
        if event["type"] == "tool_call":
            with pytest.raises(SessionError, match="middle of a turn"):
                await asyncio.create_task(events_of(agent))
    assert event["status"] == "done"


async def test_many_agents_leave_nothing_open(make, client, server, work):
    put(work, {"a": "1"})
    server.respond = lambda request: (
        "ok" if len(request["messages"]) > 2 else sse(calls=[read("a"), bash("true")])
    )

    async def one():
        async with make(client) as agent:
            return (await events_of(agent))[-1]["status"]

    await one()
    await asyncio.sleep(0.1)
    tasks, descriptors = len(asyncio.all_tasks()), len(os.listdir("/dev/fd"))
    assert await asyncio.gather(*(one() for _ in range(10))) == ["done"] * 10
    while any("process_request" in thread.name for thread in threading.enumerate()):
        await asyncio.sleep(0.01)
    assert (
        len(asyncio.all_tasks()) == tasks and len(os.listdir("/dev/fd")) <= descriptors
    )


async def test_a_tool_that_exits_fails_alone(use):
    @tool
    def leave() -> None:
        raise SystemExit(2)

    (result,) = await use(("leave", {}), tools=[leave])
    assert result["error"] == "failed" and "exited with 2" in result["output"]
