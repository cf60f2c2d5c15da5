"""The REPL's start-up and main loop. The prompt takes keys before the agent has even been imported."""

import asyncio
import os
import signal
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from harness import __version__
from harness.cli.launch import Setup, Start
from harness.cli.terminal.base import Hooks, Terminal
from harness.config.providers import DEFAULT_MODEL, PROVIDERS
from harness.config.settings import private_dir
from harness.sandbox.choose import choose
from harness.util.text import visible

if TYPE_CHECKING:
    from harness.cli.repl.chat import Chat
    from harness.llm.base import Client


class Repl:
    def __init__(self, setup: Setup, client: "Client | None" = None) -> None:
        self._setup, self._client = setup, client
        self._sandbox = choose(setup.settings.sandbox, setup.state)
        self._lines: asyncio.Queue[str | None] = asyncio.Queue()
        self._chat: Chat | None = None

    def _terminal(self) -> Terminal:
        hooks = Hooks(
            line=lambda text: (
                None
                if text and self._chat and self._chat.overhear(text)
                else self._lines.put_nowait(text)
            ),
            interrupt=lambda: self._chat.interrupt() if self._chat else None,
            next_mode=lambda: self._chat.next_mode() if self._chat else None,
            live=lambda: self._chat.live() if self._chat else [],
            status=self._status,
            mask=lambda text: (
                self._chat.mask(text) if self._chat else self._early_mask(text)
            ),
        )
        if os.environ.get("TERM") == "dumb":
            from harness.cli.terminal.plain import PlainTerminal

            return PlainTerminal(hooks)
        from harness.cli.terminal.completion import InputCompleter
        from harness.cli.terminal.inline import InlineTerminal

        return InlineTerminal(
            hooks,
            private_dir(self._setup.state) / "history",
            InputCompleter(str(self._setup.workspace)),
        )

    def _early_mask(self, text: str) -> str:
        from harness.safety.secrets import Secrets, env_files_near

        secrets = Secrets(os.environ)
        secrets.add_key(self._setup.connection.api_key)
        secrets.learn(env_files_near(str(self._setup.workspace)))
        return secrets.mask(text)

    def _status(self, width: int) -> str:
        to = self._setup.connection
        model = to.model or (
            DEFAULT_MODEL if to.base_url == PROVIDERS["deepseek"].base_url else ""
        )
        model, mode, *figures = (
            self._chat.status() if self._chat else (model, self._setup.settings.mode)
        )
        sandbox = "no sandbox" if self._sandbox in ("none", "off") else self._sandbox
        rest = " · ".join(filter(None, [mode, sandbox, *figures]))
        if len(model) + len(rest) + 3 > width:
            rest = rest.replace(" context", "").replace("bubblewrap", "bwrap")
        room = width - len(rest) - 3
        model = (
            model if len(model) <= room else model[: room - 1] + "…" if room > 3 else ""
        )
        return visible(" · ".join(filter(None, [model, rest])))[:width]

    async def run(self, first: str, once: Start | None = None) -> int:
        """Talks until the user leaves, or with `once` for that one turn."""
        setup, main = self._setup, asyncio.current_task()
        assert main
        agent = (
            setup.agent(self._client) if setup.resume else None
        )  # so that a refusal comes before the banner
        place = str(setup.workspace).replace(os.path.expanduser("~") + "/", "~/", 1)
        print(
            visible(f"mini-harness {__version__} · {place} · sandbox: {self._sandbox}")
        )
        if not once:
            print("/help lists commands and keys.")
        terminal, loop = self._terminal(), asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, terminal.hooks.interrupt)
        for number in (signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, main.cancel)
        status = 130
        with suppress(asyncio.CancelledError):
            async with terminal.open():
                module = await asyncio.to_thread(import_module, "harness.cli.repl.chat")
                self._chat = chat = module.Chat(
                    setup, terminal, agent or setup.agent(self._client), self._lines
                )
                warming = asyncio.create_task(chat.warm_up())
                try:
                    status = await (
                        chat.once(first, once) if once else chat.converse(first)
                    )
                finally:
                    warming.cancel()
                    await chat.agent.aclose()
        if (
            self._chat
            and self._chat.agent.runtime.bench.session.history.turns
            and not self._client
        ):
            print(f"To resume: mini-harness --resume {self._chat.agent.session}")
        return status
