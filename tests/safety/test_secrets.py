from hypothesis import given
from hypothesis import strategies as st

from harness import OpenAIClient
from harness.safety.secrets import MaskedStream, Secrets, is_credential
from tests.support.helpers import bash, edit, events_of, of_type, put, read, write
from tests.support.server import sse

KEY, TOKEN, DOTENV, NESTED = (
    "sk-model-key-0001",
    "ghp_environment0002",
    "dotenv-secret-0003",
    "pa55-in-a-url-0004",
)


async def test_no_secret_reaches_the_model_the_screen_or_the_journal(
    make, server, work, state, monkeypatch
):
    for name, value in {
        "GITHUB_TOKEN": TOKEN,
        "ODD_NAME": KEY,
        "PLAIN": "visible-value",
    }.items():
        monkeypatch.setenv(name, value)
    put(
        work,
        {
            ".env": f'\ufeffexport TOKEN="{DOTENV}"\r\nPORT=8080\r\n',
            "a/.env.local": f"TOKEN_DB=db://me:{NESTED}@h # db",
        },
    )
    put(work, {"copy": f"{'x' * 1990}{DOTENV} {KEY} {TOKEN}"})
    calls = [
        read("copy"),
        ("grep", {"pattern": "x+"}),
        bash("env"),
        bash("grep -r --color=always 'TOKEN\\|secret' .; seq 9000"),
    ]
    server.replies = [sse(calls=calls), f"I guess {DOTENV}."]
    agent = make(OpenAIClient(KEY, "m", server.url))
    events = await events_of(agent, f"my token is {TOKEN}")
    stored = "".join(
        path.read_text()
        for pattern in ("*.jsonl", "*.log")
        for path in state.rglob(pattern)
    )
    everything = (
        str(events)
        + str(server.requests)
        + stored
        + "".join(e["text"] for e in of_type(events, "text_delta"))
    )
    assert not [
        secret for secret in (KEY, TOKEN, DOTENV[:9], NESTED) if secret in everything
    ]
    assert "GITHUB_TOKEN=" not in everything and "ODD_NAME" not in everything
    assert "PLAIN=visible-value" in everything and "[secret:TOKEN]" in everything


async def test_pass_env_passes_a_value_that_stays_masked(use, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    (result,) = await use(
        bash("echo ${#GITHUB_TOKEN} $GITHUB_TOKEN"), pass_env=["GITHUB_*"]
    )
    assert result["output"].startswith("19 [secret:GITHUB_TOKEN]")


async def test_a_mask_is_never_written_into_a_file(use, work):
    put(work, {".env": f"TOKEN={DOTENV}", "conf": f"token = {DOTENV}\nport = 1\n"})
    masked = "token = [secret:TOKEN]\nport = 2\n"
    results = await use(
        read("conf"),
        write("conf", masked),
        edit("conf", "port = 1", masked),
        bash(f"echo '{masked}' > conf"),
        edit("conf", "port = 1", "port = 3"),
    )
    assert [result["success"] for result in results] == [
        True,
        False,
        False,
        False,
        True,
    ]
    assert (
        work / "conf"
    ).read_text() == f"token = {DOTENV}\nport = 3\n" and DOTENV not in str(results)


@given(
    st.lists(st.sampled_from([TOKEN, TOKEN[:7], "g", " "]), max_size=8),
    st.integers(1, 25),
)
def test_a_secret_split_across_pieces_is_masked(parts, size):
    secrets, text = Secrets({"A_TOKEN": TOKEN}), "".join(parts)
    stream = MaskedStream(secrets)
    pieces = [stream.feed(text[at : at + size]) for at in range(0, len(text), size)]
    assert "".join(pieces) + stream.feed("", final=True) == text.replace(
        TOKEN, "[secret:A_TOKEN]"
    )


def test_which_names_are_credentials():
    secret = "OPENAI_API_KEY AWS_SECRET_ACCESS_KEY PGPASSWORD GH_TOKEN DB_PASS npm_config__authToken MYSQL_PWD"
    plain = "PATH PWD OLDPWD SSH_AUTH_SOCK GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM KEYBOARD XAUTHORITY GIT_CONFIG_KEY_0"
    assert all(map(is_credential, secret.split())) and not any(
        map(is_credential, plain.split())
    )


def test_which_values_in_an_env_file_are_secret(work):
    secret = {
        "PRIVATE_KEY": (
            '"-----BEGIN X-----\\nAAAAsecretline\\n-----END X-----"',
            "AAAAsecretline",
        ),
        "JWT_SECRET": ('"abc\\"defghijkl99"', "defghijkl99"),
        "DBPASS": ("huntertwo", "huntertwo"),
        "HOOK": ("https://a.test/T1/madeupXXXX1234567890abcd", "madeupXXXX"),
        "API_URL": ("https://a.test/?api_key=madeup-key", "madeup-key"),
    }
    plain = "SORT_KEY=created_at\nAUTH_BACKEND=database\nDB_PASSWORD=development\nURL=https://a.test/v1/users\n"
    put(
        work,
        {
            ".env": plain
            + "".join(f"{name}={value}\n" for name, (value, _) in secret.items())
        },
    )
    secrets = Secrets({})
    secrets.learn([str(work / ".env")])
    masked = secrets.mask((work / ".env").read_text())
    assert masked.startswith(plain) and not [
        part for _, part in secret.values() if part in masked
    ]


async def test_the_npm_token_is_masked_although_commands_can_read_it(use, home):
    (home / ".npmrc").write_text(
        "//registry.example.invalid/:_authToken=npm_madeUp0123456789\n"
    )
    (result,) = await use(bash("cat ~/.npmrc"))
    assert (
        "_authToken=[secret:" in result["output"] and "madeUp" not in result["output"]
    )


def test_credentials_are_told_from_settings():
    secret = dict.fromkeys(
        [
            "AUTHORIZATION",
            "PRIVATEKEY",
            "SLACK_WEBHOOK_URL",
            "STORAGE_CONNECTION_STRING",
        ],
        TOKEN,
    )
    plain = {
        "PASSWORD_MIN_LENGTH": "12",
        "AUTH_METHOD": "none",
        "CACHE_KEY": "v1",
        "PASSWORD_HASHER": "argon2id",
    }
    secrets = Secrets(
        plain
        | {"CONN": f"Server=db;Password={DOTENV};", "TOKEN_HEADER": "Authorization"}
    )
    assert secrets.scrub(secret | plain, ()) == plain
    assert (
        secrets.mask(f"argon2id Authorization {DOTENV}")
        == "argon2id Authorization [secret:CONN]"
    )


async def test_a_password_that_is_the_projects_name_is_not_masked(use, work):
    put(
        work,
        {
            ".env": f"DB_PASSWORD=myproject\nTOKEN: {DOTENV}",
            "myproject/a.py": f"import myproject # {DOTENV}",
        },
    )
    (result,) = await use(read("myproject/a.py"))
    assert result["output"] == "1\timport myproject # [secret:TOKEN]"


def test_a_plain_address_is_no_secret_but_a_short_login_is():
    plain = {
        "A_WEBHOOK_URL": "http://localhost:3000",
        "DB_CONNECTION_STRING": "sqlite:///app.db",
    }
    secret = {
        "DB_PASSWORD": "x-ray-vision-goggles",
        "B_WEBHOOK_URL": "https://h.invalid/T0/abcdefghijklmnopqrstuvwx",
    }
    secrets = Secrets(plain | secret)
    assert secrets.scrub(plain | secret | {"REDIS_AUTH": "hunter2"}, ()) == plain
    assert [secrets.mask(value) == value for value in (plain | secret).values()] == [
        True,
        True,
        False,
        False,
    ]


def test_a_webhook_whose_token_is_a_uuid_is_a_secret():
    url = "https://h.invalid/1234abcd-12ab-34cd-56ef-1234567890ab"
    secrets = Secrets(environ := {"PING_WEBHOOK_URL": url})
    assert (secrets.scrub(environ, ()), secrets.mask(url)) == (
        {},
        "[secret:PING_WEBHOOK_URL]",
    )
