"""Whether a file still parses, for the formats that the standard library can check."""

import json
import os
import tomllib
import warnings
from collections.abc import Callable

from harness.tools.files import notebook

# A syntax tree takes up to a hundred times the memory of its source.
MAX_CHARACTERS = 1 << 20


def _python(source: str) -> None:
    with warnings.catch_warnings(action="ignore"):
        compile(source, "file", "exec", dont_inherit=True)


_PARSERS: dict[str, Callable[[str], object]] = {
    ".py": _python,
    ".pyi": _python,
    ".json": json.loads,
    ".toml": tomllib.loads,
    notebook.SUFFIX: notebook.check,
}


def syntax_error(name: str, source: str) -> str:
    suffix = os.path.splitext(name)[1].lower()
    if suffix not in _PARSERS:
        return ""
    # A large notebook is mostly images, which cost little to parse.
    if len(source) > MAX_CHARACTERS and suffix != notebook.SUFFIX:
        return ""
    try:
        _PARSERS[suffix](source)
    except SyntaxError as error:
        return f"{error.msg} (line {error.lineno})"
    except ValueError as error:
        return str(error)
    except (RecursionError, MemoryError):
        return "it is nested too deeply"
    return ""
