"""Completion for /commands and @paths."""

import re
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from prompt_toolkit.completion import (
    CompleteEvent,
    Completer,
    Completion,
    PathCompleter,
)
from prompt_toolkit.document import Document

from harness.util.text import brief, visible

if TYPE_CHECKING:
    from harness.cli.terminal.paths import PathIndex

MOST_PATHS = 30
COMMAND = r"/[\w:.-]*"
MENTION = r"(?:^|\s)@((?:\\ |\S)*)\Z"
OUTSIDE = ("/", "~", "../", "./")  # spelled out, so completed a folder at a time


class InputCompleter(Completer):
    def __init__(
        self, workspace: str, commands: Callable[[], Mapping[str, str]]
    ) -> None:
        self._workspace = workspace
        self._commands = commands

    @cached_property
    def _index(self) -> "PathIndex":
        from harness.cli.terminal.paths import PathIndex

        return PathIndex(self._workspace)

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        typed = document.text_before_cursor
        if not re.fullmatch(COMMAND, typed):
            return
        commands = self._commands()
        word = typed[1:].lower()
        names = [name for name in commands if word in name.lower()]
        for name in sorted(names, key=lambda name: name.lower().find(word)):
            purpose = visible(brief(commands[name], 70))
            yield Completion(name, -len(typed), display_meta=purpose)

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        for completion in self.get_completions(document, complete_event):
            yield completion
        mention = re.search(MENTION, document.text_before_cursor[-500:])
        if not mention:
            return
        for path in await self._paths(mention[1].replace("\\ ", " ")):
            ending = "" if path.endswith("/") else " "
            escaped = path.replace(" ", "\\ ")
            yield Completion(escaped + ending, -len(mention[1]), display=path)

    async def _paths(self, query: str) -> list[str]:
        if not query.startswith(OUTSIDE):
            return await self._index.search(query, MOST_PATHS)
        folder, slash, name = query.rpartition("/")
        completer = PathCompleter(get_paths=lambda: [self._workspace], expanduser=True)
        found = completer.get_completions(Document(query), CompleteEvent())
        entries = [each.display_text for each in found]
        return [
            folder + slash + entry
            for entry in entries
            if entry.isprintable() and (name or not entry.startswith("."))
        ]
