"""Linux: mount, process and network namespaces, through bubblewrap."""

import os
import shutil

from harness.sandbox.profile import Profile


def wrap(profile: Profile, argv: list[str]) -> list[str]:
    # No --die-with-parent: the supervisor must see the harness die. It is process 1, so all ends with it.
    args = [
        shutil.which("bwrap") or "bwrap",
        "--unshare-pid",
        "--as-pid-1",
        "--unshare-ipc",
    ]
    args += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    if os.geteuid() == 0:
        # Root may still work on files of any owner, but not unmount what confines it.
        args += ["--cap-drop", "ALL"]
        for capability in ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER"):
            args += ["--cap-add", capability]
    if not profile.network:
        args.append("--unshare-net")
    for path in sorted(profile.writable):
        args += ["--bind", path, path]
    for path in profile.read_only:
        args += ["--ro-bind", path, path]
    for copy, original in profile.copies:
        args += ["--ro-bind", copy, original]
    for path in profile.hidden:
        args += (
            ["--tmpfs", path, "--remount-ro", path]
            if os.path.isdir(path)
            else ["--ro-bind", "/dev/null", path]
        )
    return [*args, "--", *argv]
