"""Runs the real loop and policy over a journal's recorded replies, answers and tool results."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.config.settings import Mode, Settings, default_state_dir
from harness.core.errors import ToolError
from harness.core.events import Emit
from harness.llm.base import Client, Request
from harness.llm.entries import Call, Json, Reply
from harness.loop.channel import Channel
from harness.loop.dispatch import REPEATED
from harness.loop.gate import NOBODY, Answer, ApprovalRequest, Gate
from harness.loop.runtime import PLANNING, STANDARD, Runtime
from harness.loop.turn import Loop
from harness.loop.window import Window
from harness.loop.workbench import Workbench
from harness.safety.effects import Effect
from harness.safety.paths import PathWall
from harness.safety.policy import Policy
from harness.safety.secrets import Secrets
from harness.session import catalog, journal
from harness.session.history import CHECK
from harness.session.session import Session, view
from harness.tools.context import Context, Result
from harness.tools.registry import Tool
from harness.util.text import brief
from harness.util.workspace import open_workspace

_BUILT_IN = {tool.name: tool for tool in (*STANDARD, *PLANNING)}
_OUTSIDE_STOPS = ("interrupted", "error", "budget")


@dataclass(frozen=True)
class ReplayResult:
    steps: int
    decisions: int
    divergence: str | None  # the first one, in words

    @property
    def same(self) -> bool:
        return self.divergence is None


class _Recorded(Tool):
    """A user's tool, of which the journal knows the name and the risk."""

    def validate(self, params: Json) -> Json:
        return params


class _Tape(Client):
    """One run's records, from `run` to `end`. It is the model, and answers for the person and the tools."""

    def __init__(
        self, records: list[Json], policy: Policy | None, overrides: Json
    ) -> None:
        self.records, self.policy = records, policy
        self.answer: Json | None = None
        self._policies: dict[int, Policy | None] = {}
        for at, record in enumerate(records):
            if record["type"] == "policy":
                fields: Json = {
                    k: tuple(v) if isinstance(v, list) else v
                    for k, v in record["policy"].items()
                }
                wall = fields["wall"] | {
                    "protected": tuple(fields["wall"]["protected"])
                }
                fields |= {"wall": PathWall(**wall), **overrides}
                policy = Policy(**fields)
            self._policies[at] = policy
        self.last_policy = policy
        self._queues: dict[tuple[str, str], list[int]] = {}
        for at, record in enumerate(records):
            if (
                record["type"] != "check" or record["ran"] or record["passed"]
            ):  # the loop finds a scope failure anew
                self._queues.setdefault(
                    (record["type"], record.get("id", "")), []
                ).append(at)

    def peek(self, type: str, id: str = "") -> Json | None:
        queue = self._queues.get((type, id))
        return self.records[queue[0]] if queue else None

    def take(self, type: str, id: str = "") -> Json:
        if not self.peek(type, id):
            raise asyncio.CancelledError  # the recording stops here, so the run does
        at = self._queues[type, id].pop(0)
        if type == "decision":
            self.policy, self.answer = self._policies[at], self.records[at]["answer"]
        return self.records[at]

    async def complete(self, request: Request, emit: Emit) -> Reply:
        return Reply.from_json(self.take("reply")["reply"])

    async def approve(self, request: ApprovalRequest) -> Answer:
        # "Always" is already in the policies that were recorded later.
        return (
            Answer(self.answer["allow"], self.answer["reason"])
            if self.answer
            else NOBODY
        )


class _Unbounded(Window):
    async def ask(self, emit: Emit) -> Reply:
        return await self.client.complete(
            Request([]), emit
        )  # the replies are known, so nothing is compacted


class _Memory(Session):
    """A session that keeps its records in a list, and feeds in what the user said along the way."""

    def __init__(self, wall: PathWall) -> None:
        super().__init__(wall, "replay", str)
        self.made: list[Json] = []
        self.after_record: Callable[[], None] = lambda: None

    def record(self, type: str, **fields: Any) -> Json:
        record = {"type": type, "time": 0, **fields}
        self.history.apply(record)
        self.made.append(record)
        self.after_record()
        return record


class _Bench(Workbench):
    tape: _Tape

    def _fail(self, id: str) -> None:
        """Repeats a failure that came before the call was judged or asked about."""
        result = self.tape.take("result", id)
        if result["error"] == "interrupted":
            raise asyncio.CancelledError
        raise ToolError(
            result["output"].removesuffix(REPEATED), result["error"] or "failed"
        )

    def context(
        self,
        call: Call,
        limit: int,
        emit: Emit,
        permit: Callable[[Effect], Awaitable[None]],
    ) -> Context:
        self._call = call
        return super().context(call, limit, emit, permit)

    async def describe(
        self, tool: Tool, context: Context, args: Json, emit: Emit
    ) -> Effect:
        id = self._call.id
        if id == CHECK:
            return Effect("exec")
        if not self.tape.peek("decision", id):
            self._fail(id)
        return Effect(**self.tape.take("decision", id)["effect"])

    async def preview(self, tool: Tool, context: Context, args: Json) -> str:
        result = self.tape.peek("result", self._call.id)
        if self.tape.answer is None and (not result or result["error"] != "denied"):
            self._fail(self._call.id)
        return ""

    async def perform(
        self, call: Call, tool: Tool, context: Context, args: Json, emit: Emit
    ) -> Result:
        while self.tape.peek("decision", call.id):
            await context.permit(
                Effect(**self.tape.take("decision", call.id)["effect"])
            )
        if self.tape.peek("changes", call.id):
            self.session.history.apply(self.tape.take("changes", call.id))
        if call.id == CHECK:
            check = self.tape.take("check")
            return Result(check["output"], None if check["passed"] else "failed")
        result = self.tape.take("result", call.id)
        if result["error"] == "interrupted":
            raise asyncio.CancelledError
        return Result(
            result["output"].removesuffix(REPEATED),
            result["error"],
            seen=result["seen"],
        )

    async def still_passes(self, command: str) -> bool:
        check = self.tape.peek("check")
        return bool(check and not check["ran"] and self.tape.take("check"))


def _conclusions(records: list[Json]) -> list[str]:
    """What the loop and the policy decided, in words that can be compared."""
    results = {record["id"]: record for record in records if record["type"] == "result"}
    said, step = [], 0
    verdicts: dict[str, list[str]] = {}
    for record in records:
        if record["type"] == "decision":
            verdicts.setdefault(record["id"], []).append(record["verdict"])
    for record in records:
        if record["type"] == "reply":
            said.append(f"step {(step := step + 1)} asks the model")
            for call in record["reply"]["calls"]:
                name = f"step {step}: {call['name']}({brief(str(next(iter(call['params'].values()), '')), 60)})"
                said += [
                    f"{name} is judged {verdict}"
                    for verdict in verdicts.get(call["id"], [])
                ]
                if (result := results.get(call["id"])) and result[
                    "error"
                ] != "interrupted":
                    said.append(f"{name} ends as {result['error'] or 'a success'}")
        elif record["type"] == "check":
            said.append(
                f"step {step}: the check {'passes' if record['passed'] else 'fails'}"
            )
        elif record["type"] == "end" and record["status"] not in _OUTSIDE_STOPS:
            said.append(f"the turn ends as {record['status']}")
    return said


async def _rerun(
    session: _Memory, bench: _Bench, run: Json, tape: _Tape, overrides: Json
) -> list[Json]:
    settings = Settings(
        max_steps=run["max_steps"], check=run["check"], scope=tuple(run["scope"])
    )
    settings = replace(settings, **overrides)
    gate = Gate(session, lambda: tape.policy or bench.policy, tape.approve)
    tools = {
        name: _BUILT_IN.get(name) or _Recorded(name, risk, print)
        for name, risk in run["tools"].items()
    }
    runtime = Runtime(bench, gate, _Unbounded(tape, session, None), settings, tools)
    bench.tape, session.made = tape, []
    steers, replies = [], 0
    for record in tape.records:
        replies += record["type"] in ("reply", "check")
        if record["type"] == "steer":
            steers.append((replies, record["text"]))

    def feed() -> None:
        while steers and steers[0][0] <= sum(
            each["type"] in ("reply", "check") for each in session.made
        ):
            runtime.steering.append(steers.pop(0)[1])

    async def begin() -> None:
        feed()

    session.after_record, channel = feed, Channel()
    channel.start(asyncio.create_task(Loop(runtime, channel).run(begin)))
    try:
        while await channel.next():
            pass
    finally:
        channel.stop()
    return session.made


async def replay_session(
    session: str | os.PathLike[str] | None = None,
    *,
    workspace: str | os.PathLike[str] | None = None,
    state_dir: str | os.PathLike[str] | None = None,
    mode: Mode | str | None = None,
    **options: Any,
) -> ReplayResult:
    """Replays a session, given by id or by its journal's path, with no network and no side effects.

    `mode` and `options` (`allow`, `deny`, `scope`, `network`, `max_steps`) replace the recorded ones.
    """
    if session and os.fspath(session).endswith(".jsonl"):
        path = Path(session)
    else:
        state = Path(state_dir).expanduser() if state_dir else default_state_dir()
        path = catalog.find(
            state, open_workspace(workspace), os.fspath(session) if session else None
        ).path
    records = journal.read(path)
    view(path, records)  # names any damage
    given = {
        name: value
        for name, value in {"mode": mode, **options}.items()
        if value is not None
    }
    overrides = {name: getattr(Settings.of(given), name) for name in given}
    for_policy = {
        name: value
        for name, value in overrides.items()
        if name in Policy.__dataclass_fields__
    }
    wall = PathWall(records[0]["workspace"] if records else "/", "", os.devnull, ())
    memory, policy = _Memory(wall), None
    bench = _Bench(memory, Settings(), Secrets({}), Policy(wall))
    steps = decisions = 0
    turns: list[list[Json]] = [
        []
    ]  # each turn's own records, which is all that the loop's decisions rest on
    undone: list[list[Json]] = []
    for at, record in enumerate(records):
        if record["type"] == "undo":
            undone.append(turns.pop())
        elif record["type"] == "redo":
            turns.append(undone.pop())
        elif record["type"] == "turn":
            turns.append([record])
        elif record["type"] != "compaction":
            turns[-1].append(record)
        if record["type"] != "run":
            continue
        end = next(
            (
                i
                for i in range(at + 1, len(records))
                if records[i]["type"] in ("run", "turn", "undo")
            ),
            None,
        )
        tape = _Tape(records[at + 1 : end], policy, for_policy)
        memory.history, policy = view(path, turns[-1]), tape.last_policy
        recorded, replayed = (
            _conclusions(tape.records),
            _conclusions(await _rerun(memory, bench, record, tape, overrides)),
        )
        if not (recorded and recorded[-1].startswith("the turn ends")):
            replayed = replayed[
                : len(recorded)
            ]  # something outside the loop stopped the recording
        for number in range(max(len(recorded), len(replayed))):
            was, now = (
                said[number] if number < len(said) else "the turn stops"
                for said in (recorded, replayed)
            )
            if was != now:
                prompt = brief(memory.history.turns[-1].prompt, 60)
                return ReplayResult(
                    steps,
                    decisions,
                    f"In the turn {prompt!r}:\n  recorded: {was}\n  replayed: {now}",
                )
            steps += was.endswith("asks the model")
            decisions += ") is judged " in was
    return ReplayResult(steps, decisions, None)
