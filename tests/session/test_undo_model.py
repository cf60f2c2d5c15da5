"""Random agent changes, user changes, interrupts, restarts, undos and redos, against a dict."""

import asyncio
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from harness import Agent, ScriptedClient
from tests.support.helpers import bash, read, write
from tests.support.server import history_problem

names = st.sampled_from(["a", "b", "d/a", "d/b"])
contents = st.sampled_from(["1", "2", "3"])
actions = st.tuples(
    st.sampled_from(["write", "echo", "rm", "mv", "chmod"]), names, names, contents
)


class Transactions(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp()).resolve()
        (self.root / "d").mkdir()
        self.runner = asyncio.Runner()
        self.files, self.done, self.undone = {}, [], []
        self.agent = self.open(None)

    def open(self, resume):
        return Agent(
            ScriptedClient([]),
            mode="auto",
            workspace=self.root,
            sandbox="off",
            resume=resume,
        )

    def teardown(self):
        self.runner.run(self.agent.aclose())
        self.runner.close()
        shutil.rmtree(self.root)

    def plan(self, verb, name, other, content):
        """The step for an action, which is applied to the oracle."""
        old = self.files.get(name)
        if verb in ("write", "echo"):
            self.files[name] = (content, old[1] if old else 0o644)
            return (
                [read(name), write(name, content)]
                if verb == "write"
                else [bash(f"printf {content} > {name}")]
            )
        if old and verb == "chmod":
            self.files[name] = (old[0], 0o755)
        elif old:
            del self.files[name]
            self.files |= {other: old} if verb == "mv" else {}
        return [
            bash(
                {
                    "rm": f"rm {name}",
                    "mv": f"mv {name} {other}",
                    "chmod": f"chmod 755 {name}",
                }[verb]
            )
        ]

    @rule(steps=st.lists(actions, min_size=1, max_size=3), interrupt=st.booleans())
    def turn(self, steps, interrupt):
        before, messages = dict(self.files), self.agent.messages
        script = [self.plan(*step) for step in steps] + [
            bash("touch never") if interrupt else "done"
        ]
        self.agent.client.__init__(script)

        async def run():
            async for event in self.agent.run("go"):
                if event["type"] == "tool_call" and event["step"] > len(steps):
                    self.agent.interrupt()
            return event["files_changed"]

        moves = {
            n: (before.get(n), self.files.get(n))
            for n in {*before, *self.files}
            if before.get(n) != self.files.get(n)
        }
        assert self.runner.run(run()) == sorted(moves)
        self.done.append((moves, moves, messages, self.agent.messages))
        self.undone.clear()

    @rule(name=names, content=st.none() | contents)
    def user(self, name, content):
        if content:
            (self.root / name).write_text(content)
            self.files[name] = (content, self.files.get(name, ("", 0o644))[1])
        elif self.files.pop(name, None):
            (self.root / name).unlink()

    def move(self, moves, result):
        made = {
            name: (now, target)
            for name, (target, now) in moves.items()
            if self.files.get(name) in (target, now)
        }
        stranded = {
            old[0] for name, (old, now) in moves.items() if name not in made and old
        }
        made = {
            name: (now, old)
            for name, (now, old) in made.items()
            if old or now[0] not in stranded
        }
        self.files = {
            name: file
            for name, file in (self.files | {n: m[1] for n, m in made.items()}).items()
            if file
        }
        assert (result.restored, result.conflicts) == (
            sorted(made),
            sorted(moves.keys() - made.keys()),
        )
        return made

    @precondition(lambda self: self.done)
    @rule()
    def undo(self):
        moves, _, before, after = self.done.pop()
        self.undone.append(
            (moves, self.move(moves, self.runner.run(self.agent.undo())), before, after)
        )
        assert self.agent.messages == before

    @precondition(lambda self: self.undone)
    @rule()
    def redo(self):
        self.done.append(turn := self.undone.pop())
        self.move(turn[1], self.runner.run(self.agent.redo()))
        assert self.agent.messages == turn[3]

    @precondition(lambda self: self.done or self.undone)
    @rule()
    def restart(self):
        self.runner.run(self.agent.aclose())
        messages, self.agent = self.agent.messages, self.open(self.agent.session)
        assert self.agent.messages == messages

    @invariant()
    def the_disk_agrees(self):
        paths = (path for path in self.root.rglob("*") if path.is_file())
        assert {
            str(p.relative_to(self.root)): (p.read_text(), p.stat().st_mode & 0o777)
            for p in paths
        } == self.files
        assert history_problem(self.agent.messages) is None


TestTransactions = Transactions.TestCase
TestTransactions.settings = settings(max_examples=25, stateful_step_count=16)
