"""A session's commands: which sandbox each gets, and the supervisors that run them."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType

from harness.config.settings import Settings
from harness.core.errors import ToolError
from harness.sandbox.backend import Backend, load
from harness.sandbox.boundary import Boundary, Footing
from harness.sandbox.child import Child
from harness.sandbox.choose import choose
from harness.sandbox.confinement import Confinement
from harness.sandbox.environment import command_environment, sandbox_variables
from harness.sandbox.profile import Profile
from harness.sandbox.running import Running, Sink
from harness.sandbox.supervision import Supervisor
from harness.util import process
from harness.util.threads import abandonable
from harness.util.workspace import within

NOTHING: Mapping[str, str] = MappingProxyType({})


@dataclass(frozen=True)
class Plan:
    """All that a sandbox is made from. While it stays the same, one sandbox serves."""

    backend: Backend | None = None
    profile: Profile | None = None
    footing: Footing = field(default_factory=dict)


@dataclass(frozen=True)
class Sandbox:
    plan: Plan
    supervisor: Supervisor
    variables: dict[str, str]  # what programs must be told in order to work in it
    scratch: str | None  # its private temp folder

    @property
    def usable(self) -> bool:
        has_scratch = self.scratch is None or os.path.isdir(self.scratch)
        return has_scratch and self.supervisor.alive

    def close(self) -> None:
        self.supervisor.close()
        if self.scratch:
            shutil.rmtree(self.scratch, ignore_errors=True)


class Commands:
    def __init__(
        self,
        workspace: Path,
        state: Path,
        folder: Path,
        settings: Callable[[], Settings],
        environment: Callable[[bool], dict[str, str]],
        protected: Callable[[], list[Path]],
        lifeline: Callable[[], int],
    ) -> None:
        """`environment` is asked with whether to keep credentials. `folder` is the session's.

        Supervisors hold the `lifeline` descriptor open until all their commands are dead.
        """
        self.workspace = workspace
        self.backend: str | None = None
        # Takes over what a command of `run` leaves alive. By default, that is killed.
        self.adopt: Callable[[str, Running], object] = lambda _, left: left.close()
        self._state = state.resolve()
        self._folder = folder
        self._settings = settings
        self._environment = environment
        self._protected = protected
        self._lifeline = lifeline
        self._wanted = ""
        self._current: dict[tuple[str, bool, bool], Sandbox] = {}
        self._sandboxes: list[Sandbox] = []
        self._children: list[Child] = []

    async def choose(self) -> str:
        wanted = self._settings().sandbox
        if self.backend is None or wanted != self._wanted:
            self.backend = await abandonable(choose, wanted, self._state)
            self._wanted = wanted
        return self.backend

    @property
    def confines(self) -> bool:
        """Whether there is a sandbox. False until `choose` has run."""
        return self._backend is not None

    @property
    def can_lock(self) -> bool:
        """Whether `Confinement.locked` is enforced. False until `choose` has run."""
        return self._backend is not None and self._backend.locks

    @property
    def can_seal(self) -> bool:
        """Whether the "read_only" kind is enforced. False until `choose` has run."""
        return self._backend is not None and self._backend.seals

    @property
    def _backend(self) -> Backend | None:
        if self.backend is None or self.backend in ("off", "none"):
            return None
        return load(self.backend)

    def profile(self, confinement: Confinement) -> Profile | None:
        """What the latest such command was held to, or None if it ran with no sandbox."""
        sandbox = self._current.get(_slot(confinement))
        return sandbox.plan.profile if sandbox else None

    async def locked(self, confinement: Confinement) -> tuple[str, ...]:
        """The paths that the next such command would find read-only."""
        profile = (await self._plan(confinement)).profile
        return profile.read_only if profile else ()

    async def run(
        self,
        command: str,
        confinement: Confinement,
        timeout: float,
        sink: Sink,
        *,
        errors: Sink | None = None,
        stdin: bytes = b"",
        environment: Mapping[str, str] = NOTHING,
    ) -> int | None:
        """The exit status, or None after a time-out. Without `errors`, they go to `sink`."""
        split = errors is not None
        running = await self._start(command, confinement, environment, split)
        feeding = asyncio.create_task(_feed(running, stdin))
        try:
            return await running.follow(timeout, sink, errors)
        finally:
            feeding.cancel()
            if running.ended:
                running.close()
            else:
                self.adopt(command, running)

    async def start(self, command: str, confinement: Confinement) -> Running:
        """Starts a command with no input. The caller reads from it and closes it."""
        running = await self._start(command, confinement, NOTHING, split=False)
        running.stdin.close()
        return running

    async def _start(
        self,
        command: str,
        confinement: Confinement,
        extra: Mapping[str, str],
        split: bool,
    ) -> Running:
        plan = await self._plan(confinement)
        sandbox = self._current.get(_slot(confinement))
        if sandbox is None or sandbox.plan != plan or not sandbox.usable:
            if sandbox:
                sandbox.supervisor.retire()
            sandbox = self._current[_slot(confinement)] = self._open(plan)
        inherited = self._environment(confinement.credentials)
        environment = command_environment(inherited, self.workspace)
        environment |= {**sandbox.variables, **extra}
        return await sandbox.supervisor.start(
            ["bash", "-c", command], environment, self.workspace, split=split
        )

    async def spawn(
        self,
        argv: Sequence[str],
        environment: Mapping[str, str],
        confinement: Confinement,
    ) -> Child:
        """Starts a server in a sandbox of its own. Only the sandbox's variables are added."""
        sandbox = self._open(await self._plan(confinement))
        try:
            running = await sandbox.supervisor.start(
                list(argv),
                {**environment, **sandbox.variables},
                self.workspace,
                split=True,
            )
        finally:
            sandbox.supervisor.retire()
        child = Child(sandbox.supervisor, running)
        self._children.append(child)
        return child

    async def _plan(self, confinement: Confinement) -> Plan:
        if confinement.kind == "none":
            return Plan()
        await self.choose()
        if confinement.kind == "read_only" and not self.can_seal:
            raise ToolError("Not run: no sandbox here can keep a command read-only.")
        if self._backend is None:
            return Plan()
        return await abandonable(self._survey, self._backend, confinement)

    @cached_property
    def _boundary(self) -> Boundary:
        return Boundary(self.workspace, self._state, self._protected)

    def _survey(self, backend: Backend, confinement: Confinement) -> Plan:
        with suppress(OSError):  # first, because only what exists can be hidden
            self._state.mkdir(mode=0o700, parents=True, exist_ok=True)
        profile = self._boundary.profile(backend, confinement, self._settings())
        return Plan(backend, profile, self._boundary.footing(backend, profile))

    def _open(self, plan: Plan) -> Sandbox:
        self._sweep()
        wrap: Callable[[list[str]], list[str]] = list
        variables = {}
        scratch = None
        if plan.backend and plan.profile:
            profile = plan.backend.prepare(plan.profile, self._folder)
            variables = sandbox_variables()
            if _needs_scratch(plan.backend, profile):
                scratch = os.path.realpath(tempfile.mkdtemp(prefix="mini-harness-"))
                profile = replace(profile, writable=(*profile.writable, scratch))
                variables["TMPDIR"] = scratch
            wrap = partial(plan.backend.wrap, profile)
        supervisor = Supervisor(wrap, self._environment(False), [self._lifeline()])
        self._sandboxes.append(Sandbox(plan, supervisor, variables, scratch))
        return self._sandboxes[-1]

    def _sweep(self) -> None:
        """Lets go of the supervisors that have ended. Their scratch files may yet be used."""
        for sandbox in list(self._sandboxes):
            if not sandbox.supervisor.alive:
                sandbox.supervisor.close()
                if not sandbox.scratch:
                    self._sandboxes.remove(sandbox)

    def close(self) -> None:
        """Kills every command, job and server, and waits until they are dead."""
        self._current.clear()
        for sandbox in self._sandboxes:
            sandbox.supervisor.abort()
        while self._children:
            self._children.pop().close()
        while self._sandboxes:
            self._sandboxes.pop().close()


def _slot(confinement: Confinement) -> tuple[str, bool, bool]:
    """Commands of one slot share a sandbox, and so see each other's jobs."""
    return confinement.kind, confinement.credentials, bool(confinement.locked)


def _needs_scratch(backend: Backend, profile: Profile) -> bool:
    """Whether the usual temp folder would refuse new files."""
    temp = os.path.realpath(tempfile.gettempdir())
    is_split = backend.splits and any(within(path, temp) for path in profile.hidden)
    return profile.sealed or is_split


async def _feed(running: Running, data: bytes) -> None:
    if running.stdin.closed:
        return
    # A copy, so that the command's end cannot take the descriptor from under the wait.
    with running.stdin:
        descriptor = os.dup(running.stdin.fileno())
    try:
        with suppress(BrokenPipeError):
            await process.write(descriptor, data)
    finally:
        os.close(descriptor)
