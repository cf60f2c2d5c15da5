"""What a confined command may touch, said once for all back ends."""

import glob
import os
import re
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.config.settings import Settings
from harness.util.workspace import git_folder

CREDENTIALS = (
    ".aws",
    ".azure",
    ".gnupg",
    ".kube",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".git-credentials",
    ".vault-token",
    ".password-store",
    ".docker/config.json",
    ".config/gcloud",
    ".config/gh/hosts.yml",
    ".config/git/credentials",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".terraform.d/credentials.tfrc.json",
    ".local/share/keyrings",
    "Library/Keychains",
    ".mini-harness",
)
# Each cache, with the program whose presence makes it worth creating: a confined one could not.
CACHES = {
    ".cache": "sh",
    ".npm": "npm",
    ".cargo/registry": "cargo",
    ".cargo/git": "cargo",
    "go/pkg": "go",
    ".m2/repository": "mvn",
    ".gradle/caches": "gradle",
    ".local/share/pnpm/store": "pnpm",
    ".yarn/berry": "yarn",
    ".bun/install/cache": "bun",
    "Library/Caches": "sandbox-exec",
}
CACHE_VARIABLES = (
    ("XDG_CACHE_HOME", ""),
    ("UV_CACHE_DIR", ""),
    ("CARGO_HOME", "registry"),
    ("CARGO_HOME", "git"),
    ("GOPATH", "pkg"),
)
SSH_CONFIG = "/etc/ssh/ssh_config"


def ssh_public(name: str) -> bool:
    """Whether this entry of ~/.ssh is one that ssh needs and that holds no private key."""
    return name.startswith(
        ("config", "known_hosts", "allowed_signers", "agent")
    ) or name.endswith(".pub")


@dataclass(frozen=True)
class Profile:
    """All paths exist and have their links resolved."""

    writable: tuple[str, ...]
    read_only: tuple[str, ...] = ()  # inside writable ones
    hidden: tuple[str, ...] = ()
    network: bool = True
    copies: tuple[tuple[str, str], ...] = ()  # each is shown in place of its original


def existing(paths: list[Path]) -> tuple[str, ...]:
    return tuple(
        dict.fromkeys(os.path.realpath(path) for path in paths if os.path.exists(path))
    )


def guarded_git_files(workspace: Path) -> list[Path]:
    """What git would run later, outside the sandbox."""
    git = git_folder(workspace)
    return [git / "hooks", git / "config"] if git else []


def writable(workspace: Path, settings: Settings) -> tuple[str, ...]:
    caches = {
        Path.home() / cache: bool(shutil.which(program))
        for cache, program in CACHES.items()
    }
    caches |= {
        Path(os.environ[name], below): True
        for name, below in CACHE_VARIABLES
        if os.environ.get(name)
    }
    for cache in filter(caches.get, caches):
        with suppress(OSError):
            cache.mkdir(parents=True, exist_ok=True)
    chosen = [workspace / os.path.expanduser(path) for path in settings.writable_paths]
    git = git_folder(workspace)
    return existing(
        [
            Path("/tmp"),
            Path(tempfile.gettempdir()),
            *caches,
            *chosen,
            workspace,
            *([git] if git else []),
        ]
    )


def hidden(state: Path) -> tuple[str, ...]:
    home = Path.home()
    keys = [
        path
        for path in home.glob(".ssh/*")
        if not ssh_public(path.name) and not path.is_socket()
    ]
    return existing([state, *(home / store for store in CREDENTIALS), *keys])


def ssh_copies(folder: Path) -> tuple[tuple[str, str], ...]:
    """Copies, made in `folder`, of the files that the system's SSH config includes.

    In a user namespace root's files seem to be nobody's, and ssh refuses to start with such an include.
    """
    files, copies = [SSH_CONFIG], []
    for number, file in enumerate(files):
        with suppress(OSError):
            text = os.fsdecode(data := Path(file).read_bytes())
            for pattern in " ".join(
                re.findall(r"(?im)^[ \t]*include[ \t=]+(.*)", text)
            ).split():
                found = glob.glob(
                    os.path.join(os.path.dirname(SSH_CONFIG), pattern.strip('"'))
                )
                files += sorted(set(map(os.path.realpath, found)) - set(files))
            if number:
                (copy := folder / f"ssh-{number}.conf").touch(mode=0o600)
                copy.write_bytes(data)
                copies.append((str(copy), file))
    return tuple(copies)
