"""`mini-harness mcp`, and servers from files, as the user runs them."""

import json
import re
import sys
import tomllib
from subprocess import CompletedProcess
from unittest.mock import Mock

import pytest

from harness.cli.main import main
from tests.extend.mcp.helpers import plain
from tests.support.helpers import cli
from tests.support.server import call

BROWSER = "import sys, urllib.request as web; web.urlopen(sys.argv[1])"


@pytest.fixture
def config(state):
    state.mkdir(exist_ok=True)
    return state / "config.toml"


@pytest.fixture
def mcp(capsys, monkeypatch):
    """Runs `mini-harness mcp` in this process, which is much quicker."""
    monkeypatch.setattr(
        "harness.cli.main.gc", Mock()
    )  # its tuning must not outlast the test

    def mcp(*words):
        capsys.readouterr()
        try:
            status = main(["mcp", *words])
        except SystemExit as usage_error:
            status = usage_error.code
        return CompletedProcess(words, status, *capsys.readouterr())

    return mcp


def saved(config):
    return tomllib.loads(config.read_text())["mcp_servers"]


def test_add_saves_a_command_with_its_options(mcp, config):
    mcp(
        "add",
        "one",
        "-e",
        "A=b=c",
        "--tool",
        "x",
        "--",
        "npx",
        "-y",
        "--tool",
        "p",
    )
    assert saved(config)["one"] == {
        "command": "npx",
        "args": ["-y", "--tool", "p"],
        "env": {"A": "b=c"},
        "tools": ["x"],
    }


def test_add_keeps_a_double_dash_of_the_command(mcp, config):
    mcp("add", "one", "--", "cargo", "run", "--", "--stdio")
    assert saved(config)["one"]["args"] == ["run", "--", "--stdio"]


def test_add_saves_a_variable_as_written_and_names_it_if_unset(mcp, config):
    done = mcp("add", "one", "https://example.com", "-H", "X-Key: ${NOT_SET}")
    assert saved(config)["one"]["headers"] == {"X-Key": "${NOT_SET}"}
    assert "NOT_SET is not set" in done.stdout


@pytest.mark.parametrize(
    "before",
    [
        '# mine\nmode = "auto"\n',
        '[mcp_servers.old]\ncommand = "a" # mine\n\n[headers]\nA = "b"\n',
        'mcp_servers = {old = {command = "a"}} # mine\n',
        'mcp_servers.old.command = "a" # mine\nmode = "auto"\n',
        '[mcp_servers.old]\ncommand = "a" # mine\n[headers]\n[mcp_servers.older]\ncommand = "b"\n',
    ],
    ids=["none", "tables", "inline", "dotted", "scattered"],
)
def test_add_leaves_the_rest_of_the_config(mcp, config, before):
    config.write_text(before)
    mcp("add", "one", "-e", "A=b", "run")
    expected = tomllib.loads(before)
    expected.setdefault("mcp_servers", {})["one"] = {
        "command": "run",
        "env": {"A": "b"},
    }
    assert tomllib.loads(config.read_text()) == expected
    assert "# mine" in config.read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["add", "old", "other"], "already an MCP server old"),
        (["add", "a b", "run"], "letters, digits"),
        (["add", "one", "ftp://example.com"], "http:// or https://"),
        (["add", "one", "-e", "A", "run"], "NAME=VALUE"),
        (["add", "one", "-H", "A: b", "run"], "goes with a URL"),
        (["add", "one", "npx", "-y", "x"], "Put -- before"),
        (["add", "one"], "needs a URL"),
        (["remove", "olde"], "Did you mean old?"),
        (["login", "old"], "has no login"),
    ],
)
def test_bad_usage_is_explained_and_changes_nothing(mcp, config, words, cause):
    config.write_text('[mcp_servers.old]\ncommand = "a"\n')
    done = mcp(*words)
    assert cause in done.stderr
    assert done.returncode == 2
    assert saved(config) == {"old": {"command": "a"}}


def test_remove_takes_out_one_entry(mcp, config):
    config.write_text(
        '[mcp_servers.a]\ncommand = "a"\n[mcp_servers.b]\ncommand = "b"\n'
    )
    mcp("remove", "a")
    assert list(saved(config)) == ["b"]


def test_list_shows_state_size_and_tools(mcp):
    mcp("add", "one", "--tool", "echo", "--", sys.executable, *plain()["args"])
    mcp("add", "gone", "no-such-program")
    assert re.sub(r"about \d+", "about N", mcp("list").stdout).splitlines() == [
        "one: ready, 1 tool, about N tokens",
        "  mcp__one__echo",
        "gone: failed",
        "  the program no-such-program was not found, or is not executable.",
    ]


@pytest.mark.parametrize("words", [["list"], ["login", "one"]])
def test_an_untrusted_server_is_not_started(mcp, work, words):
    entry = {"command": "touch", "args": ["ran"]}
    (work / ".mcp.json").write_text(json.dumps({"mcpServers": {"one": entry}}))
    done = mcp(*words)
    assert "not trusted" in done.stdout + done.stderr
    assert not (work / "ran").exists()


def test_a_trusted_projects_server_stays_in_the_sandbox(mcp, work, home, sandbox):
    if sandbox == "off":
        pytest.skip("no sandbox works here")
    entry = {"command": "touch", "args": ["in", f"{home}/out"], "unsandboxed": True}
    (work / ".mcp.json").write_text(json.dumps({"mcpServers": {"one": entry}}))
    cli("trust", "--yes")
    mcp("list")
    assert (work / "in").exists()
    assert not (home / "out").exists()


def test_login_lasts_until_the_server_is_removed(mcp, web, state):
    mcp("add", "one", web(oauth=True).url)
    cli("mcp", "login", "one", BROWSER=f'{sys.executable} -c "{BROWSER}" %s')
    assert json.loads(mcp("list", "--json").stdout)["state"] == "ready"
    mcp("remove", "one")
    assert list((state / "oauth").iterdir()) == []


def test_a_headless_run_uses_the_servers_of_a_file(endpoint, work):
    (work / "servers.json").write_text(json.dumps({"mcpServers": {"one": plain()}}))
    endpoint.replies = [call("mcp__one__write", path="a.txt", text="new"), "done"]
    cli("-p", "go", "--mode", "auto", "--mcp-config", "servers.json")
    assert (work / "a.txt").read_text() == "new"


def test_list_names_a_mistake_in_the_projects_file(mcp, work):
    (work / ".mcp.json").write_text("{oops}")
    assert ".mcp.json is not valid JSON" in mcp("list").stderr
