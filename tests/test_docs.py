import re
import subprocess
import sys
import tomllib

import pytest

from harness.config import load as config
from harness.config.settings import validated
from tests.support.helpers import ROOT
from tests.support.server import call

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    found = [
        (page, re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text()))
        for page in PAGES
    ]
    return [
        pytest.param(code, id=f"{page.stem}-{n}")
        for page, codes in found
        for n, code in enumerate(codes)
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_an_example_runs_with_no_warning(code, server):
    server.replies = [call("bash", command="ls"), "All have tests."]
    code = code.replace(
        'api_key="sk-..."', f'api_key="sk-...", base_url="{server.url}"'
    )
    code += "".join(
        f"\nimport pathlib\n{name}(pathlib.Path.cwd())"
        for name in re.findall(r"def (test_\w+)", code)
    )
    done = subprocess.run(
        [sys.executable, "-X", "dev", "-W", "error", "-c", code],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, re.sub(r"Executing <.*\n", "", done.stderr)) == (
        0,
        "",
    )  # asyncio's own timing remarks
    assert done.stdout == ("All have tests." if "DeepSeekClient" in code else "")


@pytest.mark.parametrize("text", blocks("toml"))
def test_a_sample_configuration_is_valid(text):
    assert validated(tomllib.loads(text), config.PARSERS)


def test_every_option_is_documented():
    assert [
        name
        for name in config.PARSERS
        if f"`{name}`" not in (ROOT / "docs/cli.md").read_text()
    ] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(
            r"\]\(([\w./]*)(?:#([\w-]+))?\)", page.read_text()
        ):
            text = (page.parent / target if target else page).read_text()
            assert not anchor or anchor in [
                title.lower().replace(" ", "-")
                for title in re.findall(r"(?m)^#+ (.*)", text)
            ]
