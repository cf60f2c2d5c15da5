import pytest

from harness.util.gitconfig import GitConfig
from harness.util.gitindex import parse_index, read_index
from tests.support.helpers import commit_all, git, put

NAMES = [f"folder/{'long' * 40}/{number}" for number in range(200)] + ["a", "z/é"]


def entries(work):
    config = GitConfig(str(work))
    return read_index(config.git_folder, config.hash_size)


def staged(work):
    return [
        f"{entry.mode:06o} {entry.blob} {entry.stage}\t{entry.path}"
        for entry in entries(work)
    ]


def staged_by_git(work):
    return git(work, "ls-files", "-sz", "--sparse").split("\0")[:-1]


@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
@pytest.mark.parametrize(
    "form", ["--index-version=2", "--index-version=4", "--split-index"]
)
def test_entries_are_those_that_git_lists(hashing, form, work):
    git(work, "init", "-q", f"--object-format={hashing}")
    git(work, "config", "splitIndex.maxPercentChange", "100")
    put(work, dict.fromkeys(NAMES, ""))
    git(work, "add", "-A")
    git(work, "update-index", form)
    put(work, {"a": "changed", "b": "new", "planned": ""})
    git(work, "add", "a", "b")
    git(work, "add", "-N", "planned")
    git(work, "rm", "-q", "--cached", *NAMES[:150])
    assert staged(work) == staged_by_git(work)


def test_flags_are_read(work):
    put(work, {"a": ""})
    commit_all(work)
    put(work, {"b": ""})
    git(work, "add", "-N", "b")
    git(work, "update-index", "--skip-worktree", "a")
    flags = [(entry.skip_worktree, entry.intent_to_add) for entry in entries(work)]
    assert flags == [(True, False), (False, True)]


def test_assume_unchanged_is_read(work):
    put(work, {"a": "", "b": ""})
    commit_all(work)
    git(work, "update-index", "--assume-unchanged", "a")
    assert [entry.assume_valid for entry in entries(work)] == [True, False]


def test_a_sparse_index_names_folders(work):
    put(work, {"a/x": "", "b/x": ""})
    commit_all(work)
    git(work, "sparse-checkout", "set", "--cone", "--sparse-index", "a")
    assert [entry.path for entry in entries(work)] == ["a/x", "b/"]


def test_a_new_repository_has_no_entries(work):
    git(work, "init", "-q")
    assert entries(work) == []


@pytest.mark.parametrize(
    "data", [b"", b"DIRC\0\0\0\2\0\0\0\1", b"DIRC\0\0\0\7\0\0\0\0"]
)
def test_a_damaged_index_is_an_error(data):
    with pytest.raises(ValueError, match="index"):
        parse_index(data, ".")
