"""The REPL's main loop: what each line means, and what the terminal shows around the prompt."""

import asyncio
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import contextmanager

from harness.cli.render.screen import styled
from harness.cli.repl import mentions, own_shell, slash
from harness.cli.repl.chat import Chat, Stopped
from harness.cli.repl.waiting import Waiting
from harness.cli.status import EXIT, Start
from harness.config.settings import Mode
from harness.core.errors import ConfigError, HarnessError
from harness.features import controls
from harness.util.text import brief, suggest


class Conversation:
    """It is the terminal's `Listener`."""

    def __init__(self, chat: Chat, waiting: Waiting) -> None:
        self._chat = chat
        self._waiting = waiting
        self._screen = chat.screen
        self._overheard: set[asyncio.Task[None]] = set()
        self._in_order = asyncio.Lock()

    async def converse(self, first: str) -> int:
        """Talks until the user leaves, and gives the exit status."""
        chat = self._chat
        await self._open()
        chat.recap()
        if first:
            await self._attend(self._handle(first))
        while not (chat.leaving or chat.turns.quit) and await self._next_line():
            pass
        return EXIT["interrupted"] if chat.turns.quit else 0

    async def once(self, label: str, start: Start) -> int:
        """Runs one turn. If the user stops it, they can still redirect it."""
        chat = self._chat
        await self._open()
        chat.echo("> ", label)
        await self._attend(chat.turns.start(start(chat.agent), "", planned=True))
        while chat.turns.paused and not chat.leaving and await self._next_line():
            pass
        return EXIT[chat.turns.status or "error"]

    async def _open(self) -> None:
        if self._chat.agent.untrusted():
            await self._attend(self._chat.ask_for_trust())
        await self._chat.open()

    async def _next_line(self) -> bool:
        """Waits for a line and acts on it. False at the end of input."""
        line = await self._waiting.next()
        if line is None:
            return False
        await self._attend(self._handle(line.strip()))
        return True

    async def _attend(self, work: Awaitable[None]) -> None:
        chat = self._chat
        chat.terminal.busy = True
        try:
            with self._reporting_errors():
                await work
            await asyncio.gather(*self._overheard)
        finally:
            chat.terminal.busy = False
            chat.view.begin("")
            chat.measure()
            chat.terminal.refresh()

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except Stopped as stop:
            self._screen.say(str(stop), "yellow")
        except (HarnessError, OSError) as error:
            self._screen.fail(str(error))

    async def _handle(self, line: str) -> None:
        chat = self._chat
        if not line:
            if chat.turns.paused and chat.agent.unfinished:
                await chat.turns.go_on()
            return
        chat.echo("> ", line)
        if line.startswith("!") and line != "!":
            await own_shell.run(chat, line[1:].strip())
        elif self._is_command(line):
            await self._run_command(line)
        else:
            await self._send(line, line)

    def _is_command(self, line: str) -> bool:
        if not line.startswith("/"):
            return False
        return slash.is_command(line, [name.lower() for name in self.commands()])

    async def _run_command(self, line: str) -> None:
        chat = self._chat
        name, argument = controls.split(line)
        if command := slash.find(name):
            await command.run(chat, argument)
            return
        prompt = await chat.errand("preparing", chat.agent.expand(line))
        if prompt is None:
            advice = suggest(name, list(self.commands())) or " /help lists them."
            raise ConfigError(f"There is no command {name}.{advice}")
        await self._send(prompt, line)

    async def _send(self, prompt: str, typed: str) -> None:
        """Only what the user typed can attach a file: a server or a command's output cannot."""
        chat = self._chat
        if "@" in typed:
            await chat.errand(
                "attaching", mentions.attach(chat.agent, chat.screen, typed)
            )
        await chat.turns.send(prompt, typed)

    def line(self, text: str | None) -> None:
        turns = self._chat.turns
        if text is None:
            self._waiting.put(None)
        elif not text.strip():
            # Enter that was pressed ahead must not continue a turn that stops later.
            stopping = turns.running and not turns.listening
            if not self._waiting and (stopping or not self._chat.terminal.busy):
                self._waiting.put("")
        elif not turns.listening:
            self._waiting.put(text)
        else:
            self._overhear(text.strip())

    def _overhear(self, line: str) -> None:
        """Takes a line that was sent during a turn."""
        command = slash.find(controls.split(line)[0])
        # Behind a line that waits, a message waits too: it may be about that command's output.
        waits = line.startswith("!") or self._is_command(line) or bool(self._waiting)
        if waits and not (command and command.at_once):
            notice = f"{self.mask(line)} waits for the end of this turn."
            self._screen.say(notice, "dim")
            self._waiting.put(line)
            return
        task = asyncio.create_task(self._hear(line, command))
        self._overheard.add(task)
        task.add_done_callback(self._overheard.discard)

    async def _hear(self, line: str, command: slash.Command | None) -> None:
        chat = self._chat
        async with self._in_order:
            with self._reporting_errors():
                if command:
                    chat.echo("» ", line)
                    await command.run(chat, controls.split(line)[1])
                    return
                await mentions.attach(chat.agent, chat.screen, line)
                if chat.turns.listening:
                    chat.turns.steer(line)
                else:  # the turn ended meanwhile
                    chat.terminal.offer([line])

    def interrupt(self) -> None:
        self._chat.stop(dialog=True)

    def escape(self) -> None:
        self._chat.stop(dialog=False)

    def next_mode(self) -> None:
        agent = self._chat.agent
        modes = list(Mode)
        agent.set_mode(modes[(modes.index(agent.settings.mode) + 1) % len(modes)])

    def live(self) -> list[str]:
        rows = self._chat.view.rows()
        for line in self._chat.turns.steered:
            rows.append(self._screen.fit(styled(f"» {brief(line, 200)}", "dim")))
        if queued := self._chat.agent.queued:
            rows.append(styled(f"  {len(queued)} queued for the next step", "dim"))
        return [self._screen.paint(row) for row in rows]

    def status(self, width: int) -> str:
        return self._chat.status().line(width)

    def details(self) -> str:
        return self._chat.view.details.text()

    def commands(self) -> Mapping[str, str]:
        listed = {name: each.purpose for name, each in slash.built_in().items()}
        for each in self._chat.agent.commands():
            listed.setdefault(f"/{each.name}", each.description)
        return listed

    def mask(self, text: str) -> str:
        return self._chat.agent.mask(text)
