import os
import shutil
import time

import pytest

from harness import SessionError, UndoError, tool
from harness.session import catalog, states, tree
from harness.session.store import Store
from tests.support.helpers import (
    bash,
    commit_all,
    edit,
    events_of,
    git,
    of_type,
    picture,
    put,
    read,
    write,
)

FILES = {
    "a.txt": "1\n",
    "b.txt": "b\r\n",
    "d/e/f": "deep",
    "run": "x",
    "local.db": b"\0db",
    "data/set": "precious",
}


@pytest.fixture(params=["plain", "repository", "nested"])
def project(request, work):
    put(
        work, FILES | {".gitignore": "*.db\ndata/\n", ".gitattributes": "* text=auto\n"}
    )
    (work / "link").symlink_to("a.txt")
    (work / "empty").mkdir()
    if request.param == "nested":
        commit_all(work / "d")
    if request.param != "plain":
        commit_all(work)
    time.sleep(0.03)  # so that the files are older than any call
    return work


@pytest.mark.parametrize(
    "command",
    [
        "sed -i s/1/2/ a.txt; rm b.txt; touch c.txt; echo x >> local.db; chmod 755 run; chmod 700 empty",
        "mv a.txt z; echo more >> z; mv d/e g; rmdir empty; mkdir -p n/e/w; touch n/e/w/x; ln -sf b.txt link",
        "rm run; mkdir run; touch run/in; rm -r d/e; ln -s ../empty d/e; rm link; echo file > link; ln -f a.txt b.txt",
        "mkdir ro; touch ro/x d/e/y; chmod 555 ro d/e; cp -p a.txt old; echo new >> old; touch -d 2001-01-01 old",
    ],
)
async def test_undo_and_redo_of_what_the_shell_did(command, project, make):
    repositories = {path: picture(path) for path in project.rglob(".git")}
    before, agent = picture(project), make([bash(command), "done"])
    messages = agent.messages
    assert of_type(await events_of(agent), "tool_result")[0]["success"]
    after, said = picture(project), agent.messages
    for _ in range(2):
        result = await agent.undo()
        assert (picture(project), agent.messages) == (before, messages)
        assert result.restored and not result.conflicts and not result.not_restored
        await agent.redo()
        assert (picture(project), agent.messages) == (after, said)
    await agent.undo()
    assert repositories == {path: picture(path) for path in repositories}


async def test_turns_come_back_one_by_one_with_every_kind_of_tool(project, make):
    @tool(risk="write")
    def stamp() -> None:
        (project / "a.txt").write_text("stamped")

    ignored = [
        read("data/set"),
        edit("data/set", "precious", "x"),
        bash("echo more >> data/set"),
    ]
    agent = make(
        [write("new/dir/x"), "1", *ignored, "2", ("stamp", {}), "3"], tools=[stamp]
    )
    pictures, changed = [], []
    for _ in range(3):
        pictures.append(picture(project))
        changed += (await events_of(agent))[-1]["files_changed"]
    assert changed == ["new/dir/x", "data/set", "a.txt"]
    assert "+stamped" in await agent.diff() and "new/dir/x" in await agent.diff(
        session=True
    )
    while pictures:
        await agent.undo()
        assert picture(project) == pictures.pop()
    with pytest.raises(UndoError, match="nothing to undo"):
        await agent.undo()


async def test_the_users_work_stays(project, make):
    agent = make([bash("echo agent | tee a.txt run > made; mkdir box"), "done"])
    await events_of(agent)
    put(project, {"b.txt": "mine", "c": "mine", "run": "mine", "box/mine": "mine"})
    result = await agent.undo()
    assert (result.restored, result.conflicts) == (["a.txt", "made"], ["box", "run"])
    assert {
        (project / name).read_text() for name in ("b.txt", "c", "run", "box/mine")
    } == {"mine"}


async def test_a_users_edit_between_two_calls_stays(work, make):
    agent = make([bash("echo one > a"), bash("echo two >> a"), "done"])
    async for event in agent.run("go"):
        if event["type"] == "tool_result" and event["step"] == 1:
            put(work, {"a": "mine\n", "b": "mine"})
    assert event["files_changed"] == ["a"] and (await agent.undo()).conflicts == ["a"]
    assert (work / "a").read_text() == "mine\n"


@pytest.mark.parametrize(
    "command",
    [
        "rm .gitignore",
        "mv data moved",
        "mv data/set .",
        "echo d/ >> .gitignore; echo x > d/e/f",
    ],
)
async def test_what_was_not_covered_is_never_deleted_as_new(command, project, make):
    agent = make([bash(command), "done"])
    await events_of(agent)
    result = await agent.undo()
    assert [path.read_text() for path in project.rglob("set")] == ["precious"] and (
        project / "d/e/f"
    ).read_text() == "deep"
    assert bool(result.not_restored) == (command == "mv data moved")


async def test_deleting_what_undo_cannot_restore_asks_even_in_auto(project, use):
    put(project, {"node_modules/m/a": "", "d/e/__pycache__/a.pyc": ""})
    asking = [
        "rm -r data",
        "rm data/set",
        "cd data && rm *",
        "find data -delete",
        "find . -name set -delete",
        "find . -name a -o -type f -delete",
        "find . -delete -name a",
        "ls data/* | xargs rm",
    ]
    asking += ["git clean -fdx"] * (project / ".git").exists()
    assert {each["error"] for each in await use(*map(bash, asking))} == {"denied"}
    free = [
        "rm local.db missing || true",
        "find . -name '*.pyc' -o -name '*.orig' -delete",
        "rm -r node_modules d/e",
        'true || rm -f "$TMPDIR/missing"',
        "find . -iname '*.orig' -not -path './.git/*' -delete",
        't=$(mktemp -d); rm -r "$t"',
    ]
    assert all(each["success"] for each in await use(*map(bash, free)))


async def test_large_files_and_trees_are_bounded_and_named(work, make, monkeypatch):
    monkeypatch.setattr(tree, "MAX_ENTRIES", 20)
    put(work, {f"d{n}/e/f": "x" for n in range(15)})
    with (work / "big").open("wb") as file:
        file.truncate(5 << 30)
    agent = make([bash("echo x >> big"), "done"])
    assert (
        "undo covers only part"
        in of_type(await events_of(agent), "notice")[0]["message"]
    )
    assert (await agent.undo()).not_restored == {"big": "over 20 MB"} and (
        work / "big"
    ).exists()


async def test_a_missing_store_is_an_error_and_changes_nothing(project, make, state):
    agent = make([bash("echo x > a.txt; touch new"), "done"])
    await events_of(agent)
    after = picture(project)
    shutil.rmtree(state / "store")
    with pytest.raises(UndoError, match="Nothing was changed"):
        await agent.undo()
    assert picture(project) == after and len(agent.messages) > 1


async def test_undo_outlasts_git_pruning_and_says_that_head_moved(work, make):
    put(work, {"a": "only in git"})
    commit_all(work)
    agent = make([bash("echo new > a; git commit -qa --amend -m new"), "done"])
    await events_of(agent)
    git(work, "reflog", "expire", "--expire=now", "--all")
    git(work, "gc", "-q", "--prune=now")
    assert (
        "HEAD moved" in (await agent.undo()).notes[0]
        and (work / "a").read_text() == "only in git"
    )


async def test_undo_outlasts_a_command_that_prunes_what_it_changed(work, make):
    put(work, {"a": "only in git", "b": "b"})
    commit_all(work)
    purge = "git rm -q a; git commit -q --amend -m new; git reflog expire --expire=now --all; git gc -q --prune=now"
    agent = make([bash("true"), bash(purge), "done"])
    await events_of(agent)
    assert (await agent.undo()).restored == ["a"] and (
        work / "a"
    ).read_text() == "only in git"


async def test_undo_outlasts_the_user_replacing_the_repository(work, make):
    put(work, {"a": "only in git"})
    commit_all(work)
    agent = make([bash("true"), "done", bash("echo new > a"), "done"])
    await events_of(agent)
    shutil.rmtree(work / ".git")
    git(work, "init", "-q")
    await events_of(agent)
    assert (await agent.undo()).restored == ["a"] and (
        work / "a"
    ).read_text() == "only in git"


@pytest.mark.parametrize(
    "commands",
    [
        ["mv data/set x; sed s/p/P/ x > t; mv t x"],
        ["mv data/set .", "mkdir n; mv set n"],
        ["cd data; mv * ../a.txt"],
    ],
)
async def test_a_file_that_is_moved_out_of_an_ignored_folder_goes_back(
    commands, project, make
):
    before, agent = picture(project), make([*map(bash, commands), "done"])
    await events_of(agent)
    result = await agent.undo()
    assert (
        picture(project) == before and not result.not_restored and not result.conflicts
    )


@pytest.mark.parametrize(
    ("commands", "stays"),
    [
        (["mv data x", "mkdir y; mv x y"], "y/x/set"),
        (["mv data x; sed s/p/P/ x/set > t; mv t x/set"], "x/set"),
        (["tar cf b.tar data", "mv b.tar c", "rm -r data"], "c"),
        (["cp data/set copy", "rm data/set"], "copy"),
        (["sh move", "mv one two"], "two"),
        (["tar cf b.tar data; rm -r data; mkdir data"], "b.tar"),
        (["sh pack", "rm -r data"], "data.tar"),
    ],
)
async def test_what_was_made_from_something_now_lost_stays(commands, stays, work, make):
    put(
        work,
        {
            ".gitignore": "data/",
            "data/set": "precious",
            "move": "mv data/set one",
            "pack": "tar cf data.tar data",
        },
    )
    time.sleep(0.03)
    agent = make(
        [
            bash("echo unrelated > new; ls .; grep -c x . || true"),
            *map(bash, commands),
            "done",
        ],
        allow=["delete"],
    )
    await events_of(agent)
    result = await agent.undo()
    assert (
        b"recious" in (work / stays).read_bytes()
        and stays in result.not_restored
        and "new" in result.restored
    )


async def test_a_backup_stays_if_its_original_cannot_go_back(project, make):
    agent = make(
        [
            bash("mv data/set backup; echo fresh > data/set"),
            bash("echo row >> data/set"),
            "done",
        ]
    )
    await events_of(agent)
    assert (await agent.undo()).conflicts == ["backup", "data/set"] and (
        project / "backup"
    ).read_text() == "precious"


async def test_a_move_within_an_ignored_folder_is_left_whole(project, make):
    agent = make([bash("mv data/set data/other"), "done"])
    await events_of(agent)
    assert not (await agent.undo()).restored and os.listdir(project / "data") == [
        "other"
    ]


async def test_a_repack_keeps_a_folder_covered(work, make):
    commit_all(work)
    put(work, {"keep/a": "mine"})
    agent = make(
        [
            *map(bash, ["echo keep/ > .gitignore", "git gc -q", "echo x > keep/a"]),
            "done",
        ]
    )
    await events_of(agent)
    assert (
        "keep/a" in (await agent.undo()).restored
        and (work / "keep/a").read_text() == "mine"
    )


async def test_a_move_is_undone_although_the_user_removed_the_emptied_folder(
    work, make
):
    put(work, {"old/a": "mine", "gone/b": "also mine"})
    agent = make([bash("mv old/a gone/b ."), "done"])
    await events_of(agent)
    (work / "old").rmdir()
    (work / "gone").rmdir()
    put(work, {"gone": "now a file"})
    assert (await agent.undo()).conflicts == ["b", "gone/b"]
    assert (work / "old/a").read_text() == "mine" and (
        work / "b"
    ).read_text() == "also mine"


async def test_a_renamed_and_edited_file_stays_if_its_old_name_is_taken(work, make):
    put(work, {"a": "1\n2\n3\n"})
    agent = make([bash("mv a b; echo 4 >> b; echo other > c"), "done"])
    await events_of(agent)
    put(work, {"a": "a shim"})
    result = await agent.undo()
    assert (result.restored, result.conflicts) == (["c"], ["a", "b"])


async def test_undo_of_a_stash_pop_says_how_to_get_the_entry_back(work, make):
    put(work, {"a": "1"})
    commit_all(work)
    put(work, {"a": "stashed"})
    git(work, "stash")
    agent = make(
        [
            bash("git stash pop; echo more >> a"),
            bash("git stash"),
            bash("git stash pop"),
            "done",
        ]
    )
    await events_of(agent)
    (note,) = (await agent.undo()).notes
    git(work, *note.split("`")[1].split()[1:])
    assert "+stashed" in git(work, "stash", "show", "-p")


async def test_a_sessions_diff_leaves_out_the_users_edits(work, make):
    agent = make(
        [bash("echo one > a"), "done", bash("echo two >> a; chmod 755 a"), "done"]
    )
    await events_of(agent)
    put(work, {"a": "one\nmine\n"})
    await events_of(agent)
    diff = await agent.diff(session=True)
    assert (
        "+one" in diff
        and "+two" in diff
        and "+mine" not in diff
        and "mode 644 to 755" in diff
    )


async def test_a_hard_link_comes_back_under_both_names(work, make):
    put(work, {"a": "old"})
    (work / "b").hardlink_to(work / "a")
    agent = make([read("a"), write("a"), "done"])
    await events_of(agent)
    await agent.undo()
    assert (work / "b").read_text() == "old" and (work / "a").samefile(work / "b")


async def test_reading_and_editing_scan_nothing(project, make, state):
    agent = make([read("a.txt"), "done", edit("a.txt", "1", "2"), "done"])
    await events_of(agent)
    assert not (state / "store").exists()
    await events_of(agent)
    assert [path.name for path in state.glob("store/*/*")] == ["kept.db"]


async def test_credentials_are_never_copied_and_diffs_hide_protected_files(
    home, make, state, work
):
    put(home, {".ssh/id_rsa": "key", ".aws/credentials": "aws", "notes": "plain"})
    await events_of(make([bash("true"), "done"], workspace=home))
    store = Store(next(state.glob("store/*/baseline.db")))
    assert [store.get(states.blob_id(data)) for data in (b"key", b"aws", b"plain")] == [
        None,
        None,
        b"plain",
    ]
    store.close()
    put(work, {"raw/a": "private", "script": "echo new > raw/a"})
    agent = make([bash("sh script"), "done"], sandbox="off")
    await events_of(agent)
    assert await agent.diff() == "raw/a: changed (protected, so not shown)"


async def test_pruning_takes_the_oldest_closed_sessions_first(make, state):
    agents = [make([write(name), "done"]) for name in "abc"]
    for age, agent in enumerate(agents):
        await events_of(agent)
        os.utime(state / "store" / agent.session, (age, age))
    for agent in agents[1:]:
        await agent.aclose()
    catalog.prune(
        state,
        limit=2 * (state / "store" / agents[0].session / "kept.db").stat().st_size,
    )
    assert {path.name for path in (state / "store").iterdir()} == {
        agents[0].session,
        agents[2].session,
    }


async def test_the_last_copy_of_something_is_never_deleted(work, make):
    put(work, {"big.csv": bytes(21 << 20), "u.py": "code"})
    agent = make(
        [
            bash("gzip -1 big.csv; mv u.py v.py; touch other"),
            bash("touch big.csv"),
            "done",
        ]
    )
    await events_of(agent)
    put(work, {"u.py": "a shim"})
    result = await agent.undo()
    assert (result.restored, result.conflicts) == (["other"], ["u.py", "v.py"])
    assert (
        sorted(os.listdir(work)) == ["big.csv", "big.csv.gz", "u.py", "v.py"]
        and "big.csv.gz" in result.not_restored
    )


async def test_changes_that_could_not_be_recorded_are_told_from_the_users_later_ones(
    work, make, monkeypatch
):
    def full(*args):
        raise SessionError("the disk is full")

    agent = make([bash("echo x > made"), "done"])
    with monkeypatch.context() as patch:
        patch.setattr(Store, "get", full)
        assert (await events_of(agent))[-1]["status"] == "error"
    time.sleep(0.03)
    put(work, {"mine": "x"})
    assert (await agent.undo()).restored == ["made"] and os.listdir(work) == ["mine"]
