"""Tool calls that a model wrote as text, because its server failed to parse them."""

import json
import re
from collections.abc import Iterable, Iterator

from harness.core.messages import Call, Message
from harness.llm.calls import new_id

_WRAPPED = re.compile(
    r"```[\w-]*\s*(?P<fenced>.*?)\s*```|<(?P<tag>[\w-]+)>\s*(?P<tagged>.*?)\s*</(?P=tag)>",
    re.DOTALL,
)
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_MARKUP = re.compile(
    r"""</?(\w+:)?(tool_calls?|function_calls)>
    | <function= | <(\w+:)?invoke\s+name=
    | <[|｜]+DSML | <[|｜]tool.calls?.(section.)?begin | \[TOOL_CALLS\]
    | <start_function_call> | <\|tool_call> | <\|python_tag\|>
    | <\|channel\|>\s*commentary | \bto=functions\.\w | <\|call\|>""",
    re.VERBOSE,
)
_JSON_CALL = re.compile(r'\{\s*"name":\s*"[\w.-]+",\s*"(arguments|parameters)"\s*:')
# What `read` and `grep` put before each line, and JSON's own escapes.
_DECORATION = re.compile(r"(?m)^(?:\d+\t|\S+?[:-]\d+[:-])|\\u[\da-fA-F]{4}|\\[nrt]")


def lone_call(text: str) -> Call | None:
    """The call that is all of `text`: one JSON object, bare, in a tag or in a fence."""
    text = text.strip()
    if wrapped := _WRAPPED.fullmatch(text):
        text = wrapped["fenced"] or wrapped["tagged"] or ""
    if not text.startswith("{"):
        return None
    try:
        fields = json.loads(text, strict=False)
        name = fields.pop("name")
        params = fields.pop("arguments" if "arguments" in fields else "parameters")
        params = json.loads(params) if isinstance(params, str) else params
        json.dumps(params, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, KeyError, RecursionError):
        return None
    if fields.keys() - {"id", "type"}:
        return None
    if not (isinstance(name, str) and isinstance(params, dict)):
        return None
    return Call(new_id(), name, params)


def is_quoted(call: Call, messages: Iterable[Message]) -> bool:
    """Whether the call stands in a tool result or the user's input, so that the model may only be showing it."""
    naming = re.compile(rf"name\W+{re.escape(call.name)}\b")
    values = [_letters(value) for value in _strings(call.params)]
    for message in messages:
        if message.role != "assistant" and naming.search(message.text):
            source = _letters(message.text)
            if all(value in source for value in values):
                return True
    return False


def has_markup(text: str) -> bool:
    """Whether a model's own syntax for calls stands outside code."""
    return "```tool_code" in text or bool(_MARKUP.search(_CODE.sub("", text)))


def mentions_call(text: str) -> bool:
    return bool(_JSON_CALL.search(text))


def ends_with_call(text: str) -> bool:
    """Whether prose leads up to a call outside code, as it does when a model means to make one."""
    prose = _CODE.sub("", text).strip()
    found = _JSON_CALL.search(prose)
    return bool(found and found.start() and prose.endswith("}"))


def repeats_call(text: str) -> bool:
    """Whether one call stands three times in a row before the one that ends the text."""
    starts = [found.start() for found in _JSON_CALL.finditer(text)]
    if len(starts) < 2:
        return False
    passage = text[starts[-2] : starts[-1]]
    return text.endswith(passage * 3, 0, starts[-1])


def _letters(text: str) -> str:
    return re.sub(r"[^A-Za-z]", "", _DECORATION.sub("", text))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield json.dumps(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
