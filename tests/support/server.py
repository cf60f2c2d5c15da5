"""A model server on loopback that speaks all three APIs, as strictly as the real ones."""

import json
import re
import threading
from contextlib import suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support import server_chat, server_messages, server_responses
from tests.support.server_answers import DROP, HANG, Answer, Refusal, objects_in
from tests.support.server_chat import DONE, call, chunk, history_problem, sse

__all__ = [
    "APIS",
    "DONE",
    "DROP",
    "HANG",
    "WIRES",
    "Answer",
    "Refusal",
    "Server",
    "call",
    "chunk",
    "history_problem",
    "sse",
]

WIRES = {
    "chat": server_chat,
    "responses": server_responses,
    "messages": server_messages,
}
APIS = tuple(WIRES)
IMAGE_TYPES = ("image_url", "input_image", "image")


class Received(NamedTuple):
    request: dict
    raw: bytes
    headers: Message
    client_address: tuple
    path: str


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    @property
    def api(self):
        name = self.path.partition("?")[0].rpartition("/")[2]
        return name if name in WIRES else "chat"

    def do_GET(self):
        page = self.server.pages.get(self.path)
        if page is None:
            self.send_json(404, {})
        else:
            self.send_json(200, page)

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path in self.server.pages:
            self.do_GET()
            return
        request = json.loads(raw)
        received = Received(request, raw, self.headers, self.client_address, self.path)
        self.server.log.append(received)
        reply = self.server.objection(self.api, received)
        reply = reply or self.server.next_reply(request)
        if isinstance(reply, str):
            reply = Answer(reply)
        if isinstance(reply, Answer):
            reply = WIRES[self.api].pieces(reply, request)
        if isinstance(reply, Refusal):
            self.send_json(reply.status, reply.body, **reply.headers)
        else:
            self.send_stream(reply)

    def send_json(self, status, body, **headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Content-Type", "application/json")
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)

    def send_stream(self, pieces):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            if piece is DROP:
                self.close_connection = True
                return
            if piece is HANG:
                self.server.release.wait(60)
            else:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")


class Server(ThreadingHTTPServer):
    """Gives `replies` in order, and then what `respond` returns.

    A reply is a text or an `Answer`, which suit any API, or a `Refusal`, or the pieces
    of a stream. `rejected` lists the requests that a real server would have refused.
    """

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/v1"
        self.replies = []
        self.respond = lambda request: Refusal(400, "the test has no reply left")
        self.log = []
        self.rejected = []
        self.pages = {}  # the JSON to give at other paths
        self.thinking = False  # demand reasoning back, as DeepSeek does
        self.blind = False  # refuse images
        self.window = None  # refuse a request of more tokens
        self.release = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def requests(self):
        return [received.request for received in self.log]

    def said(self, number=-1):
        """All the text of one request's system prompt and conversation."""
        request = self.requests[number]
        parts = objects_in(
            [request.get(name) for name in ("system", "messages", "input")]
        )
        texts = [request.get("instructions")]
        for part in parts:
            texts += (part.get("content"), part.get("text"), part.get("output"))
        return "\n".join(text for text in texts if isinstance(text, str))

    def images(self, number=-1):
        """The image parts of one request."""
        return _images(self.requests[number])

    def next_reply(self, request):
        return self.replies.pop(0) if self.replies else self.respond(request)

    def objection(self, api, received):
        request = received.request
        problem = WIRES[api].problem(request, received.headers) or _name_problem(
            request
        )
        if problem:
            self.rejected.append(problem)
            return Refusal(400, problem)
        if self.thinking and _lacks_reasoning(request):
            return Refusal(
                400,
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
            )
        if self.blind and _images(request):
            return Refusal(400, "Invalid content: expected a string.")
        tokens = len(received.raw) // 4
        if self.window and tokens > self.window:
            return _overflow(api, tokens, self.window)
        return None

    def stop(self):
        self.release.set()
        self.shutdown()
        self.server_close()


def _images(request):
    parts = objects_in(request.get("messages") or request["input"])
    return [part for part in parts if part.get("type") in IMAGE_TYPES]


def _name_problem(request):
    for part in objects_in(request.get("messages") or request["input"]):
        is_call = "name" in part and part.keys() & {"arguments", "input"}
        if is_call and not re.fullmatch("[a-zA-Z0-9_-]+", part["name"]):
            return "name: string does not match pattern '^[a-zA-Z0-9_-]+$'"
    return None


def _lacks_reasoning(request):
    replies = (each for each in request["messages"] if each["role"] == "assistant")
    return "tools" in request and not all(
        each.get("reasoning_content") for each in replies
    )


def _overflow(api, tokens, window):
    if api == "messages":
        return Refusal(400, f"prompt is too long: {tokens} tokens > {window} maximum")
    if api == "responses":
        error = {
            "code": "context_length_exceeded",
            "message": "Your input is too long.",
        }
        return Refusal(400, {"error": error})
    return Refusal(400, f"This model's maximum context length is {window} tokens.")
