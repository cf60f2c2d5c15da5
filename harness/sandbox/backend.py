"""What a back end provides. Each is a module here that defines `BACKEND`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from harness.sandbox.profile import Profile

Wrap = Callable[[Profile, list[str]], list[str]]


def _unchanged(profile: Profile, folder: Path) -> Profile:
    return profile


@dataclass(frozen=True)
class Backend:
    platform: str  # as in `sys.platform`
    wrap: Wrap  # turns a command line into a confined one
    locks: bool  # it enforces `Profile.read_only`
    seals: bool  # it enforces `Profile.sealed`
    obstacle: Callable[[], str] = str  # a known reason why it fails here, with the cure
    lacks: Callable[[], str] = str  # what its users should know that it does not stop
    splits: bool = False  # a folder with something hidden in it takes no new entries
    prepare: Callable[[Profile, Path], Profile] = _unchanged  # given a private folder


def load(name: str) -> Backend:
    backend: Backend = import_module(f"harness.sandbox.{name}").BACKEND
    return backend
