"""Picking a back end by trying it."""

import os
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.config.settings import SANDBOXES, private_dir
from harness.core.errors import ConfigError
from harness.sandbox import probe
from harness.sandbox.backend import Wrap, load

# The best comes first.
CANDIDATES = tuple(
    name
    for name in SANDBOXES
    if name not in ("auto", "off") and load(name).platform == sys.platform
)


@dataclass(frozen=True)
class Diagnosis:
    backend: str  # its name, "off" or "none"
    works: bool  # whether commands run at all
    remarks: tuple[str, ...]  # whole sentences for the user


def wrapper(backend: str) -> Wrap:
    return load(backend).wrap


def works(backend: str) -> bool:
    return not probe.failure(wrapper(backend))


def choose(wanted: str, state: Path, *, fresh: bool = False) -> str:
    """The back end to use: its name, "off" if the user chose that, or "none" if none works."""
    if wanted == "off":
        return "off"
    remembered = "" if fresh else _recall(wanted, state)
    if remembered:
        return remembered
    backend, obstacles = _search(wanted, state)
    if backend == "none" and wanted != "auto":
        raise ConfigError(" ".join(_refusal(wanted, obstacles)))
    return backend


def diagnose(wanted: str, state: Path) -> Diagnosis:
    """Runs a command as a turn would, whatever was remembered. Blocks."""
    backend, remarks = ("off", []) if wanted == "off" else _search(wanted, state)
    if backend in CANDIDATES:
        return Diagnosis(backend, True, (*remarks, *_gaps(backend)))
    failure = probe.failure(None)
    if failure:
        reason = f"Commands cannot run, even with no sandbox: {failure.rstrip('.')}."
        return Diagnosis(backend, False, (reason,))
    if wanted == "off":
        return Diagnosis("off", True, ("Commands can change anything that you can.",))
    if wanted != "auto":
        return Diagnosis("none", False, _refusal(wanted, remarks))
    advice = "No sandbox works, so every command asks. Or choose --sandbox off."
    return Diagnosis("none", True, (*remarks, advice))


def _refusal(wanted: str, obstacles: list[str]) -> tuple[str, ...]:
    verdict = f"The {wanted} sandbox does not work on this machine."
    return (verdict, *obstacles, "Try --sandbox auto.")


def _gaps(name: str) -> list[str]:
    backend = load(name)
    gaps = [backend.lacks()]
    failure = probe.failure(backend.wrap, sealed=True)
    if failure:
        gaps.append(f"Commands that only look cannot run read-only: {failure}.")
    return [gap for gap in gaps if gap]


def _search(wanted: str, state: Path) -> tuple[str, list[str]]:
    """The first back end that works, or "none", and what is wrong with those before it."""
    obstacles: list[str] = []
    with suppress(OSError):
        _memory(wanted, state).unlink()
    for name in CANDIDATES:
        if wanted not in ("auto", name):
            continue
        failure = probe.failure(wrapper(name))
        if not failure:
            with suppress(OSError):
                private_dir(state)
                _memory(wanted, state).write_text(_machine() + name)
            return name, obstacles
        obstacles.append(load(name).obstacle() or f"{name} failed: {failure}.")
    return "none", obstacles


def _memory(wanted: str, state: Path) -> Path:
    return state / f"sandbox-{wanted}"


def _machine() -> str:
    """What a remembered choice depends on."""
    return f"{os.uname()} {os.geteuid()} {shutil.which('bwrap')} {sys.executable}\n"


def _recall(wanted: str, state: Path) -> str:
    try:
        name = _memory(wanted, state).read_text().removeprefix(_machine())
    except (OSError, ValueError):
        return ""
    return name if name in CANDIDATES else ""
