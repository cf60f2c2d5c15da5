"""Starting a stdio server's program, and what it said on stderr."""

import os
import shutil
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

from harness.extend.mcp.entries import ServerEntry
from harness.extend.mcp.faults import ServerFault
from harness.safety.secrets import Secrets
from harness.sandbox.child import Child

Spawn = Callable[[Sequence[str], Mapping[str, str], bool], Awaitable[Child]]


class Program:
    def __init__(
        self, entry: ServerEntry, spawn: Spawn, workspace: Path, secrets: Secrets
    ) -> None:
        self._entry = entry
        self._spawn = spawn
        self._folder = workspace / entry.cwd
        self._secrets = secrets
        self._child: Child | None = None

    @property
    def stderr(self) -> str:
        return self._child.stderr_tail if self._child else ""

    async def launch(self) -> Child:
        entry = self._entry
        self._child = None
        environment = {**self._secrets.scrub(os.environ, ()), **entry.env}
        argv = [self._find(environment.get("PATH")), *entry.args]
        if entry.cwd:
            argv = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(self._folder), *argv]
        self._child = await self._spawn(argv, environment, entry.unsandboxed)
        return self._child

    def _find(self, path: str | None) -> str:
        command = self._entry.command
        if not self._folder.is_dir():
            raise ServerFault(f"its cwd {self._folder} is not a folder.")
        wanted = str(self._folder / command) if "/" in command else command
        found = shutil.which(wanted, path=path)
        if found is None:
            raise ServerFault(
                f"the program {command} was not found, or is not executable."
            )
        return found
