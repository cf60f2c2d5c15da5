"""Globs as models write them."""

import re
from collections.abc import Callable

from harness.core.errors import ToolError
from harness.tools.files.view import as_typed

_BRACKETS = re.compile(r"(?<!\\)\[+[^/\[\]]*\]+")
_ESCAPED_BRACKETS = str.maketrans({"[": r"\[", "]": r"\]"})


def matcher(pattern: str) -> Callable[[str], bool]:
    """A test for paths. Brackets also stand for themselves, as in `app/[id]/page.tsx`."""
    from wcmatch import glob

    pattern = as_typed(pattern).removeprefix("./")
    literal = _BRACKETS.sub(
        lambda found: found[0].translate(_ESCAPED_BRACKETS), pattern
    )
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE
    try:
        expressions, _ = glob.translate([pattern, literal], flags=flags)
        expression = re.compile("|".join(expressions) or "(?!)")
    except Exception as error:  # wcmatch has no public base class for its limits
        raise ToolError(
            f"The glob cannot be used ({error}). Simplify it.", "invalid_args"
        ) from None
    return lambda path: bool(expression.match(as_typed(path)))
