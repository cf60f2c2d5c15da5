"""Opt-in, against a real model. Set MINI_HARNESS_TEST_URL, _MODEL and perhaps _KEY."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.helpers import put

pytestmark = pytest.mark.skipif(
    "MINI_HARNESS_TEST_URL" not in os.environ, reason="no live endpoint is named"
)


def ask(prompt):
    env = os.environ | {
        "MINI_HARNESS_API_KEY": os.environ.get("MINI_HARNESS_TEST_KEY", ""),
        "PYTHONPATH": "",
    }
    if env["MINI_HARNESS_TEST_URL"].startswith(
        "http:"
    ):  # a small local model wanders at its default
        put(Path.home(), {".mini-harness/config.toml": "temperature = 0"})
    where = [
        "--base-url",
        env["MINI_HARNESS_TEST_URL"],
        "--model",
        env["MINI_HARNESS_TEST_MODEL"],
    ]
    argv = [
        Path(sys.executable).with_name("mini-harness"),
        "-p",
        prompt,
        "--mode",
        "auto",
        "--max-steps",
        "8",
        *where,
    ]
    return subprocess.run(
        argv,
        input="",
        stdout=subprocess.PIPE,
        text=True,
        env=env,
        timeout=900,
        check=True,
    ).stdout


def test_it_answers_a_question_about_a_file(work):
    put(work, {"notes.txt": "The release is codenamed Marmalade.\n"})
    assert (
        "marmalade" in ask("Read notes.txt and tell me the release's codename.").lower()
    )


def test_it_creates_a_file(work):
    ask("Create a file named hello.txt that contains the word hello.")
    assert "hello" in (work / "hello.txt").read_text().lower()
