"""macOS: a Seatbelt profile for sandbox-exec. In a profile, the last rule that matches wins."""

from harness.sandbox.profile import Profile

DEVICES = (
    '(allow file-write* (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx")'
    ' (literal "/dev/dtracehelper") (regex #"^/dev/(tty|fd/|std)"))'
)
LOOPBACK_ONLY = '(deny network-outbound (remote ip))\n(allow network-outbound (remote ip "localhost:*"))'


def wrap(profile: Profile, argv: list[str]) -> list[str]:
    rules = ["(version 1)", "(allow default)", "(deny file-write*)", DEVICES]
    parameters: list[str] = []
    for rule, paths in (
        ("allow file-write*", profile.writable),
        ("deny file-write*", profile.read_only),
        ("deny file-read* file-write*", profile.hidden),
    ):
        for path in paths:
            # Paths go in as parameters, so no file name is ever read as profile text.
            name = f"P{len(parameters)}"
            rules.append(f'({rule} (subpath (param "{name}")))')
            parameters.append(f"-D{name}={path}")
    if not profile.network:
        rules.append(LOOPBACK_ONLY)
    return ["/usr/bin/sandbox-exec", "-p", "\n".join(rules), *parameters, "--", *argv]
