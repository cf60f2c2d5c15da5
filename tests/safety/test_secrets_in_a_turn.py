from harness import OpenAIClient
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
