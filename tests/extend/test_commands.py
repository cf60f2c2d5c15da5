import subprocess

import pytest

from harness.extend.commands import MAX_COMMANDS, expand, find_commands
from tests.support.helpers import put


@pytest.fixture
def find(work, state):
    return lambda: find_commands(work, state, lambda path: path.endswith(".env"))


@pytest.fixture
def command(work, find):
    def command(text):
        put(work, {".claude/commands/it.md": text})
        return find()[0][0]

    return command


async def shell(command):
    return subprocess.run(
        ["bash", "-c", command], capture_output=True, text=True
    ).stdout


def test_commands_are_found_in_all_three_folders(find, work, state):
    put(state, {"commands/mine.md": "x"})
    put(
        work, {".agents/commands/Fix It.MD": "x", ".claude/commands/git/commit.md": "x"}
    )
    put(work, {".claude/commands/notes.txt": "x", ".claude/commands/._mine.md": b"\0"})
    commands, notices = find()
    assert [each.name for each in commands] == ["fix-it", "git:commit", "mine"]
    assert notices == []


def test_a_project_cannot_replace_the_users_command(find, work, state):
    put(state, {"commands/review.md": "mine"})
    put(work, {".agents/commands/review.md": "theirs"})
    assert [each.body for each in find()[0]] == ["mine"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_front_matter_is_read_however_it_was_saved(command, encoding, newline):
    text = "---\nDescription: Fix: an issue\nargument-hint: [number] [priority]\nmodel: x\n---\n\nFix it.\n"
    found = command(text.replace("\n", newline).encode(encoding))
    assert found.description == "Fix: an issue"
    assert found.argument_hint == "[number] [priority]"
    assert found.body == "Fix it."


@pytest.mark.parametrize(
    ("value", "description"),
    [
        (r'"Say \"hi\""', 'Say "hi"'),
        ("'It''s fine'", "It's fine"),
        (">-\n  Two\n  lines", "Two lines"),
        ("red \x1b[31m", r"red \x1b[31m"),
        ("", "Heading"),
    ],
)
def test_a_description_is_one_plain_line(command, value, description):
    assert (
        command(f"---\ndescription: {value}\n---\n# Heading\nText").description
        == description
    )


@pytest.mark.parametrize(
    ("name", "data", "why"),
    [
        ("big.md", "x" * 70_000, "is over 64 KB"),
        ("binary.md", b"\0", "is not readable text"),
        ("empty.md", "---\ndescription: x\n---\n", "holds no prompt"),
        ("what?.md", "x", "needs a name"),
    ],
    ids=["big", "binary", "empty", "name"],
)
def test_a_bad_file_costs_only_itself(find, work, name, data, why):
    put(work / ".claude/commands", {name: data, "good.md": "x"})
    commands, notices = find()
    assert [each.name for each in commands] == ["good"]
    assert why in notices[0]


@pytest.mark.parametrize("target", ["../../../private", "../../.env", "gone"])
def test_a_link_cannot_bring_in_a_private_file(find, work, target):
    put(work, {"../private": "hidden", ".env": "hidden", ".claude/commands/x": ""})
    (work / ".claude/commands/it.md").symlink_to(target)
    commands, notices = find()
    assert commands == []
    assert len(notices) == 1


def test_the_number_of_commands_is_bounded(find, state):
    put(state, {f"commands/{n}.md": "x" for n in range(MAX_COMMANDS + 1)})
    commands, notices = find()
    assert len(commands) == MAX_COMMANDS
    assert "over 500 commands" in notices[0]


@pytest.mark.parametrize(
    ("body", "arguments", "prompt"),
    [
        ("Fix $ARGUMENTS now", ' a  "b c" ', 'Fix a  "b c" now'),
        ("Fix $ARGUMENTS", "", "Fix "),
        ("Fix $ARGUMENTS", r"\1 $ARGUMENTS $1", r"Fix \1 $ARGUMENTS $1"),
        ("Fix it", "the menu", "Fix it\n\nARGUMENTS: the menu"),
        ("Fix it", "", "Fix it"),
        ("$1 then $0", 'a "b c"', "b c then a"),
        ("$2 then $1", "a b", "b then a"),
        ("$ARGUMENTS[1]$ARGUMENTS[7]", "a b", "b"),
        ("Only $1.", "it's fine", "Only it's."),
        ("$1 costs $1.50, $10 or $5", "tea", "tea costs $1.50, $10 or $5"),
    ],
)
async def test_arguments_are_filled_in(command, body, arguments, prompt):
    assert await expand(command(body), arguments, shell) == prompt


@pytest.mark.parametrize(
    ("body", "prompt"),
    [
        ("Now: !`echo a` and !`echo b`.", "Now: a and b."),
        ("```!\necho a\necho b\n```\nEnd", "a\nb\nEnd"),
        ("Use `!` or `x`, never!`y`", "Use `!` or `x`, never!`y`"),
        ("!`echo a b | awk '{print $2}'`", "b"),
    ],
)
async def test_inline_shell_is_replaced_by_its_output(command, body, prompt):
    assert await expand(command(body), "", shell) == prompt


async def test_an_argument_starts_no_command(command):
    assert (
        await expand(command("Say $ARGUMENTS"), "!`echo x`", shell) == "Say !`echo x`"
    )


async def test_an_output_is_not_expanded_again(command, work):
    put(work, {"text": "!`echo x` $ARGUMENTS"})
    assert (
        await expand(command("$1 !`cat text`"), "a", shell) == "a !`echo x` $ARGUMENTS"
    )


@pytest.mark.parametrize(
    "inline",
    [
        "echo $ARGUMENTS",
        'echo "$ARGUMENTS"',
        "echo '$ARGUMENTS'",
        'echo "$(echo $ARGUMENTS)"',
        'echo "$(echo "$ARGUMENTS")"',
    ],
)
async def test_an_argument_stays_text_in_inline_shell(command, inline):
    arguments = "it's; touch a $(touch b) `touch c` *"
    assert await expand(command(f"!`{inline}`"), arguments, shell) == arguments
