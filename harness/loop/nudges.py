"""Replies with no tool call that are nevertheless no answer, and what the model is told about them."""

import re
from collections.abc import Collection
from typing import NamedTuple

from harness.llm.entries import Reply


class Nudge(NamedTuple):
    problem: str  # for the user
    advice: str  # for the model
    tries: int = 1
    fatal: bool = True  # whether the turn fails once the tries are used up


CUT = Nudge(
    "The reply was cut by the output token limit.",
    "Your reply was cut by the output token limit. Go on from where it stopped, and send less at once.",
    tries=3,
)
EMPTY = Nudge(
    "The model sent an empty reply.",
    "Your reply was empty, or held a call that the server could not read. The only tools are: {tools}. "
    "Call one with valid JSON arguments, or give your answer.",
    tries=2,
)
AS_TEXT = Nudge(
    "The model wrote a tool call as text, which is never run.",
    "You wrote a tool call as text, so nothing ran. Reply only with a real tool call: no code block, no explanation.",
)
FILTERED = Nudge("The provider's content filter stopped the reply.", "", tries=0)
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_MARKUP = re.compile(
    r"</?tool_call>|<function=|<[|｜]+DSML|<[|｜]tool.calls?.begin|\[TOOL_CALLS\]"
)


def nudge_for(reply: Reply, tools: Collection[str]) -> Nudge | None:
    if reply.finish == "length":
        return CUT
    if reply.finish == "content_filter":
        return FILTERED
    if not reply.text.strip():
        return EMPTY
    if _MARKUP.search(_CODE.sub("", reply.text)):
        return AS_TEXT
    named = re.search(r'\{\s*"name":\s*"(\w+)",\s*"(arguments|parameters)"', reply.text)
    if not (named and named[1] in tools):
        return None
    # Among other words it may be an answer about tool calls, so there a second one stands.
    return AS_TEXT._replace(
        fatal=bool(re.fullmatch(r"(?s)\s*(<\w+>)?\s*\{.*\}\s*(</\w+>)?\s*", reply.text))
    )
