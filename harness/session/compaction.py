"""Deciding what a compaction keeps. The model writes the summary; code keeps what must be exact."""

import json

from harness.llm.entries import Entry
from harness.session import diffs
from harness.session.history import History
from harness.util.text import clip, some

INSTRUCTION = (
    "Above is the earlier part of a coding agent's work. Write notes from which it can carry on: what is "
    "done, what was learned (paths, names, commands, results), and what is left to do. Keep what earlier "
    "notes say if it still matters. Be exact and brief, at most {words} words. Reply with the notes only."
)
NOTES = "## Notes on the work so far\n"


def size(entries: list[Entry]) -> int:
    return sum(entry.size for entry in entries)


def tail_length(entries: list[Entry], room: int) -> int:
    """How many of the last entries stay: whole steps that fit `room` bytes, and at least the latest."""
    keep = used = 0
    for length, entry in enumerate(reversed(entries), 1):
        used += entry.size
        if keep and used > room:
            break
        if entry.message["role"] != "tool":
            keep = length
    return keep


def pinned(history: History, tail: list[Entry], room: int) -> str:
    """The user's words, the changed files and open failures. Only the current turn's words may exceed `room`."""
    *earlier, current = history.turns
    kept, left = {}, room
    for number in (0, *range(len(earlier) - 1, 0, -1)) if earlier else ():
        texts = earlier[number].instructions
        if number == 0:  # it often sets the task, so it is clipped rather than dropped
            texts = (
                texts
                if sum(map(len, texts)) <= room
                else [clip("\n\n".join(texts), room * 3 // 4)]
            )
        if (length := sum(map(len, texts))) <= left:
            kept[number] = texts
            left -= length
    said = [text for number in sorted(kept) for text in kept[number]]
    in_tail = [
        entry.message["content"] for entry in tail if entry.message["role"] == "user"
    ]
    sections = {
        "The user's earlier messages": [text for text in said if text not in in_tail],
        "The current task, and the user's later instructions": [
            t for t in current.instructions if t not in in_tail
        ],
        "Files changed so far": [
            some(list(diffs.files(history.turns)), max(20, room // 40))
        ],
        "Unresolved failures": [
            f"$ {clip(command, 300)}\n{clip(output, room // 4)}"
            for command, output in list(current.failures.items())[-3:]
        ],
    }
    parts = [
        f"## {title}\n" + "\n\n".join(texts)
        for title, texts in sections.items()
        if any(texts)
    ]
    return "\n\n".join(
        ["[The conversation was compacted. Carry on from here.]", *parts]
    )


def transcript(entries: list[Entry], room: int) -> str:
    """The entries as plain text for the summariser, within `room` characters."""
    rows = []
    for entry in entries:
        message = entry.message
        rows.append(
            f"{message['role']}: {clip(message['content'], 600 if message['role'] == 'tool' else room // 3)}"
        )
        if message["role"] == "assistant" and entry.reply:
            rows += (
                f"call: {call.name} {clip(json.dumps(call.params), 300)}"
                for call in entry.reply.calls
            )
    return clip("\n".join(rows), room)
