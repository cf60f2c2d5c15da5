"""One server over time: starting it, keeping its lists fresh, and starting it again."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from harness.core.servers import ServerState
from harness.extend.mcp.entries import ServerEntry
from harness.extend.mcp.faults import LoginNeeded, ServerFault, SessionExpired
from harness.extend.mcp.listing import Listing
from harness.extend.mcp.program import Program
from harness.safety.secrets import Secrets
from harness.util.text import brief, uncoloured
from harness.util.threads import abandonable

if TYPE_CHECKING:
    from harness.extend.mcp.link import Link
    from harness.extend.mcp.route import Route

T = TypeVar("T")

FIRST_WAIT = 20.0  # seconds from the start, for which a request waits
LATER_WAIT = 5.0  # for another try, or for a changed list
START_LIMIT = 120.0  # long enough for npx or uvx to download the server
RELIST_PAUSE = 0.2
CLOSE_WAIT = 1.0
STDERR_SHOWN = 1000


class Server:
    def __init__(
        self, entry: ServerEntry, program: Program, state: Path, secrets: Secrets
    ) -> None:
        self.entry = entry
        self.state: ServerState = "failed" if entry.problem else "idle"
        self.error = entry.problem
        # It outlives a crash, so that a call can revive the server.
        self.listing = Listing()
        self._program = program
        self._state_folder = state
        self._secrets = secrets
        self._link: Link | None = None
        self._task: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()  # clear while it starts or lists
        self._wait_until = 0.0
        self._retry_wait = 0.0
        self._cause = "it was closed."  # of its not being connected
        self._notices: list[str] = []
        self._said: set[str] = set()

    def start(self) -> None:
        """Connects in the background, unless that is done or under way."""
        if self.entry.problem or (self._task and not self._task.done()):
            return
        self._settled = asyncio.Event()
        self._unsettle(FIRST_WAIT if self.state == "idle" else self._retry_wait)
        self.state = "starting"
        self._task = asyncio.create_task(self._live())
        self._task.add_done_callback(self._on_end)

    async def settle(self) -> None:
        """Waits for a start or a new list, while the time allowed for that lasts."""
        if self._task is None:
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(self._wait_until - time.monotonic()):
                await self._settled.wait()
        if self.state == "starting" and not self.error:
            news = "is still starting. Its tools are added when it is ready."
            self.notify(news + self._stderr(), topic="slow")

    async def request(self, send: Callable[["Link"], Awaitable[T]]) -> T:
        """Connects again if need be. Nothing that the server may have done is repeated."""
        try:
            try:
                return await send(await self._connected())
            except SessionExpired:
                return await send(await self._connected())
        except LoginNeeded as fault:
            self.notify(f"refused a request: {fault}")
            raise

    def notify(self, news: str, topic: str = "") -> None:
        """Tells the user, once for each topic."""
        if (topic or news) not in self._said:
            self._said.add(topic or news)
            self._notices.append(self._masked(f"MCP server {self.entry.name} {news}"))

    def take_notices(self) -> list[str]:
        notices, self._notices = self._notices, []
        return notices

    def describe(self, fault: ServerFault) -> str:
        """The fault, with the end of the program's stderr if it is gone."""
        alive = self._link is not None and not self._link.lost
        return self._masked(str(fault)) + ("" if alive else self._stderr())

    async def aclose(self) -> None:
        task, self._task = self._task, None
        # Each further cancellation cuts short a farewell that the server does not answer.
        while task and task.cancel():
            await asyncio.wait([task], timeout=CLOSE_WAIT)
        if not self.entry.problem:
            self.state = "idle"

    async def _connected(self) -> "Link":
        if self._task and self._link and self._link.lost:
            await asyncio.wait([self._task])
        if self._link is None:
            self.start()
            await self._settled.wait()
        if self._link is None:
            raise ServerFault(self._cause)
        return self._link

    async def _live(self) -> None:
        began = time.monotonic()
        try:
            await abandonable(_import_sdk)
            async with asyncio.timeout(START_LIMIT) as limit:
                await self._serve(limit)
        except TimeoutError:
            self._fail(ServerFault(f"it gave no answer in {START_LIMIT:g} seconds."))
        except ServerFault as fault:
            self._fail(fault)
        finally:
            # One that takes long to fail would otherwise hold up every turn.
            was_quick = time.monotonic() - began < LATER_WAIT
            self._retry_wait = LATER_WAIT if was_quick else 0.0
            self._link = None
            self._settled.set()

    def _on_end(self, task: asyncio.Task[None]) -> None:
        """A task may be cancelled before its first step, as when its event loop ends."""
        if task.cancelled() and self._task in (task, None):
            self.state, self.error = "idle", ""
            self._settled.set()

    async def _serve(self, limit: asyncio.Timeout) -> None:
        from harness.extend.mcp.link import connect

        async with connect(self._route(), self.entry.timeout) as link:
            self._adopt(await link.listing())
            limit.reschedule(None)
            self._link, self.state, self.error = link, "ready", ""
            self._said.discard("down")
            while True:
                self._settled.set()
                await link.changed()
                self._unsettle(LATER_WAIT)
                await asyncio.sleep(RELIST_PAUSE)  # changes come in bursts
                await self._relist(link)

    async def _relist(self, link: "Link") -> None:
        try:
            async with asyncio.timeout(START_LIMIT):
                self._adopt(await link.listing())
        except ServerFault as fault:
            if not link.lost:
                self.notify(f"keeps its earlier tools: {fault}", topic="relist")

    def _route(self) -> "Route":
        from harness.extend.mcp.oauth import Login
        from harness.extend.mcp.remote import Remote
        from harness.extend.mcp.stdio import Pipes

        if self.entry.command:
            return Pipes(self._program.launch, self._on_noise)
        login = Login(self.entry, self._state_folder)
        return Remote(self.entry, login, self._secrets.add_key)

    def _adopt(self, listing: Listing) -> None:
        self.listing = listing
        for fault in listing.faults:
            self.notify(f"is used only in part: {fault}.")

    def _unsettle(self, seconds: float) -> None:
        self._settled.clear()
        self._wait_until = time.monotonic() + seconds

    def _fail(self, fault: ServerFault) -> None:
        self._link = None
        self._cause = str(fault)
        self.error = self.describe(fault)
        if self.state == "ready":
            self.state = "stopped"
            if not isinstance(fault, SessionExpired):
                self.notify(f"stopped, and restarts when needed: {self.error}", "down")
            return
        self.state = "needs login" if isinstance(fault, LoginNeeded) else "failed"
        self.notify(f"did not start: {self.error}", topic="down")

    def _on_noise(self, line: str) -> None:
        if "noise" not in self._said:
            shown = brief(self._masked(line), 200)
            self.notify(f"prints lines that are not MCP, such as: {shown}", "noise")

    def _stderr(self) -> str:
        tail = self._masked(self._program.stderr).strip()[-STDERR_SHOWN:]
        return f" Its stderr ends:\n{tail}" if tail else ""

    def _masked(self, text: str) -> str:
        return self._secrets.mask_output(uncoloured(text))


def _import_sdk() -> None:
    for name in ("link", "remote", "stdio"):
        import_module(f"harness.extend.mcp.{name}")
