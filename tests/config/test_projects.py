import pytest

from harness import ConfigError
from harness.config import load, projects
from tests.support.helpers import put


@pytest.fixture
def settings(state, work):
    def settings(project, config="", **flags):
        put(state, {"projects.toml": f'["{work}"]\n{project}', "config.toml": config})
        return load.load(state, flags, {}, work)[1]

    return settings


def test_a_project_beats_the_config(settings):
    assert settings('mode = "auto"', 'mode = "read"').mode == "auto"


def test_a_flag_beats_the_project(settings):
    assert settings('mode = "auto"', mode="read").mode == "read"


def test_rules_add_up(settings):
    found = settings('allow = ["edit"]', 'allow = ["look"]', allow=["bash(ls)"])
    assert found.allow == ("look", "edit", "bash(ls)")


@pytest.mark.parametrize(
    "line", ['base_url = "http://other.test"', 'api_key = "k"', 'provider = "groq"']
)
def test_a_project_cannot_set_the_endpoint(line, settings):
    with pytest.raises(ConfigError, match=r"belongs in config\.toml"):
        settings(line)


def test_another_workspaces_table_is_not_used(state, work):
    put(state, {"projects.toml": f'["{work}/inner"]\nmode = "auto"'})
    assert projects.read(state, work) == {}


def test_a_table_may_be_named_from_home(state, home):
    put(state, {"projects.toml": '\ufeff["~/app/"]\r\nMode = "AUTO"\r\n'})
    assert projects.read(state, home / "app") == {"mode": "auto"}


def test_saving_a_rule_keeps_the_users_lines(state, work):
    put(state, {"projects.toml": f'# mine\n["{work}"]\nAllow = ["edit"] # why\n'})
    projects.add_rule(state, work, "allow", 'bash(echo "a")')
    assert projects.read(state, work) == {"allow": ("edit", 'bash(echo "a")')}
    assert (state / "projects.toml").read_text().count("#") == 2


def test_any_folders_name_stays_a_name(state, work):
    odd = work / 'a"]\nmode = "auto".é'
    projects.add_rule(state, odd, "deny", "edit")
    assert projects.read(state, odd) == {"deny": ("edit",)}
