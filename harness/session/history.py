"""The view of a journal: records in, a conversation that every provider accepts out.

Nothing here touches a file. Ctrl+C, `break` and a crash need no repair, because a call without a
result is answered by the view itself.
"""

from dataclasses import dataclass, field, replace

from harness.core.events import Usage
from harness.llm.entries import Entry, Json, Message, Reply
from harness.session import lineage
from harness.session.states import Change, Changes, same
from harness.util.text import clip, deep

NOT_RUN = "Not run: the turn stopped before this call started."
UNKNOWN = (
    "Outcome unknown: the harness stopped while this call was running. It may have done all, part or "
    "none of its work. Look before you repeat it."
)
UNSTASHED = "The turn took an entry from the stash, and undo does not put it back. `git stash store {}` does."
OLD_OUTPUT = 200  # characters that a compaction leaves of old tool output
CHECK = "check"  # the call id under which a check's changes are recorded


@dataclass
class Turn:
    """One prompt and all that followed from it."""

    prompt: str
    brief: Json
    before: tuple[
        list[Entry], int, dict[str, str]
    ]  # the conversation, its length and the files seen
    instructions: list[str] = field(
        default_factory=list
    )  # the prompt as sent, then what the user added
    changes: Changes = field(default_factory=dict)
    calls: list[lineage.Call] = field(default_factory=list)
    touched: set[str] = field(
        default_factory=set
    )  # by tool calls, where `changes` also has the check's
    shared: set[str] = field(
        default_factory=set
    )  # also changed by the user, between calls or after a crash
    notes: list[str] = field(default_factory=list)  # what undo cannot take back
    stash: list[str] | None = None  # as the turn's first command found it
    commands: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(
        default_factory=dict
    )  # by command, until that one succeeds
    check_passed: bool | None = None
    run: Json = field(default_factory=dict)  # the latest `run` record
    status: str = ""
    after: tuple[list[Entry], dict[str, str]] = field(
        default_factory=lambda: ([], {})
    )  # once undone
    undone: Changes = field(default_factory=dict)
    undone_at: float = 0

    @property
    def reversible(self) -> Changes:
        return lineage.reversible(self.changes, self.calls)

    def absorb(self, record: Json) -> None:
        call = {path: Change(*states) for path, states in record["files"].items()}
        self.calls.append(lineage.Call(call, record["used"], record["deletes"]))
        for path, (before, after) in call.items():
            if earlier := self.changes.get(path):
                if same(earlier.after, before):
                    before = earlier.before
                else:
                    self.shared.add(
                        path
                    )  # going back further would lose the user's edit
            self.changes[path] = Change(before, after)
            if same(before, after):
                del self.changes[path]
                self.touched.discard(path)


class History:
    def __init__(self) -> None:
        self.system = Entry({"role": "system", "content": ""})
        self.turns: list[Turn] = []
        self.undone: list[Turn] = []
        self.seen: dict[
            str, str
        ] = {}  # the fingerprint of each file as the model last saw it
        self.usages: list[Usage] = []
        self.call_ids = {CHECK}
        self.written: set[str] = set()  # by write or edit
        self.unsettled: Json | None = (
            None  # a `start` whose changes are not yet recorded
        )
        self._entries: list[Entry] = []
        self._open: Reply | None = None  # a reply with calls still to be answered
        self._answers: dict[str, str] = {}
        self._started: set[str] = set()

    @property
    def entries(self) -> list[Entry]:
        """The conversation, without the system message."""
        return self._entries + self._results()

    @property
    def awaits_reply(self) -> bool:
        return bool(
            self._open
            or (self._entries and self._entries[-1].message["role"] != "assistant")
        )

    def _results(self) -> list[Entry]:
        results = []
        for call in self._open.calls if self._open else ():
            text = self._answers.get(
                call.id, UNKNOWN if call.id in self._started else NOT_RUN
            )
            results.append(
                Entry(
                    {"role": "tool", "tool_call_id": call.id, "content": text},
                    self._open,
                )
            )
        return results

    def _close(self) -> None:
        self._entries += self._results()
        self._open, self._answers, self._started = None, {}, set()

    def _add(self, message: Message, reply: Reply | None = None) -> None:
        self._close()
        self._entries.append(Entry(message, reply))
        self.undone.clear()

    def apply(self, record: Json) -> None:
        """Takes in one record. Raises `LookupError` or `TypeError` on one that makes no sense."""
        match record["type"]:
            case "system":
                self.system = Entry({"role": "system", "content": record["text"]})
            case "turn":
                self._close()
                before = (self._entries, len(self._entries), dict(self.seen))
                text = record["prompt"] + record["attached"]
                self.turns.append(
                    Turn(record["prompt"], record["brief"], before, [text])
                )
                self.seen |= record["seen"]
                self._add({"role": "user", "content": text})
            case "run":
                self.turns[-1].status, self.turns[-1].run = "", record
            case "steer":
                self.turns[-1].instructions.append(record["text"])
                self._add({"role": "user", "content": record["text"]})
            case "note":
                self._add({"role": "user", "content": record["text"]})
            case "reply":
                self._reply(Reply.from_json(record["reply"]))
            case "start" | "changes" | "result" | "check":
                self._work(record, self.turns[-1])
            case "compaction":
                self._close()
                self._entries = compacted(self._entries, record)
                self.usages += record["usage"]
            case "end":
                self.turns[-1].status = record["status"]
            case "undo":
                self._close()
                self.undone.append(turn := self.turns.pop())
                turn.after, turn.undone_at = (self._entries, self.seen), record["time"]
                turn.undone = {
                    path: Change(*states) for path, states in record["files"].items()
                }
                entries, length, seen = turn.before
                self._entries, self.seen = entries[:length], dict(seen)
            case "redo":
                self.turns.append(turn := self.undone.pop())
                self._entries, self.seen = turn.after
            case "session" | "policy" | "decision":
                pass
            case unknown:
                raise KeyError(unknown)

    def _reply(self, reply: Reply) -> None:
        self.usages.append(reply.usage)
        if (
            reply.text.strip() or reply.calls
        ):  # providers reject an empty assistant message
            self._add(reply.message(), reply)
            self._open = reply if reply.calls else None
            self.call_ids.update(call.id for call in reply.calls)

    def _work(self, record: Json, turn: Turn) -> None:
        match record["type"]:
            case "start":
                self._started.add(record["id"])
                turn.stash = record.get("stash") if turn.stash is None else turn.stash
                self.written.update(list(record.get("files", ()))[-1:])
                if "files" in record or "scan" in record:
                    self.unsettled = record
            case "changes":
                self.unsettled = None
                turn.absorb(record)
                if record["files"] and record["id"] != CHECK:
                    turn.touched.update(record["files"].keys() & turn.changes.keys())
                    turn.check_passed = None if turn.check_passed else turn.check_passed
                turn.shared.update(record["later"])
                turn.notes += record["notes"]
                turn.notes += (
                    UNSTASHED.format(id)
                    for id in record["unstashed"]
                    if id in (turn.stash or ())
                )
            case "result":
                self._answers[record["id"]] = record["output"]
                self.seen |= record["seen"]
                if command := record["command"]:
                    turn.commands.append(command)
                    turn.failures.pop(command, None)
                    if record["error"] in ("failed", "timeout"):
                        turn.failures[command] = record["output"]
                if self._open and len(self._answers) == len(self._open.calls):
                    self._close()
            case "check":
                turn.check_passed = record["passed"]
                turn.failures.pop(record["command"], None)
                if not record["passed"]:
                    turn.failures[record["command"]] = record["output"]


def shrink(entry: Entry, limit: int, prose: bool = False) -> Entry:
    """The entry with its tool output or long arguments cut down; with `prose`, its text and reasoning too."""
    message, reply = entry.message, entry.reply

    def cut(text: str) -> str:
        return clip(text, limit) if len(text) > limit + 100 else text

    if (
        message["role"] == "tool"
        and (content := cut(message["content"])) != message["content"]
    ):
        return Entry(
            message | {"content": content + "\n[Shortened to save context.]"}, reply
        )
    if message["role"] == "assistant" and reply and entry.size > limit:
        reply = replace(
            reply,
            calls=[
                replace(call, params=deep(call.params, cut)) for call in reply.calls
            ],
        )
        if prose:
            reply = replace(
                reply,
                text=clip(reply.text, limit),
                reasoning=clip(reply.reasoning, limit),
            )
        return Entry(reply.message(), reply)
    return entry


def compacted(entries: list[Entry], record: Json) -> list[Entry]:
    """A new list, so that undo still has the old one. The last `keep` entries stay; the rest give way to
    the `summary` or, with none, only lose their bulk."""
    split = len(entries) - record["keep"]
    tail = [
        shrink(entry, record["clip"], prose=True) if record["clip"] else entry
        for entry in entries[split:]
    ]
    if record["summary"]:
        return [Entry({"role": "user", "content": record["summary"]}), *tail]
    return [shrink(entry, OLD_OUTPUT) for entry in entries[:split]] + tail
