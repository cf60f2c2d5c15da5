import re
import shutil
import signal
import subprocess
import termios
import time

import pytest

from harness.cli.commands import welcome
from harness.cli.launch import Setup
from harness.cli.repl import manual, slash
from harness.cli.terminal.base import BURST
from harness.config.load import Connection, read
from harness.config.providers import PROVIDERS, Provider
from harness.config.settings import Settings
from tests.support.helpers import COMMAND, eventually, put, running
from tests.support.server import DONE, HANG, call, chunk, sse
from tests.support.terminal import Terminal

DIALOG, ALLOW = "[C]ontinue [D]iscard [Q]uit", "Allow?"


@pytest.fixture
def launch():
    terminals = []

    def launch(*args, **options):
        terminals.append(Terminal(*args, **options))
        return terminals[-1]

    yield launch
    for terminal in terminals:
        terminal.child.close(force=True)
        assert b"Traceback" not in terminal.raw


def test_continue_discard_and_quit_after_an_approval_and_in_later_turns(
    launch, endpoint, work, marker
):
    slow = call("bash", command=f"echo live-$((1+1)) | tee made; sleep {marker}")
    endpoint.replies = [
        slow,
        "carried on",
        call("write", path="b", content="x"),
        [chunk({"content": "half"}), HANG],
    ]
    repl = launch()
    repl.say("first")
    repl.answer(ALLOW, "y")
    repl.see("live-2")
    repl.send("\x03")
    repl.see("Discard would restore: made")
    assert not running(marker)
    repl.answer(DIALOG, "c")
    repl.see("carried on")
    repl.say("second")
    repl.answer(ALLOW, "y")
    repl.see("half")
    repl.send("\x1b")
    repl.answer(DIALOG, "d")
    repl.until(lambda: repl.draft == "> second")
    assert [path.name for path in work.iterdir()] == ["made"]
    endpoint.replies = [call("write", path="c", content="x"), "picked up"]
    repl.send(" again\r")
    repl.see("This call changes c")
    repl.send("\x03")
    repl.answer(DIALOG, "q")
    assert repl.finish() == 130 and "--resume" in repl.text
    resumed = launch("-c")
    resumed.see("> second again")
    resumed.say("/continue")
    resumed.see("picked up")
    assert "half" not in endpoint.said() and not (work / "c").exists()


def test_typing_never_answers_a_question_and_is_not_lost(launch, endpoint, work):
    endpoint.replies = [
        [HANG, *call("bash", command="echo '[/x]' app/[id]/page.tsx \x1b[2J > a")],
        "understood",
    ]
    repl = launch()
    repl.say("go")
    repl.until(lambda: endpoint.requests)
    repl.send("y\r")
    repl.see("» y")
    endpoint.release.set()
    typed = ""
    while ALLOW not in repl.text or len(typed) < 3:
        assert len(typed) < 200, repl.text
        typed += "y"
        repl.send("y")
        repl.pump(0.1)
    repl.send("ay\r\r")
    repl.pump(1)
    repl.send("yes")
    repl.pump(1)
    for edited in ("y\x7f", "a\x1b[200~nd\x1b[201~\x7f\x7f\x7f"):
        repl.send(edited[0])
        repl.pump(0.02)
        repl.send(edited[1:])
        repl.pump(0.9)
    assert (
        not (work / "a").exists()
        and "echo '[/x]' app/[id]/page.tsx \\x1b[2J > a" in repl.lines
    )
    repl.answer(ALLOW, "r")
    repl.send("too noisy\r")
    repl.see("understood")
    assert (
        "too noisy" in endpoint.said()
        and endpoint.requests[-1]["messages"][-1]["content"] == "y"
    )
    repl.until(lambda: repl.draft == f"> {typed}ayyes")


def test_a_key_that_comes_with_ctrl_c_stays_in_the_draft(launch, endpoint):
    endpoint.replies = [[chunk({"content": "half"}), HANG]]
    repl = launch("go")
    repl.see("half")
    repl.send("draft \x03d")
    repl.see(DIALOG)
    repl.pump(0.5)
    assert repl.draft == "» draft d" and "Discarded" not in repl.text


def test_each_streamed_line_is_in_the_scrollback_once_despite_a_resize(
    launch, endpoint
):
    def pieces():
        for number in range(200):
            yield from [HANG] * (number == 100) + [
                chunk({"content": "```python\n"})
            ] * (number == 50)
            yield from (chunk({"content": part}) for part in ("row_", f"{number:03}\n"))
            time.sleep(0.002)
        yield from (chunk({"content": "```\n\x1b[2J\x1b[?1049h"}), DONE)

    endpoint.replies = [pieces()]
    repl = launch("go")
    repl.see("row_099")
    repl.resize(60, 24)
    endpoint.release.set()
    repl.see("— 1 step")
    assert [line for line in repl.lines if "row" in line] == [
        f"row_{number:03}" for number in range(200)
    ]
    assert not re.search(rb"\x1b\[(2J|3J|\?1049h)", repl.raw)


@pytest.mark.skipif(
    not shutil.which("tmux"), reason="needs a terminal that folds lines"
)
def test_narrowing_a_terminal_that_folds_leaves_no_copy(endpoint, home):
    def tmux(*args):
        argv = ["tmux", "-u", "-f", "/dev/null", "-S", home / "tmux", *args]
        return subprocess.run(argv, capture_output=True, text=True, timeout=20).stdout

    def shown():
        return tmux("capture-pane", "-p", "-J", "-S", "-")

    endpoint.replies = [
        [
            chunk({"content": "finished\nLIVE " + "word " * 30}),
            HANG,
            chunk({"content": "end"}),
            DONE,
        ]
    ]
    tmux("new-session", "-d", "-x", "100", "-y", "24", *COMMAND, "go")
    try:
        eventually(lambda: "LIVE" in shown())
        tmux("send-keys", "DRAFT" + " draft" * 12 + "!")
        eventually(lambda: "draft!" in shown())
        tmux("resize-window", "-x", "40")
        eventually(
            lambda: "\n" + "word " * 7 + "word\n" in re.sub(r" +\n", "\n", shown())
        )
        endpoint.release.set()
        eventually(lambda: "— 1 step" in shown())
        assert [shown().count(word) for word in ("finished", "LIVE", "DRAFT")] == [
            1,
            1,
            1,
        ]
    finally:
        tmux("kill-server")


def test_editing(launch, endpoint, work):
    put(
        work,
        {
            "notes/todo.txt": "the contents",
            ".env": "A=hidden",
            "editor": "#!/bin/sh\necho edited > $1",
        },
    )
    (work / "editor").chmod(0o755)
    endpoint.respond = lambda request: "ok"
    repl = launch(VISUAL=str(work / "editor"))
    repl.until(lambda: repl.draft == ">")
    repl.send("列出文件\x1b[D\x1b[D")
    repl.until(
        lambda: repl.draft.replace(" ", "") == ">列出文件" and repl.screen.cursor.x == 6
    )
    repl.send("\x03\x1b[200~one\ntwo\nthree\x1b[201~!\r")
    repl.see("— 1 step")
    assert endpoint.requests[0]["messages"][-1]["content"] == "one\ntwo\nthree!"
    repl.say("!echo mine-$((2+2))")
    repl.see("shared with")
    repl.send("@.env @notes/to")
    repl.see("todo.txt")
    repl.send("\t\r")
    repl.see("— 1 step", 2)
    assert (
        "the contents" in endpoint.said()
        and "mine-4" in endpoint.said()
        and "hidden" not in endpoint.said()
    )
    repl.send("\x12thre\r")
    repl.see("three!", 2)
    repl.send("\x03\x07")
    repl.until(lambda: repl.draft == "> edited")


def test_lines_keep_their_order_and_discard_loses_no_input(launch, endpoint, work):
    put(work, {"b.txt": "the contents"})
    endpoint.replies = [
        [chunk({"content": "first\n"}), HANG],
        [chunk({"content": "second\n"}), HANG, DONE],
        "third",
    ]
    repl = launch(GITHUB_TOKEN="made-up-0123456789")
    repl.say("!echo token-${#GITHUB_TOKEN}")
    repl.see("shared with")
    repl.say("go")
    repl.see("first")
    repl.send("see (@b.txt:1)\r")
    repl.see("1 queued")
    repl.send("\x03")
    repl.until(lambda: "[D]iscard" in repl.text and time.sleep(BURST) is None)
    repl.answer("[D]iscard", "d")
    repl.until(lambda: repl.draft == "  see (@b.txt:1)")
    repl.send("\r")
    repl.see("second")
    assert endpoint.said().count("the contents") == 1 and "token-18" in endpoint.said()
    repl.send("!echo late-$((1+1))\rand that?\r")
    repl.see("and that? waits")
    endpoint.release.set()
    repl.see("third")
    assert re.match(
        r"(?s)and that\?.*late-2", endpoint.requests[-1]["messages"][-1]["content"]
    )


def test_slash_commands(launch, endpoint, work):
    usage = {"prompt_tokens": 1200, "completion_tokens": 7}
    endpoint.replies = [
        call("write", path="a", content="new\n"),
        sse("made", usage=usage),
        "fresh",
    ]
    repl = launch("--max-steps", "1", columns=100)
    repl.see("context")
    repl.send("\x1b[Z")
    repl.see("test-model · auto")
    repl.say("make it")
    repl.answer("Go on?", "y")
    repl.see("[1/1] text")
    shown = {
        "/help": "Shift+Tab",
        "/diff": "+++ b/a",
        "/undo": "Restored: a",
        "/redo": "Redid",
        "/cost": "2 requests",
        "/udno": "Did you mean /undo?",
        "/mode read": "only reads",
        "/permissions": "Protected: raw/",
        "/compact": "too little",
        "/check true": "when this passes",
        "/model other": "Model: other",
        "/clear": "new session",
        "hello": "check passed",
    }
    for line, expected in shown.items():
        repl.say(line)
        repl.see(expected)
    assert (endpoint.requests[-1]["model"], len(endpoint.requests[-1]["messages"])) == (
        "other",
        2,
    )
    repl.say("/resume")
    repl.answer("Resume which?", "1")
    repl.see("> make it", 2)
    repl.say("/exit")
    assert repl.finish() == 0


def test_every_listed_command_exists():
    assert all(hasattr(slash, "_" + usage.split()[0][1:]) for usage in manual.COMMANDS)


def test_a_command_beats_a_folder_of_its_name(monkeypatch):
    monkeypatch.setattr(slash.os.path, "isdir", {"/", "/check", "/srv"}.__contains__)
    assert all(map(slash.is_command, ["/check true", "/check", "/udno", "/"]))
    assert not any(
        map(slash.is_command, ["/srv is full", "/usr/bin/env fails", "check"])
    )


def test_a_plan_is_approved_with_a_key(launch, endpoint, work):
    plan = {
        "slug": "a",
        "title": "T",
        "summary": "S",
        "files": ["a"],
        "steps": ["Do"],
        "risks": [],
        "verify": "test -f a",
    }
    endpoint.replies = [
        sse(calls=[("write_plan", plan)]),
        "planned",
        call("write", path="a", content="x"),
        "done",
    ]
    repl = launch()
    repl.say("/plan make a")
    repl.answer("Approve and run", "y")
    repl.see("✓ check passed")
    assert "approved: yes" in next(work.glob("plans/*")).read_text()


@pytest.mark.parametrize(
    ("env", "banned"),
    [
        ({"NO_COLOR": "1"}, rb"\x1b\[(\d+;)*[349]\d(;\d+)*m"),
        ({"TERM": "dumb"}, rb"\x1b"),
    ],
)
def test_plain_terminals_at_forty_columns(env, banned, launch, endpoint):
    endpoint.replies = [
        call("write", path="a", content="x\n"),
        "# Title\n\n- **bold** " + "word " * 20,
    ]
    repl = launch(columns=40, **env)
    repl.say("go")
    repl.see(ALLOW)
    repl.send("y")
    repl.see("— 2 steps")
    repl.until(lambda: repl.draft == ">")
    repl.send("\x04")
    assert repl.finish() == 0 and not re.search(banned, repl.raw)
    assert (
        "• bold word word word word word word" in repl.lines and "Title" in repl.lines
    )


def test_the_terminal_is_left_as_found_even_after_sigterm(launch, endpoint):
    endpoint.replies = [[chunk({"content": "half"}), HANG]]
    repl = launch("go")
    repl.see("half")
    repl.child.kill(signal.SIGTERM)
    repl.see("To resume")
    flags = termios.tcgetattr(repl.child.child_fd)[3]
    assert (
        flags & termios.ECHO
        and flags & termios.ICANON
        and not repl.screen.cursor.hidden
    )
    assert repl.raw.rfind(b"\x1b[?2004l") > repl.raw.rfind(b"\x1b[?2004h")


def test_the_first_run_asks_for_a_hidden_key(launch, state):
    repl = launch("--provider", "groq")
    repl.see("API key (hidden)")
    repl.send("gsk-typed-key \r")
    repl.until(lambda: repl.draft == ">")
    assert b"gsk-typed" not in repl.raw and read(state)["api_key"] == "gsk-typed-key"
    assert (state / "config.toml").stat().st_mode & 0o777 == 0o600


def test_the_first_run_offers_a_local_server(server, state, work, monkeypatch):
    server.pages = {"/v1/models": {"data": [{"id": "small"}]}}
    monkeypatch.setattr(welcome, "LOCAL", {"ollama": "Ollama"})
    monkeypatch.setitem(PROVIDERS, "ollama", Provider(server.url))
    monkeypatch.setattr("builtins.input", lambda prompt: "1")
    welcome.welcome(Setup(state, work, Connection(), Settings()))
    assert read(state) == {"provider": "ollama", "model": "small"}


def test_early_enter_sends_and_an_interrupt_returns_waiting_commands_to_the_draft(
    launch, endpoint, work
):
    endpoint.replies = [[chunk({"content": "half"}), HANG]]
    repl = launch()
    repl.send("go\r")
    repl.see("half")
    repl.send("!touch mine\r")
    repl.see("waits for the end")
    repl.pump(0.8)
    repl.send("\x03")
    repl.answer(DIALOG, "d")
    repl.until(lambda: repl.draft == "  !touch mine" and "Discarded" in repl.text)
    assert not (work / "mine").exists()


def test_a_key_for_another_provider_does_not_replace_the_saved_one(
    state, work, monkeypatch
):
    put(state, {"config.toml": 'api_key = "deepseek-key"'})
    monkeypatch.setattr(welcome, "getpass", lambda prompt: "groq-key")
    to = welcome.welcome(
        Setup(state, work, Connection(base_url=PROVIDERS["groq"].base_url), Settings())
    )
    assert to.api_key == "groq-key" and read(state) == {"api_key": "deepseek-key"}
