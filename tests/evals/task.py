"""A task, and its acceptance code, which stays out of the agent's reach and runs after the turn."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

TESTS = "python3 -B -m unittest"
PRELUDE = """\
import json, os, subprocess, sys, unittest
from pathlib import Path

answer = sys.argv[1]
raises = unittest.TestCase().assertRaises

def text(path):
    return Path(path).read_text()

def python(*arguments):
    return subprocess.run([sys.executable, "-B", *arguments], capture_output=True, text=True)
"""


@dataclass(frozen=True)
class Task:
    name: str
    prompt: str
    files: dict[str, str]
    accept: (
        str  # Python, run in the workspace after PRELUDE; `answer` is the final reply
    )
    solution: list  # a script that solves it
    check: str | None = None  # what the agent is given as --check
    max_steps: int = 10

    def passes(self, workspace: Path, answer: str) -> bool:
        command = [sys.executable, "-Bc", PRELUDE + self.accept, answer]
        try:
            ended = subprocess.run(
                command, cwd=workspace, capture_output=True, timeout=120
            )
        except subprocess.TimeoutExpired:
            return False
        return ended.returncode == 0


def unit_test(imports: str, *assertions: str) -> str:
    body = "".join(f"        self.assertEqual({each})\n" for each in assertions)
    header = "class Test(unittest.TestCase):\n    def test_it(self):\n"
    return f"import unittest\n\n{imports}\n\n\n{header}{body}"
