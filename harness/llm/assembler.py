"""Turns a response's bytes into one reply, by rules that hold for every provider."""

import json
from dataclasses import dataclass, field
from typing import Any

from harness.core.errors import ModelError
from harness.core.events import Event, Usage
from harness.llm.calls import CUT, new_id
from harness.llm.entries import Call, Json, Reply
from harness.llm.faults import Rejection
from harness.util.text import brief, deep, whole

OPEN, CLOSE = "<think>", "</think>"
ABORTED = ("insufficient_system_resource", "aborted", "error")
_decode = json.JSONDecoder(strict=False).decode


class _Channel:
    """Streamed text. Half a surrogate pair waits for its other half."""

    def __init__(self) -> None:
        self.fresh: list[str] = []
        self.taken: list[str] = []

    def take(self, final: bool) -> str:
        text = "".join(self.fresh)
        self.fresh = []
        if not final and "\ud800" <= text[-1:] <= "\udbff":
            text, self.fresh = text[:-1], [text[-1]]
        self.taken.append(text := whole(text))
        return text


class Assembler:
    """`feed` it bytes as they come, then `close` it. `progress` grows only when the model says something."""

    def __init__(self) -> None:
        self.progress = 0
        self.done = False
        self.finish: str | None = None
        self._partial: list[bytes] = []
        self._data = ""  # an event's data lines, while they are not yet whole JSON
        self._failing = False  # the next data is an `error` event's
        self._foreign: list[str] = []  # lines that are not server-sent events
        self._text, self._reasoning, self._calls = _Channel(), _Channel(), Calls()
        self._stage, self._held = "start", ""  # of a leading <think> block
        self._thought = ""
        self._details: list[Json] = []
        self._usage: Json = {}

    def feed(self, data: bytes) -> None:
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if not end:
            self._partial.append(data)
            return
        block = b"".join([*self._partial, data[:end]]).decode("utf-8-sig", "replace")
        self._partial = [data[end:]]
        for line in block.replace("\r", "\n").split("\n"):
            if line.startswith("data:"):
                self._event(line[5:])
            elif line.startswith("event:"):
                self._failing = line[6:].strip() == "error"
            elif (
                line
                and not line.startswith((":", "id:", "retry:"))
                and len(self._foreign) < 10_000
            ):
                self._foreign.append(line)

    def deltas(self, final: bool = False) -> list[Event]:
        """What has arrived since the last call."""
        events: list[Event] = []
        if text := self._reasoning.take(final):
            events.append({"type": "reasoning_delta", "text": text})
        if text := self._text.take(final):
            events.append({"type": "text_delta", "text": text})
        return events

    def close(self) -> None:
        """Ends the stream. Raises unless the server ended it properly."""
        self.feed(b"\n")
        if self._foreign and not (self.progress or self.done):
            body = "\n".join(self._foreign)
            try:
                whole_reply = _decode(body)
                if "choices" not in whole_reply:
                    raise Rejection(200, whole_reply)
                self._chunk(whole_reply)
            except (ValueError, AttributeError, TypeError):
                raise ModelError(
                    f"The answer is not a chat completion: {brief(body, 120)} Check the base URL."
                ) from None
        if self._data or not (self.done or self.finish) or self.finish in ABORTED:
            raise ModelError(
                f"The reply was cut off ({self.finish or 'the stream ended early'}).",
                transient=True,
            )
        (self._reasoning if self._stage == "thinking" else self._text).fresh.append(
            self._held
        )

    def reply(self) -> Reply:
        self.deltas(final=True)
        return Reply(
            "".join(self._text.taken),
            "".join(self._reasoning.taken),
            []
            if self.finish == "content_filter"
            else self._calls.finish(self.finish == "length"),
            self.finish,
            _usage(self._usage),
            self._thought,
            {"reasoning_details": self._details} if self._details else {},
        )

    def _event(self, data: str) -> None:
        if self.done or not data.strip():
            return
        if self._failing:
            raise Rejection(200, data)
        if not self._data and data.strip().isalpha():
            return  # a ping
        if len(data) < 10 and data.strip() == "[DONE]":
            self.done = True
            return
        try:
            chunk = _decode(self._data + data)
        except ValueError:
            self._data = (self._data + data)[: 1 << 16]
            return
        self._data = ""
        try:
            self._chunk(chunk)
        except (AttributeError, TypeError, KeyError):
            raise ModelError(
                f"The server sent a malformed chunk: {brief(data, 120)}", transient=True
            ) from None

    def _chunk(self, chunk: Any) -> None:
        if (
            isinstance(chunk, list)
            or chunk.get("error")
            or chunk.get("object") == "error"
        ):
            raise Rejection(200, chunk)
        usage = chunk.get("usage")
        for choice in (chunk.get("choices") or ())[:1]:
            if choice.get("error"):
                raise Rejection(200, choice)
            usage = usage or choice.get("usage")
            if delta := choice.get("delta") or choice.get("message"):
                self._delta(delta)
            if finish := choice.get("finish_reason"):
                self.finish = (
                    "length" if finish in ("model_length", "max_tokens") else finish
                )
        if usage and usage.get("prompt_tokens") is not None:
            self._usage = usage

    def _delta(self, delta: Json) -> None:
        for name in ("reasoning_content", "reasoning"):
            if isinstance(thought := delta.get(name), str) and thought:
                self._thought = name
                self._reasoning.fresh.append(thought)
                self.progress += 1
                break
        if content := delta.get("content") or delta.get("refusal"):
            self.progress += 1
            if isinstance(content, str):
                self._content(content)
            else:
                for part in content:
                    self._reasoning.fresh.append(_plain(part.get("thinking") or ""))
                    self._content(part.get("text") or "")
        for detail in delta.get("reasoning_details") or ():
            self._detail(detail)
        for call in delta.get("tool_calls") or ():
            self.progress += 1
            self._calls.add(call)

    def _content(self, text: str) -> None:
        if self._stage != "text":
            text, self._held = self._held + text, ""
        if self._stage == "start":
            start = text.lstrip()
            if start.startswith(OPEN):
                self._stage, text = "thinking", start[len(OPEN) :]
            elif OPEN.startswith(start):
                self._held = text
                return
            else:
                self._stage = "text"
        if self._stage == "thinking":
            thought, closed, text = text.partition(CLOSE)
            if closed:
                self._stage = "after"
            elif CLOSE.startswith(tail := thought[thought.rfind("<") :]):
                thought, self._held = thought.removesuffix(tail), tail
            self._reasoning.fresh.append(thought)
        if self._stage == "after" and (text := text.lstrip("\n")):
            self._stage = "text"
        self._text.fresh.append(text)

    def _detail(self, detail: Json) -> None:
        """Joins the fragments of a reasoning block, since its signature covers the whole text."""
        last = self._details[-1] if self._details else {}
        same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if last and same and "data" not in detail and not last.get("signature"):
            for key, value in detail.items():
                if value:
                    last[key] = (
                        (last.get(key) or "") + value
                        if key in ("text", "summary")
                        else value
                    )
        else:
            self._details.append(dict(detail))


def _plain(thinking: str | list[Json]) -> str:
    return (
        thinking
        if isinstance(thinking, str)
        else "".join(part.get("text") or "" for part in thinking)
    )


def _usage(raw: Json) -> Usage:
    def number(name: str, group: str = "") -> int:
        source = raw.get(group) if group else raw
        value = source.get(name) if isinstance(source, dict) else None
        return int(value) if isinstance(value, int | float) else 0

    given, output = number("prompt_tokens"), number("completion_tokens")
    reasoning = number("reasoning_tokens", "completion_tokens_details")
    if given + output + reasoning == number("total_tokens"):
        output += reasoning  # this server counts reasoning apart
    return {
        "input": given,
        "cached": number("prompt_cache_hit_tokens")
        or number("cached_tokens", "prompt_tokens_details"),
        "output": output,
        "reasoning": reasoning,
        "cost": raw["cost"] if isinstance(raw.get("cost"), int | float) else None,
        "estimated": not (given or output),
    }


def _object(text: str) -> Json | None:
    try:
        value = json.loads(text, strict=False)
        if isinstance(value, str):  # encoded twice
            value = json.loads(value, strict=False)
        json.dumps(value, allow_nan=False)
        return deep(value, whole) if isinstance(value, dict) else None
    except (ValueError, RecursionError):
        return None


@dataclass
class _Draft:
    id: str = ""
    name: str = ""
    fragments: list[str] = field(default_factory=list)
    signed: Json = field(default_factory=dict)

    def finish(self, cut: bool) -> Call:
        text = "".join(self.fragments)
        params = _object(text)
        if params is None and not cut:
            *earlier, last = self.fragments or [""]
            if text.strip() in ("", "null"):
                params = {}
            elif all(map(last.startswith, earlier)) or _object(
                "".join(earlier)
            ) == _object(last):
                params = _object(last)  # sent cumulatively, or once more in full
        fault = ""
        if params is None:
            fault = (
                CUT
                if cut
                else f"The arguments are not one JSON object: {brief(text, 200)}\n"
                "Send the call again; if it was cut, send less at once."
            )
        return Call(
            whole(self.id) or new_id(),
            whole(self.name) or "unnamed",
            params or {},
            whole(fault),
            self.signed,
        )


class Calls:
    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._by_index: dict[Any, _Draft] = {}

    def add(self, delta: Json) -> None:
        function = delta.get("function") or {}
        id, name, arguments = (
            str(delta.get("id") or ""),
            str(function.get("name") or ""),
            function.get("arguments"),
        )
        if arguments is not None and not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        index = delta.get("index")
        draft = self._continued(index, id, name, arguments or "")
        if draft is None:
            self._drafts.append(draft := _Draft())
        self._by_index[index] = draft
        draft.id, draft.name = draft.id or id, draft.name or name
        if arguments:
            draft.fragments.append(arguments)
        if delta.get("extra_content"):
            draft.signed["extra_content"] = delta["extra_content"]

    def _continued(
        self, index: Any, id: str, name: str, arguments: str
    ) -> _Draft | None:
        """The call that a delta belongs to, or None if it opens one."""
        current = self._by_index.get(index)
        known = (
            next((draft for draft in reversed(self._drafts) if draft.id == id), None)
            if id
            else None
        )
        if index is None:
            return known or (
                None if name or not self._drafts else current or self._drafts[-1]
            )
        if current is None:
            return None if name else known
        if id and current.id and id != current.id:
            return known or (None if name else current)
        if name and current.name and not id and arguments.startswith("{"):
            # With no ids and one index, only a second whole object shows a second call.
            before = _object("".join(current.fragments))
            if before is not None and (name, _object(arguments)) != (
                current.name,
                before,
            ):
                return None
        return current

    def finish(self, cut: bool) -> list[Call]:
        return [
            draft.finish(cut) for draft in self._drafts if draft.name or draft.fragments
        ]
