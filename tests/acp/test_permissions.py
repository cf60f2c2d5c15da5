import asyncio

import acp
import pytest

from tests.acp.editor import calls, in_session, shown, until
from tests.support.helpers import bash, put, write

pytestmark = pytest.mark.usefixtures("endpoint")


async def test_a_write_asks_with_its_diff_and_runs_on_a_yes(server, work):
    server.replies = [calls(write("a.txt", "hi\n")), "Done."]
    async with in_session() as editor:
        editor.answers = ["allow"]
        await editor.prompt("go")
    ((call, options),) = editor.questions
    assert call.tool_call_id == editor.calls[0].tool_call_id
    assert (call.content[0].old_text, call.content[0].new_text) == (None, "hi\n")
    assert [each.kind for each in options] == [
        "allow_once",
        "allow_always",
        "allow_always",
        "reject_once",
    ]
    assert (work / "a.txt").read_text() == "hi\n"


async def test_a_long_command_is_shown_whole(server):
    command = "touch " + "a" * 20_000 + "\ntouch last\rtouch hidden"
    server.replies = [calls(bash(command)), "Done."]
    async with in_session() as editor:
        editor.answers = ["deny"]
        await editor.prompt("go")
    assert command.replace("\r", "\\r") in shown(editor.questions[0][0])


@pytest.mark.parametrize("answer", ["deny", "never offered"])
async def test_anything_but_a_yes_is_a_no(server, work, answer):
    server.replies = [calls(write("a.txt")), "Then not."]
    async with in_session() as editor:
        editor.answers = [answer]
        assert await editor.prompt("go") == "end_turn"
    assert editor.calls[0].status == "failed"
    assert not (work / "a.txt").exists()


async def test_an_editor_that_cannot_ask_means_no(server, work):
    async def fail():
        raise acp.RequestError.method_not_found("session/request_permission")

    server.replies = [calls(write("a.txt")), "Then not."]
    async with in_session() as editor:
        editor.answers = [fail]
        await editor.prompt("go")
    assert "could not ask" in editor.said()
    assert not (work / "a.txt").exists()


@pytest.mark.parametrize(
    ("answer", "questions"), [("allow", 3), ("session", 2), ("project", 1)]
)
async def test_a_yes_lasts_as_long_as_it_says(server, answer, questions):
    server.replies = [
        calls(write("a"), write("b")),
        "Done.",
        calls(write("c")),
        "Done.",
    ]
    async with in_session() as editor:
        editor.answers = [answer] * 3
        await editor.prompt("go")
        await editor.new()
        await editor.prompt("go")
    assert len(editor.questions) == questions


async def test_cancel_does_not_wait_for_an_open_question(server, work):
    server.replies = [calls(write("a.txt"))]
    async with in_session() as editor:
        editor.answers = [asyncio.Event().wait]
        turn = editor.begin("go")
        await until(lambda: editor.questions)
        await editor.cancel()
        assert await turn == "cancelled"
    assert editor.calls[0].status == "failed"
    assert not (work / "a.txt").exists()


async def test_a_cancelled_question_stops_the_turn(server):
    server.replies = [calls(write("a.txt"))]
    async with in_session() as editor:
        editor.answers = [None]
        assert await editor.prompt("go") == "cancelled"
    assert len(server.requests) == 1


async def test_a_command_files_shell_asks_too(server, state):
    put(state, {"commands/mark.md": "Look: !`touch made; echo marked`"})
    server.replies = ["Seen."]
    async with in_session() as editor:
        editor.answers = ["allow"]
        await editor.prompt("/mark")
    assert editor.calls[0].title == "touch made; echo marked"
    assert editor.calls[0].status == "completed"
    assert "Look: marked" in server.said()


async def test_cancel_stops_a_command_file_at_its_question(server, state):
    put(state, {"commands/mark.md": "Look: !`touch made`"})
    async with in_session() as editor:
        editor.answers = [asyncio.Event().wait]
        turn = editor.begin("/mark")
        await until(lambda: editor.questions)
        await editor.cancel()
        assert await turn == "cancelled"
    assert editor.calls[0].status == "failed"
    assert not server.requests


async def test_an_editor_may_go_away_during_a_question(server, work):
    server.replies = [calls(write("a.txt"))]
    async with in_session() as editor:
        editor.answers = [asyncio.Event().wait]
        turn = editor.begin("go")
        await until(lambda: editor.questions)
    assert await turn == "cancelled"
    assert not (work / "a.txt").exists()
