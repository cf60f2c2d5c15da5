"""Linux with nothing installed: run as a script, this confines itself and becomes the command.

It calls the kernel through ctypes, since it must start without site-packages and scope signals.
"""

import ctypes
import json
import os
import stat
import struct
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from harness.sandbox.profile import Profile

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
WRITE_FILE, READ_FILE, MAKE_CHAR, MAKE_BLOCK, REFER, TRUNCATE = (
    1 << bit for bit in (1, 2, 6, 11, 13, 14)
)
ALTER_FOLDER = sum(1 << bit for bit in range(4, 13))
SCOPE_SIGNAL = 2
DEVICES = (
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/shm",
)
# Per machine: the audit architecture and the number of socket(2).
SOCKET_CALL = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}


def wrap(profile: "Profile", argv: list[str]) -> list[str]:
    from harness.util.process import python

    return [
        *python(__file__),
        json.dumps([profile.writable, profile.hidden, profile.network]),
        *argv,
    ]


def _call(function: str, *args: int | bytes | None) -> int:
    typed = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]
    result = int(getattr(ctypes.CDLL(None, use_errno=True), function)(*typed))
    if result < 0:
        raise SystemExit(f"landlock: {function}: {os.strerror(ctypes.get_errno())}")
    return result


def _grant(ruleset: int, path: str, access: int, hidden: list[str]) -> None:
    """Landlock can only allow, so a folder with something hidden in it is granted entry by entry."""
    if any(path == secret or path.startswith(secret + "/") for secret in hidden):
        return
    try:
        if any(secret.startswith(path.rstrip("/") + "/") for secret in hidden):
            for name in os.listdir(path):
                _grant(ruleset, os.path.join(path, name), access, hidden)
            return
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISLNK(mode):
        allowed = (
            access
            if stat.S_ISDIR(mode)
            else access & (READ_FILE | WRITE_FILE | TRUNCATE)
        )
        _call(
            "syscall", ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, descriptor), 0
        )
    os.close(descriptor)


def _cut_network() -> None:
    """A seccomp filter against internet sockets. Landlock's own rules would let UDP through."""
    architecture, socket_call = SOCKET_CALL[os.uname().machine]
    load, equal, give, allow, refuse, io_uring_setup = (
        0x20,
        0x15,
        0x06,
        0x7FFF0000,
        0x50000 | 101,
        425,
    )
    program = [
        (load, 0, 0, 4),
        (equal, 0, 7, architecture),
        (load, 0, 0, 0),
        (equal, 5, 0, io_uring_setup),
        (equal, 0, 3, socket_call),
        (load, 0, 0, 16),
        (equal, 2, 0, 2),
        (equal, 1, 0, 10),  # AF_INET, AF_INET6
        (give, 0, 0, allow),
        (give, 0, 0, refuse),  # ENETUNREACH
    ]
    code = ctypes.create_string_buffer(
        b"".join(struct.pack("HBBI", *step) for step in program)
    )
    _call("prctl", 22, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)


def _confine(writable: list[str], hidden: list[str], network: bool) -> None:
    version = _call("syscall", CREATE_RULESET, None, 0, 1)
    if version < 3:
        raise SystemExit(
            "landlock: Linux 6.2 or later is needed; older ones let any file be truncated"
        )
    write = WRITE_FILE | TRUNCATE | REFER | ALTER_FOLDER
    rules = struct.pack(
        "QQQ", READ_FILE | write, 0, SCOPE_SIGNAL if version >= 6 else 0
    )
    ruleset = _call("syscall", CREATE_RULESET, rules, len(rules), 0)
    _grant(ruleset, "/", READ_FILE, hidden)
    for path in (*writable, *DEVICES):
        _grant(ruleset, path, READ_FILE | write & ~(MAKE_CHAR | MAKE_BLOCK), hidden)
    _call("prctl", 38, 1, 0, 0, 0)  # no new privileges
    if os.geteuid() == 0:
        keep = 0b1011  # CAP_CHOWN, CAP_DAC_OVERRIDE and CAP_FOWNER, as under bubblewrap
        _call(
            "capset",
            struct.pack("Ii", 0x20080522, 0),
            struct.pack("6I", keep, keep, 0, 0, 0, 0),
        )
    if not network:
        _cut_network()
    _call("syscall", RESTRICT_SELF, ruleset, 0)


if __name__ == "__main__":
    _confine(*json.loads(sys.argv[1]))
    os.execv(sys.argv[2], sys.argv[2:])
