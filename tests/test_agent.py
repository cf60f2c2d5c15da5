import asyncio
import io
import shutil

import pytest
from PIL import Image

import harness
from harness import Agent, ConfigError, ScriptedClient, SessionError, ToolError
from harness.config import projects
from harness.core.views import Rule, Said, ToolUse
from tests.support.helpers import (
    bash,
    edit,
    events_of,
    last_request,
    put,
    read,
    results_of,
    summary_of,
    write,
)


def png():
    data = io.BytesIO()
    Image.effect_noise((300, 300), 60).save(data, "PNG")
    return data.getvalue()


@pytest.mark.parametrize("name", harness.__all__)
def test_a_public_name_loads(name):
    assert getattr(harness, name)


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "yolo"},
        {"max_step": 3},
        {"max_steps": 0},
        {"workspace": "nowhere"},
        {"tools": [print]},
        {"hooks": [1]},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        Agent(ScriptedClient([]), **options)


def test_the_users_system_prompt_comes_last(make):
    assert (
        make([], system_prompt="Be brief.").messages[0]["content"].endswith("Be brief.")
    )


async def test_an_interrupt_before_the_first_event_runs_nothing(make, work):
    agent = make([write("a"), "done"])
    turn = agent.run("go")
    agent.interrupt()
    assert [event async for event in turn][-1]["status"] == "interrupted"
    assert agent.client.requests == []


async def test_an_interrupt_between_turns_stops_nothing(make):
    agent = make(["a", "b"])
    await events_of(agent)
    agent.interrupt()
    assert (await summary_of(agent))["status"] == "done"


async def test_a_second_task_cannot_take_over_a_running_turn(make):
    agent = make([read("."), "ok"])
    async for event in agent.run("go"):
        if event["type"] == "tool_call":
            with pytest.raises(SessionError, match="middle of a turn"):
                await asyncio.create_task(events_of(agent))
    assert event["status"] == "done"


async def test_a_closed_agent_can_run_again(make, work):
    agent = make([bash("touch a"), "1", bash("touch b"), "2"])
    await events_of(agent)
    await agent.aclose()
    assert (await summary_of(agent))["files_changed"] == ["b"]


async def test_deleting_the_state_folder_stops_the_turn_before_the_next_change(
    make, work, state
):
    agent = make([write("a"), write("b"), "done"])
    async for event in agent.run("go"):
        if event["type"] == "tool_result":
            shutil.rmtree(state, ignore_errors=True)
    assert event["status"] == "error"
    assert not (work / "b").exists()


async def test_an_attached_file_goes_with_the_next_message_and_counts_as_read(
    make, work
):
    put(work, {"a": "old text"})
    agent = make([edit("a", "old", "new"), "done"], mode="auto")
    await agent.attach("a")
    await events_of(agent)
    assert "old text" in agent.client.requests[0][-1]["content"]
    assert (work / "a").read_text() == "new text"


async def test_attaching_needs_no_approval_outside_the_workspace(make, home):
    put(home, {"notes": "from home"})
    agent = make(["ok"], mode="yn")
    await agent.attach("~/notes")
    await events_of(agent)
    assert "from home" in last_request(agent)


@pytest.mark.parametrize(
    ("path", "why"),
    [(".env", "hard wall"), ("private", "deny rule"), ("missing", "not exist")],
)
async def test_what_cannot_be_attached_says_why(path, why, make, work):
    put(work, {".env": "A=b", "private": "x"})
    with pytest.raises(ToolError, match=why):
        await make([], deny=["read(private)"]).attach(path)


async def test_the_users_own_command_has_credentials_but_shows_none(make, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "ghp_madeUp0123456789abcdef")
    done = await make([]).shell("echo ${#GITHUB_TOKEN} $GITHUB_TOKEN")
    assert done.stdout == "26 [secret:GITHUB_TOKEN]\n"


async def test_the_model_changes_for_this_agent_alone(make, client, server):
    server.respond = lambda request: "ok"
    changed, other = make(client), make(client)
    changed.configure(model="another", effort="low")
    await events_of(changed)
    await events_of(other)
    assert [request["model"] for request in server.requests] == [
        "another",
        "test-model",
    ]


def test_none_puts_an_option_back_to_its_default(make):
    agent = make([], check="true", max_steps=3)
    agent.configure(check=None)
    assert (agent.settings.check, agent.settings.max_steps) == (None, 3)


@pytest.mark.parametrize(
    ("change", "why"),
    [({"max_steps": 0}, "above zero"), ({"protected_paths": []}, "fixed")],
)
def test_a_change_of_options_is_checked(change, why, make):
    with pytest.raises(ConfigError, match=why):
        make([]).configure(**change)


async def test_sessions_are_listed_with_their_first_prompt(make):
    agent = make(["ok"])
    agent.open()
    await events_of(agent, "the title")
    assert [(each.id, each.title) for each in agent.sessions()] == [
        (agent.session, "the title")
    ]


async def test_the_transcript_has_what_was_said_and_done(make):
    agent = make([["Looking.", read("missing")], "Not there."])
    await events_of(agent, "find it")
    asked, said, used, answered = agent.transcript()
    assert [asked, said, answered] == [
        Said("user", "find it"),
        Said("model", "Looking."),
        Said("model", "Not there."),
    ]
    assert used == ToolUse(used.id, "read", {"path": "missing"}, used.output, "failed")


async def test_a_script_can_compact(make, work):
    put(work, {"big": "a line of words\n" * 500})
    agent = make([read("big"), read("big", offset=2), read("."), "ok"])
    await events_of(agent)
    before = agent.context().used
    assert "Compacted" in await agent.compact()
    assert agent.context().used < before / 2


async def test_an_added_rule_holds_until_it_is_removed(make):
    agent = make([write("a"), "ok", write("a"), "ok"])
    agent.add_rule("deny", "edit(a)")
    assert (await results_of(agent))[0]["error"] == "denied"
    agent.remove_rule("edit(a)")
    assert (await results_of(agent))[0]["error"] is None


def test_rules_say_where_they_come_from(make):
    agent = make([], deny=["bash(git push)"])
    agent.add_rule("allow", "bash(make *)", project=True)
    agent.add_rule("allow", "edit")
    assert agent.rules() == [
        Rule("allow", "bash(make)", "project"),
        Rule("allow", "edit", "session"),
        Rule("deny", "bash(git push)", "settings"),
    ]


def test_removing_a_projects_rule_removes_it_from_the_file(make, state, work):
    agent = make([])
    agent.add_rule("allow", "edit", project=True)
    agent.remove_rule("edit")
    assert projects.read(state, work) == {"allow": ()}


async def test_an_image_survives_resume_outside_the_journal(
    make, client, server, state
):
    server.respond = lambda request: "ok"
    async with make(client) as first:
        await summary_of(first, images=[png()])
    await events_of(make(client, resume=first.session))
    assert b"data:image/png;base64," in server.log[-1][1]
    assert next(state.glob("sessions/*/*.jsonl")).stat().st_size < 10_000


async def test_a_session_whose_image_is_gone_still_opens(make, state):
    async with make(["ok"]) as first:
        await summary_of(first, images=[png()])
    shutil.rmtree(next(state.glob("sessions/*/*.images")))
    assert (await summary_of(make(["ok"], resume=first.session)))["status"] == "done"


@pytest.mark.parametrize("name", ["missing.png", "damaged.png"])
def test_an_image_that_cannot_be_sent_is_named_at_once(name, make, work):
    put(work, {"damaged.png": png()[:100]})
    with pytest.raises(ConfigError, match=name):
        make([]).run("go", images=[name])


async def test_what_is_shared_before_the_first_turn_is_masked(make, work):
    put(work, {".env": "API_TOKEN=zK8fQ2mX91LpW7vB"})
    agent = make(["ok"])
    agent.share("it failed with zK8fQ2mX91LpW7vB")
    await events_of(agent)
    assert "it failed with [secret:API_TOKEN]" in last_request(agent)


async def test_attaching_while_a_command_runs_leaves_its_changes_on_record(make, work):
    put(work, {"notes": "x"})
    agent = make(
        [
            bash("echo started; until [ -e go ]; do sleep 0.01; done; rm notes go"),
            "done",
        ]
    )
    async for event in agent.run("go"):
        if event["type"] == "tool_output":
            await agent.attach("notes")
            put(work, {"go": ""})
    assert (await agent.undo()).restored == ["notes"]


async def test_a_secret_in_a_check_or_a_reason_is_not_recorded(
    make, state, monkeypatch
):
    async def refuse(request):
        return harness.Answer(False, f"not with {token}")

    monkeypatch.setenv("API_TOKEN", token := "zK8fQ2mX91LpW7vB")
    agent = make(
        [write("a"), *["done"] * 4],
        mode="yn",
        approve=refuse,
        check=f"test {token} = x",
    )
    events = await events_of(agent)
    journal = next(state.glob("sessions/*/*.jsonl")).read_text()
    assert token not in f"{events} {last_request(agent)} {journal}"


def test_a_rules_kind_is_checked(make):
    with pytest.raises(ConfigError, match="allow"):
        make([]).add_rule("Deny", "edit")


async def test_a_continuation_cannot_change_its_output_schema(make):
    agent = make([read(".")], max_steps=1)
    await events_of(agent)
    with pytest.raises(ConfigError, match="goes with"):
        await summary_of(agent, None, output=int)
