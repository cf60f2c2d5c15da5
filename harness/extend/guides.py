"""Guides: the AGENTS.md or CLAUDE.md of the user, the project and its subfolders."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.extend.documents import (
    MAX_BYTES,
    Hides,
    LeftOut,
    Project,
    project_root,
    read_document,
    resolved,
)
from harness.util.workspace import SKIPPED, is_venv

NAMES = ("agents.md", "claude.md")
MAX_IMPORT_DEPTH = 5
MAX_IMPORTS = 50

_FENCED = re.compile(r"(?ms)^[ \t]*(`{3,}+(?=[^`\n]*$)|~{3,}+).*?(?:^[ \t]*\1|\Z)")
_CODE_OR_COMMENT = re.compile(r"(?<!`)(`++)[^\n]*?\1|<!--(?s:.*?)(?:-->|\Z)")
_IMPORT = re.compile(r"(?<![^\s(*_])@((?:\\ |[^\s\0#])+)")

Read = Callable[[Path], str]


class Guides:
    def __init__(self, workspace: Path, state: Path, hides: Hides) -> None:
        self._workspace = workspace
        self._state = state
        self._hides = hides
        self._project = Project(project_root(workspace), hides)
        self._in_opening: set[Path] = set()

    def opening(self) -> tuple[str, list[str]]:
        """The guides for the system prompt, and a notice for each file that was left out."""
        reading = _Reading(self._workspace, self._read_users)
        if own := _guide_in(self._state):
            # It may be a link to the guide of another agent, in a folder that the wall hides.
            reading.add(own, f"The user's instructions, from {own}", read_document)
        reading.read_import = self._project.read
        for folder in _down_to(self._workspace, self._project.root):
            if guide := _guide_in(folder):
                title = f"The project's instructions, from {reading.name(guide)}"
                reading.add(guide, title, self._project.read)
        self._in_opening = reading.included
        return "\n\n".join(reading.parts), reading.notices

    def for_paths(self, paths: Iterable[str], given: Collection[str]) -> dict[str, str]:
        """By their own paths, the guides of the subfolders that hold `paths`, outermost first."""
        folders = [folder for path in paths for folder in self._subfolders(path)]
        included = set(self._in_opening)
        found = {}
        for folder in dict.fromkeys(folders):
            guide = _guide_in(folder)
            if guide is None or str(guide) in given:
                continue
            reading = _Reading(self._workspace, self._project.read, included)
            title = f"Instructions for work in {reading.name(folder)}/, from {guide.name} there"
            reading.add(guide, title, self._project.read)
            if text := "\n\n".join(reading.parts + reading.notices):
                found[str(guide)] = text
        return found

    def _subfolders(self, path: str) -> Iterator[Path]:
        """It stops at installed packages, whose guides are not the project's word."""
        target = resolved(self._workspace / path)
        for folder in _down_to(target, self._workspace)[1:]:
            if folder.name in SKIPPED or is_venv(str(folder)):
                return
            yield folder

    def _read_users(self, path: Path) -> str:
        """The wall hides the state folder for its keys and journals, not for its Markdown."""
        target = resolved(path)
        is_note = target.is_relative_to(self._state) and _is_markdown(target)
        if not is_note and self._hides(str(target)):
            raise LeftOut("is a protected path")
        return read_document(target)


@dataclass
class _Reading:
    """Gathers guides and what they import, each file once."""

    workspace: Path
    read_import: Read
    included: set[Path] = field(default_factory=set)
    parts: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def name(self, path: Path) -> str:
        return os.path.relpath(path, self.workspace)

    def add(self, guide: Path, title: str, read: Read) -> None:
        if resolved(guide) in self.included:
            return
        try:
            text = read(guide)
        except LeftOut as why:
            self.notices.append(f"{guide} {why} and was left out of the prompt.")
            return
        self._include(guide, title, text)
        self._add_imports(guide, text)

    def _include(self, path: Path, title: str, text: str) -> None:
        self.included.add(resolved(path))
        if text:
            self.parts.append(f"{title}:\n{text}")

    def _add_imports(self, guide: Path, text: str) -> None:
        """The nearest imports go first, so that a limit costs the most distant ones."""
        queue = [(path, 1) for path in _imports(guide, text)]
        tried: set[Path] = set()
        room = MAX_BYTES
        for path, depth in queue:
            if resolved(path) in self.included or path in tried:
                continue
            if len(tried) == MAX_IMPORTS:
                self.notices.append(
                    f"{guide} imports over {MAX_IMPORTS} files. The rest were left out of the prompt."
                )
                return
            tried.add(path)
            try:
                imported = self._import(path, depth, room)
            except LeftOut as why:
                self.notices.append(
                    f"{path}, which {guide} imports, {why} and was left out of the prompt."
                )
                continue
            room -= len(imported.encode())
            self._include(path, f"Imported from {self.name(path)}", imported)
            queue += [(inner, depth + 1) for inner in _imports(path, imported)]

    def _import(self, path: Path, depth: int, room: int) -> str:
        if depth > MAX_IMPORT_DEPTH:
            raise LeftOut(f"is more than {MAX_IMPORT_DEPTH} imports deep")
        text = self.read_import(path)
        if len(text.encode()) > room:
            raise LeftOut(f"would take the imports over {MAX_BYTES >> 10} KB")
        return text


def _imports(source: Path, text: str) -> Iterator[Path]:
    """`@name` is also how people and packages are named, so it must be a file or end in .md."""
    prose = _CODE_OR_COMMENT.sub(" ", _FENCED.sub(" ", text))
    folder = resolved(source).parent
    for mention in _IMPORT.findall(prose):
        name = mention.replace("\\ ", " ").rstrip(".,;:!?)*_")
        path = Path(os.path.normpath(folder / os.path.expanduser(name)))
        if os.path.isfile(path) or _is_markdown(path):
            yield path


def _is_markdown(path: Path) -> bool:
    return path.suffix.lower() == ".md"


def _down_to(path: Path, top: Path) -> list[Path]:
    """`top`, and each step from there to `path`. It is empty if `path` lies elsewhere."""
    steps = [*reversed(path.parents), path]
    return [step for step in steps if step.is_relative_to(top)]


def _guide_in(folder: Path) -> Path | None:
    try:
        names = sorted(name for name in os.listdir(folder) if name.lower() in NAMES)
    except OSError:
        return None
    names.sort(key=str.lower)
    return next(
        (folder / name for name in names if os.path.isfile(folder / name)), None
    )
