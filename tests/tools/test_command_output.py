"""The text that a command's bytes become, and the notes that follow it."""

from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.safety.secrets import Secrets
from harness.sandbox.profile import Profile
from harness.tools.command import output
from harness.tools.command.hints import hints
from harness.tools.command.output import Output, PlainText

KEY = "zq81Xw7kLm3vN5tR2bY9"
COLOURED = "é\x1b[01;31mNAME\x1b[m\x1b[K=\x1b]8;;x\x1b\\✓\x1b(B\n".encode()
PROFILE = Profile(("/work", "/tmp"))


@given(st.sets(st.integers(0, len(COLOURED))))
def test_escapes_and_characters_may_be_split_anywhere(cuts):
    edges = [0, *sorted(cuts), len(COLOURED)]
    plain = PlainText()
    pieces = [plain.feed(COLOURED[start:end]) for start, end in pairwise(edges)]
    assert "".join(pieces) + plain.feed(b"", final=True) == "éNAME=✓\n"


@pytest.mark.parametrize("separator", ["\n", " "])
async def test_no_part_of_a_secret_shows_past_the_saved_part(
    work, monkeypatch, separator
):
    monkeypatch.setattr(output, "SAVED_CHARACTERS", 5000)
    monkeypatch.setattr(output, "LIVE_CHARACTERS", 1000)
    monkeypatch.setattr(output, "SAMPLE_SECONDS", 0)
    shown = []

    async def show(text):
        shown.append(text)

    collected = Output(Secrets({"API_TOKEN": KEY}), work, 2000, show)
    data = f"{KEY}{separator}".encode() * 5000
    for start in range(0, len(data), 1009):
        await collected.feed(data[start : start + 1009])
    await collected.feed(b"", final=True)
    (saved,) = work.glob("*.log")
    everything = "".join([*shown, collected.text(), saved.read_text()])
    assert KEY[:4] not in everything
    assert KEY[-4:] not in everything


def notes(printed, command="make", profile=PROFILE):
    return " ".join(hints(profile, Path("/work"), command, printed, failed=True))


@pytest.mark.parametrize(
    "printed",
    [
        "error: gpg failed to sign the data",
        "npm error enoent ENOENT: no such file or directory, mkdir '/usr/lib/absent'",
        "Could not create parent directory for lock file /var/absent/a.lck",
        "sqlite3.OperationalError: attempt to write a readonly database",
        "git@example.com: Permission denied (publickey).",
    ],
)
def test_a_refusal_names_the_way_out(printed):
    assert "unsandboxed=true" in notes(printed)


@pytest.mark.parametrize(
    "printed",
    [
        "FAILED tests/test_a.py::test_create - AssertionError",
        "error: failed to create user: POST /api/users gave 500",
        "Error: cannot write /work/out/a.txt: no such folder",
        "curl: (6) Could not resolve host: example.invalid",
    ],
)
def test_an_ordinary_failure_does_not_blame_the_sandbox(printed):
    assert notes(printed, command="make >/dev/null") == ""


def test_the_network_is_blamed_only_when_it_is_off():
    offline = Profile(("/work",), network=False)
    assert "network off" in notes("Could not resolve host: a", profile=offline)


@pytest.mark.skipif(not Path("/dev/console").exists(), reason="needs a device to name")
@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("python flash.py", "could not open port /dev/console: No such file"),
        ("ls /dev/cons* | head", ""),
        ("ls /dev | grep cons", ""),
    ],
)
def test_a_withheld_device_is_named(command, printed):
    assert "The sandbox hides devices" in notes(printed, command)
