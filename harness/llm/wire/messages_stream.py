"""Replies of Anthropic's Messages API."""

import json
from collections.abc import Hashable
from dataclasses import replace

from harness.core.events import Usage
from harness.core.messages import Finish, Json, Part, Reply, Text, Thinking
from harness.llm.calls import CallDraft
from harness.llm.faults import Rejection
from harness.llm.wire import thinking
from harness.llm.wire.decoder import Decoder, count, cut_off, reported_cost
from harness.llm.wire.encoder import DISCARDED

FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}
UNFIT = (
    "Not run: the server could not fit this reply to the tools' schemas. Send it again."
)


class MessagesDecoder(Decoder):
    """`prefix` is the digest of the request, with which thinking is sealed."""

    def __init__(self, unopened: bool = False, prefix: str = "") -> None:
        super().__init__(unopened)
        self._prefix = prefix
        self._report: Json = {}
        self._inputs: dict[Hashable, str] = {}  # arguments that came with the start

    def reply(self) -> Reply:
        for index, arguments in self._inputs.items():
            call = self._call(index)
            call.fragments = call.fragments or [arguments]
        reply = super().reply()
        return replace(reply, parts=tuple(map(self._as_kept, reply.parts)))

    def _as_kept(self, part: Part) -> Part:
        """What a refusal cut short has been shown, but none of it goes back."""
        refused = self.finish == "refusal"
        if isinstance(part, Text) and refused:
            return replace(part, phase=DISCARDED)
        if isinstance(part, Thinking) and refused:
            return Thinking(part.text)
        if isinstance(part, Thinking) and part.opaque:
            return thinking.sealed(part, self._prefix)
        return part

    def _unstreamed(self, body: Json) -> bool:
        if body.get("type") != "message":
            return False
        for index, block in enumerate(body["content"]):
            self._start(index, block)
        self._take_usage(body)
        self._stop(body.get("stop_reason"))
        return True

    def _event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._delta(event["index"], event["delta"])
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "content_block_stop":
                self.pondering = False
            case "message_start":
                self._take_usage(event["message"])
            case "message_delta":
                self._take_usage(event)
                self._stop(event["delta"].get("stop_reason"))
            case "message_stop":
                self._ended = True
            case "error":
                raise Rejection(200, event)

    def _start(self, index: Hashable, block: Json) -> None:
        self.progress += 1
        match block["type"]:
            case "text":
                self._add(self._text(index).pending, block.get("text"))
            case "thinking":
                self.pondering = True
                self._add(self._thinking(index).pending, block.get("thinking"))
                self._sign(index, "signature", block.get("signature"))
            case "redacted_thinking":
                self._sign(index, "data", block["data"])
            case "tool_use":
                call = self._call(index)
                call.id = str(block.get("id") or "")
                call.name = str(block.get("name") or "")
                if block.get("input"):
                    self._inputs[index] = json.dumps(block["input"])
                    self.progress += len(self._inputs[index])

    def _delta(self, index: Hashable, delta: Json) -> None:
        match delta["type"]:
            case "text_delta":
                self._add(self._text(index).pending, delta["text"])
            case "thinking_delta":
                self._add(self._thinking(index).pending, delta["thinking"])
            case "signature_delta":
                self._sign(index, "signature", delta["signature"])
            case "input_json_delta":
                # Those of a tool that the server runs itself are no call of ours.
                draft = self._drafts.get(index)
                if isinstance(draft, CallDraft):
                    self._add(draft.fragments, delta["partial_json"])

    def _sign(self, index: Hashable, name: str, piece: str | None) -> None:
        opaque = self._thinking(index).opaque
        opaque[name] = opaque.get(name, "") + (piece or "")
        self.progress += len(piece or "")

    def _stop(self, reason: str | None) -> None:
        if reason == "pause_turn":
            raise cut_off(reason)
        if reason == "schema_enforcement_failed":
            for draft in self._drafts.values():
                if isinstance(draft, CallDraft):
                    draft.fault = UNFIT
        if reason:
            self.finish = FINISHES.get(reason, "stop")

    def _take_usage(self, source: Json) -> None:
        for name, value in (source.get("usage") or {}).items():
            if value is not None:
                self._report[name] = value

    def _usage(self) -> Usage | None:
        report = self._report
        cached = count(report, "cache_read_input_tokens")
        written = count(report, "cache_creation_input_tokens")
        given = count(report, "input_tokens") + cached + written
        if not (given or count(report, "output_tokens")):
            return None
        return {
            "input": given,
            "cached": cached,
            "cache_write": written,
            "output": count(report, "output_tokens"),
            "reasoning": count(report, "output_tokens_details", "thinking_tokens"),
            "cost": reported_cost(report),
            "estimated": False,
        }
