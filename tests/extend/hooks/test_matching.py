import pytest

from harness.core.hooks import HookEvent
from harness.core.messages import Call
from harness.extend.hooks.matching import check_matcher, matches, meets


@pytest.mark.parametrize(
    ("matcher", "tool", "expected"),
    [
        ("", "bash", True),
        ("*", "ticket", True),
        ("Bash", "bash", True),
        ("bash", "bash", True),
        ("WebFetch", "fetch", True),
        ("Edit|MultiEdit|Write", "write", True),
        ("Edit, Write", "write", True),
        ("Edit|Write", "read", False),
        ("Edit", "mcp__notes__edit", False),
        ("^(Edit|Write)$", "edit", True),
        ("mcp__notes__.*", "mcp__notes__add", True),
        ("mcp__notes__.*", "mcp__mail__add", False),
    ],
)
def test_a_matcher_selects_tools(matcher, tool, expected):
    event = HookEvent("PreToolUse", call=Call("1", tool, {}))
    assert matches(check_matcher(matcher), event) is expected


@pytest.mark.parametrize(
    ("matcher", "event", "expected"),
    [
        ("startup", HookEvent("SessionStart"), True),
        ("startup|compact", HookEvent("SessionStart", resumed=True), False),
        ("idle_prompt", HookEvent("Notification"), True),
        (
            "permission_prompt",
            HookEvent("Notification", call=Call("1", "bash", {})),
            True,
        ),
        ("anything", HookEvent("Stop"), True),
    ],
)
def test_a_matcher_selects_other_occasions(matcher, event, expected):
    assert matches(matcher, event) is expected


@pytest.mark.parametrize(
    ("rule", "tool", "params", "expected"),
    [
        ("Bash(git push *)", "bash", {"command": "git push"}, True),
        ("Bash(git push:*)", "bash", {"command": "cd a&&A=1 git  'push' -f"}, True),
        ("Bash(git push*)", "bash", {"command": "git status"}, False),
        ("Bash(rm *)", "bash", {"command": "rmdir farm"}, False),
        ("Bash", "read", {"path": "a"}, False),
        ("Edit(*.py)", "write", {"path": "src/a.py"}, True),
        ("Edit(src/**/*.py)", "edit", {"path": "src/a.py"}, True),
        ("Edit(*.py)", "edit", {"path": "a.md"}, False),
        ("WebFetch(domain:a.test)", "fetch", {"url": "https://a.test/x"}, True),
        ("WebFetch(domain:a.test)", "fetch", {"url": "https://b.test/x"}, False),
    ],
)
def test_an_if_rule_narrows_a_hook(rule, tool, params, expected):
    assert meets(rule, Call("1", tool, params), "/project") is expected
