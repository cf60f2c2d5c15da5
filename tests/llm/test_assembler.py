import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.core.errors import ModelError
from harness.llm.assembler import Assembler
from harness.llm.faults import Rejection
from tests.support.helpers import SHARED, needs_shared
from tests.support.server import DONE, chunk

INDEX = SHARED / "streams" / "index.json"
RECORDINGS = json.loads(INDEX.read_text()) if INDEX.exists() else []


def assemble(pieces):
    assembler, events = Assembler(), []
    for piece in pieces:
        assembler.feed(piece)
        events += assembler.deltas()
    assembler.close()
    events += assembler.deltas(final=True)
    reply = assembler.reply()
    assert (
        "".join(event["text"] for event in events if event["type"] == "text_delta")
        == reply.text
    )
    assert (
        "".join(event["text"] for event in events if event["type"] == "reasoning_delta")
        == reply.reasoning
    )
    return reply


def split(data, cuts):
    edges = [0, *sorted(cuts), len(data)]
    return [data[start:end] for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007


def calls_from(*deltas, finish="tool_calls"):
    reply = assemble(
        [
            *(chunk({"tool_calls": [delta]}) for delta in deltas),
            chunk(finish=finish),
            DONE,
        ]
    )
    return [(call.name, None if call.fault else call.params) for call in reply.calls]


def part(arguments="", name=None, **fields):
    return {**fields, "function": {"name": name, "arguments": arguments}}


@needs_shared
@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda each: each["file"])
def test_a_recording_gives_its_reply_however_it_is_split(recording):
    data, expected = (
        (INDEX.parent / recording["file"]).read_bytes(),
        recording["expected"],
    )
    text, reasoning = expected["text"], expected["reasoning"]
    if tagged := re.fullmatch(r"(?s)<think>(.*)</think>\n*(.*)", text):
        reasoning, text = tagged.groups()
    for cuts in (
        [],
        range(len(data)),
        *(random.Random(seed).sample(range(len(data)), 40) for seed in range(5)),
    ):
        if expected["error"]:
            with pytest.raises(Rejection) as raised:
                assemble(split(data, cuts))
            assert raised.value.text == expected["error"]["message"]
            continue
        reply = assemble(split(data, cuts))
        assert (reply.text, reply.reasoning, reply.finish) == (
            text,
            reasoning,
            expected["finish_reason"],
        )
        assert [(c.id, c.name, None if c.fault else c.params) for c in reply.calls] == [
            (c["id"], c["name"], c["arguments"]) for c in expected["tool_calls"]
        ]
        usage = expected["usage"] or {"prompt_tokens": 0, "total_tokens": 0}
        assert reply.usage["estimated"] == (not expected["usage"])
        assert reply.usage["input"] == usage["prompt_tokens"]
        assert reply.usage["output"] == usage["total_tokens"] - usage["prompt_tokens"]
        assert reply.usage["cached"] == (usage.get("prompt_tokens_details") or {}).get(
            "cached_tokens", 0
        )


@given(
    st.text().filter(lambda text: "<" not in text),
    st.lists(st.dictionaries(st.text(), st.text()), max_size=4),
    st.randoms(),
)
def test_any_split_and_any_interleaving_gives_the_same_reply(text, arguments, rng):
    def fragments(whole):
        return split(whole, [rng.randint(0, len(whole)) for _ in range(3)])

    lanes = [[{"content": piece} for piece in fragments(text)]]
    lanes += [
        [{"tool_calls": [part(p, index=i)]} for p in fragments(json.dumps(a))]
        for i, a in enumerate(arguments)
    ]
    deltas = [
        {"tool_calls": [part("", f"f{i}", index=i, id=f"c{i}")]}
        for i in range(len(arguments))
    ]
    while lanes := [lane for lane in lanes if lane]:
        deltas.append(rng.choice(lanes).pop(0))
    rows = (
        json.dumps({"choices": [{"delta": delta}]}, ensure_ascii=False)
        for delta in deltas
    )
    data = "".join(f"data: {row}\r\n\r\n" for row in rows).encode() + DONE
    reply = assemble(split(data, [rng.randint(0, len(data)) for _ in range(20)]))
    assert (reply.text, [call.params for call in reply.calls]) == (text, arguments)


TWO = [("a", {"x": 1}), ("b", {"x": 2})]
SHAPES = {
    "no index": ([part('{"x"', "a", id="1"), part(":1}"), part('{"x":2}', "b")], TWO),
    "all at index 0": (
        [part('{"x":1}', "a", id="1", index=0), part('{"x":2}', "b", id="2", index=0)],
        TWO,
    ),
    "index 0 and no ids": (
        [part('{"x":1}', "a", index=0), part('{"x":2}', "b", index=0)],
        TWO,
    ),
    "one id for both": (
        [part('{"x":1}', "a", id="0", index=0), part('{"x":2}', "b", id="0", index=1)],
        TWO,
    ),
    "the id changes": (
        [part('{"x"', "a", id="1", index=0), part(":1}", id="2", index=0)],
        TWO[:1],
    ),
    "empty id and name": (
        [part('{"x"', "a", id="", index=1), part(":1}", "", id="", index=1)],
        TWO[:1],
    ),
    "repeated id and name": (
        [part('{"x"', "a", id="1", index=0), part(":1}", "a", id="1", index=0)],
        TWO[:1],
    ),
    "an object": ([part({"x": 1}, "a", index=0)], TWO[:1]),
    "cumulative": (
        [part('{"x"', "a", index=0), part('{"x":', index=0), part('{"x":1}', index=0)],
        TWO[:1],
    ),
    "once more in full": (
        [part('{"x"', "a", index=0), part(":1}", index=0), part('{"x": 1}', index=0)],
        TWO[:1],
    ),
    "ambiguous": (
        [part('{"x":1}', "a", index=0), part('{"x":2}', index=0)],
        [("a", None)],
    ),
    "not JSON proper": ([part('{"x":NaN}', "a", index=0)], [("a", None)]),
    "no arguments": ([part("", "a", index=0)], [("a", {})]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_calls_as_providers_send_them(shape):
    assert calls_from(*SHAPES[shape][0]) == SHAPES[shape][1]


def test_empty_arguments_are_not_a_call_when_the_limit_cut_them():
    assert calls_from(part("", "a", index=0), finish="length") == [("a", None)]


@pytest.mark.parametrize("size", [1, 2, 5, 100])
def test_a_leading_think_block_is_reasoning(size):
    content = "\n<think>a < b</thin</think>\n\nUse <think> tags."
    reply = assemble(
        [
            *(
                chunk({"content": content[at : at + size]})
                for at in range(0, len(content), size)
            ),
            DONE,
        ]
    )
    assert (reply.reasoning, reply.text) == ("a < b</thin", "Use <think> tags.")


def test_surrogate_halves_are_joined_and_strays_replaced():
    reply = assemble(
        [
            *(
                chunk({"content": piece})
                for piece in ("a\ud83d", "\ude00\u2028", "\ud83d")
            ),
            DONE,
        ]
    )
    assert reply.text == "a😀\u2028\ufffd"


def test_signed_reasoning_is_joined_into_one_block():
    pieces = [{"text": "a"}, {"text": "b"}, {"signature": "s"}]
    reply = assemble(
        [
            *(
                chunk({"reasoning_details": [{"type": "t", "index": 0, **p}]})
                for p in pieces
            ),
            DONE,
        ]
    )
    assert reply.signed == {
        "reasoning_details": [{"type": "t", "index": 0, "text": "ab", "signature": "s"}]
    }


@pytest.mark.parametrize(
    "pieces",
    [
        [chunk({"content": "a"})],
        [b": keep-alive\n\n"],
        [chunk(finish="aborted"), DONE],
        [b"data: {broken\n\n", chunk({"content": "a"}), DONE],
    ],
)
def test_a_stream_that_did_not_end_properly_is_worth_a_retry(pieces):
    with pytest.raises(ModelError) as raised:
        assemble(pieces)
    assert raised.value.transient
