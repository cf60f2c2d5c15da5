import os

import pytest

from harness.util.ignore import Ignore
from tests.support.helpers import commit_all, git, put
from tests.support.trees import grow, listed_by_git


def walked(root):
    walk = Ignore.around(str(root), str(root)).walk(str(root))
    return {os.path.relpath(entry.path, root) for entry in walk}


@pytest.mark.parametrize("seed", range(40))
def test_a_generated_tree_is_walked_as_git_lists_it(seed, work, home):
    grow(work, home, seed)
    assert walked(work) == listed_by_git(work)


@pytest.mark.parametrize("seed", range(5))
def test_hides_agrees_with_the_walk(seed, work, home):
    grow(work, home, seed)
    rules = Ignore(str(work))
    files = [path for path in work.rglob("*") if ".git" not in path.parts]
    kept = [path for path in files if path.is_file() and not rules.hides(str(path))]
    assert {str(path.relative_to(work)) for path in kept} == walked(work)


@pytest.mark.parametrize(
    "rules",
    [
        "\ufeff*.log\r\n!keep.log\n",
        "/top\nonly/\n",
        "d/**\n!d/kept\n",
        "d/**/\n",
        "**/deep/x\n",
        "e/*\n!e/in/\n",
        "space \n\\#hash\n[ab].c\n",
        "*\n!*/\n!*.py\n",
        "Icon[\r]\n",
        "*.{c,py}\n",
    ],
)
def test_common_rules_agree_with_git(rules, work):
    names = "a.log keep.log s/keep.log top s/top d/a d/kept d/s/a s/deep/x e/a e/in/a"
    names += " space #hash only s/only/a a.c c.c n/a n/b.py n/m/c.py Icon\r"
    put(work, dict.fromkeys(names.split(" "), "") | {".gitignore": rules})
    git(work, "init", "-q")
    assert walked(work) == listed_by_git(work)


def test_tracked_files_are_walked_wherever_they_are(work):
    put(work, {"a.log": "", "out/a": "", "node_modules/m/a": ""})
    commit_all(work)
    put(work, {".gitignore": "*.log\nout/\n", "out/b": "", "node_modules/m/b": ""})
    assert walked(work) == {".gitignore", "a.log", "out/a", "node_modules/m/a"}


@pytest.mark.parametrize(
    "config",
    [
        "[core]\n\texcludesFile = ~/my rules ; a comment\n",
        '[CORE] ExcludesFile = "~/my rules"\r\n',
        "[core]\nexcludesfile = ~/my \\\nrules\n",
        "[include]\npath = more\n",
        '[includeIf "gitdir:work/"]\npath = ~/more\n',
        '[includeIf "gitdir/i:WORK/"]\npath = more\n',
        '[includeIf "gitdir:elsewhere/"]\npath = more\n',
        '[includeIf "onbranch:ma*"]\npath = more\n[init]\ndefaultBranch = main\n',
        '[core "other"]\nexcludesFile = ~/my rules\n',
        "# [core]\n# excludesFile = ~/my rules\n",
        "[core]\nexcludesFile =\n",
        "[core]\nignoreCase\nexcludesFile = ~/my rules\n",
    ],
)
def test_the_users_git_settings_count(config, work, home):
    put(home, {".gitconfig": config, "my rules": "a\nB\n", ".config/git/ignore": "c\n"})
    put(home, {"more": "[core]\nexcludesFile = ~/my rules\n"})
    put(work, dict.fromkeys("abc", ""))
    git(work, "init", "-q")
    assert walked(work) == listed_by_git(work)


def test_a_linked_worktree_has_its_own_index_and_the_common_excludes(work, tmp_path):
    put(work, {"a.log": ""})
    commit_all(work)
    put(work, {".git/info/exclude": "*.log\n"})
    linked = tmp_path / "linked"
    git(work, "worktree", "add", "-q", str(linked))
    put(linked, {"b.log": "", "c.log": ""})
    git(linked, "add", "-f", "b.log")
    assert walked(linked) == {"a.log", "b.log"}


def test_a_subfolder_obeys_the_rules_above_it(work):
    put(work, {".gitignore": "/s/a\n", "s/a": "", "s/b": ""})
    git(work, "init", "-q")
    assert walked(work / "s") == {"b"}


def test_a_nested_repository_has_only_its_own_rules(work):
    put(work, {".gitignore": "a\n", "s/a": "", "s/b": "", "s/.gitignore": "b\n"})
    git(work, "init", "-q")
    git(work / "s", "init", "-q")
    assert walked(work) == {".gitignore", "s/.gitignore", "s/a"}


def test_a_gitignore_that_is_a_link_is_not_followed(work):
    put(work, {"rules": "a\n", "a": ""})
    (work / ".gitignore").symlink_to("rules")
    assert "a" in walked(work)


def test_pipes_in_place_of_gits_files_are_not_opened(work):
    put(work, {"a": "", "b": "", ".git/info/exclude": "b\n"})
    for name in (".gitignore", ".git/index", ".git/config"):
        os.mkfifo(work / name)
    assert walked(work) == {".gitignore", "a"}


def test_a_pattern_with_many_stars_ends(work):
    put(work, {".gitignore": "*a" * 30 + "*b\n", "a" * 200: ""})
    assert "a" * 200 in walked(work)
