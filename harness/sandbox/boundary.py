"""Where the sandbox's boundary runs for a workspace, as things stand now."""

import glob
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from harness.config.settings import Settings
from harness.sandbox import caches, git
from harness.sandbox.backend import Backend
from harness.sandbox.confinement import Confinement
from harness.sandbox.profile import Profile, existing, hidden, outermost
from harness.util.workspace import git_folder, within

# Without these, a program would fall back to the CPU and never say why.
ACCELERATORS = (
    "/dev/nvidia*",
    "/dev/dri/renderD*",
    "/dev/kfd",
    "/dev/dxg",
    "/dev/accel*",
)

Footing = dict[str, tuple[int, ...]]


class Boundary:
    """Its methods block."""

    def __init__(
        self, workspace: Path, state: Path, protected: Callable[[], list[Path]]
    ) -> None:
        self._workspace = workspace
        self._state = state
        self._protected = protected
        # As they are at first, so that a repository which the agent makes can be set up.
        self._git_folder = git_folder(workspace)
        self._git_controls = existing(git.guarded(workspace))
        self._caches: dict[frozenset[str], tuple[str, ...]] = {}
        self._chosen: dict[str, str] = {}

    def profile(
        self, backend: Backend, confinement: Confinement, settings: Settings
    ) -> Profile:
        if confinement.kind == "read_only":
            return Profile((), hidden=hidden(self._state), network=False, sealed=True)
        chosen = self._resolve(settings.writable_paths)
        devices = [path for path in chosen if within(path, "/dev")]
        writable = [str(self._workspace), *caches.temp_folders(), *self._open_caches()]
        writable += [path for path in chosen if path not in devices]
        if self._git_folder:
            writable.append(str(self._git_folder))
        for pattern in ACCELERATORS:
            devices += sorted(glob.glob(pattern))
        return Profile(
            writable=outermost(filter(os.path.exists, writable)),
            read_only=self._read_only(confinement) if backend.locks else (),
            hidden=hidden(self._state),
            network=settings.network,
            devices=existing(devices),
            anchored=(str(self._workspace),),
        )

    def _read_only(self, confinement: Confinement) -> tuple[str, ...]:
        locked = [self._workspace / path for path in confinement.locked]
        return outermost(existing([*self._protected(), *self._git_controls, *locked]))

    def _open_caches(self) -> tuple[str, ...]:
        wrappers = caches.wrappers_in(self._workspace)
        if wrappers not in self._caches:
            self._caches[wrappers] = caches.open_caches(self._workspace, wrappers)
        return self._caches[wrappers]

    def _resolve(self, paths: tuple[str, ...]) -> list[str]:
        """Links are followed once, so that a command cannot repoint one."""
        for path in paths:
            if path not in self._chosen:
                spelled = self._workspace / os.path.expanduser(path)
                self._chosen[path] = os.path.realpath(spelled)
        return [self._chosen[path] for path in paths]

    def footing(self, backend: Backend, profile: Profile) -> Footing:
        """A value that changes when a running sandbox no longer enforces `profile`.

        The kernel ties a rule to a file. One that is replaced by a rename slips out of it.
        """
        footing: Footing = {}
        for path in profile.read_only + profile.hidden:
            with suppress(OSError):
                info = os.stat(path)
                # Inode numbers are used again, so the time counts too.
                footing[path] = (info.st_ino, info.st_ctime_ns)
        # The harness itself adds to the state folder, which must not cost the sandbox.
        for path in (*profile.writable, *profile.devices, str(self._state)):
            with suppress(OSError):
                footing[path] = (os.stat(path).st_ino,)
        if backend.splits:
            footing |= self._granted_singly(profile)
        return footing

    def _granted_singly(self, profile: Profile) -> Footing:
        """The entries of the user's folders that have something hidden below them."""
        ours = existing([Path.home(), self._workspace])
        split = {
            folder
            for path in profile.hidden
            for folder in map(str, Path(path).parents)
            if any(within(folder, top) for top in ours)
        }
        footing: Footing = {}
        for folder in split:
            with suppress(OSError), os.scandir(folder) as entries:
                footing |= {entry.path: (entry.inode(),) for entry in entries}
        return footing
