"""What the REPL needs from a terminal, and the rule for which key press answers a question."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

BURST = 0.7  # a key this soon after another is typing
HOLD = 0.2  # and so is one that another follows this soon


@dataclass
class Hooks:
    line: Callable[[str | None], None]  # None at the end of input
    interrupt: Callable[[], None]
    next_mode: Callable[[], None]
    live: Callable[[], list[str]]
    status: Callable[[int], str]
    mask: Callable[[str], str]


class Question:
    """Answered only by a key that stands alone. Any other key is typing, and goes to `typed`."""

    def __init__(self, text: str, keys: str, typed: Callable[[str], None]) -> None:
        self.text, self.keys = text, keys
        self.answer: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.missed = False  # a key went to the draft, perhaps to the user's surprise
        self._typed = typed
        self._held: tuple[str, asyncio.TimerHandle] | None = None

    def press(self, key: str, last_typed: float) -> None:
        alone = not self.release() and time.monotonic() - last_typed > BURST
        if (
            alone
            and len(key) == 1
            and key.lower() in self.keys
            and not self.answer.done()
        ):
            self._held = key, asyncio.get_running_loop().call_later(HOLD, self.confirm)
        else:
            self.missed = True
            self._typed(key)

    def confirm(self) -> bool:
        """Takes a held key as the answer, as time or Enter does. False if none is held."""
        if not self._held or self.answer.done():
            return False
        (key, timer), self._held = self._held, None
        timer.cancel()
        self.answer.set_result(key.lower())
        return True

    def decline(self, keys: str) -> None:
        """Answers with the first of `keys` that is on offer, if any."""
        for key in keys:
            if key in self.keys and not self.answer.done():
                self.answer.set_result(key)

    def release(self) -> bool:
        """Takes a held key as typing after all."""
        if not self._held:
            return False
        (key, timer), self._held = self._held, None
        timer.cancel()
        self._typed(key)
        return True


class Terminal(ABC):
    def __init__(self, hooks: Hooks) -> None:
        self.hooks = hooks
        self.busy = False
        self.question: Question | None = None
        self.typed_at = 0.0
        self.asking: tuple[str, asyncio.Future[str]] | None = None

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[None]:
        """Takes over the terminal, and gives it back as it was."""

    @abstractmethod
    def write(self, text: str) -> None:
        """Adds whole lines to the scrollback."""

    @abstractmethod
    def refresh(self) -> None:
        """Shows everything now."""

    @abstractmethod
    def drain(self) -> None:
        """Takes in the keys that have been pressed but not yet read."""

    @abstractmethod
    def insert(self, text: str) -> None:
        """Types into the draft."""

    @abstractmethod
    def swap_draft(self, text: str) -> str:
        """Replaces the draft, and returns the old one."""

    @property
    def prompt(self) -> str:
        return self.asking[0] if self.asking else "» " if self.busy else "> "

    def typed(self, text: str) -> None:
        self.typed_at = time.monotonic()
        self.insert(text)

    def edited(self) -> None:
        """Notes a key that is no letter, such as Backspace or a paste. It shows that the user is typing."""
        if self.question:
            self.question.release()
        self.typed_at = time.monotonic()

    def enter(self) -> None:
        if self.question and self.question.confirm():
            return
        if self.question:
            self.typed_at = (
                time.monotonic() if self.typed_at + BURST > time.monotonic() else 0
            )
        elif self.asking:
            if not self.asking[1].done():
                self.asking[1].set_result(self.swap_draft(""))
            self.typed_at = 0
        elif (text := self.swap_draft("")).strip():
            self.typed_at = (
                time.monotonic() if self.busy else 0
            )  # sending a prompt ends the typing
            self.hooks.line(text)

    def end_of_input(self) -> None:
        if self.question:
            self.question.decline("qn")
        elif not self.busy:
            self.hooks.line(None)

    async def choose(self, text: str, keys: str) -> str:
        """Asks for one of `keys`."""
        self.drain()
        self.question = question = Question(text, keys, self.typed)
        try:
            self.refresh()
            key = await question.answer
        finally:
            question.release()
            self.question = None
        self.write(f"{text} {key}\n")
        return key

    async def ask(self, prompt: str) -> str:
        """Reads a line. The draft waits meanwhile."""
        draft = self.swap_draft("")
        self.asking = prompt, asyncio.get_running_loop().create_future()
        try:
            self.refresh()
            return await self.asking[1]
        finally:
            self.asking = None
            self.swap_draft(draft)
