"""`mini-harness doctor`: tries each thing that a session needs, and says what to fix."""

import shutil
import sys

from harness.cli.launch import Setup
from harness.core.errors import ConfigError, ModelError
from harness.core.events import discard
from harness.llm.base import Request
from harness.llm.client import OpenAIClient, connect
from harness.llm.entries import Entry
from harness.loop.window import DEFAULT_TOKENS
from harness.safety.secrets import Secrets
from harness.sandbox.choose import choose
from harness.tools.reading import read
from harness.util.text import brief, some, visible

Finding = tuple[
    str, str, str
]  # ok, warn or FAIL; the subject; what was found and what to do


async def doctor(setup: Setup) -> int:
    findings: list[Finding] = []
    secrets = Secrets({"PASSWORD_IN_URL": setup.connection.base_url})
    secrets.add_key(setup.connection.api_key)

    def report(*found: Finding) -> None:
        for verdict, subject, text in found:
            findings.append((verdict, subject, text))
            print(visible(f"{verdict:<5}{subject:<11}{secrets.mask(text)}"), flush=True)

    to = setup.connection
    if to.missing_key:
        report(("ok", "endpoint", f"{to.base_url} (not contacted)"))
        report(
            (
                "FAIL",
                "key",
                f"none. Set {to.missing_key}, or run mini-harness to save one.",
            )
        )
    else:
        client = connect(to)
        report(
            *await _model(client), await _context(client, setup.settings.context_window)
        )
        await client.release()
    report(_sandbox(setup))
    rg = shutil.which("rg")
    report(
        (
            "ok",
            "search",
            f"rg ({rg})" if rg else "built in. Install ripgrep to make grep faster.",
        )
    )
    return int(any(verdict == "FAIL" for verdict, _, _ in findings))


async def _model(client: OpenAIClient) -> list[Finding]:
    client.attempts = 2
    names = [str(row.get("id")) for row in await client.models()]
    listed = f" (on offer: {some(names)})" if names else ""
    ask = Entry(
        {"role": "user", "content": "Call the read tool on the file notes.txt."}
    )
    try:
        reply = await client.complete(Request([ask], [read.schema]), discard)
    except ModelError as error:
        subject = (
            "key"
            if "API key" in str(error)
            else "model"
            if "--model" in str(error)
            else "endpoint"
        )
        reached: list[Finding] = (
            [] if subject == "endpoint" else [("ok", "endpoint", client.base_url)]
        )
        return [*reached, ("FAIL", subject, f"{error}{listed}")]
    called = any(call.name == "read" and "path" in call.params for call in reply.calls)
    instead = f"the model answered {brief(reply.text, 60)!r} instead. Use a model, and a server setting, that support tools."
    return [
        ("ok", "endpoint", client.base_url),
        ("ok", "key", "accepted" if client.api_key else "none needed"),
        ("ok", "model", client.model + listed),
        ("ok", "tool call", "streamed and whole")
        if called
        else ("FAIL", "tool call", instead),
    ]


async def _context(client: OpenAIClient, configured: int | None) -> Finding:
    size = min(
        filter(None, (configured, await client.context_window())),
        default=client.usual_window,
    )
    if size is None:
        return (
            "warn",
            "context",
            f"unknown, so {DEFAULT_TOKENS:,} tokens are assumed. Set --context-window.",
        )
    if size < 16_000:
        return (
            "warn",
            "context",
            f"{size:,} tokens, which is tight. Raise it on the server (OLLAMA_CONTEXT_LENGTH, or -c).",
        )
    return "ok", "context", f"{size:,} tokens"


def _sandbox(setup: Setup) -> Finding:
    try:
        backend = choose(setup.settings.sandbox, setup.state, fresh=True)
    except ConfigError as error:
        return "FAIL", "sandbox", str(error)
    remedy = (
        "Run outside any other sandbox"
        if sys.platform == "darwin"
        else "Install bubblewrap, or use Linux 6.2 or later"
    )
    return {
        "off": (
            "warn",
            "sandbox",
            "off, by your choice. Commands can change anything that you can.",
        ),
        "none": (
            "warn",
            "sandbox",
            f"none works, so every command asks. {remedy}; or choose --sandbox off.",
        ),
        "landlock": (
            "ok",
            "sandbox",
            "landlock. With bubblewrap, protected folders and git hooks are read-only too.",
        ),
    }.get(backend, ("ok", "sandbox", backend))
