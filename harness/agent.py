"""The public object."""

import asyncio
import os
import weakref
from collections.abc import AsyncGenerator, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from harness.config.settings import Mode, Settings, default_state_dir
from harness.core.errors import ConfigError, SessionError
from harness.core.events import Event
from harness.llm.base import Client, Request
from harness.llm.entries import Entry, Json, Message
from harness.loop.channel import Channel
from harness.loop.gate import Approve, Gate
from harness.loop.prompt import system_prompt as build_prompt
from harness.loop.runtime import STANDARD, Runtime
from harness.loop.turn import Loop
from harness.loop.window import Window
from harness.loop.workbench import Workbench
from harness.safety.paths import PathWall
from harness.safety.policy import Policy
from harness.safety.secrets import Secrets
from harness.session import catalog, diffs
from harness.session.restore import UndoResult
from harness.session.session import Session
from harness.tools.registry import Tool
from harness.util.text import deep, whole
from harness.util.threads import to_the_end
from harness.util.workspace import open_workspace

Folder = str | os.PathLike[str]


class Agent:
    """A conversation with a model that works in `workspace`. docs/api.md lists the other options."""

    def __init__(
        self,
        client: Client,
        system_prompt: str = "",
        mode: Mode | str = Mode.YN,
        *,
        workspace: Folder | None = None,
        approve: Approve | None = None,
        tools: Iterable[Tool] = (),
        max_steps: int = 50,
        check: str | None = None,
        state_dir: Folder | None = None,
        resume: str | None = None,
        origin: str = "api",
        **options: Any,
    ) -> None:
        self.client, self.workspace = client, open_workspace(workspace)
        self.settings = Settings.of(
            {"mode": mode, "max_steps": max_steps, "check": check, **options}
        )
        self._tools = (*STANDARD, *tools)
        names = {tool.name for tool in self._tools if isinstance(tool, Tool)}
        if len(names) < len(self._tools):
            raise ConfigError(
                "Each of `tools` must be made with @tool and have a name of its own."
            )
        state = (
            Path(state_dir).expanduser().resolve() if state_dir else default_state_dir()
        )
        wall = PathWall(
            str(self.workspace),
            str(Path.home().resolve()),
            str(state),
            self.settings.protected_paths,
        )
        if reason := wall.forbidden(wall.workspace):
            raise ConfigError(f"{self.workspace} cannot be the workspace: it {reason}.")
        earlier = catalog.find(state, self.workspace, resume) if resume else None
        if earlier and earlier.workspace not in ("", wall.workspace):
            raise SessionError(
                f"Session {earlier.id} belongs to the workspace {earlier.workspace}."
            )
        secrets = Secrets(os.environ)
        secrets.add_key(client.api_key)
        self._session = session = Session(
            wall, origin, secrets.mask, earlier.path if earlier else None
        )
        bench = Workbench(session, self.settings, secrets, Policy(wall))
        gate = Gate(session, bench.current_policy, approve, secrets.mask)
        self.runtime = Runtime(
            bench,
            gate,
            Window(client, session, self.settings.context_window),
            self.settings,
        )
        self._brief: Json = {}
        self.configure()
        self._system, notices = build_prompt(
            self.workspace, system_prompt, bench.policy.hides
        )
        session.notices += notices
        self._shared: list[str] = []
        self._shared_seen: dict[str, str] = {}
        self._channel: Channel | None = None
        self._consumer: tuple[weakref.ref[Any], asyncio.Task[Any] | None] | None = None
        self._holding = False
        weakref.finalize(self, bench.close)

    @property
    def session(self) -> str:
        """The id to give as `resume`."""
        return self._session.id

    @property
    def messages(self) -> list[Message]:
        """A copy of the conversation, the system message first. It is valid to send at any moment."""
        entries = [
            Entry({"role": "system", "content": self._system}),
            *self._session.history.entries,
        ]
        return [deep(entry.message, str) for entry in entries]

    def set_mode(self, mode: Mode | str) -> None:
        """Applies from the next call on, also within a turn."""
        self.configure(mode=Settings.of({"mode": mode}).mode)

    def configure(self, **changes: Any) -> None:
        """Applies changed settings, and over them the terms of the current turn's plan."""
        self.settings = replace(self.settings, **changes)
        self.runtime.adopt(self.settings, self._brief, self._tools)

    def run(
        self, prompt: str | None = None, *, brief: Json | None = None
    ) -> AsyncGenerator[Event, None]:
        """The events of one turn. With no prompt, goes on with a turn that was interrupted or exhausted."""
        if prompt is not None and not prompt.strip():
            raise ConfigError("The prompt is empty.")
        handle: list[weakref.ref[Any]] = []
        events = self._events(prompt, brief or {}, handle)
        handle.append(weakref.ref(events))
        return events

    async def _events(
        self, prompt: str | None, brief: Json, handle: list[weakref.ref[Any]]
    ) -> AsyncGenerator[Event, None]:
        await self._idle()
        if prompt is None and not self.unfinished:
            raise SessionError(
                "There is no unfinished turn to continue. Give a prompt."
            )
        self._brief = brief if prompt else self._session.history.turns[-1].brief
        # A turn that another process began keeps its check and scope, unless this agent has its own.
        earlier = (
            self._session.history.turns[-1].run
            if not (prompt or self._channel or self._brief)
            else {}
        )
        check, scope = (
            self.settings.check or earlier.get("check"),
            self.settings.scope or earlier.get("scope", ()),
        )
        self.configure(check=check, scope=tuple(scope))
        if not self._holding:
            self._holding = True
            self.client.hold()
        self._channel = channel = Channel()
        self._consumer = (handle[0], asyncio.current_task())
        task = asyncio.create_task(
            Loop(self.runtime, channel).run(partial(self._begin, prompt))
        )
        channel.start(task)
        try:
            while event := await channel.next():
                yield event
        finally:
            if not task.done():
                channel.stop()
                await asyncio.wait([task])

    async def _begin(self, prompt: str | None) -> None:
        session, settings = self._session, self.runtime.settings

        def begin() -> None:
            self.runtime.window.bare = Request(
                [], [tool.schema for tool in self.runtime.tools.values()]
            )
            self.runtime.bench.learn_secrets(search=True)
            session.open(whole(prompt or ""))
            session.settle()
            if session.history.system.message["content"] != self._system:
                session.record("system", text=whole(self._system))
            if prompt:
                attached, seen = self._take_shared()
                session.record(
                    "turn",
                    prompt=whole(prompt),
                    attached=attached,
                    seen=seen,
                    brief=self._brief,
                )
            tools = {name: tool.risk for name, tool in self.runtime.tools.items()}
            session.record(
                "run",
                max_steps=settings.max_steps,
                check=settings.check,
                scope=settings.scope,
                tools=tools,
            )

        await to_the_end(begin)

    @property
    def unfinished(self) -> bool:
        """Whether `run()` with no prompt has a turn to go on with."""
        turns = self._session.history.turns
        return bool(turns) and (
            turns[-1].status not in ("done", "needs_approval")
            or bool(self.runtime.steering)
        )

    def interrupt(self) -> None:
        """Stops the turn. Safe from a signal handler or another thread."""
        if self._channel:
            self._channel.stop()

    def steer(self, text: str) -> None:
        """Queues a message, which the model gets at its next step."""
        self.runtime.steering.append(whole(text) + self._take_shared()[0])

    def share(self, text: str, seen: dict[str, str] | None = None) -> None:
        """Adds material, such as a file or a command's output, to the user's next message."""
        self._shared.append("\n\n" + whole(text))
        self._shared_seen |= seen or {}

    def _take_shared(self) -> tuple[str, dict[str, str]]:
        taken = "".join(self._shared), self._shared_seen
        self._shared, self._shared_seen = [], {}
        return taken

    async def _idle(self) -> None:
        """Ends a turn that its consumer walked away from. One that another task still reads is an error."""
        while self._channel and (task := self._channel.task) and not task.done():
            assert self._consumer
            events, reader = self._consumer
            elsewhere = (
                reader and not reader.done() and reader is not asyncio.current_task()
            )
            if elsewhere and events() and not self._channel.stopping:
                raise SessionError(
                    "This agent is in the middle of a turn. Use steer(), interrupt() or a second Agent."
                )
            self._channel.stop()
            await asyncio.wait([task])

    async def undo(self) -> UndoResult:
        """Takes back the last turn, messages and files."""
        await self._idle()
        self.runtime.steering.clear()
        return await to_the_end(self._session.undo)

    async def redo(self) -> UndoResult:
        """Puts back the turn that was last undone."""
        await self._idle()
        return await to_the_end(self._session.redo)

    async def diff(self, *, session: bool = False) -> str:
        """What the last turn changed, or the whole session, as a unified diff."""
        bench = self.runtime.bench

        def diff() -> str:
            self._session.settle()
            bench.learn_secrets(search=True)
            turns = self._session.history.turns[0 if session else -1 :]
            return bench.secrets.mask(
                diffs.unified(turns, self._session.snapshots, bench.policy.hides)
            )

        await self._idle()
        return await to_the_end(diff)

    async def aclose(self) -> None:
        """Ends background jobs and lets go of the journal and connections. A later `run` takes them up again."""
        self.interrupt()
        await self._idle()
        await to_the_end(self.runtime.bench.close)
        if self._holding:
            self._holding = False
            await self.client.release()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()
