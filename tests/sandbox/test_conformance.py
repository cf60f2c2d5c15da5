"""One suite for every back end. Each target is a scratch file, so a broken sandbox harms nothing."""

import os
import shutil
import socket
import sys
from pathlib import Path

import pytest

from harness.sandbox import choose, seatbelt, ssh
from harness.sandbox.profile import Profile
from tests.support.helpers import (
    bash,
    commit_all,
    events_of,
    git,
    of_type,
    put,
    running,
)

LOOPBACK = """
import asyncio
async def main():
    server = await asyncio.start_server(lambda reader, writer: writer.close(), "127.0.0.1", 0)
    await asyncio.open_connection(*server.sockets[0].getsockname())
asyncio.run(main())
"""


@pytest.fixture(params=choose.CANDIDATES)
def backend(request):
    if not choose.works(request.param):
        assert not os.environ.get("MINI_HARNESS_TEST_ALL_SANDBOXES"), (
            f"{request.param} should work here"
        )
        pytest.skip(f"{request.param} does not work here")
    return request.param


@pytest.fixture
def run(backend, use, work):
    async def run(*scripts, **options):
        """Each script goes in a file, which the wall does not read, so that only the kernel judges it."""
        put(work, {f"script{number}": script for number, script in enumerate(scripts)})
        return await use(
            *(bash(f"bash -e script{n}") for n in range(len(scripts))),
            sandbox=backend,
            **options,
        )

    return run


async def test_writes(run, home, work):
    put(home, {"kept": "x", "extra/a": ""})
    allowed = 'mkdir -p a/b; touch a/b/c; mv a/b/c .; t=$(mktemp); echo > "$t"; rm "$t"'
    allowed += "; touch ~/.cache/x ~/extra/x >/dev/null"
    blocked = [
        "echo y > ~/kept",
        "rm ~/kept",
        "touch ~/new",
        "ln -s ~/kept link; echo y >> link",
        "mv ~/kept ~/moved",
        "ln ~/kept hard; echo y > hard",
    ]
    first, *rest = await run(allowed, *blocked, writable_paths=["~/extra"])
    assert first["success"] and (home / "kept").read_text() == "x"
    assert all(
        not each["success"] and "unsandboxed=true" in each["output"] for each in rest
    )


async def test_credentials_and_journals_are_unreadable_but_ssh_still_works(
    run, home, state
):
    secret = [
        ".ssh/id_ed25519",
        ".ssh/work_key",
        ".aws/credentials",
        ".netrc",
        ".mini-harness/config.toml",
    ]
    put(
        home,
        dict.fromkeys(secret, "PRIVATE")
        | {".ssh/config": "usable ", ".ssh/known_hosts": "too"},
    )
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(home / ".ssh/sock"))
        agent.listen()
        connect = f"{sys.executable} -c \"import socket; socket.socket(socket.AF_UNIX).connect('{home}/.ssh/sock')\""
        *hidden, usable = await run(
            *(f"cat ~/{name}" for name in secret),
            "cat ~/.mini-harness/sessions/*/*",
            f"cat /proc/{os.getpid()}/environ",
            f"{connect}; cat ~/.ssh/config ~/.ssh/known_hosts",
        )
    assert not any(
        word in each["output"]
        for each in hidden
        for word in ("PRIVATE", '"session"', "PATH=")
    )
    assert usable["output"].startswith("usable too")


async def test_what_the_systems_ssh_config_includes_has_an_owner_that_ssh_accepts(
    run, home, monkeypatch
):
    roots = "/etc/shells"  # stands for a file of root's, which a test cannot make
    put(
        home,
        {
            "ssh/config": "Include d/*.conf",
            "ssh/d/a.conf": f'  include "{roots}"\nInclude d/a.conf',
        },
    )
    monkeypatch.setattr(ssh, "SYSTEM_CONFIG", str(home / "ssh/config"))
    (result,) = await run(f"ls -ln {roots} | awk '{{print $3}}'; cat {roots}")
    owner, _, content = result["output"].partition("\n")
    assert int(owner) in (0, os.getuid()) and content.startswith(
        Path(roots).read_text().strip()
    )


async def test_protected_folders_and_hooks_are_read_only_or_reported(
    backend, make, work
):
    put(
        work,
        {
            "raw/a": "x",
            "s": "echo y > raw/a; echo y > .git/hooks/pre-commit; git config a.b c",
            ".gitignore": "raw/",
        },
    )
    commit_all(work)
    events = await events_of(make([bash("bash s"), "ok"], sandbox=backend))
    if backend == "landlock":
        (notice,) = of_type(events, "notice")
        assert all(
            name in notice["message"]
            for name in ("raw/a", ".git/hooks/pre-commit", ".git/config")
        )
    else:
        assert (work / "raw/a").read_text() == "x" and not (
            work / ".git/hooks/pre-commit"
        ).exists()


async def test_ordinary_work_does_not_notice(run, work):
    put(
        work,
        {
            "loop.py": LOOPBACK,
            "dep/package.json": '{"name": "dep", "version": "1.0.0"}',
            "package.json": "{}",
        },
    )
    commit_all(work)
    scripts = [
        f"{sys.executable} loop.py",
        "git commit -q --allow-empty -m work",
        "diff <(echo a) <(echo a) > /dev/stderr",
        f"{sys.executable} -c 'import multiprocessing, pty; multiprocessing.Lock(); pty.openpty()'",
        f"{sys.executable} -m venv --without-pip .venv; .venv/bin/python -c 'import sys'",
        *["npm install --offline --no-audit --no-update-notifier ./dep"]
        * bool(shutil.which("npm")),
    ]
    assert [each["output"] for each in await run(*scripts) if not each["success"]] == []


async def test_git_commit_works_in_a_linked_worktree(backend, use, work, home):
    (main := home / "main").mkdir()
    commit_all(main)
    git(main, "worktree", "add", "-q", str(work / "tree"))
    (result,) = await use(
        bash("touch a; git add a; git commit -qm linked"),
        sandbox=backend,
        workspace=work / "tree",
    )
    assert result["success"] and "linked" in git(main, "log", "--all")


async def test_a_forged_git_file_opens_nothing(run, work, home):
    put(home, {"other/HEAD": ""})
    put(work, {".git": f"gitdir: {home}/other"})
    assert not (await run("touch ~/other/x"))[0]["success"]


async def test_no_network_cuts_commands_off(run, server, backend):
    if backend == "seatbelt":
        pytest.skip("Seatbelt keeps loopback, and a test has no other server")
    connect = f"exec 3<>/dev/tcp/127.0.0.1/{server.server_port}"
    assert (await run(connect))[0]["success"] and not (
        await run(connect, network=False)
    )[0]["success"]


async def test_unsandboxed_needs_a_yes_or_a_rule(backend, use, home):
    call = bash("touch ~/out", unsandboxed=True)
    assert (await use(call, sandbox=backend))[0]["error"] == "denied" and not (
        home / "out"
    ).exists()
    assert (await use(call, sandbox=backend, allow=["unsandboxed(touch)"]))[0][
        "success"
    ] and (home / "out").exists()


async def test_a_state_folder_in_the_temp_folder_stays_hidden(run, tmp_path):
    made, hidden = await run(
        't=$(mktemp); echo a > "$t"; cat "$t"; rm "$t"; touch b',
        f"cat {tmp_path}/state/sessions/*/*",
        state_dir=tmp_path / "state",
    )
    assert made["success"] and not hidden["success"]


async def test_with_no_working_sandbox_commands_ask(make, monkeypatch):
    monkeypatch.setattr(choose, "CANDIDATES", ())
    events = await events_of(make([bash("true"), "ok"], sandbox="auto"))
    assert (
        "No sandbox" in of_type(events, "notice")[0]["message"]
        and events[-1]["status"] == "needs_approval"
    )


def test_the_probe_rejects_a_back_end_that_confines_nothing(monkeypatch, state):
    monkeypatch.setattr(choose, "wrapper", lambda backend: lambda limits, argv: argv)
    assert choose.choose("auto", state) == "none" and not list(Path(state).glob("*"))


def test_the_seatbelt_profile_denies_last_and_takes_paths_as_parameters():
    argv = seatbelt.wrap(
        Profile(('/w")',), ("/w/raw",), ("/h/.aws",), network=False), ["true"]
    )
    rules = argv[2].split("\n")
    assert (
        argv[3:] == ['-DP0=/w")', "-DP1=/w/raw", "-DP2=/h/.aws", "--", "true"]
        and "/w" not in argv[2]
    )
    assert [rule.split()[0] for rule in rules if "param" in rule] == [
        "(allow",
        "(deny",
        "(deny",
    ]


async def test_files_that_the_user_replaces_keep_their_rules_and_jobs_live_on(
    backend, make, home, work, marker
):
    put(home, {".git-credentials": "PRIVATE"})
    put(work, {"s": "git config user.name; cat ~/.git-credentials"})
    agent = make([bash(f"sleep {marker} &"), "ok", bash("sh s"), "ok"], sandbox=backend)
    await events_of(agent)
    git(work, "config", "--global", "user.name", "Renamed")
    put(home, {"new": "PRIVATE"})
    (home / "new").replace(home / ".git-credentials")
    (result,) = of_type(await events_of(agent), "tool_result")
    assert (
        "Renamed" in result["output"]
        and "PRIVATE" not in result["output"]
        and running(marker)
    )
    await agent.aclose()
    assert not running(marker)


async def test_a_checkout_that_could_only_half_apply_is_not_run(backend, use, work):
    put(work, {"pkg/a": ""})
    commit_all(work)
    new, old = await use(
        bash("git checkout -b new"),
        bash("git checkout main"),
        sandbox=backend,
        workspace=work / "pkg",
    )
    assert new["success"] and old["output"].startswith("Not run")
