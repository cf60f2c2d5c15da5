"""Paths that stay read-only inside the workspace."""

import shutil
import sys

import pytest

from harness.sandbox.confinement import Confinement
from tests.support.helpers import commit_all, git, put


@pytest.fixture
def locked(work):
    put(work, {"data/sets/big": "kept", "data/sets/small": "", "data/folder/a": "kept"})
    paths = (work / "data/sets/big", work / "data/folder")
    return Confinement(locked=tuple(map(str, paths)))


@pytest.mark.parametrize(
    "command",
    [
        "echo x > data/sets/big; echo x > data/folder/a",
        "rm -r data",
        "touch x; mv x data/sets/big",
        "ln data/sets/big hard; echo x > hard",
        "mv data/sets data/moved",
        "mv data moved",
        'mv "$PWD" "$PWD-moved"',
    ],
)
async def test_a_locked_path_stays_as_and_where_it_is(
    bench, locking_backend, work, locked, command
):
    await bench(locking_backend).run(command, locked)
    assert (work / "data/sets/big").read_text() == "kept"
    assert (work / "data/folder/a").read_text() == "kept"


async def test_its_neighbours_can_still_be_renamed_out(bench, locking_backend, locked):
    rename = "import os; os.rename('data/sets/small', 'small')"
    ran = await bench(locking_backend).run(f'{sys.executable} -c "{rename}"', locked)
    assert ran.status == 0, ran.printed


async def test_a_lock_is_for_the_commands_that_ask_for_it(
    bench, locking_backend, locked
):
    shell = bench(locking_backend)
    await shell.run("true", locked)
    assert (await shell.run("echo x > data/sets/big")).status == 0


async def test_a_lock_holds_after_the_user_makes_the_folder_anew(
    bench, locking_backend, work, locked
):
    shell = bench(locking_backend)
    await shell.run("true", locked)
    shutil.rmtree(work / "data/folder")
    put(work, {"data/folder/a": "kept"})
    await shell.run("echo x > data/folder/a", locked)
    assert (work / "data/folder/a").read_text() == "kept"


async def test_git_config_stays_locked_after_the_user_rewrites_it(
    bench, locking_backend, work
):
    commit_all(work)
    shell = bench(locking_backend)
    await shell.run("true")
    git(work, "config", "a.first", "1")
    git(work, "config", "a.second", "2")  # this can bring the first inode number back
    assert (await shell.run("echo >> .git/config")).status == 1


async def test_a_submodules_hooks_are_locked(bench, locking_backend, work, home):
    (home / "library").mkdir()
    commit_all(home / "library")
    commit_all(work)
    add = ("submodule", "add", "-q", str(home / "library"), "vendor/library")
    git(work, "-c", "protocol.file.allow=always", *add)
    planted = work / ".git/modules/vendor/library/hooks/pre-commit"
    await bench(locking_backend).run(f"touch {planted}")
    assert not planted.exists()
