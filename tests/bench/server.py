"""The benchmark's model, on all three APIs.

The prompt names the reply: line, chunks N, code N, reads N, bash CMD, read PATH or hang.
Replies of text have every field that the vendors' typed SDKs expect.
"""

import itertools
import json
import sys
import time
from functools import cache

from tests.support import server_messages, server_responses
from tests.support.server import DONE, HANG, WIRES, Answer, Handler, Server
from tests.support.server_answers import event

PROSE = (
    "## Part NUMBER\n\nSome **bold** words and `code` in a sentence that goes on for a while, "
    "then ends here.\n\n- a list item\n\n"
)
CODE = (
    "def handle_NUMBER(request, retries=3):  # a comment\n"
    '    return {"status": request.code, "left": retries - 1}\n\n'
)
INPUT_TOKENS = 100_000


def chunk(delta, finish=None, **more):
    fields = {
        "id": "c",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "bench",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
    }
    return b"data: %s\n\n" % json.dumps(fields | more).encode()


def chat_reply(deltas, finish):
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": 5,
        "total_tokens": INPUT_TOKENS + 5,
    }
    return [
        chunk({"role": "assistant", "content": ""}),
        *map(chunk, deltas),
        chunk({}, finish, usage=usage),
        DONE,
    ]


def chat_text(texts):
    return chat_reply(({"content": text} for text in texts), "stop")


def responses_text(texts):
    item = {"type": "message", "id": "msg_1", "role": "assistant"}
    place = {"item_id": "msg_1", "content_index": 0}
    part = {"type": "output_text", "text": "", "annotations": []}
    whole = item | {"status": "completed", "content": [part | {"text": "".join(texts)}]}
    response = {"id": "r", "object": "response", "model": "bench", "output": []}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 5}
    deltas = [
        server_responses.delta(
            "output_text", 0, text, **place, sequence_number=number, logprobs=[]
        )
        for number, text in enumerate(texts, 3)
    ]
    return [
        event("response.created", response=response),
        server_responses.added(0, **item, status="in_progress", content=[]),
        event("response.content_part.added", output_index=0, **place, part=part),
        *deltas,
        server_responses.done(0, **whole),
        server_responses.end(**response | {"output": [whole], "usage": usage}),
    ]


def messages_text(texts):
    message = {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "bench",
        "content": [],
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 1},
    }
    return [
        event("message_start", message=message),
        server_messages.start(0, type="text", text=""),
        *(server_messages.delta(0, "text_delta", text=text) for text in texts),
        server_messages.stop(0),
        server_messages.end(output_tokens=5),
    ]


TEXT_REPLIES = {
    "chat": chat_text,
    "responses": responses_text,
    "messages": messages_text,
}


def numbered(text):
    """The characters of endless copies. A reply that repeats itself would be stopped."""
    for number in itertools.count():
        yield from text.replace("NUMBER", str(number))


@cache
def long_reply(api, kind, count):
    if kind == "code":
        source = itertools.chain("```python\n", numbered(CODE))
    else:
        source = numbered(f"{PROSE}```python\n{CODE}```\n\n")
    return TEXT_REPLIES[api](
        ["".join(itertools.islice(source, 4)) for _ in range(count)]
    )


def call_reply(api, step, name, params):
    if api != "chat":
        return Answer(calls=[(name, params)])
    function = {"name": name, "arguments": json.dumps(params)}
    call = {"index": 0, "id": f"call_{step}", "type": "function", "function": function}
    return chat_reply([{"tool_calls": [call]}], "tool_calls")


def prompt_of(items):
    """The first text of the user's that is not a note from the harness."""
    texts = []
    for item in items:
        if item.get("role") == "user" and not is_result(item):
            content = item["content"]
            texts += (
                [content]
                if isinstance(content, str)
                else [part["text"] for part in content]
            )
    return next(text for text in texts if not text.startswith("[harness]"))


def is_result(item):
    if isinstance(item.get("content"), list):
        return item["content"][0]["type"] == "tool_result"
    return item.get("role") == "tool" or item.get("type") == "function_call_output"


def respond(api, request):
    items = request.get("messages") or request["input"]
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    kind, _, argument = prompt_of(items).partition(" ")
    step = sum(map(is_result, items))
    if kind in ("chunks", "code"):
        return long_reply(api, kind, int(argument))
    if kind == "hang":
        return [*TEXT_REPLIES[api](["streaming"])[:-2], HANG]
    steps = int(argument) if kind == "reads" else 1
    if kind == "line" or step >= steps:
        return TEXT_REPLIES[api]([f"Finished after {step}."])
    if kind == "bash":
        return call_reply(api, step, "bash", {"command": argument})
    path = f"{step % 10}.txt" if kind == "reads" else argument
    return call_reply(api, step, "read", {"path": path})


class Timed(Handler):
    """Notes the time from the end of one reply to the start of the next request."""

    def do_POST(self):
        self.server.pages["/gaps"].append(time.perf_counter() - self.server.replied)
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = respond(self.api, request)
        if isinstance(reply, Answer):
            reply = WIRES[self.api].pieces(reply, request)
        self.send_stream(reply)
        self.server.replied = time.perf_counter()


def main():
    server = Server()
    server.RequestHandlerClass = Timed
    server.replied = 0
    server.pages = {
        "/gaps": [],
        "/v1/models": {"data": [{"id": "bench", "context_window": 10**6}]},
    }
    print(server.url, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
