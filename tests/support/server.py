"""A chat-completions server on loopback that is as strict about history as the real ones."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def chunk(delta=None, finish=None, **more):
    return (
        b"data: %s\n\n"
        % json.dumps(
            {"choices": [{"delta": delta or {}, "finish_reason": finish}], **more}
        ).encode()
    )


DONE = b"data: [DONE]\n\n"


def sse(text="", calls=(), reasoning="", finish=None, usage=None):
    """The pieces of one reply. A call's arguments may be a dict, or a string to send as it is."""
    pieces = [chunk({"reasoning_content": reasoning})] if reasoning else []
    pieces += [chunk({"content": text[at : at + 7]}) for at in range(0, len(text), 7)]
    for index, (name, params) in enumerate(calls):
        arguments = params if isinstance(params, str) else json.dumps(params)
        half = len(arguments) // 2
        opening = {
            "index": index,
            "id": str(index),
            "function": {"name": name, "arguments": arguments[:half]},
        }
        pieces.append(chunk({"tool_calls": [opening]}))
        pieces.append(
            chunk(
                {
                    "tool_calls": [
                        {"index": index, "function": {"arguments": arguments[half:]}}
                    ]
                }
            )
        )
    return [
        *pieces,
        chunk(finish=finish or ("tool_calls" if calls else "stop"), usage=usage),
        DONE,
    ]


def call(name, **params):
    return sse(calls=[(name, params)])


class Refusal:
    def __init__(self, status, body, **headers):
        self.status, self.headers = status, headers
        self.body = {"error": {"message": body}} if isinstance(body, str) else body


HANG, DROP = object(), object()  # as pieces: wait for `release`; cut the connection


def history_problem(messages, on_the_wire=False):
    """Why some provider would reject these messages, or None."""
    waiting, seen, previous = [], set(), None
    for message in messages:
        if not isinstance(message["content"], str):
            return "content must be a string"
        if message["role"] == "tool":
            if not waiting or waiting.pop(0) != message["tool_call_id"]:
                return "a tool message must answer the next open call"
        elif waiting:
            return "a call must be followed by its tool message"
        elif on_the_wire and (previous, message["role"]) == ("tool", "user"):
            return "unexpected role 'user' after role 'tool'"
        if message["role"] == "assistant" and not (
            message["content"] or message.get("tool_calls")
        ):
            return "an assistant message needs content or calls"
        for each in message.get("tool_calls", ()):
            if each["id"] in seen or not isinstance(
                json.loads(each["function"]["arguments"]), dict
            ):
                return "a call needs an id of its own and a JSON object"
            seen.add(each["id"])
            waiting.append(each["id"])
        previous = message["role"]
    return "a call must be followed by its tool message" if waiting else None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def _json(self, status, body, **headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Length": len(data),
            "Content-Type": "application/json",
            **headers,
        }.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self._json(
            *(
                (200, self.server.pages[self.path])
                if self.path in self.server.pages
                else (404, {})
            )
        )

    def do_POST(self):
        server, raw = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(raw)
        server.log.append((request, raw, self.headers, self.client_address))
        reply = server.objection(request, raw) or server.next_reply(request)
        if isinstance(reply, Refusal):
            return self._json(reply.status, reply.body, **reply.headers)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in sse(reply) if isinstance(reply, str) else reply:
            if piece is DROP:
                self.close_connection = True
                return None
            if piece is HANG:
                server.release.wait(60)
            else:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        return self.wfile.write(b"0\r\n\r\n")


class Server(ThreadingHTTPServer):
    """Gives `replies` in order: each a text, a list of pieces or a `Refusal`. `respond` takes over after them."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies, self.log, self.rejected, self.pages = [], [], [], {}
        self.respond = lambda request: Refusal(400, "the test has no reply left")
        self.thinking = False
        self.window = None
        self.release = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def requests(self):
        return [entry[0] for entry in self.log]

    def said(self, number=-1):
        """All the text of one request."""
        return "\n".join(
            message["content"] for message in self.requests[number]["messages"]
        )

    def next_reply(self, request):
        return self.replies.pop(0) if self.replies else self.respond(request)

    def objection(self, request, raw):
        if problem := history_problem(request["messages"], on_the_wire=True):
            self.rejected.append(problem)
            return Refusal(400, problem)
        assistants = [
            message for message in request["messages"] if message["role"] == "assistant"
        ]
        if (
            self.thinking
            and "tools" in request
            and not all(each.get("reasoning_content") for each in assistants)
        ):
            return Refusal(
                400,
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
            )
        if self.window and len(raw) // 4 > self.window:
            return Refusal(
                400, f"This model's maximum context length is {self.window} tokens."
            )
        return None

    def stop(self):
        self.release.set()
        self.shutdown()
        self.server_close()
