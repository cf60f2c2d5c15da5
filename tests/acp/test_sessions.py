import asyncio
import json
import sys

import pytest
from acp import schema

from harness.acp import server as acp_server
from tests.acp.editor import calls, connected, in_session, refusal, shown, until
from tests.extend.mcp.helpers import plain
from tests.support.helpers import bash, cli, edit, events_of, put, running, write
from tests.support.server import Answer

pytestmark = pytest.mark.usefixtures("endpoint")


def stdio_server(*quirks, **env):
    variables = [schema.EnvVariable(name=name, value=env[name]) for name in env]
    return schema.McpServerStdio(name="one", env=variables, **plain(*quirks))


async def listed(editor, **more):
    return (await editor.agent.list_sessions(**more)).sessions


async def test_an_empty_session_can_be_loaded_by_a_later_server(server):
    server.replies = ["Hello."]
    async with in_session() as first:
        pass
    async with connected() as editor:
        await editor.load(first.session)
        assert await editor.prompt("hi") == "end_turn"


async def test_load_replays_the_conversation_before_it_answers(server):
    server.replies = [
        Answer("Writing.", [write("a.txt", "one\n")], reasoning="Hm."),
        calls(edit("a.txt", "one", "two"), bash("echo oops; false")),
        "Done.",
    ]
    async with in_session(mode="auto") as first:
        await first.prompt("go")
    async with connected() as editor:
        await editor.load(first.session)
        _, edited, failed = editor.calls
        assert editor.said("user_message_chunk") == "go"
        assert editor.said("agent_thought_chunk") == "Hm."
        assert editor.said() == "Writing.Done."
        assert (edited.content[0].old_text, edited.content[0].new_text) == (
            "one",
            "two",
        )
        assert failed.status == "failed"
        assert "oops" in shown(failed)


async def test_resume_keeps_the_conversation_and_replays_nothing(server, work):
    server.replies = ["Noted.", "Plum."]
    async with in_session() as first:
        await first.prompt("The word is plum.")
    async with connected() as editor:
        editor.session = first.session
        await editor.agent.resume_session(session_id=first.session, cwd=str(work))
        await editor.prompt("Which word?")
    assert editor.said() == "Plum."
    assert "The word is plum." in server.said()


async def test_a_session_that_is_open_can_be_loaded_again(server):
    server.replies = ["One.", "Two."]
    async with in_session() as editor:
        await editor.prompt("first")
        await editor.load(editor.session)
        assert await editor.prompt("second") == "end_turn"


async def test_a_closed_session_goes_on_in_the_terminal_and_comes_back(server):
    server.replies = ["One.", "Two."]
    async with in_session() as editor:
        await editor.prompt("from the editor")
        await editor.agent.close_session(session_id=editor.session)
        await asyncio.to_thread(cli, "-c", "-p", "from the terminal")
        await editor.load(editor.session)
    prompts = [each.content.text for each in editor.got("user_message_chunk")]
    assert prompts == ["from the editor", "from the terminal"]


async def test_a_turn_from_the_terminal_can_be_undone_in_the_editor(server, work):
    server.replies = [calls(write("a.txt")), "Done."]
    await asyncio.to_thread(cli, "--mode", "auto", "-p", "write it")
    async with connected() as editor:
        (found,) = await listed(editor, cwd=str(work))
        await editor.load(found.session_id)
        await editor.prompt("/undo")
    assert found.title == "write it"
    assert not (work / "a.txt").exists()


async def test_a_session_that_is_open_elsewhere_is_refused():
    async with in_session() as first, connected() as second:
        assert "in use" in str(await refusal(second.load(first.session)))


async def test_a_closed_session_takes_no_prompt():
    async with in_session() as editor:
        await editor.agent.close_session(session_id=editor.session)
        assert (await refusal(editor.prompt("hi"))).code == -32002


@pytest.mark.parametrize("id", ["nothing", "", "../x", "2"])
async def test_an_unknown_session_is_not_found(id):
    async with in_session() as editor:
        assert (await refusal(editor.load(id))).code == -32002


async def test_a_load_in_the_wrong_folder_leaves_the_session_open(server, tmp_path):
    server.replies = ["Still here."]
    (tmp_path / "other").mkdir()
    async with in_session() as editor:
        error = await refusal(editor.load(editor.session, tmp_path / "other"))
        assert "belongs to the workspace" in str(error)
        assert await editor.prompt("hi") == "end_turn"


@pytest.mark.parametrize(
    ("cwd", "cause"),
    [("work", "absolute"), ("/no/such", "not a folder"), ("/a\0b", "absolute")],
)
async def test_a_bad_folder_is_named(cwd, cause):
    async with connected() as editor:
        assert cause in str(await refusal(editor.new(cwd)))


async def test_a_bad_configuration_is_named_by_the_first_session(state):
    put(state, {"config.toml": "max_steps = 'many'"})
    async with connected() as editor:
        assert "config.toml: max_steps" in str(await refusal(editor.new()))


async def test_sessions_work_side_by_side_each_in_its_folder(server, tmp_path, marker):
    server.replies = [calls(bash(f"sleep {marker}")), calls(write("b.txt")), "Done."]
    (tmp_path / "other").mkdir()
    async with in_session(mode="auto") as editor:
        slow = editor.begin("wait", session=editor.session)
        await until(lambda: running(marker))
        await editor.new(tmp_path / "other")
        await editor.prompt("write")
        await editor.cancel()
        assert (tmp_path / "other" / "b.txt").exists()
        assert running(marker)
    assert await slow == "cancelled"


async def test_the_list_has_neither_scripts_nor_abandoned_sessions(server, make):
    server.replies = ["Hello."]
    await events_of(make(["From a script."]))
    async with in_session():
        pass
    async with in_session() as editor:
        await editor.prompt("a real one")
        await editor.new()
        assert [each.title for each in await listed(editor)] == [None, "a real one"]


async def test_the_list_is_of_one_folder(tmp_path, work):
    (tmp_path / "other").mkdir()
    async with in_session() as editor:
        await editor.new(tmp_path / "other")
        assert [each.cwd for each in await listed(editor, cwd=str(work))] == [str(work)]


async def test_a_long_list_comes_in_pages(monkeypatch):
    monkeypatch.setattr(acp_server, "PAGE", 2)
    async with connected() as editor:
        made = {await editor.new() for _ in range(3)}
        first = await editor.agent.list_sessions()
        second = await editor.agent.list_sessions(cursor=first.next_cursor)
        assert (await refusal(listed(editor, cursor="x"))).code == -32602
    assert {each.session_id for each in first.sessions + second.sessions} == made
    assert second.next_cursor is None


async def test_the_editors_server_gets_its_values_as_they_are(server, work):
    listing = [{"name": "environ", "description": "a${B}${HOME}", "inputSchema": {}}]
    server.replies = [calls(("mcp__one__environ", {})), "Done."]
    async with connected(mode="auto") as editor:
        await editor.new(servers=[stdio_server(TOOLS=json.dumps(listing))])
        await editor.prompt("go")
    environ = json.loads(server.requests[-1]["messages"][-1]["content"])
    assert "a${B}${HOME}" in json.dumps(server.requests[0]["tools"])
    assert environ["cwd"] == str(work)
    assert editor.calls[0].title == "one: environ"


async def test_the_editors_server_is_sandboxed(server, home, sandbox):
    if sandbox == "off":
        pytest.skip("no sandbox works here")
    outside = {"path": str(home / "outside"), "text": "x"}
    server.replies = [calls(("mcp__one__write", outside)), "Done."]
    async with connected(mode="auto") as editor:
        await editor.new(servers=[stdio_server()])
        await editor.prompt("go")
    assert editor.calls[0].status == "failed"
    assert not (home / "outside").exists()


async def test_close_ends_the_servers_and_jobs(server, marker):
    server.replies = [calls(bash(f"sleep {marker}", background=True)), "Started."]
    async with connected(mode="auto") as editor:
        await editor.new(servers=[stdio_server(marker)])
        await editor.prompt("go")
        assert running(f"plain_server.py {marker}")
        await editor.agent.close_session(session_id=editor.session)
        assert not running(marker)


async def test_the_users_own_entry_outranks_the_editors(server):
    server.replies = ["Hello."]
    own = {"one": plain(tools=["echo"])}
    async with connected(mcp_servers=own) as editor:
        await editor.new(servers=[stdio_server()])
        await editor.prompt("hi")
    names = [tool["function"]["name"] for tool in server.requests[0]["tools"]]
    assert [name for name in names if "__" in name] == ["mcp__one__echo"]


async def test_a_server_that_cannot_start_is_a_notice(server):
    server.replies = ["Hello."]
    broken = schema.McpServerStdio(name="gone", command="/no/such", args=[], env=[])
    async with connected() as editor:
        await editor.new(servers=[broken])
        assert await editor.prompt("hi") == "end_turn"
    assert "> MCP server gone" in editor.said()


async def test_a_remote_server_gets_the_editors_headers(server):
    server.replies = ["Hello."]
    heard = []

    async def listen(reader, writer):
        heard.append(await reader.readuntil(b"\r\n\r\n"))
        writer.close()

    async with await asyncio.start_server(listen, "127.0.0.1", 0) as listener:
        remote = schema.HttpMcpServer(
            name="web",
            url=f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/mcp",
            headers=[schema.HttpHeader(name="X-Team", value="plum")],
        )
        async with connected() as editor:
            await editor.new(servers=[remote])
            await editor.prompt("hi")
    assert b"x-team: plum" in heard[0].lower()


async def test_an_untrusted_projects_server_is_skipped_with_a_notice(server, work):
    server.replies = ["Hello."]
    entry = {"command": sys.executable, "args": ["-c", "open('ran', 'w')"]}
    put(work, {".mcp.json": json.dumps({"mcpServers": {"theirs": entry}})})
    async with in_session() as editor:
        await editor.prompt("hi")
    assert "`mini-harness trust`" in editor.said()
    assert not (work / "ran").exists()


async def test_close_stops_the_running_turn(server, marker):
    server.replies = [calls(bash(f"sleep {marker}"))]
    async with in_session(mode="auto") as editor:
        turn = editor.begin("go")
        await until(lambda: running(marker))
        await editor.agent.close_session(session_id=editor.session)
        assert await turn == "cancelled"
        assert not running(marker)
