"""Reads a shell command into the simple commands that it would run, without running anything."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import islice, pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

UNKNOWN = "\ufffc"  # stands in a word for what only the running shell can know
SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh", "ash", "fish"})
# Programs that run their arguments: the options that take a value, and the operands before the command.
WRAPPERS = {
    "env": ("-u -C --unset --chdir", 0),
    "xargs": ("-a -d -E -I -L -n -P -s --max-args --max-procs --delimiter", 0),
    "timeout": ("-s -k --signal --kill-after", 1),
    "nice": ("-n --adjustment", 0),
    "ionice": ("-c -n", 0),
    "stdbuf": ("-i -o -e", 0),
    "time": ("-f -o", 0),
    "exec": ("-a", 0),
    "flock": ("-w -E --timeout", 1),
    "watch": ("-n --interval", 0),
    "parallel": ("-j -n --jobs", 0),
    "taskset": ("", 1),
    "chrt": ("", 1),
    "strace": ("-e -o -s", 0),
    "uv run": ("--with --python -p --project --group --extra --directory", 0),
    "conda run": ("-n -p --name --prefix", 0),
    "direnv exec": ("", 1),
    **dict.fromkeys(
        ("poetry run", "pipenv run", "pdm run", "bundle exec", "npm exec", "pnpm exec"),
        ("", 0),
    ),
    **dict.fromkeys(
        (
            "nohup",
            "setsid",
            "command",
            "builtin",
            "busybox",
            "coproc",
            "caffeinate",
            "npx",
        ),
        ("", 0),
    ),
}
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_STATEMENTS = ("command_substitution", "process_substitution")


@dataclass
class Command:
    words: list[str]
    cwd: str
    settings: list[str] = field(default_factory=list)  # its NAME=value prefixes
    reads: list[str] = field(default_factory=list)  # redirects
    writes: list[str] = field(default_factory=list)
    stdin: list[str] = field(default_factory=list)  # heredocs and here-strings
    wrapper: bool = False  # it only runs other commands, which are listed too
    guessed: bool = False  # it may be only arguments
    fed: bool = False  # xargs or find adds operands

    @property
    def program(self) -> str:
        return os.path.basename(self.words[0]).lower() if self.words else ""


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _source(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


class Script:
    """`commands` lists what `source` would run; `understood` is False if part of it could not be read."""

    def __init__(self, source: str, cwd: str, home: str) -> None:
        self.source, self.home = source, home
        self.commands: list[Command] = []
        self.understood = True
        self._cwd = cwd
        self._previous = cwd  # for `cd -`
        self._pushed: list[str] = []  # for `popd`
        self._variables = {"HOME": [home], "TMPDIR": ["/tmp"]}
        try:
            self._read(source)
        except RecursionError:
            self.understood = False

    def _read(self, source: str) -> None:
        from tree_sitter import Parser

        # The grammar splits a word at a line continuation, where bash joins it.
        source = re.sub(r"(?m)^([^#\n]*[\w-])\\\n(?=[\w-])", r"\1", source)
        source = re.sub(
            r"(?m)(^|[;&|(] *)time +(?=\{ )", r"\1", source
        )  # it does not know `time` before a block
        root = Parser(_bash()).parse(source.encode(errors="replace")).root_node
        self.understood &= not root.has_error
        self._visit(root, [])

    def _visit(self, node: "Node", redirects: list["Node"]) -> None:
        kind, children = node.type, node.named_children
        if kind == "redirected_statement":
            body = node.child_by_field_name("body")
            redirects = redirects + [child for child in children if child != body]
            if body:
                self._visit(body, redirects)
            else:
                self._simple([], redirects)
        elif kind == "command":
            self._simple(children, redirects)
        elif kind in ("declaration_command", "unset_command", "test_command"):
            words = [word for child in children for word in self._words(child)]
            self.commands.append(
                Command([_source(node.children[0]), *words], self._cwd)
            )
        elif kind == "variable_assignment":
            self.commands.append(Command([], self._cwd, self._words(node)[:1]))
        elif kind == "file_redirect":  # $(<file)
            self._simple([], [node])
        elif (
            kind == "list"
        ):  # the grammar hangs a redirect on the list, but it belongs to the last command
            for child in children:
                self._visit(child, redirects if child == children[-1] else [])
        else:
            if redirects and kind != "pipeline":
                self._simple([], redirects)
            if kind == "for_statement":
                values = [
                    word
                    for value in node.children_by_field_name("value")
                    for word in self._words(value)
                ]
                self._variables[_source(children[0])] = values or [UNKNOWN]
            cwd = self._cwd
            for child in children:
                self._visit(
                    child,
                    redirects if kind == "pipeline" and child == children[-1] else [],
                )
                self._cwd = cwd if kind == "pipeline" else self._cwd
            if kind in ("subshell", *_STATEMENTS):
                self._cwd = cwd

    def _simple(self, parts: list["Node"], redirects: list["Node"]) -> None:
        command, later = Command([], self._cwd), []
        queue = parts + redirects
        for part in queue:
            if part.type == "variable_assignment":
                command.settings += self._words(part)[:1]
            elif part.type == "file_redirect":
                targets = [
                    self._words(target)
                    for target in part.children_by_field_name("destination")
                ]
                operator = next(
                    (_source(child) for child in part.children if not child.is_named),
                    "",
                )
                if targets and not (
                    operator.endswith("&")
                    and re.fullmatch(r"\d+|-", "".join(targets[0]))
                ):
                    (command.writes if ">" in operator else command.reads).extend(
                        targets[0]
                    )
                command.words += [word for extra in targets[1:] for word in extra]
            elif part.type == "herestring_redirect":
                command.stdin += self._words(part.named_children[-1])
            elif part.type == "heredoc_redirect":
                arguments = part.children_by_field_name("argument")
                for child in part.named_children:
                    if child.type == "file_redirect" or child in arguments:
                        queue.append(child)
                    else:
                        later.append(child)
                    if child.type == "heredoc_body":
                        command.stdin.append(_source(child))
                        if not re.search(
                            r"""['"\\]""", _source(part).partition("\n")[0]
                        ):
                            for quoted in re.findall(
                                r"(?<!\\)`([^`]*)`", _source(child)
                            ):
                                self._read(quoted)
            elif part.type == "subshell":
                later.append(part)
            else:
                command.words += self._words(part)
        self._add(command)
        for child in later:
            self._visit(child, [])

    def _add(self, command: Command) -> None:
        earlier = self.commands[-1] if self.commands else None
        self.commands.append(command)
        program, args = command.program, command.words[1:]
        if args and f"{program} {args[0]}" in WRAPPERS:
            program, args = f"{program} {args[0]}", args[1:]
        if program in ("cd", "pushd", "popd"):
            self._move(
                program, [arg for arg in args if not re.fullmatch(r"-[-A-Z]", arg)]
            )
        elif (
            program == UNKNOWN and args
        ):  # as in `$SUDO rm x`, where it may stand for nothing
            self._add(Command(args, command.cwd, stdin=command.stdin, guessed=True))
        elif program == "git" and "foreach" in args:
            self._read(
                " ".join(
                    arg
                    for arg in args[args.index("foreach") + 1 :]
                    if arg != "--recursive"
                )
            )
        elif program == "git" and "rebase" in args:
            for option, value in pairwise(
                word for arg in args for word in re.split(r"(?<=^--exec)=", arg)
            ):
                if option in ("-x", "--exec"):
                    self._read(value)
        elif program in ("eval", "trap"):
            self._nested(command, " ".join(args if program == "eval" else args[:1]))
        elif program in SHELLS:
            operands = [
                a
                for before, a in zip(["", *args], args, strict=False)
                if a[:1] not in "-+" and not re.fullmatch(r"[-+]\w*[oO]", before)
            ]
            if operands and any(re.fullmatch(r"-\w*c\w*", arg) for arg in args):
                self._nested(command, operands[0])
            elif command.stdin and (not operands or "-s" in args):
                self._nested(command, "\n".join(command.stdin))
            elif earlier and (not operands or "-s" in args):  # its script is piped in
                echoed = (
                    earlier.words[1:]
                    if earlier.program in ("echo", "printf")
                    else earlier.stdin
                )
                self._read(
                    " ".join(word for word in echoed if word not in ("-e", "-n"))
                )
        elif program in ("find", "fd", "fdfind"):
            runs = (
                "-exec",
                "-execdir",
                "-ok",
                "-okdir",
                "-x",
                "-X",
                "--exec",
                "--exec-batch",
            )
            starts = [
                i
                for i, arg in enumerate(args)
                if arg in (runs[:4] if program == "find" else runs[4:])
            ]
            for start in starts:
                end = next(
                    (i for i in range(start, len(args)) if args[i] in (";", "+")),
                    len(args),
                )
                self._add(Command(args[start + 1 : end], command.cwd, fed=True))
        elif program in WRAPPERS and not (
            program == "command" and {"-v", "-V"} & set(args[:1])
        ):
            self._unwrap(command, program, args)

    def _move(self, program: str, args: list[str]) -> None:
        here = self._cwd
        if program == "popd":
            target = self._pushed.pop() if self._pushed else here
        elif args == ["-"]:
            target = self._previous
        else:
            target = (args or self._variables["HOME"])[0]
        self._pushed += [here] * (program == "pushd")
        self._previous = here
        self._cwd = os.path.normpath(os.path.join(here, target))

    def _unwrap(self, command: Command, program: str, args: list[str]) -> None:
        valued, operands = WRAPPERS[program]
        inner = Command(
            [],
            command.cwd,
            list(command.settings),
            stdin=command.stdin,
            fed=command.fed or program in ("xargs", "parallel"),
        )
        while args and (
            args[0].startswith("-") or ASSIGNMENT.match(args[0]) or operands
        ):
            word, *args = args
            if args and (program, word) in (
                ("env", "-S"),
                ("flock", "-c"),
                ("npx", "-c"),
            ):
                return self._nested(command, " ".join(args))
            if word in valued.split():
                if args and word in ("-C", "--chdir", "--directory"):
                    inner.cwd = os.path.join(inner.cwd, args[0])
                args = args[1:]
            elif ASSIGNMENT.match(word):
                inner.settings.append(word)
            elif not word.startswith("-"):
                operands -= 1
        if args and program in ("watch", "parallel"):
            self._nested(command, " ".join(args))
        elif args:
            command.wrapper, inner.words = " " not in program and program != "npx", args
            self._add(inner)
        return None

    def _nested(self, command: Command, source: str) -> None:
        command.wrapper = True
        self._read(source)
        if command.program != "eval":
            self._cwd = command.cwd

    def _words(self, node: "Node") -> list[str]:
        """The words that one argument can become, after quotes, known variables and braces."""
        if node.type == "variable_assignment":
            name, value = _source(node.children[0]), node.child_by_field_name("value")
            self._variables[name] = self._words(value) if value else [""]
            return [f"{name}={word}" for word in self._variables[name]]
        if node.type.endswith("_expression") and node.type != "brace_expression":
            return [
                word for child in node.named_children for word in self._words(child)
            ]
        words = [""]
        for options in self._pieces(node):
            words = [word + option for word in words for option in options][:64]
        if node.type in ("simple_expansion", "expansion") or (
            node.type == "command_name" and _source(node)[:1] == "$"
        ):
            return [piece for word in words for piece in word.split()] or [UNKNOWN]
        if any(
            child.type == "word" and _source(child) == "{"
            for child in node.named_children
        ):
            words = list(
                islice((each for word in words for each in _braces(word)), 256)
            )
        if _source(node) == "~" or _source(node).startswith("~/"):
            words = [self._variables["HOME"][0] + word[1:] for word in words]
        return words

    def _pieces(self, node: "Node") -> Iterator[list[str]]:
        kind, source = node.type, _source(node)
        if kind in ("concatenation", "command_name", "string", "translated_string"):
            for child in node.named_children:
                yield from self._pieces(child)
                if (
                    kind == "string"
                    and (after := child.next_named_sibling)
                    and after.start_byte > child.end_byte
                ):
                    yield [
                        (node.text or b"")[
                            child.end_byte - node.start_byte : after.start_byte
                            - node.start_byte
                        ].decode(errors="replace")
                    ]
        elif kind == "string_content":
            yield [re.sub(r'\\(["$`\\])', r"\1", source)]
        elif kind == "raw_string":
            yield [source[1:-1]]
        elif kind == "ansi_c_string":
            yield [
                re.sub(
                    r"\\(x\w\w|[0-7]{3}|[nt'\\])",
                    lambda m: m[0].encode().decode("unicode_escape", "replace"),
                    source[2:-1],
                )
            ]
        elif variable := re.fullmatch(r"\$(\w+)|\$\{(\w+)\}", source):
            name = variable[1] or variable[2]
            yield [self._cwd] if name == "PWD" else self._variables.get(name, [UNKNOWN])
        elif default := re.fullmatch(r"\$\{(\w+):?[-=]([\w./~-]*)\}", source):
            yield self._variables.get(default[1], [default[2] or UNKNOWN])
        elif node.named_child_count and kind != "brace_expression":
            self._visit(node, [])
            found = re.fullmatch(
                r"(?:\$\(|`)(?:pwd|(?:which|command -v) (\w+))[)`]", source
            )
            scratch = re.fullmatch(r"(?:\$\(|`)mktemp(?: -d)?[)`]", source)
            yield [
                (found[1] or self._cwd)
                if found
                else f"/tmp/{UNKNOWN}"
                if scratch
                else UNKNOWN
            ]
        else:
            yield [re.sub(r"\\(.)", r"\1", source)]


def _braces(word: str) -> Iterator[str]:
    found = re.search(r"\{([^{}]*,[^{}]*)\}", word)
    if not found:
        yield word
        return
    for choice in found[1].split(","):
        yield from _braces(word[: found.start()] + choice + word[found.end() :])
