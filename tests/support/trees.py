"""Generated trees with ignore rules, for which git itself gives the right answer."""

import os
import random
import subprocess

from tests.support.helpers import git, put

FOLDERS = ["d", "e", "d.log", "[id]", "é", "B"]
FILES = [
    "a",
    "b",
    "ab",
    "A",
    "a.log",
    "a b",
    "b ",
    "#a",
    "!a",
    "{a,b}",
    "é.c",
    "Icon\r",
]
FILES += ["[a", "-", "]", "a\\"]
PARTS = [
    *FOLDERS,
    *FILES,
    "*",
    "*",
    "**",
    "**",
    "***",
    "?",
    "??",
    "??.c",
    "*.log",
    "a*",
]
PARTS += [
    "?**",
    "*a*b",
    "[ab]",
    "[!a]",
    "[^a-c]",
    "[]a]",
    "[a-]",
    "[b-a]",
    "[[:upper:]]",
]
PARTS += ["[[:bad:]]", r"\#a", r"\!a", r"b\ ", r"\[id]", "Icon[\r]", "Icon\r\r", r"a\\"]


def pattern(chance):
    body = "/".join(chance.choices(PARTS, k=chance.choice([1, 1, 1, 2, 2, 3])))
    start = chance.choice(["", "", "", "!", "/", "!/"])
    return start + body + chance.choice(["", "", "", "/", "  "])


def rules(chance):
    ending = chance.choice(["\n", "\r\n"])
    text = ending.join(pattern(chance) for _ in range(chance.randint(1, 6)))
    return chance.choice(["", "\ufeff"]) + text + chance.choice(["", ending])


def grow(root, home, seed):
    """Makes a repository in which every file but the ignore files holds "needle"."""
    chance = random.Random(seed)
    folders = [""]
    for _ in range(8):
        folders.append(f"{chance.choice(folders)}{chance.choice(FOLDERS)}/")
    names = [folder + name for folder in folders for name in chance.sample(FILES, 6)]
    put(root, dict.fromkeys(names, "needle\n"))
    git(root, "init", "-q")
    git(root, "--literal-pathspecs", "add", "--", *chance.sample(names, 4))
    for folder in ["", *chance.sample(folders, 3)]:
        put(root, {folder + ".gitignore": rules(chance)})
    put(root, {".git/info/exclude": rules(chance)})
    put(home, {".config/git/ignore": rules(chance)})


def listed_by_git(root):
    command = ["git", "ls-files", "-zco", "--exclude-standard"]
    listing = subprocess.run(command, cwd=root, check=True, capture_output=True).stdout
    return set(os.fsdecode(listing).split("\0")[:-1])
