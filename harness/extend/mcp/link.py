"""One open connection to a server, on the SDK. Importing this module takes a while."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any

import anyio
from mcp import Client, types
from mcp.client.subscriptions import SubscriptionLost
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from harness import __version__
from harness.core.messages import Json
from harness.core.servers import PromptArgument, ServerPrompt
from harness.extend.mcp.faults import Disconnected, LoginNeeded, ServerFault, Silent
from harness.extend.mcp.listing import ListedTool, Listing
from harness.extend.mcp.results import outcome_of, prompt_text
from harness.extend.mcp.route import Route, root_cause
from harness.extend.mcp.schemas import BadTool, listed_tool
from harness.tools.base import Outcome
from harness.util.threads import abandonable

MOST_PAGES = 100
RELISTEN_SECONDS = 5

# Without a handler, Python prints the SDK's tracebacks over the user's terminal.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


@asynccontextmanager
async def connect(route: Route, timeout: float) -> AsyncIterator["Link"]:
    """Must be left by the task that entered it. Every failure is a `ServerFault`."""
    try:
        async with AsyncExitStack() as stack:
            link = Link(route, timeout)
            await link.open(stack)
            yield link
    except Exception as error:
        raise route.explain(root_cause(error)) from None


class Link:
    def __init__(self, route: Route, timeout: float) -> None:
        self._route = route
        self._timeout = timeout
        self._client: Client
        self._pages: dict[str | None, list[ListedTool | BadTool]] = {}  # by cursor

    async def open(self, stack: AsyncExitStack) -> None:
        faults = []
        for transport, mode in self._route.attempts():
            self._client = Client(
                transport,
                mode=mode,
                client_info=types.Implementation(
                    name="mini-harness", version=__version__
                ),
                message_handler=self._on_message,
                middleware=[self._mend_tools],
                validate_tool_results=False,
            )
            try:
                await stack.enter_async_context(self._client)
            except Exception as error:
                faults.append(self._route.explain(root_cause(error)))
                continue
            helpers = await stack.enter_async_context(anyio.create_task_group())
            stack.callback(helpers.cancel_scope.cancel)
            if self._client.protocol_version in MODERN_PROTOCOL_VERSIONS:
                helpers.start_soon(self._listen)
            return
        # Unless it led to a login, a second attempt only hides what went wrong at first.
        raise faults[-1] if isinstance(faults[-1], LoginNeeded) else faults[0]

    @property
    def lost(self) -> bool:
        return self._route.lost is not None

    async def changed(self) -> None:
        """Waits until the server's lists change. Raises once the connection is lost."""
        await self._route.stirred.wait()
        if self._route.lost:
            raise self._route.lost
        self._route.stirred.clear()

    async def listing(self) -> Listing:
        with self._explained():
            listed = await self._tools()
        faults = [str(each) for each in listed if isinstance(each, BadTool)]
        tools = {each.name: each for each in listed if isinstance(each, ListedTool)}
        prompts: list[ServerPrompt] = []
        try:
            with self._explained():
                prompts = await self._prompts()
        except Disconnected:
            raise
        except ServerFault as fault:
            faults.append(f"its prompts cannot be listed ({str(fault).rstrip('.')})")
        # Sorted, since an order that changed would spoil the provider's cache.
        ordered = tuple(tools[name] for name in sorted(tools))
        return Listing(ordered, tuple(prompts), tuple(faults))

    async def call(
        self, name: str, arguments: Json, report: Callable[[str], None]
    ) -> Outcome:
        """`report` gets each line of progress, in a task of the SDK's."""

        async def progress(
            progress: float, total: float | None, message: str | None
        ) -> None:
            limit.deadline = anyio.current_time() + self._timeout
            done = f"{progress:g}/{total:g}" if total else f"{progress:g}"
            report(f"{done} {message or ''}".rstrip())

        with self._explained(), self._limited() as limit:
            result = await self._client.call_tool(
                name, arguments, progress_callback=progress
            )
        return await abandonable(outcome_of, result)

    async def prompt(self, name: str, arguments: dict[str, str]) -> str:
        with self._explained(), self._limited():
            return prompt_text(await self._client.get_prompt(name, arguments))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            fault = self._route.explain(root_cause(error))
            if isinstance(fault, Disconnected):
                self._route.lose(fault)
            raise fault from None

    @contextmanager
    def _limited(self) -> Iterator[anyio.CancelScope]:
        with anyio.move_on_after(self._timeout) as limit:
            yield limit
        if limit.cancelled_caught:
            raise Silent(
                f"it was silent for {self._timeout:g} seconds, so the request was "
                "cancelled. The `timeout` in its entry sets that time."
            )

    async def _tools(self) -> list[ListedTool | BadTool]:
        listed: list[ListedTool | BadTool] = []
        if self._client.server_capabilities.tools is None:
            return listed
        cursor = None
        for _ in range(MOST_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            listed += self._pages.pop(cursor, [])
            cursor = page.next_cursor
            if not cursor:
                return listed
        return [*listed, BadTool(f"its list of tools goes on after {MOST_PAGES} pages")]

    async def _prompts(self) -> list[ServerPrompt]:
        prompts: dict[str, ServerPrompt] = {}
        if self._client.server_capabilities.prompts is None:
            return []
        cursor = None
        for _ in range(MOST_PAGES):
            page = await self._client.list_prompts(cursor=cursor)
            prompts |= {each.name: _prompt(each) for each in page.prompts}
            cursor = page.next_cursor
            if not cursor:
                break
        return list(prompts.values())

    async def _mend_tools(
        self, message: Any, call_next: Callable[[Any], Awaitable[Json]]
    ) -> Json:
        """Reads the tools one by one, before the SDK rejects a whole page for one."""
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        page = await abandonable(_read_page, result["tools"])
        self._pages[message.params.get("cursor")] = page
        # The SDK still needs the schemas, which name the arguments to copy to headers.
        tools = [
            {"name": each.name, "inputSchema": each.schema}
            for each in page
            if isinstance(each, ListedTool)
        ]
        return result | {"tools": tools}

    async def _on_message(self, message: object) -> None:
        if isinstance(
            message,
            types.ToolListChangedNotification | types.PromptListChangedNotification,
        ):
            self._route.stirred.set()

    async def _listen(self) -> None:
        """A newer server announces changes only to those who subscribe."""
        offered = self._client.server_capabilities
        tools = bool(offered.tools and offered.tools.list_changed)
        prompts = bool(offered.prompts and offered.prompts.list_changed)
        if not tools and not prompts:
            return
        # Announcements are a courtesy: a server that refuses them still works.
        with suppress(Exception):
            while True:
                with suppress(SubscriptionLost):
                    async with self._client.listen(
                        tools_list_changed=tools, prompts_list_changed=prompts
                    ) as changes:
                        async for _ in changes:
                            self._route.stirred.set()
                await asyncio.sleep(RELISTEN_SECONDS)
                self._route.stirred.set()


def _read_page(tools: list[object]) -> list[ListedTool | BadTool]:
    page: list[ListedTool | BadTool] = []
    for raw in tools:
        try:
            page.append(listed_tool(raw))
        except BadTool as fault:
            page.append(fault)
    return page


def _prompt(prompt: types.Prompt) -> ServerPrompt:
    arguments = [
        PromptArgument(each.name, bool(each.required))
        for each in prompt.arguments or []
    ]
    return ServerPrompt(prompt.name, prompt.description or "", tuple(arguments))
