"""The messages so far, in a form that every provider accepts at any moment.

Ctrl+C, `break` and a crash need no repair, because a call without a result is
answered here.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from harness.core.messages import Call, Image, Message, Result, user_message
from harness.core.seen import Seen

NOT_RUN = "Not run: the turn stopped before this call started."
UNKNOWN = (
    "Outcome unknown: the harness stopped while this call was running. It may have "
    "done all, part or none of its work. Look before you repeat it."
)


@dataclass
class Conversation:
    """The messages, and what the model knows because of them. Undo swaps it whole."""

    seen: dict[str, Seen] = field(default_factory=dict)
    briefing: str = ""  # the latest
    greeted: bool = False  # it has what the SessionStart hooks said
    guides: frozenset[str] = frozenset()  # of subfolders, as far as they were given
    unscreened: tuple[Message, ...] = ()  # from the user, and not yet past the hooks
    _messages: list[Message] = field(default_factory=list)
    _asking: Message | None = None  # a reply with calls still to be answered
    _started: frozenset[str] = frozenset()
    _results: dict[str, Result] = field(default_factory=dict)
    _asides: tuple[Message, ...] = ()  # these wait until the calls are answered

    @property
    def messages(self) -> list[Message]:
        return [*self._messages, *self._answers(), *self._asides]

    @property
    def awaits_reply(self) -> bool:
        if self._asking:
            return True
        return bool(self._messages) and self._messages[-1].role != "assistant"

    def fork(self) -> "Conversation":
        """A copy that later records leave alone."""
        self._close()
        return replace(
            self, seen=dict(self.seen), _messages=list(self._messages), _results={}
        )

    def add(self, message: Message) -> None:
        self._close()
        self._messages.append(message)
        if message.only(Call):
            self._asking = message

    def add_aside(self, text: str) -> None:
        """Adds a note behind the results of any calls that are still open."""
        self._asides += (user_message(text),)
        if not self._asking:
            self._close()

    def remove(self, message: Message) -> None:
        self._messages = [each for each in self._messages if each is not message]

    def rewrite(self, messages: list[Message]) -> None:
        self._close()
        self._messages = messages

    def start(self, call_id: str) -> None:
        self._started |= {call_id}

    def answer(self, result: Result) -> None:
        self._results[result.call_id] = result
        if self._asking and len(self._results) == len(self._asking.only(Call)):
            self._close()

    def _answers(self) -> list[Message]:
        if not self._asking:
            return []
        return [
            Message("tool", (self._result(call),), self._asking.origin)
            for call in self._asking.only(Call)
        ]

    def _result(self, call: Call) -> Result:
        missing = UNKNOWN if call.id in self._started else NOT_RUN
        return self._results.get(call.id) or Result(call.id, missing, failed=True)

    def _close(self) -> None:
        self._messages += [*self._answers(), *self._asides]
        self._asking = None
        self._started = frozenset()
        self._results = {}
        self._asides = ()


def intact(images: Iterable[Image]) -> tuple[Image, ...]:
    """Without those whose file is gone from the state folder."""
    return tuple(image for image in images if image.data)
