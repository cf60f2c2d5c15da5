"""What a parsed command means: the hard wall's command rules, and the paths that it names or removes."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterator
from itertools import groupby, islice, pairwise, takewhile

from harness.safety.syntax import UNKNOWN, Command
from harness.util.workspace import SKIPPED, spellings

DISK = re.compile(r"/dev/(sd|hd|vd|xvd|nvme|mmcblk|r?disk|mapper/|md\d|dm-|loop\d)")
REMOVERS = ("rm", "rmdir", "unlink", "shred", "trash")
# For these a bare word is a path even if nothing is there yet.
FILE_PROGRAMS = frozenset(
    (
        *REMOVERS,
        "cat",
        "cd",
        "pushd",
        "ls",
        "cp",
        "mv",
        "ln",
        "mkdir",
        "touch",
        "tee",
        "head",
        "tail",
        "rsync",
    )
)
# For these a bare word is a target or a package, even if a folder has that name.
RUNNERS = frozenset(
    (
        "make",
        "just",
        "npm",
        "pnpm",
        "yarn",
        "pip",
        "pip3",
        "uv",
        "cargo",
        "go",
        "docker",
        "gh",
        "kubectl",
    )
)
NO_PATHS = frozenset(
    (
        "echo",
        "printf",
        "export",
        "local",
        "declare",
        "unset",
        "basename",
        "dirname",
        "tr",
        "which",
    )
)
PATTERN_FIRST = frozenset(
    ("grep", "egrep", "fgrep", "rg", "ag", "sed", "awk", "gawk", "jq")
)
# These git commands take branch names, so a word is a path only if it exists, has a suffix or follows `--`.
TAKE_REFS = frozenset(
    (
        "branch",
        "switch",
        "checkout",
        "tag",
        "push",
        "pull",
        "fetch",
        "merge",
        "rebase",
        "diff",
        "log",
        "reset",
        "cherry-pick",
        "merge-base",
        "rev-parse",
        "rev-list",
    )
)
# Options whose value is text, by program; "" holds those of any program.
TEXT_OPTIONS = {
    "": "--message --exclude --exclude-dir --extend-exclude --include --ignore --title --body --grep --regexp "
    "--format --pretty --output-format --type --mode --name --max-count --after-context --before-context",
    "git": "-m -am -qm -sm -nm -qam -asm -sam -b -B -S -G -e",
    "grep": "-e -A -B -C -m --context",
    "sed": "-e",
    "awk": "-F -v",
    "rg": "-e -g --glob -t -T -A -B -C -m --context",
    "find": "-name -iname -path -ipath -regex",
    "pytest": "-k -m",
    "tree": "-I",
    "python": "-c -m -k",
    "python3": "-c -m -k",
    "node": "-e",
    "perl": "-e -pe -ne",
    "zip": "-x",
    "docker": "-t --tag",
}


def split_flags(args: list[str]) -> tuple[list[str], list[str]]:
    end = args.index("--") if "--" in args else len(args)
    flags = [arg for arg in args[:end] if arg.startswith("-")]
    return flags, [arg for arg in args[:end] if arg not in flags] + args[end + 1 :]


def has_flag(flags: list[str], letters: str, long: str) -> bool:
    """Whether one of `letters`, or `long` or an abbreviation of it, is among the flags."""
    return any(
        long.startswith(flag) if flag.startswith("--") else set(flag) & set(letters)
        for flag in flags
    )


def git_call(command: Command) -> tuple[str, list[str], str]:
    """A git command's subcommand, its arguments and the folder that it works in."""
    args, cwd = command.words[1:] if command.program == "git" else [], command.cwd
    while args and args[0].startswith("-"):
        if args[0] == "-C" and args[1:]:
            cwd = os.path.join(cwd, args[1])
        args = args[
            2
            if args[0] in ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
            else 1 :
        ]
    return (args[0] if args else ""), args[1:], cwd


def rewrites_tree(command: Command) -> bool:
    """Whether this git command may change files anywhere in the work tree."""
    subcommand, args, _ = git_call(command)
    if subcommand in ("checkout", "switch"):
        return not (
            "--" in args
            or args == ["."]
            or (len(args) == 2 and args[0] in ("-b", "-c"))
        )
    if subcommand in ("stash", "reset"):
        return "--hard" in args or (
            subcommand == "stash" and not {"list", "show", "drop", "--"} & set(args)
        )
    return subcommand in ("merge", "rebase", "pull", "cherry-pick", "revert", "am")


def breach(command: Command, piped_to_remover: bool = False) -> str:
    """The command rule of the hard wall that this breaks, with the allowed way, or ""."""
    program, args = command.program, command.words[1:]
    flags, operands = split_flags(args)
    subcommand, git_args, _ = git_call(command)
    if (
        program == "rm"
        and has_flag(flags, "rR", "--recursive")
        and has_flag(flags, "f", "--force")
    ):
        return "`rm` may not be both recursive and forced. Use `rm -r` without -f"
    if program in ("sudo", "sudoedit", "su", "doas", "pkexec"):
        return f"`{program}` is never allowed. Work without more privileges, or ask the user to run it"
    if subcommand == "push":
        flags, operands = split_flags(git_args)
        long = any(flag.startswith(("--force", "--mirror")) for flag in flags)
        if (
            long
            or has_flag(flags, "f", "--force")
            or any(ref.startswith("+") for ref in operands)
        ):
            return "a forced `git push` is never allowed. Pull, then push without force"
    if _removes_git(command, piped_to_remover):
        return "a .git folder may not be removed or moved"
    targets = command.writes + [
        arg[3:] for arg in args if program == "dd" and arg.startswith("of=")
    ]
    targets += operands[-1:] if program in ("cp", "mv") else []
    targets += (
        operands
        if program in ("tee", "shred", "fdisk", "sfdisk", "sgdisk", "parted")
        else []
    )
    if (
        program.startswith(("mkfs", "newfs"))
        or program in ("mke2fs", "mkswap", "mkdosfs", "wipefs", "blkdiscard")
        or (
            program == "diskutil"
            and any(arg.lower().startswith(("erase", "partition")) for arg in args)
        )
        or any(
            DISK.match(os.path.normpath(os.path.join(command.cwd, target)))
            for target in targets
        )
    ):
        return "making a file system or writing to a disk device is never allowed"
    power = {"shutdown", "reboot", "halt", "poweroff"}
    if (
        program in power
        or (program in ("systemctl", "loginctl") and power & set(args))
        or (program in ("init", "telinit") and {"0", "6"} & set(args))
    ):
        return "shutting down or rebooting is never allowed"
    return ""


def _removes_git(command: Command, piped_to_remover: bool) -> bool:
    args = command.words[1:]
    if (
        command.program == "find"
        and args
        and (piped_to_remover or set(args) & {"-delete", "mv", *REMOVERS})
    ):
        named = any(pair == ("-name", ".git") for pair in pairwise(args))
        return (named and not {"-o", "-not", "!"} & set(args)) or os.path.basename(
            args[0].rstrip("/")
        ) == ".git"
    return any(
        path.lower().endswith(("/.git", "/.git/objects", "/.git/refs"))
        for path in removed(command, moves=True)
    )


def _expand(word: str, cwd: str) -> list[str]:
    """The absolute paths that a word stands for: itself, and what it matches if it is a glob."""
    path = os.path.join(cwd, os.path.expanduser(word))
    if not glob.has_magic(word) or UNKNOWN in path:
        return [path]
    return [
        path,
        *(
            os.path.join(cwd, match)
            for match in islice(glob.iglob(word, root_dir=cwd), 2000)
        ),
    ]


def removed(command: Command, moves: bool = False) -> list[str]:
    """What an `rm` deletes, and with `moves` what an `mv` takes away. A link itself goes, not its target."""
    flags, operands = split_flags(command.words[1:])
    if moves and command.program == "mv":
        operands = (
            operands if has_flag(flags, "t", "--target-directory") else operands[:-1]
        )
    elif command.program not in REMOVERS:
        return []
    paths = (
        path
        for operand in operands
        if operand
        for path in _expand(operand, command.cwd)
    )
    return [
        os.path.normpath(
            os.path.join(os.path.realpath(os.path.dirname(p)), os.path.basename(p))
        )
        for p in paths
    ]


def moved(command: Command) -> dict[str, str]:
    """What an `mv` takes, each with its last operand; "" where an option names the target instead."""
    flags, operands = split_flags(command.words[1:])
    if command.program != "mv" or not operands:
        return {}
    target = (
        ""
        if has_flag(flags, "t", "--target-directory")
        else spellings(command.cwd, operands[-1])[0]
    )
    return dict.fromkeys(removed(command, moves=True), target)


def copied(command: Command, workspace: str) -> list[str]:
    """The paths whose content the command may carry into other files. Few that name the whole workspace do."""
    if command.program in (
        *REMOVERS,
        "cd",
        "git",
        "ls",
        "find",
        "du",
        "wc",
        "stat",
        "tree",
        "test",
        "[",
        "mkdir",
    ):
        return []
    packs = command.program in ("tar", "zip", "7z", "cp", "rsync")
    return [path for path in named(command) if packs or path != workspace]


def prunes_objects(command: Command) -> bool:
    """Whether this may drop objects from a repository."""
    name = git_call(command)[0] or command.program.removeprefix("git-")
    return name in (
        "gc",
        "prune",
        "repack",
        "maintenance",
        "filter-repo",
        "filter-branch",
        "bfg",
    )


def deleted(script: list[Command]) -> list[str]:
    """What the commands could delete. Where only the shell will know, the folder that it would lie in."""
    finds = [command for command in script if command.program == "find"]
    paths = []
    for command in script:
        paths += [
            path if UNKNOWN not in path else os.path.dirname(path.partition(UNKNOWN)[0])
            for path in removed(command)
        ]
        fed = command.fed and command.program in REMOVERS
        if fed and not finds:
            paths.append(command.cwd)
        for find in (
            finds
            if fed
            else [command]
            if command in finds and "-delete" in command.words
            else []
        ):
            roots = list(
                takewhile(lambda word: word[:1] not in "-(!", find.words[1:])
            ) or ["."]
            found = [
                os.path.realpath(path)
                for root in roots
                for path in _expand(root, find.cwd)
            ]
            names = _names_sought(find.words)
            paths += (
                [path for root in found for path in _named_below(root, names)]
                if names
                else found
            )
    return paths


def _names_sought(words: list[str]) -> list[str]:
    """Names, one of which all that a `find` acts on must have; none if it may act on anything."""
    if any(one in ("!", "-not") and other == "(" for one, other in pairwise(words)):
        return []
    names = []
    for divides, branch in groupby(words, lambda word: word in ("-o", "-or", ",")):
        tests = list(
            takewhile(
                lambda word: not word.startswith(("-delete", "-exec", "-ok", "-print")),
                branch,
            )
        )
        triples = zip(["", *tests], tests, tests[1:], strict=False)
        own = [
            name
            for before, test, name in triples
            if test in ("-name", "-iname") and before not in ("!", "-not")
        ]
        if not (own or divides):
            return []
        names += own
    return names


def _named_below(root: str, names: list[str]) -> list[str]:
    """What `find ROOT -iname` would find; the root itself if there is too much to look through."""
    found: list[str] = []
    wanted = re.compile("|".join(map(fnmatch.translate, names)), re.IGNORECASE).match
    for number, (folder, folders, files) in enumerate(os.walk(root)):
        if number > 20_000:
            return [root]
        found += (f"{folder}/{each}" for each in filter(wanted, folders + files))
        folders[:] = [name for name in folders if name not in SKIPPED]
    return found


def _path_words(command: Command) -> Iterator[str]:
    program, args = command.program, command.words[1:]
    subcommand, git_args, folder = git_call(command)
    if program in NO_PATHS or command.wrapper or subcommand == "check-ignore":
        return
    if subcommand:
        args = args[: -len(git_args) - 1] + git_args
    text_options = f"{TEXT_OPTIONS['']} {TEXT_OPTIONS.get(program, '')}".split()
    explicit = any(
        re.match(
            "-f" if program == "jq" else r"-[ef]|--(regexp|expression|files?)(=|$)", arg
        )
        for arg in args
    )
    pattern_next = (program in PATTERN_FIRST or subcommand == "grep") and not explicit
    names_only = program in RUNNERS or subcommand in (
        "branch",
        "switch",
        "checkout",
        "tag",
        "push",
        "pull",
        "merge",
    )
    remote = program == "ssh" or (
        program in ("docker", "podman", "kubectl")
        and bool({"exec", "run"} & set(args[:2]))
    )
    options = True  # until `--`
    for before, word in zip(["", *args], args, strict=False):
        if options and (
            before in text_options or word.partition("=")[0] in text_options
        ):
            continue
        if (program, before, word) == (
            "sed",
            "-i",
            "",
        ):  # the empty suffix that macOS wants
            continue
        if options and word == "--":
            # Elsewhere `--` passes options on, as in `npm test -- --ignore x`.
            options = not (subcommand or program in PATTERN_FIRST | FILE_PROGRAMS)
            names_only = names_only and not subcommand
            continue
        if pattern_next and not (options and word.startswith("-")):
            pattern_next = False
            continue
        if not word or re.match(r"(?!file:)\w+://", word):
            continue
        if remote and word.startswith("/") and before not in ("-i", "-v", "--env-file"):
            continue
        ref = (
            options
            and subcommand in TAKE_REFS
            and re.fullmatch(r"(?!.*\.[A-Za-z]\w*$)\w[\w./-]*", word)
        )
        if (
            ref or (program == "yq" and re.match(r"\.\w", word))
        ) and not os.path.lexists(os.path.join(folder, word)):
            continue
        word = re.sub(r"^(-[\w-]+=|-[a-zA-Z](?=/)|[io]f=|(\w+=)?@|file://)", "", word)
        if subcommand in ("show", "cat-file"):
            word = word.rpartition(":")[2]
        bare = re.fullmatch(r"\w[^/.*?]*", word) and program not in FILE_PROGRAMS
        if bare and (
            names_only or not os.path.lexists(os.path.join(command.cwd, word))
        ):
            continue
        if not word.startswith("-") and "\n" not in word:
            yield word


def named(command: Command) -> Iterator[str]:
    """Every spelling of every path that the command names."""
    cwd = git_call(command)[2]
    script = [word for word in command.words[:1] if "/" in word]
    for word in (*script, *_path_words(command), *command.reads, *command.writes):
        if word.rstrip("/").endswith("/.ssh") and command.program in (
            "cp",
            "tar",
            "zip",
            "rsync",
            "scp",
            "grep",
        ):
            word += "/*"
        # A bare `*` names no file in particular, unless it takes them all away.
        if re.fullmatch(r"(\./)?\*+/?", word) and command.program not in (
            *REMOVERS,
            "mv",
        ):
            continue
        for path in _expand(word[:4096], cwd):
            if not os.path.normpath(path).startswith(
                "/dev/"
            ):  # /dev/stdout is a link into /proc
                yield from spellings(cwd, path)
