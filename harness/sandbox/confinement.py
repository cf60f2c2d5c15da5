"""How tightly one command is held."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Confinement:
    # "read_only" is also offline.
    kind: Literal["workspace", "read_only", "none"] = "workspace"
    locked: tuple[str, ...] = ()  # read-only although they are in the workspace
    credentials: bool = False  # the user's own `!` commands keep theirs
