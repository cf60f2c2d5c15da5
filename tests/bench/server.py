"""The benchmark's model. The prompt names the reply: line, chunks N, code N, reads N, bash CMD, read PATH or hang."""

import itertools
import json
import sys
import time
from functools import cache

from tests.support.server import HANG, Server, _Handler

PROSE = (
    "## Part\n\nSome **bold** words and `code` in a sentence that goes on for a while, "
    "then ends here.\n\n- a list item\n\n"
)
CODE = 'def handle(request, retries=3):  # a comment\n    return {"status": request.code, "left": retries - 1}\n\n'


def chunk(delta, finish=None, **more):
    head = {
        "id": "c",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "bench",
    }
    return (
        b"data: %s\n\n"
        % json.dumps(
            head
            | {
                "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
                **more,
            }
        ).encode()
    )


def reply(deltas, finish):
    usage = {"prompt_tokens": 100_000, "completion_tokens": 5, "total_tokens": 100_005}
    return [
        chunk({"role": "assistant", "content": ""}),
        *map(chunk, deltas),
        chunk({}, finish, usage=usage),
        b"data: [DONE]\n\n",
    ]


@cache
def long_reply(kind, count):
    source = (
        itertools.chain("```python\n", itertools.cycle(CODE))
        if kind == "code"
        else itertools.cycle(f"{PROSE}```python\n{CODE}```\n\n")
    )
    return reply(
        ({"content": "".join(itertools.islice(source, 4))} for _ in range(count)),
        "stop",
    )


class Timed(_Handler):
    """Notes the time from the end of one reply to the start of the next request."""

    def do_POST(self):
        self.server.pages["/gaps"].append(time.perf_counter() - self.server.replied)
        super().do_POST()
        self.server.replied = time.perf_counter()
        self.server.log.clear()


def respond(request):
    kind, _, argument = next(
        m["content"] for m in request["messages"] if m["role"] == "user"
    ).partition(" ")
    step = sum(message["role"] == "tool" for message in request["messages"])
    if kind in ("chunks", "code"):
        return long_reply(kind, int(argument))
    if kind == "hang":
        return [chunk({"content": "streaming"}), HANG]
    if kind == "line" or step >= (int(argument) if kind == "reads" else 1):
        return reply([{"content": f"Finished after {step}."}], "stop")
    name, params = (
        ("bash", {"command": argument})
        if kind == "bash"
        else ("read", {"path": f"{step % 10}.txt" if kind == "reads" else argument})
    )
    call = {
        "index": 0,
        "id": f"call_{step}",
        "type": "function",
        "function": {"name": name, "arguments": json.dumps(params)},
    }
    return reply([{"tool_calls": [call]}], "tool_calls")


if __name__ == "__main__":
    server = Server()
    server.RequestHandlerClass, server.respond, server.objection = (
        Timed,
        respond,
        lambda *_: None,
    )
    server.replied, server.pages = (
        0,
        {
            "/gaps": [],
            "/v1/models": {"data": [{"id": "bench", "context_window": 10**6}]},
        },
    )
    print(server.url, flush=True)
    sys.stdin.read()
