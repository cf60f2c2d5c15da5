"""Picking a back end by trying it."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from harness.config.settings import private_dir
from harness.core.errors import ConfigError
from harness.sandbox.profile import Profile
from harness.util import process

CANDIDATES = ("seatbelt",) if sys.platform == "darwin" else ("bubblewrap", "landlock")


def wrapper(backend: str) -> Callable[[Profile, list[str]], list[str]]:
    wrap: Callable[[Profile, list[str]], list[str]] = import_module(
        f"harness.sandbox.{backend}"
    ).wrap
    return wrap


def probe(backend: str) -> bool:
    """Whether, under `backend`, an allowed write succeeds and a forbidden write and read fail."""
    with tempfile.TemporaryDirectory() as scratch:
        allowed, forbidden, secret = (
            Path(scratch, name).resolve() for name in ("yes", "no", "secret")
        )
        allowed.mkdir()
        secret.write_text("secret")
        script = 'echo > "$2"; cat "$3" > "$1/seen"; true'
        argv = [
            "/bin/sh",
            "-c",
            script,
            "probe",
            str(allowed),
            str(forbidden),
            str(secret),
        ]
        process.output_of(
            wrapper(backend)(Profile((str(allowed),), hidden=(str(secret),)), argv)
        )
        seen = allowed / "seen"
        return seen.exists() and not seen.read_text() and not forbidden.exists()


def choose(wanted: str, state: Path, *, fresh: bool = False) -> str:
    """The back end to use: its name, "off" if the user chose that, or "none" if none works."""
    if wanted == "off":
        return "off"
    cache = state / f"sandbox-{wanted}"
    machine = f"{os.uname()} {os.geteuid()} {shutil.which('bwrap')}\n"
    with suppress(OSError):
        cached = cache.read_text().removeprefix(machine)
        if cached in CANDIDATES and not fresh:
            return cached
        cache.unlink()
    for backend in CANDIDATES:
        if wanted in ("auto", backend) and probe(backend):
            with suppress(OSError):
                private_dir(state)
                cache.write_text(machine + backend)
            return backend
    if wanted != "auto":
        raise ConfigError(
            f"The {wanted} sandbox does not work on this machine. Try --sandbox auto."
        )
    return "none"
