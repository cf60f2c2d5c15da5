"""Safe names from those that users and servers choose."""

import hashlib
import re
from collections.abc import Container
from pathlib import Path

LONGEST = 64
_DIGEST = 8


def portable(name: str, taken: Container[str]) -> str:
    """`name`, changed as little as will make it its own and valid for every provider."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    candidate = plain
    digest = name
    while not 0 < len(candidate) <= LONGEST or candidate in taken:
        digest = hashlib.sha256(digest.encode(errors="replace")).hexdigest()
        candidate = f"{plain[: LONGEST - _DIGEST - 1]}_{digest[:_DIGEST]}"
    return candidate


def public_name(server: str, item: str, taken: Container[str]) -> str:
    """What the model, rules and hooks call a server's tool, and the user its prompt."""
    return portable(f"mcp__{server}__{item}", taken)


def login_folder(server: str, state: Path) -> Path:
    digest = hashlib.sha256(server.encode(errors="replace")).hexdigest()
    return state / "oauth" / digest[:16]
