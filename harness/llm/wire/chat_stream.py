"""Replies of the chat completions API, by rules that hold for every provider."""

import json
from collections.abc import Hashable

from harness.core.events import Usage
from harness.core.messages import Finish, Json
from harness.llm.calls import CallDraft, json_object
from harness.llm.faults import Rejection
from harness.llm.wire.decoder import Decoder, count, cut_off, reported_cost

ABORTED = ("insufficient_system_resource", "aborted", "error")
FINISHES: dict[str, Finish] = {
    "length": "length",
    "model_length": "length",
    "max_tokens": "length",
    "content_filter": "refusal",
    "refusal": "refusal",
}


class ChatDecoder(Decoder):
    def __init__(self, unopened: bool = False) -> None:
        super().__init__(unopened)
        self._reasoning = self._thinking("reasoning")
        self._answer = self._text("text")
        self._calls: list[CallDraft] = []
        self._by_index: dict[Hashable, CallDraft] = {}
        self._refused = False
        self._report: Json = {}

    def _unstreamed(self, body: Json) -> bool:
        if "choices" not in body:
            return False
        self._event(body)
        return True

    def _event(self, event: Json) -> None:
        if event.get("object") == "error":
            raise Rejection(200, event)
        report = event.get("usage")
        if choices := event.get("choices"):
            self._choice(choices[0])
            report = report or choices[0].get("usage")
        if report and report.get("prompt_tokens") is not None:
            self._report = report

    def _choice(self, choice: Json) -> None:
        if choice.get("error"):
            raise Rejection(200, choice)
        if delta := choice.get("delta") or choice.get("message"):
            self._delta(delta)
        reason = choice.get("finish_reason")
        if reason in ABORTED:
            raise cut_off(reason)
        if reason:
            self.finish = "refusal" if self._refused else FINISHES.get(reason, "stop")

    def _delta(self, delta: Json) -> None:
        for field in ("reasoning_content", "reasoning"):
            if isinstance(delta.get(field), str) and delta[field]:
                self._reason(field, delta[field])
                break
        content = delta.get("content")
        if isinstance(content, list):
            self._content_parts(content)
        else:
            self._add(self._answer.pending, content)
        if refusal := delta.get("refusal"):
            self._refused = True
            self._add(self._answer.pending, refusal)
        for detail in delta.get("reasoning_details") or ():
            self._detail(detail)
        for call in delta.get("tool_calls") or ():
            self._call_delta(call)

    def _reason(self, field: str, text: str | None) -> None:
        self._reasoning.opaque["field"] = field
        self._add(self._reasoning.pending, text)

    def _content_parts(self, parts: list[Json]) -> None:
        for part in parts:
            thinking = part.get("thinking") or []
            if isinstance(thinking, str):
                thinking = [{"text": thinking}]
            for thought in thinking:
                self._reason("thinking", thought.get("text"))
            self._add(self._answer.pending, part.get("text"))

    def _detail(self, detail: Json) -> None:
        """Joins the fragments of a reasoning block: its signature covers the whole."""
        self.progress += sum(len(str(value)) for value in detail.values())
        details = self._reasoning.opaque.setdefault("reasoning_details", [])
        if not (details and _continues(details[-1], detail)):
            details.append(dict(detail))
            return
        block = details[-1]
        for name, value in detail.items():
            if value and name in ("text", "summary"):
                block[name] = (block.get(name) or "") + value
            elif value:
                block[name] = value

    def _call_delta(self, delta: Json) -> None:
        function = delta.get("function") or {}
        id = str(delta.get("id") or "")
        name = str(function.get("name") or "")
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments)
        index = delta.get("index")
        draft = self._continued(index, id, name, arguments)
        if draft is None:
            draft = self._call(len(self._calls))
            self._calls.append(draft)
            self.progress += 1 + len(id) + len(name)
        self._by_index[index] = draft
        draft.id = draft.id or id
        draft.name = draft.name or name
        self._add(draft.fragments, arguments)
        if delta.get("extra_content"):
            draft.opaque["extra_content"] = delta["extra_content"]

    def _continued(
        self, index: Hashable, id: str, name: str, arguments: str
    ) -> CallDraft | None:
        """The call that a delta belongs to, or None if it opens one."""
        current = self._by_index.get(index)
        if index is None:
            if known := self._with_id(id):
                return known
            if name or not self._calls:
                return None
            return current or self._calls[-1]
        if current is None:
            return None if name else self._with_id(id)
        if id and current.id and id != current.id:
            if known := self._with_id(id):
                return known
            return None if name else current
        if name and not id and _is_another_call(current, name, arguments):
            return None
        return current

    def _with_id(self, id: str) -> CallDraft | None:
        matches = (draft for draft in reversed(self._calls) if draft.id == id)
        return next(matches, None) if id else None

    def _usage(self) -> Usage | None:
        report = self._report
        given = count(report, "prompt_tokens")
        output = count(report, "completion_tokens")
        if not (given or output):
            return None
        reasoning = count(report, "completion_tokens_details", "reasoning_tokens")
        if given + output + reasoning == count(report, "total_tokens"):
            output += reasoning  # this server counts reasoning apart
        cached = count(report, "prompt_tokens_details", "cached_tokens")
        written = count(report, "prompt_tokens_details", "cache_write_tokens")
        return {
            "input": given,
            "cached": count(report, "prompt_cache_hit_tokens") or cached,
            "cache_write": count(report, "cache_creation_input_tokens") or written,
            "output": output,
            "reasoning": reasoning,
            "cost": reported_cost(report),
            "estimated": False,
        }


def _continues(block: Json, detail: Json) -> bool:
    same = all(block.get(name) == detail.get(name) for name in ("type", "index"))
    return same and "data" not in detail and not block.get("signature")


def _is_another_call(current: CallDraft, name: str, arguments: str) -> bool:
    """With no ids and one index, only a second whole object shows a second call."""
    if not (current.name and arguments.startswith("{")):
        return False
    before = json_object("".join(current.fragments))
    if before is None:
        return False
    return (name, json_object(arguments)) != (current.name, before)
