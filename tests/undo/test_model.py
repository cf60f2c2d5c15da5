"""Random histories against one oracle: no bytes that a call found are ever unrecoverable.

MINI_HARNESS_TEST_HISTORIES=200 runs more of them.
"""

import os
import random
import shutil
import subprocess
from contextlib import suppress

import pytest

from harness import Agent, ScriptedClient, UndoError
from tests.support.crashing import kill_tree, start
from tests.support.helpers import bash, commit_all, picture, put, read, write
from tests.support.server import history_problem

HISTORIES = int(os.environ.get("MINI_HARNESS_TEST_HISTORIES", 4))
STEPS = 14
TINY_MB = 0.15
FILES = ["a", "b", "d/a", "d/b", "data/set", "data/more"]
FOLDERS = ["d", "data", "e"]
SHELL = [
    "echo {text} > {file}",
    "echo {text} >> {file}",
    "head -c 70000 /dev/urandom > {file}",
    "rm {file}",
    "mv {file} {other}",
    "ln -sf {text} {file}",
    "ln -f {file} {other}",
    "chmod 755 {file}",
    "rm -r {folder}",
    "mv {folder} e",
    "mkdir -p {folder}",
    "tar cf b {folder}; rm -r {folder}",
    "python3 -c \"import shutil; shutil.rmtree('{folder}')\"",
    "find . -name .git -prune -o -type f -exec rm {{}} +",
    "echo {folder}/ >> .gitignore",
    "rm .gitignore",
]
GIT = [
    "git add -A; git commit -qm {text}",
    "git add -f {file}",
    "git mv {file} {other}",
    "git reset -q --hard HEAD~1",
    "git clean -qfdx",
    "git stash -qu",
    "git stash pop",
    "git stash drop",
    "git checkout -qb {text}",
    "git checkout -q main",
    "git merge -q --no-edit @{{-1}}",
    "git tag {text}",
    "git reflog expire --expire=now --all; git gc -q --prune=now",
    "find . -type f -delete",
]
VIEW = (
    "git for-each-ref; git symbolic-ref HEAD; git ls-files --stage; git stash list;"
    "git rev-parse -q --verify MERGE_HEAD; git log --all --stat"
)


class History:
    def __init__(self, seed, root, sandbox, marker):
        self.rng = random.Random(seed)
        self.root = root
        self.marker = marker
        self.tiny = seed % 3 == 2 and sandbox != "off"
        self.commands = SHELL + GIT if seed % 2 else SHELL
        self.options = {"sandbox": sandbox}
        if self.tiny:
            self.options["undo_limit_mb"] = TINY_MB
        put(root, {name: self.text() for name in FILES} | {".gitignore": "data/\n"})
        put(root, {"data/more": self.rng.randbytes(200_000)})
        if seed % 2:
            commit_all(root)
        self.owed = set()  # each a path and its content
        self.session = None
        self.turns = []  # the view before and after each, while nobody interferes
        self.undone = []

    def text(self):
        return f"t{self.rng.randrange(10**9)}"

    def command(self):
        file, other = self.rng.sample(FILES, 2)
        folder = self.rng.choice(FOLDERS)
        template = self.rng.choice(self.commands)
        return template.format(text=self.text(), file=file, other=other, folder=folder)

    def files(self):
        entries = picture(self.root).items()
        return {
            (path, what[1])
            for path, what in entries
            if isinstance(what, tuple) and what[1] is not None
        }

    def view(self):
        git = subprocess.run(VIEW, shell=True, cwd=self.root, capture_output=True)
        return picture(self.root), git.stdout

    def agent(self, script=(), resume=None):
        client = ScriptedClient(script)
        return Agent(client, mode="auto", resume=resume, **self.options)

    def disturb(self):
        self.turns.clear()
        self.undone.clear()

    async def run(self, resume):
        script = []
        for _ in range(self.rng.randint(1, 3)):
            name = self.rng.choice(FILES)
            if self.rng.random() < 0.2:
                script.append([read(name), write(name, self.text())])
            else:
                script.append(bash(f"{self.command()}; {self.command()}"))
        async with self.agent([*script, "done"], resume) as agent:
            async for event in agent.run("go"):
                if event["type"] == "tool_call" and event["tool"] == "bash":
                    self.owed |= self.files()
            assert event["status"] == "done"
            assert history_problem(agent.messages) is None
            return agent.session

    async def turn(self):
        before = self.view()
        self.session = await self.run(self.session)
        self.turns.append((before, self.view()))
        self.undone.clear()

    async def second_agent(self):
        await self.run(None)
        self.disturb()

    async def user(self):
        before = self.files()
        path = self.root / self.rng.choice(FILES)
        with suppress(OSError):
            path.unlink(missing_ok=True)
            if self.rng.random() < 0.8:
                path.write_text(self.text())
        if self.tiny:  # what was locked, not held, is the user's to overwrite
            self.owed -= before - self.files()
        self.disturb()

    async def kill(self):
        if self.session is None:
            return
        before = self.view()
        self.owed |= self.files()
        steps = [[bash(f"{self.command()}; echo MARK''ED; sleep {self.marker}")]]
        with start(steps, resume=self.session, **self.options) as child:
            for line in child.stdout:
                if b"MARKED" in line:
                    break
            kill_tree(child)
        self.turns.append((before, self.view()))
        self.undone.clear()

    async def undo(self):
        if self.session is None:
            return
        async with self.agent(resume=self.session) as agent:
            if not agent.turns:
                return
            result = await agent.undo()
        if not self.turns or (self.tiny and result.not_restored):
            self.disturb()
            return
        self.undone.append(self.turns.pop())
        assert result.conflicts == []
        assert self.view() == self.undone[-1][0]

    async def redo(self):
        if self.undone:
            async with self.agent(resume=self.session) as agent:
                await agent.redo()
            self.turns.append(self.undone.pop())
            assert self.view() == self.turns[-1][1]

    async def recovered(self):
        """All that is there now, and all that `restore` can bring back."""
        found = self.files()
        async with self.agent() as agent:
            for name in {name for name, _ in self.owed - found}:
                self.clear()
                versions = await agent.versions(name)
                for _ in versions:  # each time the oldest becomes the newest
                    with suppress(UndoError):
                        await agent.restore(name, len(versions))
                    found |= self.files()
        return found

    def clear(self):
        for entry in self.root.iterdir():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()


@pytest.mark.parametrize("seed", range(HISTORIES))
async def test_no_bytes_are_ever_unrecoverable(
    seed, work, sandbox, marker, monkeypatch
):
    # Once `.git` is gone, git must not find a repository further up.
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(work.parent))
    history = History(seed, work, sandbox, marker)
    weights = {
        history.turn: 8,
        history.undo: 6,
        history.redo: 3,
        history.user: 2,
        history.second_agent: 1,
        history.kill: 1,
    }
    for step in history.rng.choices(list(weights), list(weights.values()), k=STEPS):
        await step()
    lost = history.owed - await history.recovered()
    assert {name for name, _ in lost} == set()
