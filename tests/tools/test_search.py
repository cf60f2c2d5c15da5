import asyncio
import os
import shutil

import pytest

from harness.util.ignore import Ignore
from tests.support.helpers import commit_all, events_of, git, put, running


@pytest.fixture(params=["rg", "built in"])
def grep(request, use, monkeypatch):
    if request.param != "rg":
        monkeypatch.setenv("PATH", "/nowhere")
    elif not shutil.which("rg"):
        pytest.skip("rg is not installed")

    async def grep(pattern, **more):
        return (await use(("grep", {"pattern": pattern, **more})))[0]["output"]

    return grep


@pytest.fixture
def glob(use):
    async def glob(pattern, **more):
        return (await use(("glob", {"pattern": pattern, **more})))[0]["output"]

    return glob


@pytest.fixture(params=["a repository", "a plain folder"])
def project(request, work):
    names = ".ci/build.yml src/a.py src/b.js src/a.log out/x.py node_modules/m/i.js env/lib/x.py raw/a.py .env"
    put(
        work,
        dict.fromkeys(names.split(), "needle\n")
        | {".gitignore": "out/\n*.log\n", "env/pyvenv.cfg": ""},
    )
    if request.param == "a repository":
        git(work, "init", "-q")
        put(work, {".git/note.yml": "needle"})


async def test_grep_skips_what_is_ignored_or_protected_unless_named(project, grep):
    assert (
        await grep("needle")
        == ".ci/build.yml:1:needle\nsrc/a.py:1:needle\nsrc/b.js:1:needle"
    )
    assert await grep("needle", glob="*.py") == "src/a.py:1:needle"
    assert await grep("needle", path="src", glob="*.{py,log}") == "src/a.py:1:needle"
    assert await grep("needle", path="out") == "out/x.py:1:needle"
    assert "hard wall" in await grep("needle", path="raw")


async def test_a_glob_filter_takes_folders_brackets_and_absolute_paths(grep, work):
    put(work, {"app/[id]/a.tsx": "needle\n", "b.tsx": "needle\n"})
    for glob in ("app/", "app/[id]/*.tsx", f"{work}/app/**"):
        assert await grep("needle", glob=glob) == "app/[id]/a.tsx:1:needle"
    assert "within one line" in await grep(r"needle\nmore")


async def test_glob(project, glob):
    assert await glob("**/*.yml") == ".ci/build.yml"
    assert await glob("**/*.{py,js,log}") == "src/a.py\nsrc/b.js"
    assert await glob("out/*") == await glob("*.py", path="out") == "out/x.py"
    assert "use **/*.py" in await glob("*.py")
    assert "needs approval" in await glob("../*")


async def test_patterns(grep, work):
    put(
        work,
        {
            "a": "run --dry-run\r\nx -> Y\r\nlast\r\n",
            "wide": "Été\n".encode("utf-16"),
            "binary": b"last\0",
        },
    )
    os.mkfifo(work / "pipe")
    assert await grep("--dry-run") == "a:1:run --dry-run"
    assert (
        await grep("-> y$", ignore_case=True, context=1)
        == "a-1-run --dry-run\na:2:x -> Y\na-3-last"
    )
    assert await grep("la(?=st)") == await grep("^[[:alpha:]]{4}$") == "a:3:last"
    assert await grep("été", ignore_case=True) == "wide:1:Été"
    assert await grep(r"Y\s+last") == "No match."
    assert "not a regular expression" in await grep("(")


async def test_long_lines_and_floods_are_cut_and_counted(grep, work):
    put(
        work,
        {"long": "é" * 100_000 + "NEEDLE" + "x" * 100_000}
        | {f"f{n:03}": "hit\n" * 3 for n in range(150)},
    )
    window = await grep("NEEDLE")
    assert "éNEEDLEx" in window and len(window) < 400
    rows = (await grep("hit")).split("\n")
    assert rows[:-1] == [f"f{n // 3:03}:{n % 3 + 1}:hit" for n in range(100)]
    assert "100 of 450 matches in 150 files" in rows[-1]


async def test_a_runaway_pattern_can_be_interrupted(make, work, monkeypatch, marker):
    put(work, {"a": "a" * 60 + "b"})
    agent = make([("grep", {"pattern": f"(?=a)(a+)+$|{marker}"})])
    turn = asyncio.create_task(events_of(agent))
    while not running(f"a)(a+)+$|{marker} 0"):
        await asyncio.sleep(0.02)
    agent.interrupt()
    assert (await turn)[-1]["status"] == "interrupted" and not running(marker)


def test_ignore_rules_agree_with_git(work):
    rules = "\ufeff*.log\r\n!keep.log\n/top\nd/**\n!d/kept\n**/deep/x\ne/*\n!e/in/\nspace \n\\#hash\nonly/\n[ab].c\n"
    names = (
        "a.log keep.log s/keep.log top s/top d/a d/kept s/deep/x e/a e/in/a space #hash only s/only/a a.c c.c n/a "
        "n/b.py n/m/c.py"
    )
    put(
        work,
        dict.fromkeys(names.split(), "")
        | {".gitignore": rules, "n/.gitignore": "*\n!*/\n!*.py\n"},
    )
    commit_all(work)
    ours = {
        os.path.relpath(entry.path, work) for entry in Ignore(str(work)).walk(str(work))
    }
    assert ours == set(git(work, "ls-files").split())
