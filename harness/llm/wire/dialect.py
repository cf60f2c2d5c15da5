"""The form of request that one model takes. It is learned from the server's refusals."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from harness.config.connection import EFFORTS
from harness.core.messages import Image, Origin, Request, Thinking
from harness.llm.faults import Rejection

CANNOT_THINK = "does not support thinking"  # as Ollama says it


@dataclass(frozen=True)
class Abilities:
    """What a Messages server tells of a model. None is for what it does not tell."""

    max_tokens: int | None = None
    thinking: frozenset[str] | None = None
    efforts: frozenset[str] | None = None


@dataclass(frozen=True)
class Dialect:
    origin: Origin
    effort: str | None = None
    temperature: float | None = None
    max_output_tokens: int | None = None
    abilities: Abilities = Abilities()
    # Reasoning for the replies that have none, where all must have some.
    filler: str | None = None
    dropped: frozenset[str] = frozenset()  # fields that the server refused
    refused_efforts: frozenset[str] = frozenset()
    # The fingerprints of refused images and thinking. New ones are tried again.
    refused: frozenset[int] = frozenset()

    def without(self, name: str) -> "Dialect":
        return replace(self, dropped=self.dropped | {name})

    def without_parts(self, parts: Iterable[Image | Thinking]) -> "Dialect | None":
        refused = self.refused | set(map(fingerprint, parts))
        return None if refused == self.refused else replace(self, refused=refused)

    def without_thinking_of(self, request: Request) -> "Dialect | None":
        return self.without_parts(
            part for message in request.messages for part in message.only(Thinking)
        )

    def with_filler(self) -> "Dialect | None":
        return None if self.filler == " " else replace(self, filler=" ")

    def without_named(
        self, optional: Collection[str], rejection: Rejection, body: bytes
    ) -> "Dialect | None":
        """Drops the first `optional` field that was sent and that the server names."""
        for name in optional:
            sent = name not in self.dropped and f'"{name}":'.encode() in body
            if sent and rejection.says(rf"\b{name}\b"):
                return self.without(name)
        return None

    def with_other_effort(self, rejection: Rejection) -> "Dialect | None":
        """The nearest effort that the server offers in place of the one it refused."""
        if self.effort not in EFFORTS:
            return None
        if rejection.says(CANNOT_THINK):
            return replace(self, effort=None)
        named = {level for level in EFFORTS if rejection.says(rf"\b{level}\b")}
        about_the_value = self.effort in named and rejection.says("supported values")
        if not (about_the_value or rejection.says("effort")):
            return None
        refused = self.refused_efforts | {self.effort}
        effort = nearest_effort(self.effort, named - refused)
        return replace(self, effort=effort, refused_efforts=refused)

    @property
    def asks_for_caching(self) -> bool:
        """Claude caches only on request, also behind a gateway that speaks another API."""
        return re.search("claude|anthropic/", self.origin.model.lower()) is not None


def fingerprint(part: Image | Thinking) -> int:
    return hash(part.data if isinstance(part, Image) else repr(part.opaque))


def nearest_effort(wanted: str, offered: Collection[str]) -> str | None:
    """Of two levels that are as near, the higher."""
    place = EFFORTS.index(wanted)
    levels = [level for level in reversed(EFFORTS) if level in offered]
    return min(
        levels, key=lambda level: abs(EFFORTS.index(level) - place), default=None
    )
