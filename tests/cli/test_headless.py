import json
import signal
import subprocess
import sys

import pytest

from tests.support.helpers import COMMAND, cli, events_of, eventually, put, running
from tests.support.server import DROP, Refusal, call, chunk, sse


def test_only_the_whole_final_reply_goes_to_stdout(endpoint, work):
    put(work, {".env": "MINI_HARNESS_BASE_URL=http://elsewhere.invalid"})
    endpoint.replies = [
        sse("Looking.", [("glob", {"pattern": "*"})]),
        [chunk({"content": "void"}), DROP],
        sse("An ", finish="length"),
        "answer.",
    ]
    done = cli("-p", "question", stdin="piped text")
    assert (done.returncode, done.stdout) == (0, "An answer.\n")
    assert "[1/50] glob · " in done.stderr and "— 3 steps · " in done.stderr
    assert endpoint.requests[0]["messages"][-1]["content"] == "question\n\npiped text"


@pytest.mark.parametrize(
    ("replies", "options", "status", "hint"),
    [
        ([Refusal(401, "no")], [], 1, "API key"),
        ([call("write", path="a", content=""), "sorry"], [], 3, "--mode"),
        ([call("glob", pattern="*")], ["--max-steps", "1"], 3, "limit of 1"),
        (["done"] * 4, ["--check", "false"], 3, "check failed"),
        ([], ["--mode", "yolo"], 2, "mode must be"),
        (
            [],
            ["--sandbox", "seatbelt" if sys.platform == "linux" else "landlock"],
            2,
            "does not work",
        ),
        ([], ["--resume", "nope"], 1, "no session"),
    ],
)
def test_exit_statuses(replies, options, status, hint, endpoint):
    endpoint.replies = replies
    done = cli("-p", "go", *options)
    assert (
        done.returncode == status
        and hint in done.stderr
        and "Traceback" not in done.stderr
    )


def test_with_no_key_it_says_what_to_set():
    done = cli("-p", "go")
    assert done.returncode == 2 and "DEEPSEEK_API_KEY" in done.stderr


def test_sigint_ends_with_a_summary_and_130(endpoint, marker):
    endpoint.replies = [call("bash", command=f"sleep {marker}")]
    argv = [*COMMAND, "-p", "go", "--json", "--mode", "auto"]
    with subprocess.Popen(
        argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as child:
        eventually(lambda: running(marker))
        child.send_signal(signal.SIGINT)
        events = [json.loads(line) for line in child.stdout]
    assert (child.returncode, events[-1]["status"]) == (
        130,
        "interrupted",
    ) and not running(marker)


def test_a_closed_pipe_ends_it_quietly(endpoint):
    endpoint.replies = ["a reply"]
    pipes = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
    }
    with subprocess.Popen([*COMMAND, "-p", "go", "--json"], **pipes) as child:
        child.stdout.close()
        assert child.stderr.read() == b""


async def test_sessions_show_continue_replay_undo_and_redo(endpoint, make, work):
    endpoint.replies = [
        call("write", path="a", content="1"),
        "one",
        call("write", path="b", content="1"),
        "two",
        "three",
    ]
    cli("-p", "first", "--mode", "auto")
    cli("-p", "second", "--mode", "auto")
    await events_of(make(["hello"]), "from a script")
    listed = json.loads(cli("sessions", "--json").stdout)
    assert [each["title"] for each in listed] == ["from a script", "second", "first"]
    assert "> second\n[write]" in cli("show").stdout
    assert (
        json.loads(cli("show", listed[2]["id"], "--json").stdout.split("\n")[0])[
            "version"
        ]
        == 2
    )
    assert (cli("replay").returncode, cli("replay", "--mode", "read").returncode) == (
        0,
        1,
    )
    assert cli("-c", "-p", "third").stdout == "three\n" and "second" in endpoint.said()
    for command, left in [
        ("undo", "ab"),
        ("undo", "a"),
        ("undo", ""),
        ("redo", "a"),
        ("redo", "ab"),
    ]:
        assert (
            cli(command).returncode == 0
            and "".join(sorted(path.name for path in work.iterdir())) == left
        )
    endpoint.replies = ["four"]
    assert [cli(*args).returncode for args in (["-p", "a later prompt"], ["redo"])] == [
        0,
        1,
    ]


def test_the_demo_runs_unasked_and_leaves_nothing(work, state):
    done = cli("demo")
    assert (
        done.returncode == 0
        and "scripted" in done.stderr
        and "FAILED" in done.stderr
        and "check passed" in done.stderr
    )
    assert not list(work.iterdir()) and not state.exists()


def test_doctor(endpoint):
    endpoint.pages = {
        "/v1/models": {"data": [{"id": "test-model", "max_model_len": 64_000}]}
    }
    endpoint.replies = [call("read", path="notes.txt"), Refusal(401, "no")]
    good, bad = cli("doctor"), cli("doctor")
    assert good.returncode == 0 and all(
        word in good.stdout for word in ("64,000", "tool call", "sandbox", "search")
    )
    assert bad.returncode == 1 and "FAIL key" in bad.stdout


def test_version_and_help_import_nothing_heavy():
    for flag in ("--version", "--help"):
        done = cli(flag, PYTHONPROFILEIMPORTTIME="1")
        assert "mini-harness" in done.stdout and not any(
            name in done.stderr for name in ("asyncio", "openai", "rich")
        )
