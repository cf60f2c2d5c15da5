import os
import re
import sys
import tracemalloc

from harness.sandbox.shell import command_environment

from tests.support.helpers import (
    bash,
    commit_all,
    events_of,
    of_type,
    put,
    read,
    running,
)
from tests.support.server import call


async def test_each_call_is_real_bash_in_the_workspace(use, work):
    moved, here = await use(
        bash("cd /; [[ a == a ]] && echo out && echo err >&2; exit 3"), bash("pwd")
    )
    assert (moved["output"], moved["error"]) == ("out\nerr\n[exit status 3]", "failed")
    assert here["output"].startswith(f"{work}\n")


async def test_a_background_job_outlives_its_call_and_a_later_time_out_but_not_the_agent(
    make, marker
):
    job = f"(while :; do echo noise; touch alive; sleep 0.01; done) & sleep {marker} & echo started"
    script = [
        bash(job),
        bash("sleep 99", timeout=0.1),
        bash("rm alive; until [ -e alive ]; do sleep 0.01; done"),
        "ok",
    ]
    async with make(script) as agent:
        assert [
            each["error"] for each in of_type(await events_of(agent), "tool_result")
        ] == [None, "timeout", None]
        assert running(marker)
    assert not running(marker)


async def test_a_time_out_kills_a_stubborn_grandchild_and_keeps_the_output(
    make, marker
):
    agent = make(
        [
            bash(
                f"echo so far; (trap '' INT TERM; setsid sleep {marker} &); sleep {marker}",
                timeout=1,
            ),
            "ok",
        ]
    )
    (result,) = of_type(await events_of(agent), "tool_result")
    assert (
        result["error"] == "timeout"
        and result["output"].startswith("so far")
        and not running(marker)
    )


async def test_nothing_waits_for_a_terminal(use, work):
    put(work, {"a": "1"})
    commit_all(work)
    results = await use(
        bash("git -p log"),
        bash("git commit --allow-empty"),
        bash("read x </dev/tty"),
        bash("cat"),
    )
    assert [result["error"] for result in results] == [None, "failed", "failed", None]


async def test_a_flood_is_bounded_and_the_rest_can_be_read(
    make, client, server, state, use
):
    def respond(request):
        if len(request["messages"]) > 4:
            return "ok"
        return call(
            "read",
            path=re.search(r"in (\S+\.log)", request["messages"][-1]["content"])[1],
            offset=50_000,
            limit=1,
        )

    server.replies, server.respond = (
        ["warm", call("bash", command="seq 100000; yes | head -c 100000000; echo end")],
        respond,
    )
    agent = make(client)
    await events_of(agent)
    await agent.undo()
    tracemalloc.start()
    seen = [
        (event, tracemalloc.get_traced_memory()[1]) async for event in agent.run("go")
    ]
    (flood, peak), (rest, _) = (
        each for each in seen if each[0]["type"] == "tool_result"
    )
    tracemalloc.stop()
    assert re.fullmatch(
        r"(?s)1\n2\n.*100,\d+,\d+ characters dropped.*end\n\[exit status 0\]",
        flood["output"],
    )
    assert rest["output"].startswith("50000\t50000")
    (spill,) = state.glob("store/*/*.log")
    assert peak < 20 << 20 and spill.stat().st_size <= 8 << 20
    assert (await use(read(spill)))[0]["error"] == "denied"  # another session's


def test_the_harnesss_own_venv_is_dropped_under_uv_run_only(work, home, monkeypatch):
    monkeypatch.setattr(sys, "prefix", "/own")
    put(home, {"venv/pyvenv.cfg": "", "venv/bin/python": ""})
    env = {
        "PATH": os.pathsep.join(["/own/bin", f"{home}/venv/bin"]),
        "VIRTUAL_ENV": "/own",
    }
    assert command_environment(env, work)["PATH"] == env["PATH"]
    under_uv = command_environment(env | {"UV_RUN_RECURSION_DEPTH": "1"}, work)
    assert (under_uv["PATH"], under_uv["VIRTUAL_ENV"]) == (
        f"{home}/venv/bin",
        f"{home}/venv",
    )
