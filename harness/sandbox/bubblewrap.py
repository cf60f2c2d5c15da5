"""Linux: mount, process and network namespaces, through bubblewrap."""

import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness.sandbox import landlock, seccomp, ssh
from harness.sandbox.backend import Backend
from harness.sandbox.profile import Profile

APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
# Root may still work on files of any owner, but not unmount what confines it.
ROOT_CAPABILITIES = ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER")


def wrap(profile: Profile, argv: list[str]) -> list[str]:
    # No --die-with-parent: the supervisor ends by itself, and as process 1 takes all along.
    options = ["--unshare-pid", "--as-pid-1", "--unshare-ipc"]
    if os.geteuid() == 0:
        options += ["--cap-drop", "ALL"]
        for capability in ROOT_CAPABILITIES:
            options += ["--cap-add", capability]
    if profile.sealed:
        # Sockets and named pipes take writes even on a read-only mount.
        unhidden = replace(profile, hidden=())
        argv = landlock.wrap(unhidden, argv, files=landlock.available())
    elif not profile.network:
        options.append("--unshare-net")
    return [shutil.which("bwrap") or "bwrap", *options, *_mounts(profile), "--", *argv]


def _mounts(profile: Profile) -> list[str]:
    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    # A mount point cannot be renamed, even once a later mount covers it. Being covered,
    # these add no boundary that would make the renaming of files across it fail.
    for path in profile.pinned:
        mounts += ["--ro-bind-try", path, path]
    for path in sorted(profile.writable):
        mounts += ["--bind", path, path]
    for path in profile.devices:
        mounts += ["--dev-bind-try", path, path]
    for path in profile.read_only:
        mounts += ["--ro-bind-try", path, path]
    for copy, original in profile.copies:
        mounts += ["--ro-bind", copy, original]
    for path in profile.hidden:
        if os.path.isdir(path):
            mounts += ["--tmpfs", path, "--remount-ro", path]
        else:
            mounts += ["--ro-bind", "/dev/null", path]
    return mounts


def prepare(profile: Profile, folder: Path) -> Profile:
    if os.geteuid() == 0 or profile.sealed:
        return profile
    return replace(profile, copies=ssh.copy_includes(folder))


def obstacle() -> str:
    if not shutil.which("bwrap"):
        return (
            "bubblewrap is not installed. Your system's package is called bubblewrap."
        )
    with suppress(OSError):
        if APPARMOR_SWITCH.read_text().strip() == "1":
            return (
                "AppArmor bars bubblewrap from making user namespaces. To lift that, "
                "give bwrap an AppArmor profile with the `userns` permission."
            )
    return ""


BACKEND = Backend(
    platform="linux",
    wrap=wrap,
    locks=True,
    seals=seccomp.supported(),
    obstacle=obstacle,
    prepare=prepare,
)
