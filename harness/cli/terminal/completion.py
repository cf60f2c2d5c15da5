"""Completion for /commands and @paths."""

import re
from collections.abc import Iterator

from prompt_toolkit.completion import (
    CompleteEvent,
    Completer,
    Completion,
    PathCompleter,
)
from prompt_toolkit.document import Document

from harness.cli.repl.manual import COMMANDS


class InputCompleter(Completer):
    def __init__(self, workspace: str) -> None:
        self._paths = PathCompleter(get_paths=lambda: [workspace], expanduser=True)

    def get_completions(
        self, document: Document, complete_event: CompleteEvent
    ) -> Iterator[Completion]:
        typed = document.text_before_cursor
        if re.fullmatch(r"/\w*", typed):
            for usage, purpose in COMMANDS.items():
                if usage.startswith(typed):
                    yield Completion(
                        usage.split()[0], -len(typed), display_meta=purpose
                    )
        elif mention := re.search(r"(?:^|\s)@(\S*)\Z", typed[-500:]):
            for found in self._paths.get_completions(
                Document(mention[1]), complete_event
            ):
                if (
                    not found.display_text.startswith(".")
                    or mention[1].rpartition("/")[2]
                ):
                    ending = "/" * found.display_text.endswith("/")
                    yield Completion(
                        found.text.replace(" ", "\\ ") + ending, display=found.display
                    )
