"""The Messages API as Anthropic sends it, and what it refuses."""

import hashlib
import itertools
import json
import re

from tests.support.server_answers import event, halves, objects_in, slices

STOPS = {"stop": "end_turn", "length": "max_tokens", "refusal": "refusal"}
THINKING = ("thinking", "redacted_thinking")
_numbers = itertools.count()


def start(index, **block):
    return event("content_block_start", index=index, content_block=block)


def delta(index, type, **fields):
    return event("content_block_delta", index=index, delta={"type": type, **fields})


def stop(index):
    return event("content_block_stop", index=index)


def end(reason="end_turn", **usage):
    last = event("message_delta", delta={"stop_reason": reason}, usage=usage)
    return last + event("message_stop")


def pieces(answer, request):
    indexes = itertools.count()
    sent = [event("message_start", message={"role": "assistant", "content": []})]
    if answer.reasoning:
        sent += _thinking(next(indexes), answer.reasoning, request)
    if answer.text:
        sent += _text(next(indexes), answer.text)
    for name, params in answer.calls:
        sent += _call(next(indexes), name, params)
    if answer.then:
        return [*sent, answer.then]
    calling = answer.calls and answer.finish == "stop"
    return [*sent, end("tool_use" if calling else STOPS[answer.finish])]


def _thinking(index, text, request):
    signature = _signature(request, request["messages"], text)
    return [
        start(index, type="thinking", thinking="", signature=""),
        delta(index, "thinking_delta", thinking=text),
        delta(index, "signature_delta", signature=signature),
        stop(index),
    ]


def _text(index, text):
    deltas = [delta(index, "text_delta", text=piece) for piece in slices(text)]
    return [start(index, type="text", text=""), *deltas, stop(index)]


def _call(index, name, params):
    return [
        start(
            index, type="tool_use", id=f"toolu_{next(_numbers)}", name=name, input={}
        ),
        *(
            delta(index, "input_json_delta", partial_json=half)
            for half in halves(params)
        ),
        stop(index),
    ]


def _signature(request, earlier, text):
    """Covers all that came before, but for cache markers and other thinking."""
    blocks = [
        (message["role"], _unmarked(block))
        for message in earlier
        for block in message["content"]
        if block["type"] not in THINKING
    ]
    system = [_unmarked(block) for block in request.get("system", ())]
    bound = [request["model"], system, request.get("tools"), blocks, text]
    return hashlib.sha256(json.dumps(bound).encode()).hexdigest()


def _unmarked(block):
    return {name: value for name, value in block.items() if name != "cache_control"}


def problem(request, headers):
    if headers["anthropic-version"] != "2023-06-01":
        return "anthropic-version: header is required"
    return (
        _options_problem(request)
        or _blocks_problem(request)
        or _order_problem(request["messages"])
        or _binding_problem(request)
    )


def _options_problem(request):
    """By the model's name: Haiku 4.5 takes a budget, and all others the newer options."""
    old = "haiku-4-5" in request["model"]
    thinking = request.get("thinking", {})
    limit = 64_000 if old else 128_000
    if request["max_tokens"] > limit:
        return f"max_tokens: {request['max_tokens']} > {limit}, which is the maximum"
    if old and thinking.get("type") == "adaptive":
        return "adaptive thinking is not supported on this model"
    if old and "output_config" in request:
        return "This model does not support the effort parameter."
    if not old and thinking.get("type") == "enabled":
        return '"thinking.type.enabled" is not supported for this model.'
    if "fable" in request["model"] and thinking.get("type") == "disabled":
        return '"thinking.type.disabled" is not supported for this model.'
    if not old and "temperature" in request:
        return "`temperature` is deprecated for this model."
    budget = thinking.get("budget_tokens")
    if budget is not None and not 1024 <= budget < request["max_tokens"]:
        return "`budget_tokens` must be at least 1024, and below `max_tokens`."
    return None


def _blocks_problem(request):
    blocks = list(objects_in([request.get("system"), request["messages"]]))
    marked = [block for block in blocks if "cache_control" in block]
    if len(marked) > 4:
        return "A maximum of 4 blocks with cache_control may be provided."
    if any(block["type"] in THINKING for block in marked):
        return "cache_control cannot be set for thinking blocks"
    if any(
        block.get("type") == "text" and not block["text"].strip() for block in blocks
    ):
        return "text content blocks must contain non-whitespace text"
    ids = [block["id"] for block in blocks if block.get("type") == "tool_use"]
    if not all(re.fullmatch("[a-zA-Z0-9_-]+", id) for id in ids):
        return "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
    return "`tool_use` ids must be unique" if len(set(ids)) < len(ids) else None


def _order_problem(messages):
    if messages[0]["role"] != "user" or messages[-1]["role"] != "user":
        return "The conversation must start and end with a user message."
    waiting = []
    for message in messages:
        blocks = message["content"]
        if not blocks or blocks[-1]["type"] in THINKING:
            return "a message must have content, and cannot end in thinking"
        answered = [block.get("tool_use_id") for block in blocks]
        if set(answered[: len(waiting)]) != set(waiting):
            return "`tool_use` ids were found without `tool_result` blocks immediately after"
        if any(answered[len(waiting) :]):
            return "unexpected `tool_use_id` found in `tool_result` blocks"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
    return None


def _binding_problem(request):
    messages = request["messages"]
    for number, message in enumerate(messages):
        for block in message["content"]:
            if block["type"] != "thinking":
                continue
            expected = _signature(request, messages[:number], block["thinking"])
            if block["signature"] != expected:
                return "Invalid `signature`: the block is bound to a different conversation."
    return None
