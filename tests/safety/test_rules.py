import pytest

from harness.config.rules import parse_rules


@pytest.mark.parametrize(
    ("written", "standard"),
    [
        ("Bash(git push:*)", "bash(git push)"),
        (" bash( git push * ) ", "bash(git push)"),
        ("bash(*)", "bash"),
        ("edit(docs/**)", "edit(docs/**)"),
        ("fetch(localhost:3000)", "fetch(localhost:3000)"),
        ("look", "look"),
    ],
)
def test_a_rule_gets_its_standard_spelling(written, standard):
    assert parse_rules([written]) == (standard,)


@pytest.mark.parametrize(
    ("value", "wanted"),
    [
        ("bash(git push*)", "whole words"),
        ("bash(git * -f)", "whole words"),
        ("fetch(https://example.com)", "a host alone"),
        ("look(src)", "no brackets"),
        ("shell(ls)", "a list of rules"),
        ("bash(ls", "a list of rules"),
        ([1], "a list of rules"),
        ({"bash": "ls"}, "a list of strings"),
    ],
)
def test_a_rule_that_could_never_match_is_refused(value, wanted):
    with pytest.raises(ValueError, match=wanted):
        parse_rules(value)
