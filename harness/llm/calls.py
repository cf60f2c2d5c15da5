"""A tool call while it streams in, and the rule that a cut call never runs."""

import json
import secrets
from dataclasses import dataclass, field

from harness.core.messages import Call, Json
from harness.util.text import brief, map_strings, well_formed

CUT = (
    "Not run: your reply reached the output token limit before this call's "
    "arguments were complete. Send less at once: for a long file, write a first "
    "part and add the rest with edit."
)


def new_id() -> str:
    """Nine letters or digits, which is the one form that every provider accepts."""
    return secrets.token_hex(5)[:9]


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _finite(digits: str) -> float:
    number = float(digits)
    if abs(number) == float("inf"):
        _refuse_constant(digits)
    return number


_decode = json.JSONDecoder(
    strict=False, parse_constant=_refuse_constant, parse_float=_finite
).decode


def json_object(text: str) -> Json | None:
    """The one JSON object that `text` holds, if it does."""
    try:
        value = _decode(text)
        if isinstance(value, str):  # encoded twice
            value = _decode(value)
        return map_strings(value, well_formed) if isinstance(value, dict) else None
    except (ValueError, RecursionError):
        return None


@dataclass
class CallDraft:
    id: str = ""
    name: str = ""
    fragments: list[str] = field(default_factory=list)
    opaque: Json = field(default_factory=dict)
    fault: str = ""  # set where the server says that the call is unsound

    def finish(self, cut: bool) -> Call:
        """`cut` says that the token limit ended the reply."""
        text = "".join(self.fragments)
        params = json_object(text)
        if params is None and not cut:
            params = self._recovered(text)
        self.fragments.clear()  # they can be megabytes
        fault = self.fault
        if params is None and not fault:
            fault = CUT if cut else _not_an_object(text)
        return Call(
            id=well_formed(self.id) or new_id(),
            name=well_formed(self.name) or "unnamed",
            params={} if fault or params is None else params,
            fault=well_formed(fault),
            opaque=self.opaque,
        )

    def _recovered(self, text: str) -> Json | None:
        """The arguments, where their plain join is no object but one reading is clear."""
        if text.strip() in ("", "null"):
            return {}
        *earlier, last = self.fragments
        cumulative = all(map(last.startswith, earlier))
        if cumulative or json_object("".join(earlier)) == json_object(last):
            return json_object(last)
        return None


def _not_an_object(text: str) -> str:
    return (
        f"The arguments are not one JSON object: {brief(text, 200)}\n"
        "Send the call again; if it was cut, send less at once."
    )
