"""The write tool."""

import os
from functools import partial

from harness.core.errors import ToolError
from harness.tools.base import Action
from harness.tools.files.read import MAX_EDIT_BYTES
from harness.tools.files.revision import (
    TOO_LARGE,
    Draft,
    Original,
    Revising,
    changed_since_read,
    original_of,
    refuse_masks,
)
from harness.tools.files.splice import with_endings
from harness.tools.files.view import Files, Target
from harness.tools.signature import Builtin
from harness.util.diffing import count_lines
from harness.util.text import count, first_few


class Write(Builtin):
    name = "write"
    risk = "write"

    def __init__(self, files: Files) -> None:
        self._files = files

    async def plan(self, path: str, content: str) -> Action:
        """Create a file, or replace one that you have read in full."""
        if path.endswith("/"):
            raise ToolError(
                f"{path} names a folder. Give a file's path; its folders are made "
                "for you.",
                "invalid_args",
            )
        if len(content) > MAX_EDIT_BYTES:
            raise ToolError(f"The result would be {TOO_LARGE}")
        target = self._files.target(path, "write")
        draft = partial(self._draft, target, content)
        return Revising(self._files, target, draft).action()

    def _draft(self, target: Target, content: str) -> Draft:
        exists = os.path.lexists(target.path)
        original = original_of(self._files, target) if exists else Original()
        refuse_masks(self._files.secrets, content, original)
        size = count(count_lines(content), "line")
        if not original.seen:
            return Draft(original, content, f"Created {target.name} ({size}).")
        if original.seen.outdated:
            raise changed_since_read(target)
        if original.seen.unread:
            runs = [f"{first}-{last}" for first, last in original.seen.unread]
            raise ToolError(
                f"You have not read all of {target.name}, and write would replace "
                f"lines {first_few(runs, 5)} unseen. Read them first, or use edit, which "
                "also keeps what read clips or leaves out."
            )
        content = content.removeprefix("\ufeff")
        old = original.content.text
        if "\n" in old or "\r" in old:
            content = with_endings(content, old)
        return Draft(original, content, f"Replaced {target.name} ({size}).")
