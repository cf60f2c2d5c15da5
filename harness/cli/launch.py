"""From parsed arguments to the front end that serves them."""

import asyncio
import os
import select
import sys
from argparse import Namespace
from collections.abc import AsyncGenerator, Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from harness.config import load as config
from harness.config.settings import Settings, default_state_dir
from harness.core.errors import ConfigError, HarnessError
from harness.util.text import visible
from harness.util.workspace import open_workspace

if TYPE_CHECKING:
    from harness.agent import Agent
    from harness.core.events import Event
    from harness.llm.base import Client

MAX_STDIN_BYTES = 4 << 20
EXIT = {
    "done": 0,
    "error": 1,
    "refused": 1,
    "check_failed": 3,
    "budget": 3,
    "needs_approval": 3,
    "interrupted": 130,
}
Start = Callable[["Agent"], "AsyncGenerator[Event, None]"]


@dataclass
class Setup:
    """Everything needed to make an agent."""

    state: Path
    workspace: Path
    connection: config.Connection
    settings: Settings
    resume: str | None = None

    def agent(self, client: "Client | None" = None) -> "Agent":
        from harness.agent import Agent
        from harness.llm.client import connect

        return Agent(
            client or connect(self.connection),
            workspace=self.workspace,
            state_dir=self.state,
            resume=self.resume,
            origin="cli",
            **asdict(self.settings),
        )


def launch(args: Namespace) -> int:
    try:
        return _launch(args)
    except BrokenPipeError:
        raise
    except (HarnessError, OSError) as error:
        print(f"mini-harness: {visible(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1


def _launch(args: Namespace) -> int:
    state, workspace = default_state_dir(), open_workspace(args.workspace)
    flags = {
        name: value for name, value in vars(args).items() if name in config.PARSERS
    }
    if args.command in ("sessions", "show", "replay", "undo", "redo"):
        from harness.cli.commands import records

        return records.run(args, state, workspace, flags)
    setup = Setup(state, workspace, *config.load(state, flags, os.environ))
    interactive = os.isatty(0) and os.isatty(1) and args.print is None and not args.json
    if args.command == "doctor":
        from harness.cli.commands.doctor import doctor

        return asyncio.run(doctor(setup))
    if args.command == "demo":
        return _demo(setup, args, interactive)
    if args.latest or args.resume:
        from harness.session import catalog

        found = catalog.find(state, workspace, args.resume)
        setup.resume = found.id
        setup.workspace = open_workspace(args.workspace or found.workspace or workspace)
    start = _first_turn(setup, args, interactive)
    if variable := setup.connection.missing_key:
        if not interactive:
            raise ConfigError(
                f"There is no API key. Set {variable}, or name another server with --provider or --base-url. "
                "`mini-harness demo` needs neither."
            )
        from harness.cli.commands.welcome import welcome

        setup.connection = welcome(setup)
    if interactive:
        from harness.cli.repl.app import Repl

        return asyncio.run(
            Repl(setup).run(args.text, once=start if args.command else None)
        )
    from harness.cli.commands.headless import headless

    return asyncio.run(headless(setup, start, args.json))


def _first_turn(setup: Setup, args: Namespace, interactive: bool) -> Start:
    if args.command == "execute":
        from harness.features import plan

        path = Path(args.text).expanduser()
        loaded = plan.load(
            path if path.exists() else setup.workspace / path,
            setup.workspace,
            setup.state,
        )
        plan.require_approval(loaded)
        print(visible(plan.terms(loaded)), file=sys.stderr)
        return lambda agent: plan.execute(agent, loaded)
    prompt = "\n\n".join(filter(None, [args.text, "" if interactive else _piped()]))
    if not (prompt or interactive or setup.resume or setup.connection.missing_key):
        raise ConfigError(
            'There is no prompt. Give one, as in: mini-harness -p "explain this project"'
        )
    if args.command == "plan":
        from harness.features.plan import draft

        return lambda agent: draft(agent, prompt)
    return lambda agent: agent.run(prompt or None)


def _piped() -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if not select.select([sys.stdin], [], [], 3)[0]:
        print(
            "Waiting for standard input. If there is none, add </dev/null.",
            file=sys.stderr,
        )
    data = sys.stdin.buffer.read(MAX_STDIN_BYTES + 1)
    if len(data) > MAX_STDIN_BYTES:
        raise ConfigError(
            f"The piped input is over {MAX_STDIN_BYTES >> 20} MB. Save it to a file and name that in the prompt."
        )
    from harness.util.encoding import decode

    if (found := decode(data)) is None:
        raise ConfigError(
            "The piped input is binary. Save it to a file and name that in the prompt."
        )
    return found.text.rstrip()


def _demo(setup: Setup, args: Namespace, interactive: bool) -> int:
    from harness.features import demo

    with demo.stage() as (workspace, state):
        settings = Settings.of(
            {
                "mode": "auto" if args.mode == "auto" else "yn",
                "sandbox": setup.settings.sandbox,
                "check": demo.TESTS,
            }
        )
        staged = Setup(state, workspace, config.Connection(model="scripted"), settings)
        client = demo.model(delay=0.03 if interactive else 0)
        print(demo.LABEL, file=sys.stderr)
        if interactive:
            from harness.cli.repl.app import Repl

            return asyncio.run(
                Repl(staged, client).run(
                    demo.TASK, once=lambda agent: agent.run(demo.TASK)
                )
            )
        from harness.cli.commands.headless import headless

        return asyncio.run(
            headless(
                staged,
                lambda agent: agent.run(demo.TASK),
                args.json,
                client,
                unasked=True,
            )
        )
