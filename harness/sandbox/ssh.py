"""Keeping ssh usable in a user namespace.

There, root's files seem to be nobody's, and ssh refuses to start if its config includes one.
"""

import glob
import os
import re
from pathlib import Path

SYSTEM_CONFIG = "/etc/ssh/ssh_config"
_INCLUDE = re.compile(r"(?im)^[ \t]*include[ \t=]+(.*)")


def copy_includes(folder: Path) -> tuple[tuple[str, str], ...]:
    """Copies, into `folder`, what the system's config includes. Pairs each with its original."""
    contents: dict[str, bytes] = {}
    _gather(SYSTEM_CONFIG, contents)
    contents.pop(SYSTEM_CONFIG, None)
    copies = []
    for number, (original, data) in enumerate(contents.items()):
        copy = folder / f"ssh-{number}.conf"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            copy.touch(mode=0o600)
            copy.write_bytes(data)
        except OSError:
            continue  # on a full disk, every command but ssh still runs
        copies.append((str(copy), original))
    return tuple(copies)


def _gather(file: str, contents: dict[str, bytes]) -> None:
    if file in contents:
        return
    try:
        contents[file] = Path(file).read_bytes()
    except OSError:
        return
    patterns = " ".join(_INCLUDE.findall(os.fsdecode(contents[file]))).split()
    for pattern in patterns:
        whole = os.path.join(os.path.dirname(SYSTEM_CONFIG), pattern.strip('"'))
        for included in sorted(glob.glob(whole)):
            _gather(os.path.realpath(included), contents)
