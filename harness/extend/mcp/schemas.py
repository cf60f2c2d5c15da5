"""Making a server's tools fit for a request, where one bad schema would fail them all."""

import re
from typing import Any

from jsonschema import Draft202012Validator, ValidationError

from harness.core.errors import HarnessError
from harness.core.messages import Json
from harness.extend.mcp.listing import ListedTool
from harness.extend.mcp.names import portable
from harness.util.text import brief, clip

LONGEST_DESCRIPTION = 4000

_CHOICES = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_THE_TOP = (*_CHOICES, "enum", "not", "$ref", "$schema")
_HOLD_A_TABLE = ("properties", "patternProperties", "$defs", "definitions")
_HOLD_A_LIST = (*_CHOICES, "prefixItems")
_HOLD_ONE = ("items", "additionalProperties", "not")
# It checks no formats, since a pattern need not be one that Python compiles.
_META_SCHEMA = Draft202012Validator(Draft202012Validator.META_SCHEMA)
_PARAMETER = re.compile(r"[A-Za-z0-9_.-]{1,64}")


class BadTool(HarnessError):
    """A listed tool cannot be offered."""


def listed_tool(raw: object) -> ListedTool:
    """One item of a `tools/list` answer, mended where its meaning is plain."""
    if not isinstance(raw, dict) or not isinstance(raw.get("name"), str):
        raise BadTool("a tool has no name")
    name = raw["name"]
    fault = f"the tool {brief(name, 80)} has a bad schema"
    try:
        schema = _parameters(raw.get("inputSchema") or {})
    except ValidationError as error:
        raise BadTool(f"{fault} ({brief(error.message, 120)})") from None
    except RecursionError:
        raise BadTool(f"{fault} (it is nested too deeply)") from None
    renamed = _rename_parameters(schema)
    hints = raw.get("annotations")
    description = str(raw.get("description") or raw.get("title") or "")
    return ListedTool(
        name=name,
        description=clip(description, LONGEST_DESCRIPTION),
        schema=schema,
        read_only=isinstance(hints, dict) and hints.get("readOnlyHint") is True,
        renamed=renamed,
    )


def _parameters(raw: object) -> Json:
    schema = _modern(raw)
    _META_SCHEMA.validate(schema)
    if not isinstance(schema, dict) or "object" not in schema.get("type", "object"):
        raise ValidationError("it does not describe an object")
    properties, required = _flatten(schema, schema)
    flat = {key: schema[key] for key in schema if key not in _REFUSED_AT_THE_TOP}
    flat |= {"type": "object", "properties": properties}
    if required:
        flat["required"] = list(dict.fromkeys(required))
    return flat


def _modern(schema: Any) -> Any:
    """A copy in the words of draft 2020-12, with the `items` that OpenAI insists on."""
    if not isinstance(schema, dict):
        return schema
    schema = {
        key: value
        for key, value in schema.items()
        if value is not None or key in ("const", "default")
    }
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
    if "array" in _as_list(schema.get("type")):
        schema.setdefault("items", {})
    for flag, bound in (
        ("exclusiveMinimum", "minimum"),
        ("exclusiveMaximum", "maximum"),
    ):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    return {key: _modern_within(key, value) for key, value in schema.items()}


def _modern_within(key: str, value: Any) -> Any:
    if key in _HOLD_A_TABLE and isinstance(value, dict):
        return {name: _modern(each) for name, each in value.items()}
    if key in _HOLD_A_LIST and isinstance(value, list):
        return [_modern(each) for each in value]
    return _modern(value) if key in _HOLD_ONE else value


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _flatten(schema: Json, root: Json) -> tuple[Json, list[str]]:
    """All parameters and the required ones. Providers refuse a choice at the top."""
    properties = {
        name: each if isinstance(each, dict) else {}
        for name, each in schema.get("properties", {}).items()
        if each is not False
    }
    required = list(schema.get("required", []))
    certain = [*schema.get("allOf", []), _referred(schema, root)]
    possible = [*schema.get("anyOf", []), *schema.get("oneOf", [])]
    for branch in [*certain, *possible]:
        if not isinstance(branch, dict):
            continue
        more, needed = _flatten(branch, root)
        for name, each in more.items():
            if properties.setdefault(name, each) != each:
                properties[name] = {"anyOf": [properties[name], each]}
        if branch in certain:
            required += needed
    return properties, required


def _referred(schema: Json, root: Json) -> object:
    match schema.get("$ref", "").split("/"):
        case ["#", "$defs" | "definitions" as table, name]:
            return root.get(table, {}).get(name)
    return None


def _rename_parameters(schema: Json) -> dict[str, str]:
    """Renames those such as `$filter`, which Anthropic refuses. Returns the way back."""
    properties = schema["properties"]
    renamed = {}
    for name in [name for name in properties if not _PARAMETER.fullmatch(name)]:
        new_name = portable(name, properties)
        properties[new_name] = properties.pop(name)
        renamed[new_name] = name
        if name in schema.get("required", []):
            schema["required"][schema["required"].index(name)] = new_name
    return renamed
