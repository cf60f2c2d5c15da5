"""Asking the model, and keeping each request inside its context window."""

from harness.core.errors import ContextOverflow
from harness.core.events import Emit, Usage, discard, notice
from harness.llm.base import Client, Request
from harness.llm.entries import Entry, Json, Reply
from harness.session import compaction
from harness.session.compaction import size
from harness.session.history import compacted
from harness.session.session import Session
from harness.util.text import clip

DEFAULT_TOKENS = 32_768
FULL = 0.8  # of the window; the rest is for the reply
MAX_OUTPUT = 30_000
SAFE_BYTES = (
    7000  # fits any window, so a first request this small need not wait for the size
)


class Window:
    def __init__(
        self, client: Client, session: Session, configured: int | None
    ) -> None:
        self.client = client
        self.bare = Request([])  # the tools alone
        self._session, self._configured = session, configured
        self._model: str | None = None  # the model that the figures below are for
        self._told: int | None = None
        self._per_byte = 0.3  # tokens, corrected by each reply's usage
        self._warned = False

    @property
    def tokens(self) -> int:
        return min(
            filter(None, (self._configured, self._told)),
            default=self.client.usual_window or DEFAULT_TOKENS,
        )

    @property
    def known(self) -> bool:
        return bool(self._configured or self._told)

    @property
    def used(self) -> int:
        return int(self._request().size * self._per_byte)

    @property
    def output_limit(self) -> int:
        """The most characters that one tool result may have."""
        return max(
            1500,
            min(
                MAX_OUTPUT,
                self.tokens * 4 // 10,
                int(self._room()[0] - self._task_size()) // 5,
            ),
        )

    def _request(self) -> Request:
        history = self._session.history
        return Request([history.system, *history.entries], self.bare.tools)

    async def measure(self) -> None:
        if self._model != self.client.model:
            self._told, self._model = (
                await self.client.context_window(),
                self.client.model,
            )

    def _room(self) -> tuple[float, int]:
        """The bytes that the conversation may take, and those of the prompt and tools beside it."""
        fixed = self._session.history.system.size + self.bare.size
        return self.tokens * FULL / self._per_byte - fixed, fixed

    def _task_size(self) -> int:
        return sum(
            len(text.encode())
            for turn in self._session.history.turns[-1:]
            for text in turn.instructions
        )

    async def ask(self, emit: Emit) -> Reply:
        request = self._request()
        if request.size > SAFE_BYTES and self._model != self.client.model:
            await self.measure()
            self._model = (
                self._model if self._told else None
            )  # Ollama tells only after its first reply
        if request.size * self._per_byte > self.tokens * FULL:
            await self.compact(emit)
            request = self._request()
            if self.known and self.used > self.tokens:
                raise self._too_long(
                    f"It needs about {self.used:,} tokens, and the window has {self.tokens:,}."
                )
        for tries_left in (2, 1, 0):
            try:
                reply = await self.client.complete(request, emit)
                break
            except ContextOverflow as overflow:
                room = size(self._session.history.entries) * 0.7
                if not tries_left or not await self.compact(emit, room):
                    raise self._too_long(str(overflow)) from None
                # The server has shown that the window is smaller than was thought.
                self._told, self._model = (
                    int(request.size * self._per_byte),
                    self.client.model,
                )
                request = self._request()
        await self._calibrate(reply.usage, request.size, emit)
        return reply

    def _too_long(self, why: str) -> ContextOverflow:
        fixed = self._room()[1]
        part = (
            "system prompt, with AGENTS.md and the tools,"
            if fixed > self._request().size / 2
            else "task"
        )
        return ContextOverflow(
            f"The {part} does not fit the context window, even after compaction. {why} Shorten it, "
            "or use a larger window."
        )

    async def _calibrate(self, usage: Usage, sent: int, emit: Emit) -> None:
        if not usage["estimated"] and usage["input"] > sent / 8:
            self._per_byte = min(usage["input"] / sent, 0.6)
        elif not usage["estimated"] and sent > SAFE_BYTES and not self._warned:
            self._warned = True
            await emit(
                notice(
                    f"The server counted {usage['input']:,} input tokens where about {sent // 4:,} were sent, so it may be "
                    "cutting the prompt. Raise its context size (OLLAMA_CONTEXT_LENGTH) or set --context-window."
                )
            )

    async def compact(self, emit: Emit, room: float | None = None) -> bool:
        """Shrinks the conversation to about half of `room` bytes. False if little would be gained."""
        history, before = self._session.history, self.used
        entries = history.entries
        room = min(room or float("inf"), self._room()[0])
        if room <= 0 or not entries:
            return False
        # The current task is kept whole, so all shares are of the room beside it.
        task = self._task_size()
        room = max(room - task, room / 10)
        keep = compaction.tail_length(entries, int(room / 4))
        head, tail = entries[:-keep], entries[-keep:]
        record: Json = {"keep": keep, "clip": 0, "summary": "", "usage": []}
        if size(tail) > room * 0.4:
            record["clip"] = max(200, int(room * 0.3 / keep))
        left = size(compacted(entries, record))
        if left - task > room / 2 and head:
            pinned = compaction.pinned(history, tail, int(room / 6))
            notes = int(min(room / 8, 8000))
            if size(
                compacted(entries, record | {"summary": pinned})
            ) + notes < left - max(room / 10, 500):
                text = await self._summarise(head, notes, record["usage"])
                record["summary"] = f"{pinned}\n\n{compaction.NOTES}{text}"
        if size(compacted(entries, record)) > size(entries) - room / 10:
            return False
        self._session.record("compaction", **record)
        how = (
            "summarised earlier steps"
            if record["summary"]
            else "shortened old tool output"
        )
        await emit(
            notice(
                f"Compacted the conversation: {how} (about {before:,} to {self.used:,} tokens)."
            )
        )
        return True

    async def _summarise(
        self, entries: list[Entry], limit: int, usages: list[Usage]
    ) -> str:
        transcript = compaction.transcript(
            entries, int(self.tokens * 0.6 / self._per_byte)
        )
        prompt = f"{transcript}\n\n{compaction.INSTRUCTION.format(words=max(limit // 8, 50))}"
        try:
            reply = await self.client.complete(
                Request([Entry({"role": "user", "content": prompt})]), discard
            )
        except ContextOverflow:
            return clip(transcript, limit)
        usages.append(reply.usage)
        return clip(reply.text.strip() or transcript, limit)
