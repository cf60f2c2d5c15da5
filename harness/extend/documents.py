"""Reading the Markdown files that go into a prompt: guides, their imports and commands."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import HarnessError
from harness.util.encoding import decode
from harness.util.text import well_formed
from harness.util.workspace import repository_root

MAX_BYTES = 64 << 10

Hides = Callable[[str], bool]


class LeftOut(HarnessError):
    """A file cannot be used. The message is what follows its name in a sentence."""


def read_document(path: Path) -> str:
    """The file's text with plain line endings, in whatever encoding it was saved."""
    if not os.path.isfile(path):
        raise LeftOut("is not a file")
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError:
        raise LeftOut("is not readable text") from None
    if len(data) > MAX_BYTES:
        raise LeftOut(f"is over {MAX_BYTES >> 10} KB")
    decoded = decode(data)
    if decoded is None:
        raise LeftOut("is not readable text")
    return well_formed(decoded.text).replace("\r\n", "\n").replace("\r", "\n").strip()


def resolved(path: Path) -> Path:
    """Unlike `Path.resolve`, this does not raise for a loop of links."""
    return Path(os.path.realpath(path))


def project_root(workspace: Path) -> Path:
    return repository_root(workspace) or workspace


@dataclass(frozen=True)
class Project:
    """Reads a project's documents, so that a clone cannot pull in the user's private files."""

    root: Path
    hides: Hides

    def read(self, path: Path) -> str:
        target = resolved(path)
        if not target.is_relative_to(self.root):
            raise LeftOut("leads out of the repository")
        in_git = ".git" in str(target.relative_to(self.root)).lower().split("/")
        if in_git or self.hides(str(target)):
            raise LeftOut("is a protected path")
        return read_document(target)
