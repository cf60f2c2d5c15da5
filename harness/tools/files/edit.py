"""The edit tool."""

import os
from functools import partial
from typing import Annotated

from harness.core.errors import ToolError
from harness.tools.base import Action
from harness.tools.files import splice
from harness.tools.files.revision import (
    Draft,
    Revising,
    changed_since_read,
    original_of,
    refuse_masks,
)
from harness.tools.files.view import Files, Target
from harness.tools.signature import Builtin
from harness.util.text import count


class Edit(Builtin):
    name = "edit"
    risk = "write"

    def __init__(self, files: Files) -> None:
        self._files = files

    async def plan(
        self,
        path: str,
        old_string: Annotated[str, "Exact text from the file, without line numbers"],
        new_string: str,
        replace_all: bool = False,
    ) -> Action:
        """Replace text in a file that you have read. old_string must occur once, unless
        replace_all."""
        target = self._files.target(path, "write")
        draft = partial(self._draft, target, old_string, new_string, replace_all)
        return Revising(self._files, target, draft).action()

    def _draft(self, target: Target, old: str, new: str, everywhere: bool) -> Draft:
        if not old and not os.path.lexists(target.path):
            raise ToolError(
                f"{target.name} does not exist. Use write to create a file."
            )
        original = original_of(self._files, target)
        mask = self._files.masker(target)
        refuse_masks(self._files.secrets, old + new, original)
        before = original.content.text
        text, times = splice.replace(before, old, new, everywhere, mask)
        if times > 1 and original.seen and original.seen.outdated:
            raise changed_since_read(target)
        headline = f"Edited {target.name} ({count(times, 'replacement')})."
        return Draft(original, text, headline)
