"""What a confined command may touch, said once for all back ends."""

import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.settings import Settings
from harness.workspace import git_folder

CREDENTIALS = (
    ".aws", ".azure", ".gnupg", ".kube", ".netrc", ".pgpass", ".pypirc", ".git-credentials", ".vault-token",
    ".password-store", ".docker/config.json", ".config/gcloud", ".config/gh/hosts.yml", ".config/git/credentials",
    ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".terraform.d/credentials.tfrc.json",
    ".local/share/keyrings", "Library/Keychains", ".mini-harness",
)  # fmt: skip
CACHES = (
    ".cache", ".npm", ".cargo/registry", ".cargo/git", "go/pkg", ".m2/repository", ".gradle/caches",
    ".local/share/pnpm/store", ".yarn/berry", ".bun/install/cache", "Library/Caches",
)  # fmt: skip


def ssh_public(name: str) -> bool:
    """Whether this entry of ~/.ssh is one that ssh needs and that holds no private key."""
    return name.startswith(("config", "known_hosts", "allowed_signers", "agent")) or name.endswith(".pub")


@dataclass(frozen=True)
class Profile:
    """All paths exist and have their links resolved."""

    writable: tuple[str, ...]
    read_only: tuple[str, ...] = ()  # inside writable ones
    hidden: tuple[str, ...] = ()
    network: bool = True


def _existing(paths: list[Path]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(os.path.realpath(path) for path in paths if os.path.exists(path)))


def guarded_git_files(workspace: Path) -> list[Path]:
    """What git would run later, outside the sandbox."""
    git = git_folder(workspace)
    return [git / "hooks", git / "config"] if git else []


def build(workspace: Path, state: Path, settings: Settings, protected: list[Path]) -> Profile:
    home = Path.home()
    with suppress(OSError):
        # A confined installer could fill its cache but not create it.
        (home / ".cache").mkdir(exist_ok=True)
        if shutil.which("npm"):
            (home / ".npm").mkdir(exist_ok=True)
    git = git_folder(workspace)
    writable = [
        Path("/tmp"), Path(tempfile.gettempdir()), *(home / cache for cache in CACHES),
        *(Path(os.environ[name]) for name in ("XDG_CACHE_HOME", "UV_CACHE_DIR") if os.environ.get(name)),
        *(workspace / os.path.expanduser(path) for path in settings.writable_paths),
        workspace, *([git] if git else []),
    ]  # fmt: skip
    keys = [path for path in home.glob(".ssh/*") if not ssh_public(path.name) and not path.is_socket()]
    hidden = [state, *(home / store for store in CREDENTIALS), *keys]
    read_only = [*protected, *guarded_git_files(workspace)]
    return Profile(_existing(writable), _existing(read_only), _existing(hidden), settings.network)
