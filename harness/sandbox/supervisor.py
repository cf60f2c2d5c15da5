"""The script that owns a session's commands, inside the sandbox.

For each command it forks a keeper, which adopts the command's orphans, so that one command's tree can
be killed while earlier background jobs live on. When the socket to the harness closes, it kills
everything. If no goodbye came first the harness has died, and it leaves a note for recovery.
"""

import ctypes
import json
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress


def adopt_orphans() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER


def living() -> list[tuple[int, int]]:
    """Each process that has not ended, with its parent."""
    rows = []
    if sys.platform == "linux":
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with (
                suppress(OSError, ValueError),
                open(f"/proc/{pid}/stat", "rb", buffering=0) as file,
            ):
                state, parent = file.read(512).rpartition(b") ")[2].split()[:2]
                rows.append((int(pid), int(parent), state == b"Z"))
    else:
        with os.popen("exec /bin/ps -axo pid=,ppid=,stat=,comm=") as table:
            listed = [row.split() for row in table]
        rows = [
            (int(row[0]), int(row[1]), row[2][0] == "Z" or row[-1] == "/bin/ps")
            for row in listed
        ]
    return [(pid, parent) for pid, parent, ended in rows if not ended]


def kill_descendants() -> None:
    for _ in range(
        200
    ):  # again and again, because a process may fork while it is being killed
        table, tree = living(), [os.getpid()]
        for parent in tree:
            tree += [pid for pid, its_parent in table if its_parent == parent]
        if len(tree) == 1:
            return
        for pid in tree[1:]:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.001)


def reap() -> dict[int, int]:
    ended = {}
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = os.waitstatus_to_exitcode(child[1])
    return ended


def keep(
    control: socket.socket, output: int, sink: int, workspace: str, lifeline: int
) -> None:
    """Runs one command. `control` brings it, takes its exit status back, and by closing early kills it."""
    adopt_orphans()
    with control.makefile("rb") as stream:
        command = json.loads(stream.readline())
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    try:
        os.chdir(workspace)
        shell = os.posix_spawnp(
            "bash",
            ["bash", "-c", command],
            os.environ,
            setsid=True,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
            file_actions=[
                (os.POSIX_SPAWN_DUP2, sink, 1),
                (os.POSIX_SPAWN_DUP2, sink, 2),
            ],
        )
    except (OSError, ValueError) as error:
        os.write(sink, f"Could not start bash: {error}\n".encode())
        control.sendall(b"126")
        return
    os.close(sink)
    watched, running = [control.fileno(), woken, lifeline], True
    while True:
        ready = select.select(watched, [], [])[0]
        if lifeline in ready or (running and control.fileno() in ready):
            with suppress(OSError):
                os.killpg(shell, signal.SIGKILL)
            kill_descendants()
            return
        if control.fileno() in ready:
            # The harness has read enough. Background jobs would block, or die, with no reader.
            watched[0] = output
            control.close()
        if output in ready and not os.read(output, 1 << 16):
            watched.remove(output)
        if woken in ready:
            os.read(woken, 4096)
            if (status := reap().get(shell)) is not None:
                running = False
                with suppress(OSError):
                    control.sendall(b"%d" % (status if status >= 0 else 128 - status))
        if len(watched) == 2 and not has_jobs(shell):
            return


def has_jobs(group: int | None) -> bool:
    try:
        os.killpg(group, 0) if group and sys.platform != "linux" else os.waitpid(
            -1, os.WNOHANG
        )
    except OSError:
        return False
    return True


def leave_note(note: int, workspace: str, since: float) -> None:
    """Notes the time, and what recently changed folders hold: a deleted file has no time of its own."""
    os.utime(note)
    died, listings, deadline = os.fstat(note).st_mtime_ns, {}, time.monotonic() + 2
    for folder, folders, files in os.walk(workspace):
        with suppress(OSError):
            if os.stat(folder).st_ctime >= since:
                listings[folder] = folders + files
        folders[:] = [
            name for name in folders if name not in (".git", "node_modules", ".venv")
        ]
        if time.monotonic() > deadline:
            return
    try:
        os.write(note, json.dumps(listings).encode())
    finally:
        os.utime(note, ns=(died, died))


def serve(harness: socket.socket, note: int, workspace: str) -> None:
    adopt_orphans()
    since = time.time() - 2
    for descriptor in (harness.fileno(), note):
        os.set_inheritable(descriptor, False)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(
            number, lambda *_: None
        )  # a command's `pkill python` must not orphan the rest
    lifeline, held = os.pipe()
    harness.sendall(b"r")
    message = b""
    while message != b"x" or has_jobs(
        None
    ):  # a retired supervisor stays only for its jobs
        reap()
        os.utime(note)  # a heartbeat, which dates a power cut too
        if not select.select([harness], [], [], 1)[0]:
            continue
        message = b""
        with suppress(ConnectionError):
            message, descriptors, _, _ = socket.recv_fds(harness, 1, 3)
        if message == b"x":
            continue
        if message != b"c":
            break
        if os.fork() == 0:
            try:
                for descriptor in (harness.detach(), note, held):
                    os.close(descriptor)
                for descriptor in descriptors:
                    os.set_inheritable(descriptor, False)
                keep(
                    socket.socket(fileno=descriptors[0]),
                    descriptors[1],
                    descriptors[2],
                    workspace,
                    lifeline,
                )
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)
    os.close(held)
    if sys.platform != "linux":
        time.sleep(
            0.1
        )  # with no adoption, only the keepers know their orphans' process groups
    kill_descendants()
    if not message:
        leave_note(note, workspace, since)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]), sys.argv[3])
    os._exit(0)
