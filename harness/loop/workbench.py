"""Where calls meet the real world: each change is journalled before it is made, and measured after."""

import glob
import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from harness.config.settings import Settings
from harness.core.errors import ToolError
from harness.core.events import Emit, notice
from harness.llm.entries import Call, Json
from harness.safety.effects import Effect
from harness.safety.policy import Policy
from harness.safety.secrets import Secrets, env_files_near, project_names
from harness.sandbox.runner import Runner
from harness.session import catalog
from harness.session.session import Session, settle_crashed
from harness.session.snapshots import Foresight
from harness.tools.context import Context, Result
from harness.tools.registry import Tool
from harness.util import atomic
from harness.util.text import some
from harness.util.threads import abandonable, stoppable, to_the_end

NO_SANDBOX = "No sandbox works on this machine, so commands need approval. `mini-harness doctor` says what to do."
LIMITED = "This workspace is too large to snapshot whole, so undo covers only part of it. Start in a smaller folder."


class Workbench:
    def __init__(
        self, session: Session, settings: Settings, secrets: Secrets, policy: Policy
    ) -> None:
        self.session, self.secrets, self.policy = session, secrets, policy
        self.root, self._state = policy.wall.workspace, Path(policy.wall.state)
        self.runner = Runner(
            Path(self.root), self._state, settings, secrets, self._protected
        )
        self._version = 0  # grows with each call that may have changed something
        self._passed: tuple[str, int, int] | None = None
        self._env_files: set[str] = set()
        self._cache: dict[str, str] = {}
        self._told: set[str] = set()

    def current_policy(self) -> Policy:
        if self.runner.backend and self.runner.backend != self.policy.sandbox:
            self.policy = replace(self.policy, sandbox=self.runner.backend)
        return self.policy

    def _protected(self) -> list[Path]:
        patterns = map(os.path.expanduser, self.policy.wall.protected)
        listed = [
            found
            for pattern in patterns
            for found in islice(glob.iglob(pattern, root_dir=self.root), 200)
        ]
        paths = [Path(self.root, name) for name in (*listed, *self._env_files)]
        return [
            path
            for path in paths
            if self.policy.wall.protects(str(path / "x" if path.is_dir() else path))
        ]

    def learn_secrets(self, search: bool = False) -> None:
        """Reads the .env files known so far; with `search`, also looks for them near the top. Blocks."""
        if search:
            self._env_files.update(env_files_near(self.root))
            self.secrets.exempt(project_names(self.root))
        self._env_files |= self.session.snapshots.env_files
        self.secrets.learn(
            [*self._env_files, f"{self.policy.wall.home}/.npmrc"]
        )  # npm needs that one readable

    def context(
        self,
        call: Call,
        limit: int,
        emit: Emit,
        permit: Callable[[Effect], Awaitable[None]],
    ) -> Context:
        async def show(text: str) -> None:
            await emit({"type": "tool_output", "id": call.id, "text": text})

        async def save(path: str, data: bytes) -> None:
            await to_the_end(lambda: self._write(call, path, data))

        session = self.session
        return Context(
            self.root,
            self.current_policy(),
            self.secrets,
            self.runner,
            session.snapshots,
            session.history.seen,
            limit,
            self._cache,
            show,
            permit,
            save,
        )

    async def describe(
        self, tool: Tool, context: Context, args: Json, emit: Emit
    ) -> Effect:
        effect = await tool.effect(context, args)
        if self.runner.backend == "none":
            await self._tell_once(NO_SANDBOX, emit)
        return effect

    async def preview(self, tool: Tool, context: Context, args: Json) -> str:
        return await tool.preview(context, args) if tool.preview else ""

    async def perform(
        self, call: Call, tool: Tool, context: Context, args: Json, emit: Emit
    ) -> Result:
        if not tool.sweeps:
            if (
                tool.risk != "write"
            ):  # a write makes its own record, once it knows its bytes
                self.session.record("start", id=call.id)
            return await tool.run(context, args)
        start = await self._scan(context.foresight)
        await abandonable(self.learn_secrets)
        if self.session.snapshots.limited:
            await self._tell_once(LIMITED, emit)
        if not (tool.describe and self.runner.running):
            # A user's tool needs a supervisor too: it is what notes the time if the harness dies.
            await self.runner.shell(
                self.session.snapshots.folder,
                bool(tool.describe and args.get("unsandboxed")),
            )
        changed: list[str] = []
        try:
            await to_the_end(lambda: self._start(call, start))
            result = await tool.run(context, args)
        finally:
            await to_the_end(lambda: changed.extend(self._finish()))
        if walled := [
            path for path in changed if self.policy.wall.protects(f"{self.root}/{path}")
        ]:
            result.alert = f"A command changed protected paths: {some(walled)}. {result.alert}".strip()
        return result

    async def _scan(self, foresight: Foresight) -> Json:
        return await stoppable(
            partial(
                self.session.snapshots.before_sweep,
                self.session.history.written,
                foresight,
            )
        )

    def note_check(self, command: str, passed: bool) -> None:
        self._passed = (
            (command, self._version, self.session.snapshots.version) if passed else None
        )

    async def still_passes(self, command: str) -> bool:
        """Whether this check passed, and nobody can have changed anything since."""
        if not self._passed or self._passed[:2] != (command, self._version):
            return False
        await self._scan(Foresight())
        return self._passed[2] == self.session.snapshots.version

    async def _tell_once(self, message: str, emit: Emit) -> None:
        if message not in self._told:
            self._told.add(message)
            await emit(notice(message))

    def _start(self, call: Call, fields: Json) -> None:
        if not self._version:
            settle_crashed(self.policy.wall)
            catalog.prune(self._state)
        self._version += 1
        self.session.record("start", id=call.id, **fields)
        self.session.sync()

    def _finish(self) -> list[str]:
        start = self.session.history.unsettled
        if start is None:
            return []
        outcome = self.session.snapshots.after(start)
        self.session.record("changes", id=start["id"], **outcome)
        self.learn_secrets()
        return list(outcome["files"])

    def _write(self, call: Call, path: str, data: bytes) -> None:
        if os.path.realpath(path) != path:
            raise ToolError(
                "A link appeared on this path after it was judged. Try again."
            )
        self._start(call, self.session.snapshots.before_write(path, data))
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            atomic.write(path, data)
            if Path(path).read_bytes() != data:
                raise ToolError(
                    "The file does not hold what was written; something else changed it. Read it again."
                )
        finally:
            self._finish()

    def close(self) -> None:
        self.runner.close()
        self.session.close()
