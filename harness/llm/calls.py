"""Puts tool calls together from their streamed fragments."""

import json
import secrets
from dataclasses import dataclass, field
from typing import Any

from harness.llm.entries import Call, Json
from harness.util.text import brief, deep, whole

CUT = (
    "Not run: your reply reached the output token limit before this call's arguments were complete. "
    "Send less at once: for a long file, write a first part and add the rest with edit."
)


def new_id() -> str:
    """Nine letters or digits, which is the one form that every provider accepts."""
    return secrets.token_hex(5)[:9]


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
