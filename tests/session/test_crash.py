"""Real processes, really killed. MINI_HARNESS_TEST_KILLS=200 runs the full set of kill points."""

import json
import os
import random
import subprocess
import sys
import time

import pytest

from tests.support.helpers import (
    COMMAND,
    bash,
    cli,
    commit_all,
    edit,
    events_of,
    eventually,
    picture,
    put,
    read,
    running,
    write,
)

SCRIPT = """
import asyncio, json, sys
from harness import Agent, ScriptedClient
async def main():
    script = [[tuple(call) for call in step] for step in json.load(sys.stdin)]
    agent = Agent(ScriptedClient(script), mode="auto", sandbox=sys.argv[1], origin="cli")
    async for event in agent.run("go"):
        print(json.dumps(event), flush=True)
asyncio.run(main())
"""


def start(script, sandbox):
    child = subprocess.Popen(
        [sys.executable, "-c", SCRIPT, sandbox],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    with child.stdin:
        child.stdin.write(json.dumps(script).encode())
    return child


@pytest.mark.parametrize(
    "seed", range(int(os.environ.get("MINI_HARNESS_TEST_KILLS", 12)))
)
async def test_a_kill_at_a_seeded_point_loses_nothing(
    seed, work, state, sandbox, make, client, server, marker
):
    rng = random.Random(seed)
    put(work, {"a": "1\n", "d/b": "b", "gone": "g"})
    if seed % 2:
        commit_all(work)
    before = picture(work)
    script = [
        [read("a"), write("n/new", "x" * 50_000)],
        [
            bash(f"sleep {marker} & echo 1 >> log; echo; mv d e; sleep 0.02; rm gone"),
            edit("a", "1", "2"),
        ],
        [bash("echo 2 >> log; echo; chmod 700 a"), bash(f"sleep {marker}")],
    ]
    with start(script, sandbox) as child:
        events = [
            json.loads(child.stdout.readline()) for _ in range(rng.randint(1, 13))
        ]
        time.sleep(rng.choice([0.001, 0.005, 0.04]) * rng.random())
        child.kill()
    eventually(lambda: not running(marker))
    server.replies = ["ok"]
    agent = make(client, resume=next(state.glob("sessions/*/*")).stem)
    log = picture(work).get("log")
    assert (await events_of(agent, None))[-1]["status"] == "done"
    answers = {
        m["tool_call_id"]: m["content"] for m in agent.messages if m["role"] == "tool"
    }
    assert all(
        answers[event["id"]] == event["output"]
        for event in events
        if event["type"] == "tool_result"
    )
    assert picture(work).get("log") == log
    await agent.undo()
    assert picture(work) == before


@pytest.fixture
def crashed(work, sandbox, marker):
    put(work, {"a": "old", "b": "old", "c": "old", "d": "old", "src/x": "old"})
    with start(
        [
            [
                bash(f"echo agent | tee a > made; rm b; touch ready; sleep {marker}"),
                write("never"),
            ]
        ],
        sandbox,
    ) as child:
        eventually((work / "ready").exists)
        child.kill()
    eventually(lambda: not running(marker) and not running(f" {work}\n"))
    time.sleep(0.03)


def test_what_changed_after_the_crash_is_the_users(crashed, work):
    put(work, {"c": "mine", "e": "mine"})
    (work / "d").unlink()
    assert (
        "Restored: a, b, made, ready\n" in cli("undo").stdout
        and not (work / "made").exists()
    )
    assert {path.name: path.read_text() for path in work.glob("?")} == {
        "a": "old",
        "b": "old",
        "c": "mine",
        "e": "mine",
    }


def test_a_call_of_unknown_outcome_is_reported_and_never_run_again(
    crashed, endpoint, work
):
    endpoint.replies = ["ok"]
    assert cli("-c", "-p", "--mode", "auto").stdout == "ok\n"
    cut, queued = endpoint.requests[0]["messages"][-2:]
    assert cut["content"].startswith("Outcome unknown") and queued[
        "content"
    ].startswith("Not run")
    assert not (work / "never").exists()


async def test_a_killed_undo_can_be_run_again(work, make):
    put(work, {f"d/{number}": str(number) for number in range(300)})
    before = picture(work)
    async with make([bash("mv d e; touch d"), "done"], origin="cli") as agent:
        await events_of(agent)
    after = picture(work)
    with subprocess.Popen([*COMMAND, "undo"], stdout=subprocess.DEVNULL) as child:
        while not (work / "d/0").exists():
            assert child.poll() is None
        child.kill()
    cli("undo")
    assert picture(work) == before
    cli("redo")
    assert picture(work) == after


@pytest.mark.parametrize(
    "noted", [True, False], ids=["with the supervisor's note", "after a power cut"]
)
def test_a_folder_that_the_user_renamed_after_the_crash_stays(
    noted, crashed, work, state
):
    for note in [] if noted else state.glob("store/*/*.note"):
        died = note.stat().st_mtime_ns
        note.write_text("")
        os.utime(note, ns=(died, died))
    (work / "src").rename(work / "lib")
    done = cli("undo")
    assert (work / "lib/x").read_text() == (work / "a").read_text() == "old"
    assert (
        (work / "src").exists()
        == ("not known who deleted" in done.stdout)
        == (not noted)
    )


async def test_a_crashed_turn_can_be_undone_after_a_newer_session(
    work, sandbox, make, marker, state
):
    put(work, {"a": "1"})
    with start([[bash(f"printf 2 > a; sleep {marker}")]], sandbox) as child:
        eventually(lambda: (work / "a").read_text() == "2")
        child.kill()
    eventually(lambda: not running(marker))
    crashed = next(state.glob("sessions/*/*")).stem
    async with make([bash("printf 3 > a"), "done"]) as newer:
        await events_of(newer)
        await newer.undo()
    assert (await make([], resume=crashed).undo()).restored == ["a"] and (
        work / "a"
    ).read_text() == "1"
