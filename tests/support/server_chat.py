"""Chat completions as real servers send them, and what they refuse."""

import json

from tests.support.server_answers import halves, slices

DONE = b"data: [DONE]\n\n"
FINISHES = {"stop": None, "length": "length", "refusal": "content_filter"}


def chunk(delta=None, finish=None, **more):
    choice = {"delta": delta or {}, "finish_reason": finish}
    return b"data: %s\n\n" % json.dumps({"choices": [choice], **more}).encode()


def sse(text="", calls=(), reasoning="", finish=None, usage=None):
    """The pieces of one reply. Arguments are a dict, or a string to send as it is."""
    pieces = [chunk({"reasoning_content": reasoning})] if reasoning else []
    pieces += [chunk({"content": piece}) for piece in slices(text)]
    for index, (name, params) in enumerate(calls):
        first, second = halves(params)
        function = {"name": name, "arguments": first}
        opening = {"index": index, "id": str(index), "function": function}
        rest = {"index": index, "function": {"arguments": second}}
        pieces += [chunk({"tool_calls": [opening]}), chunk({"tool_calls": [rest]})]
    finish = finish or ("tool_calls" if calls else "stop")
    return [*pieces, chunk(finish=finish, usage=usage), DONE]


def call(name, **params):
    return sse(calls=[(name, params)])


def pieces(answer, request):
    whole = sse(answer.text, answer.calls, answer.reasoning, FINISHES[answer.finish])
    return [*whole[:-2], answer.then] if answer.then else whole


def problem(request, headers):
    return history_problem(request["messages"], on_the_wire=True)


def history_problem(messages, on_the_wire=False):
    """Why some provider would reject these messages, or None."""
    waiting = []
    seen = set()
    previous = None
    for message in messages:
        role = message["role"]
        if fault := _content_problem(message, on_the_wire):
            return fault
        if role == "tool":
            if not waiting or waiting.pop(0) != message["tool_call_id"]:
                return "a tool message must answer the next open call"
        elif waiting:
            return "a call must be followed by its tool message"
        elif on_the_wire and (previous, role) == ("tool", "user"):
            return "unexpected role 'user' after role 'tool'"
        for each in message.get("tool_calls", ()):
            if each["id"] in seen or len(each["id"]) > 40:
                return "a call needs an id of its own, of at most 40 characters"
            if not isinstance(json.loads(each["function"]["arguments"]), dict):
                return "a call needs a JSON object"
            seen.add(each["id"])
            waiting.append(each["id"])
        previous = role
    return "a call must be followed by its tool message" if waiting else None


def _content_problem(message, on_the_wire):
    content = message["content"]
    may_have_parts = on_the_wire and message["role"] in ("user", "assistant")
    if not isinstance(content, (str, list) if may_have_parts else str):
        return "content must be a string"
    if message["role"] == "assistant" and not (content or message.get("tool_calls")):
        return "an assistant message needs content or calls"
    return None
