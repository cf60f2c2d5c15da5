"""Replies of the Responses API."""

from collections import Counter
from collections.abc import Hashable

from harness.core.events import Usage
from harness.core.messages import Json
from harness.llm.calls import CUT, CallDraft
from harness.llm.faults import Rejection
from harness.llm.wire.decoder import Decoder, count, cut_off, reported_cost
from harness.llm.wire.drafts import TextDraft, ThinkingDraft

BETWEEN_SUMMARIES = "\n\n"


class ResponsesDecoder(Decoder):
    """Items are known by their `output_index`, since some gateways keep changing ids."""

    def __init__(self, unopened: bool = False, limit: int | None = None) -> None:
        super().__init__(unopened)
        self._limit = limit
        self._uses: Counter[Hashable] = Counter()  # some servers reuse an index
        self._refused = False
        self._report: Json = {}

    def _unstreamed(self, body: Json) -> bool:
        if "output" not in body or body.get("error"):
            return False
        self._end(body, body.get("status"))
        return True

    def _key(self, event: Json, kind: str) -> Hashable:
        slot = (event.get("output_index"), kind)
        return slot, self._uses.get(slot)

    def _event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self._add(self._message(event).pending, event["delta"])
            case "response.refusal.delta":
                self._refused = True
                self._add(self._message(event).pending, event["delta"])
            case (
                "response.reasoning_summary_text.delta"
                | "response.reasoning_text.delta"
            ):
                self._add(self._reasoning(event).pending, event["delta"])
            case "response.reasoning_summary_part.added":
                if not self._reasoning(event).empty:
                    self._add(self._reasoning(event).pending, BETWEEN_SUMMARIES)
            case "response.function_call_arguments.delta":
                self._add(self._function_call(event).fragments, event["delta"])
            case "response.function_call_arguments.done":
                self._set_arguments(self._function_call(event), event.get("arguments"))
            case "response.output_item.added":
                self._item_added(event, event["item"])
            case "response.output_item.done":
                self._item_done(event, event["item"])
            case "response.completed":
                self._end(event["response"], event["response"].get("status"))
            case "response.incomplete":
                self._end(event["response"], "incomplete")
            case "response.failed":
                self._end(event["response"], "failed")
            case "error":
                raise Rejection(200, event)

    def _message(self, event: Json) -> TextDraft:
        return self._text(self._key(event, "message"))

    def _reasoning(self, event: Json) -> ThinkingDraft:
        return self._thinking(self._key(event, "reasoning"))

    def _function_call(self, event: Json) -> CallDraft:
        return self._call(self._key(event, "function_call"))

    def _item_added(self, event: Json, item: Json) -> None:
        self._uses[event.get("output_index"), item["type"]] += 1
        self.progress += 1
        match item["type"]:
            case "message":
                self._message(event).phase = str(item.get("phase") or "")
            case "reasoning":
                self._reasoning(event)
                self.pondering = True
            case "function_call":
                _name_call(self._function_call(event), item)

    def _item_done(self, event: Json, item: Json) -> None:
        """The finished item supplies whatever did not come in deltas."""
        self.pondering = False
        match item["type"]:
            case "message":
                self._message_done(self._message(event), item)
            case "reasoning":
                self._reasoning_done(self._reasoning(event), item)
            case "function_call":
                call = self._function_call(event)
                _name_call(call, item)
                self._set_arguments(call, item.get("arguments"))
                if item.get("status") == "incomplete":
                    call.fault = CUT

    def _message_done(self, draft: TextDraft, item: Json) -> None:
        draft.phase = str(item.get("phase") or draft.phase)
        if not draft.empty:
            return
        for part in item.get("content") or ():
            self._refused |= part.get("type") == "refusal"
            self._add(draft.pending, part.get("text") or part.get("refusal"))

    def _reasoning_done(self, draft: ThinkingDraft, item: Json) -> None:
        if draft.empty:
            parts = item.get("summary") or item.get("content") or ()
            self._add(draft.pending, BETWEEN_SUMMARIES.join(p["text"] for p in parts))
        if item.get("encrypted_content") or item.get("signature"):
            # With its id, the server would look for the item among those it has kept.
            kept = {name: value for name, value in item.items() if value}
            kept.pop("id", None)
            kept.pop("status", None)
            draft.opaque = {"summary": [], **kept}
            self.progress += len(str(kept))
        elif item.get("content") and item.get("id"):
            draft.opaque = {"id": item["id"]}  # plain reasoning goes back under its id

    def _set_arguments(self, call: CallDraft, arguments: str | None) -> None:
        if arguments and arguments != "".join(call.fragments):
            call.fragments.clear()
            self._add(call.fragments, arguments)

    def _end(self, response: Json, status: str | None) -> None:
        if status == "failed":
            raise Rejection(200, response.get("error") or "the response failed")
        if status == "cancelled":
            raise cut_off(status)
        if not self._drafts:
            for index, item in enumerate(response.get("output") or ()):
                self._item_done({"output_index": index}, item)
        self._report = response.get("usage") or {}
        self._ended = True
        reason = (response.get("incomplete_details") or {}).get("reason")
        # Ollama calls a reply completed even when the limit ended it.
        at_limit = count(self._report, "output_tokens") == self._limit
        if self._refused or reason == "content_filter":
            self.finish = "refusal"
        elif status == "incomplete" or at_limit:
            self.finish = "length"
        else:
            self.finish = "stop"

    def _usage(self) -> Usage | None:
        report = self._report
        if not (count(report, "input_tokens") or count(report, "output_tokens")):
            return None
        return {
            "input": count(report, "input_tokens"),
            "cached": count(report, "input_tokens_details", "cached_tokens"),
            "cache_write": count(report, "input_tokens_details", "cache_write_tokens"),
            "output": count(report, "output_tokens"),
            "reasoning": count(report, "output_tokens_details", "reasoning_tokens"),
            "cost": reported_cost(report),
            "estimated": False,
        }


def _name_call(call: CallDraft, item: Json) -> None:
    call.id = str(item.get("call_id") or call.id)
    call.name = str(item.get("name") or call.name)
