import json
import socket
import time

import pytest

from harness import DeepSeekClient, OpenAIClient
from tests.support.helpers import events_of, of_type, put, text_of
from tests.support.server import DONE, DROP, HANG, Refusal, call, chunk, sse

USAGE = {
    "prompt_tokens": 1000,
    "prompt_cache_hit_tokens": 600,
    "completion_tokens": 100,
}
WRITE = call("write", path="a.txt", content="x")


def keep_alives():
    for _ in range(2000):
        yield b": keep-alive\n\n"
        time.sleep(0.02)


@pytest.mark.parametrize(
    "failure",
    [
        Refusal(429, "slow down"),
        Refusal(503, "loading"),
        WRITE[:2],
        [*WRITE[:2], DROP],
        [*WRITE[:2], HANG],
        [b'{"error": {"message": "busy"}}'],
        [*WRITE[:2], b'data: {"error": {"message": "upstream died"}}\n\n', DONE],
        keep_alives,
        [*WRITE[:2], b'event: error\ndata: {"message": "boom"}\n\n', DONE],
    ],
    ids=[
        "429",
        "503",
        "cut",
        "dropped",
        "stalled",
        "JSON error",
        "error in the stream",
        "keep-alives",
        "error event",
    ],
)
async def test_a_passing_failure_is_retried_and_its_call_never_runs(
    failure, make, client, server, work
):
    client.first_token_timeout = client.stall_timeout = 1
    server.replies = [failure() if callable(failure) else failure, "fine"]
    events = await events_of(make(client))
    assert of_type(events, "retry")[0]["attempt"] == 1
    assert (text_of(events), events[-1]["status"]) == ("fine", "done")
    assert not (work / "a.txt").exists()


async def test_retry_after_is_obeyed_and_the_wait_can_be_interrupted(
    make, client, server
):
    server.replies = [Refusal(429, "slow down", Retry_After=200)]
    agent = make(client)
    async for event in agent.run("go"):
        if event["type"] == "retry":
            assert event["delay_ms"] == 200_000
            agent.interrupt()
    assert event["status"] == "interrupted"


@pytest.mark.parametrize(
    ("refusal", "remedy"),
    [
        (Refusal(401, "bad key"), "rejected the API key"),
        (Refusal(402, "Insufficient Balance"), "top it up"),
        (
            Refusal(429, {"error": {"code": "insufficient_quota", "message": "quota"}}),
            "top it up",
        ),
        (Refusal(404, "model 'x' not found"), "--model"),
        (Refusal(400, [{"error": {"message": "in a list"}}]), "in a list"),
        (
            Refusal(422, {"message": {"detail": [{"msg": "in an object"}]}}),
            "in an object",
        ),
    ],
)
async def test_a_lasting_failure_is_one_sentence_and_the_turn_goes_on_later(
    refusal, remedy, make, client, server
):
    server.replies = [refusal, "fine"]
    agent = make(client)
    error, summary = await events_of(agent)
    assert (
        remedy in error["message"]
        and "\n" not in error["message"]
        and summary["status"] == "error"
    )
    assert text_of(await events_of(agent, None)) == "fine"


async def test_a_refused_connection_is_not_retried(make):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        error, _ = await events_of(
            make(OpenAIClient(None, "m", f"http://127.0.0.1:{unused.getsockname()[1]}"))
        )
    assert "server is running" in error["message"]


async def test_retries_end(make, client, server):
    server.respond = lambda request: Refusal(500, "broken")
    events = await events_of(make(client))
    assert (len(server.requests), events[-1]["status"]) == (client.attempts, "error")


async def test_each_request_extends_the_last_on_one_connection(
    make, client, server, work
):
    put(work, {"a": "1"})
    server.replies = [
        sse(calls=[("read", {"path": "a"})], reasoning="hm"),
        call("glob", pattern="*"),
        "one",
        "two",
    ]
    agent = make(client)
    await events_of(agent)
    await events_of(agent, "more")
    bodies = [entry[1] for entry in server.log]
    assert len(bodies) == 4 and all(
        bodies[i + 1].startswith(bodies[i][:-2]) for i in range(3)
    )
    assert len({entry[3] for entry in server.log}) == 1


async def test_reasoning_goes_back_to_its_sender_only_also_after_a_resume(
    make, client, server
):
    signed = {
        "id": "call_1",
        "function": {"name": "glob", "arguments": '{"pattern": "*"}'},
        "extra_content": {"sig": 1},
    }
    server.replies = [
        [chunk({"reasoning_content": "hm", "tool_calls": [signed]}), DONE],
        "one",
        "two",
        "three",
    ]
    async with make(client) as agent:
        await events_of(agent)
    async with make(client, resume=agent.session) as again:
        await events_of(again)
    sent = server.requests[-1]["messages"][2]
    assert (sent["reasoning_content"], sent["tool_calls"][0]["extra_content"]) == (
        "hm",
        {"sig": 1},
    )
    await events_of(
        make(
            OpenAIClient(None, "other", server.url + "/elsewhere"), resume=agent.session
        )
    )
    sent = server.requests[-1]["messages"][2]
    assert (
        "reasoning_content" not in sent and "extra_content" not in sent["tool_calls"][0]
    )
    assert len(sent["tool_calls"][0]["id"]) == 9


async def test_signatures_go_back_after_a_compaction(make, client, server, work):
    def step(number):
        function = {
            "name": "read",
            "arguments": json.dumps({"path": "big", "offset": number + 1}),
        }
        return [
            chunk(
                {
                    "tool_calls": [
                        {
                            "id": f"c{number}",
                            "function": function,
                            "extra_content": {"sig": number},
                        }
                    ]
                }
            ),
            DONE,
        ]

    (work / "big").write_text("some words\n" * 500)
    server.replies = [*map(step, range(12)), "done"]
    events = await events_of(make(client, context_window=12_000))
    sent = [
        call
        for message in server.requests[-1]["messages"]
        for call in message.get("tool_calls", ())
    ]
    assert "Compacted" in of_type(events, "notice")[0]["message"]
    assert [call["extra_content"]["sig"] for call in sent] == list(range(12))


async def test_deepseek_gets_reasoning_on_every_assistant_message(make, server):
    server.thinking, server.replies = True, [sse("one", reasoning="hm"), "two", "three"]
    agent = make(DeepSeekClient("sk-test", base_url=server.url))
    for _ in range(3):
        assert (await events_of(agent))[-1]["status"] == "done"
    assert [
        m["reasoning_content"]
        for m in server.requests[-1]["messages"]
        if m["role"] == "assistant"
    ] == ["hm", " "]


async def test_rejected_fields_are_dropped_or_swapped_once(make, server):
    server.replies = [
        Refusal(422, "stream_options: extra"),
        Refusal(400, "Use 'max_completion_tokens' instead"),
        "a",
        "b",
    ]
    agent = make(
        OpenAIClient(
            None, "m", server.url, max_output_tokens=9, effort="low", temperature=0
        )
    )
    await events_of(agent)
    await events_of(agent)
    last = server.requests[-1]
    assert (
        len(server.requests) == 4 and not {"stream_options", "max_tokens"} & last.keys()
    )
    assert (
        last["max_completion_tokens"],
        last["reasoning_effort"],
        last["temperature"],
    ) == (9, "low", 0)


async def test_cost_is_shown_only_where_the_price_is_known(make, client, server):
    async def usage(model, reported=USAGE):
        server.replies = [sse("a", usage=reported)]
        return (await events_of(make(model)))[-1]["usage"]

    assert await usage(client) == {
        "input": 1000,
        "cached": 600,
        "output": 100,
        "reasoning": 0,
        "cost": None,
        "estimated": False,
    }
    priced = OpenAIClient(None, "m", server.url, price=[1, 10, 100])
    assert (await usage(priced))["cost"] == pytest.approx(0.0146)
    assert (await usage(DeepSeekClient("k", base_url=server.url)))["cost"] in (
        pytest.approx(0.0002436),
        pytest.approx(0.0001218),
    )
    guessed = await usage(priced, None)
    assert guessed["estimated"] and guessed["input"] > 0 and guessed["cost"] is None


async def test_openai_variables_never_reach_another_endpoint(
    make, client, server, monkeypatch
):
    for name, value in {
        "API_KEY": "leak",
        "ORG_ID": "leak",
        "CUSTOM_HEADERS": "X-Key: leak",
    }.items():
        monkeypatch.setenv(f"OPENAI_{name}", value)
    server.replies = ["a", "b"]
    await events_of(make(client))
    await events_of(make(OpenAIClient("mine\n", "m", server.url)))
    assert (
        "leak" not in str(server.log[0][2]) and "Authorization" not in server.log[0][2]
    )
    assert server.log[1][2]["Authorization"] == "Bearer mine"


@pytest.mark.parametrize(
    "pages",
    [
        {
            "/v1/models": {
                "data": [{"id": "other"}, {"id": "test-model", "context_window": 4321}]
            }
        },
        {"/v1/models": {"data": [{"id": "x.gguf", "meta": {"n_ctx": 4321}}]}},
        {
            "/api/ps": {
                "models": [{"name": "test-model:latest", "context_length": 4321}]
            }
        },
    ],
)
async def test_the_context_size_comes_from_the_server(pages, make, client, server):
    server.pages = pages
    assert await client.context_window() == 4321


async def test_a_size_that_is_told_only_once_the_model_is_loaded_is_learned(
    make, client, server
):
    def load(request):
        server.pages = {
            "/api/ps": {"models": [{"name": "test-model", "context_length": 54321}]}
        }
        return "loaded"

    server.respond, agent = load, make(client)
    await events_of(agent, "word " * 2000)
    await events_of(agent)
    assert agent.runtime.window.tokens == 54321


async def test_a_silently_cut_prompt_is_reported(make, client, server):
    server.replies = [sse("a", usage={"prompt_tokens": 2048, "completion_tokens": 1})]
    assert (
        "cutting the prompt"
        in of_type(await events_of(make(client), "word " * 8000), "notice")[0][
            "message"
        ]
    )


async def test_with_no_model_named_a_loading_server_is_asked_again(make, server):
    server.replies = [Refusal(503, "Loading model", Retry_After=0), "ok"]
    async for _ in make(OpenAIClient(None, "", server.url)).run("go"):
        server.pages = {"/v1/models": {"data": [{"id": "only"}]}}
    assert server.requests[-1]["model"] == "only"


async def test_a_gateway_passes_on_the_real_cause(make, client, server):
    server.replies = [
        Refusal(
            400,
            {
                "error": {
                    "message": "Provider returned error",
                    "metadata": {"raw": "the cause"},
                }
            },
        )
    ]
    assert (
        "error: the cause"
        in of_type(await events_of(make(client)), "error")[0]["message"]
    )
