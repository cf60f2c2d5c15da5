"""A session's commands: which sandbox they get, and the supervisors that run them."""

import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.config.settings import Settings
from harness.safety.secrets import Secrets
from harness.sandbox import caches, profile, ssh
from harness.sandbox.choose import choose, wrapper
from harness.sandbox.profile import Profile
from harness.sandbox.shell import Shell, command_environment
from harness.util.threads import abandonable
from harness.util.workspace import git_folder, within


class Runner:
    def __init__(
        self,
        workspace: Path,
        state: Path,
        settings: Settings,
        secrets: Secrets,
        protected: Callable[[], list[Path]],
    ) -> None:
        self.backend: str | None = None
        self._workspace, self._state, self._settings = workspace, state, settings
        self._secrets, self._protected = secrets, protected
        self._shells: list[Shell] = []
        self._current: dict[
            tuple[bool, bool], tuple[Shell, object]
        ] = {}  # by whether confined, and the user's own
        self._fixed: tuple[tuple[str, ...], list[Path]] | None = None
        self._scratch: str | None = None

    async def choose(self) -> str:
        self.backend = self.backend or await abandonable(
            choose, self._settings.sandbox, self._state
        )
        return self.backend

    @property
    def running(self) -> bool:
        return any(shell.alive for shell, _ in self._current.values())

    def confines(self, unsandboxed: bool = False) -> bool:
        return not unsandboxed and self.backend not in ("off", "none")

    def _limits(self, backend: str) -> tuple[Profile, object]:
        """The profile for now, and a value that changes when a running sandbox no longer enforces it.

        The kernel ties a rule to a file, so one that is replaced by a rename, as git does, slips out of it.
        """
        if self._fixed is None:
            # Git's files as they are at first, so that a repository which the agent makes can be set up.
            guarded = list(
                map(Path, profile.existing(profile.guarded_git_files(self._workspace)))
            )
            self._fixed = (
                profile.existing(
                    [
                        *caches.temp_folders(),
                        *caches.open_caches(self._workspace, frozenset()),
                        *(
                            self._workspace / os.path.expanduser(path)
                            for path in self._settings.writable_paths
                        ),
                        self._workspace,
                        git_folder(self._workspace) or self._workspace,
                    ]
                ),
                guarded,
            )
        writable, guarded = self._fixed
        read_only = profile.existing(self._protected() + guarded)
        limits = Profile(
            writable, read_only, profile.hidden(self._state), self._settings.network
        )
        watched = limits.hidden + read_only
        if backend == "landlock":  # which grants the home folder's files one by one
            watched = limits.hidden + profile.existing(
                [*Path.home().glob(".*config"), *Path.home().glob(".*rc")]
            )
        return limits, {path: os.stat(path).st_ino for path in watched}

    async def shell(
        self, notes: Path, unsandboxed: bool = False, *, own: bool = False
    ) -> Shell:
        """The running supervisor, inside or outside the sandbox. It reports a crash into `notes`.

        The user's `own` commands keep their credentials.
        """
        backend, confined = await self.choose(), self.confines(unsandboxed)
        limits, footing = (
            await abandonable(self._limits, backend) if confined else (None, None)
        )
        shell, was = self._current.get((confined, own), (None, None))
        if shell is None or not shell.alive or footing != was:
            if shell:
                shell.retire()
            passed = ("*",) if own else self._settings.pass_env
            env = command_environment(
                self._secrets.scrub(os.environ, passed), self._workspace
            )
            temp = os.path.realpath(tempfile.gettempdir())
            if (
                limits
                and backend == "landlock"
                and any(within(path, temp) for path in limits.hidden)
            ):
                # Landlock cannot open a folder for new files while it hides something in it.
                env["TMPDIR"] = self._scratch = self._scratch or tempfile.mkdtemp()
            notes.mkdir(mode=0o700, parents=True, exist_ok=True)
            if limits and backend == "bubblewrap" and os.geteuid() != 0:
                limits = replace(limits, copies=ssh.copy_includes(notes))
            wrap: Callable[[list[str]], list[str]] = (
                partial(wrapper(backend), limits) if limits else list
            )
            shell = Shell(
                self._workspace, env, wrap, notes / f"{len(self._shells)}.note"
            )
            self._shells.append(shell)
            self._current[confined, own] = shell, footing
        await shell.ready()
        return shell

    def close(self) -> None:
        while self._shells:
            self._shells.pop().close()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
            self._scratch = None
