"""Command files: Markdown prompts that are run as `/NAME arguments`."""

import os
import re
import shlex
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from harness.extend.documents import (
    Hides,
    LeftOut,
    Project,
    project_root,
    read_document,
)
from harness.util.text import brief, visible

PROJECT_FOLDERS = (".agents/commands", ".claude/commands")
MAX_COMMANDS = 500

_NAME = re.compile(r"\w[\w.:-]*")
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+)[ \t]*:(.*(?:\n[ \t].*)*)", re.MULTILINE)
_SHELL = re.compile(
    r"^```![ \t]*\n(?P<block>(?s:.*?))\n```[ \t]*$|(?<![\w`!\\])!`(?P<line>[^`\n]+)`",
    re.MULTILINE,
)
_PLACEHOLDER = re.compile(
    r"(?<!\\)\$(?:ARGUMENTS\[(?P<index>[0-9]{1,3})\]|ARGUMENTS\b|\{ARGUMENTS\}"
    r"|(?P<position>[0-9])(?!\w|[.,][0-9]))"
)
_QUOTING = re.compile(r"""\\.|\$\(|["'()]""", re.DOTALL)


@dataclass(frozen=True)
class CommandFile:
    name: str  # in lower case, without the slash
    description: str
    argument_hint: str
    body: str
    path: Path


def find_commands(
    workspace: Path, state: Path, hides: Hides
) -> tuple[list[CommandFile], list[str]]:
    """The commands by name, and a notice for each file that was left out.

    The user's own come first, so that a clone cannot change what a familiar name does.
    """
    project = Project(project_root(workspace), hides)
    sources: dict[Path, Callable[[Path], str]] = {state / "commands": read_document}
    sources |= {workspace / folder: project.read for folder in PROJECT_FOLDERS}
    commands: dict[str, CommandFile] = {}
    notices = []
    for folder, read in sources.items():
        paths = list(islice(_markdown_in(folder), MAX_COMMANDS + 1))
        if len(paths) > MAX_COMMANDS:
            notices.append(
                f"{folder} has over {MAX_COMMANDS} commands. The rest were left out."
            )
        for path in paths[:MAX_COMMANDS]:
            try:
                command = _parse(_name(path, folder), path, read(path))
            except LeftOut as why:
                notices.append(f"The command file {path} {why} and was left out.")
            else:
                commands.setdefault(command.name, command)
    return [commands[name] for name in sorted(commands)], notices


def _markdown_in(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(".md") and not name.startswith("."):
                yield Path(parent, name)


def _name(path: Path, folder: Path) -> str:
    parts = path.relative_to(folder).with_suffix("").parts
    name = ":".join(parts).lower().replace(" ", "-")
    if not _NAME.fullmatch(name):
        raise LeftOut("needs a name of letters, digits, dots and dashes")
    return name


def _parse(name: str, path: Path, text: str) -> CommandFile:
    """People write hints such as `[file] [line]`, which a YAML parser would refuse."""
    fields = {}
    if front := _FRONT_MATTER.match(text):
        fields = {key.lower(): _value(raw) for key, raw in _FIELD.findall(front[1])}
        text = text[front.end() :].strip()
    if not text:
        raise LeftOut("holds no prompt")
    description = fields.get("description") or text.partition("\n")[0].lstrip("# ")
    hint = fields.get("argument-hint", "")
    return CommandFile(
        name, visible(brief(description, 200)), visible(brief(hint, 80)), text, path
    )


def _value(raw: str) -> str:
    value = re.sub(r"^[>|][+-]?[ \t]*\n", "", raw.strip()).strip()
    if re.fullmatch(r'"(?:[^"\\]|\\.)*"', value):
        return re.sub(r'\\(["\\])', r"\1", value[1:-1])
    if re.fullmatch(r"'(?:[^']|'')*'", value):
        return value[1:-1].replace("''", "'")
    return value


async def expand(
    command: CommandFile, arguments: str, run: Callable[[str], Awaitable[str]]
) -> str:
    """The prompt, with its arguments filled in and each inline command replaced by its output.

    Only the file's own text is searched, so an argument or an output never starts a command.
    """
    body = command.body
    given = _Arguments(arguments.strip(), body)
    pieces = []
    position = 0
    for shell in _SHELL.finditer(body):
        pieces.append(given.in_prose(body[position : shell.start()]))
        output = await run(given.in_shell(shell["line"] or shell["block"]))
        pieces.append(output.rstrip("\n"))
        position = shell.end()
    pieces.append(given.in_prose(body[position:]))
    if given.text and not given.used:
        pieces.append(f"\n\nARGUMENTS: {given.text}")
    return "".join(pieces)


class _Arguments:
    """What was typed after the name, for the placeholders of one file."""

    def __init__(self, text: str, body: str) -> None:
        self.text = text
        self.used = False
        self._words = _split(text)
        # Claude Code counts from $0 today. It used to count from $1, as Codex did.
        prose = _SHELL.sub("", body)
        unquoted = [re.sub(r"'[^']*'", "", shell[0]) for shell in _SHELL.finditer(body)]
        placeholders = _PLACEHOLDER.finditer("\n".join([prose, *unquoted]))
        self._first = 0 if any(found[0] == "$0" for found in placeholders) else 1

    def in_prose(self, prose: str) -> str:
        def fill(found: re.Match[str]) -> str:
            words = self._chosen(found)
            if found["position"] and not words:
                return found[0]  # perhaps a price
            return self._as_text(found, words)

        return _PLACEHOLDER.sub(fill, prose)

    def in_shell(self, command: str) -> str:
        """Quotes each value for the place where it stands, so that it stays text."""

        def fill(found: re.Match[str]) -> str:
            quote = _open_quote(command[: found.start()])
            if found["position"] and quote == "'":
                return found[0]  # as in awk '{print $1}'
            words = self._chosen(found)
            if not quote:
                return shlex.join(words)
            return quote + shlex.quote(self._as_text(found, words)) + quote

        return _PLACEHOLDER.sub(fill, command)

    def _chosen(self, found: re.Match[str]) -> list[str]:
        words = self._words
        if found["index"]:
            words = words[int(found["index"]) :][:1]
        elif found["position"]:
            words = words[int(found["position"]) - self._first :][:1]
        self.used |= bool(words)
        return words

    def _as_text(self, found: re.Match[str], words: list[str]) -> str:
        return "".join(words) if found["index"] or found["position"] else self.text


def _split(text: str) -> list[str]:
    with suppress(ValueError):  # an apostrophe is not an open quote
        return shlex.split(text)
    return text.split()


def _open_quote(command: str) -> str:
    """The quote that is open at the end of `command`, or "". A `$(` starts afresh."""
    opened = [""]
    for token in _QUOTING.findall(command):
        inside = opened[-1]
        if inside == "'":
            if token.endswith("'"):
                opened.pop()
        elif (inside, token) in (('"', '"'), ("(", ")")):
            opened.pop()
        elif token == "$(" or (inside != '"' and token in ("'", '"', "(")):
            opened.append(token[-1])
    return opened[-1].strip("(")
