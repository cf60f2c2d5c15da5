"""The SDK and its connections: loaded late, tied to one event loop, and closed even if nobody asks."""

import asyncio
import os
import ssl
import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from functools import cache
from typing import Any

import httpx2
import openai

_open: set["Link"] = set()


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()  # slow to make, so shared


class Link:
    def __init__(self, owner: object, base_url: str, api_key: str | None) -> None:
        self.loop = asyncio.get_running_loop()
        self._owner = weakref.ref(owner)
        # The SDK would add these from OpenAI's variables, whatever the endpoint.
        ambient = [
            line.partition(":")[0].strip()
            for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
        ]
        omitted = (
            []
            if "//api.openai.com" in base_url
            else ["OpenAI-Organization", "OpenAI-Project", *ambient]
        )
        self._headers: dict[str, Any] = dict.fromkeys(
            filter(None, omitted), openai.omit
        )
        self._headers["Authorization"] = f"Bearer {api_key}" if api_key else openai.omit
        # Plain HTTP needs no trust store, and an empty one still refuses a redirect to an unknown certificate.
        tls = (
            _tls()
            if base_url.startswith("https")
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )
        self._make: Callable[[], openai.AsyncOpenAI] = lambda: openai.AsyncOpenAI(
            api_key=api_key or "none",
            base_url=base_url,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=20),
            http_client=httpx2.AsyncClient(
                verify=tls, limits=httpx2.Limits(keepalive_expiry=120)
            ),
        )
        self._sdks = [self._make()]
        self._idle = list(self._sdks)
        self._keeper = self._keep()

    @contextmanager
    def _lend(self) -> Iterator[openai.AsyncOpenAI]:
        """A client for one request. A shared one would look through all its connections for each."""
        if not self._idle:
            self._sdks.append(self._make())
            self._idle.append(self._sdks[-1])
        sdk = self._idle.pop()
        try:
            yield sdk
        finally:
            self._idle.append(sdk)

    async def _keep(self) -> AsyncGenerator[None, None]:
        # `asyncio.run` closes every suspended generator as it ends: a last word that needs no task.
        try:
            yield
        finally:
            _open.discard(self)
            for sdk in self._sdks:
                await sdk.close()

    async def open(self) -> None:
        _open.add(self)
        await anext(self._keeper)
        for link in [
            link
            for link in tuple(_open)
            if link.loop is self.loop and link._owner() is None
        ]:
            if link in _open:
                await link.close()

    async def close(self) -> None:
        await self._keeper.aclose()

    @asynccontextmanager
    async def post(self, body: bytes) -> AsyncIterator[httpx2.Response]:
        """The raw response, unread: the SDK's typed stream hides how a reply ended, at twice the CPU."""
        headers = self._headers | {"Content-Type": "application/json"}
        with self._lend() as sdk:
            response: Any = await sdk.post(
                "/chat/completions",
                cast_to=httpx2.Response,
                content=body,
                options={"headers": headers},
                stream=True,
            )
            async with aclosing(response):
                yield response

    async def listing(self, path: str, key: str) -> list[dict[str, Any]]:
        """The objects that the server lists under `key`; none if it does not say."""
        try:
            with self._lend() as sdk:
                response = await sdk.get(
                    path,
                    cast_to=httpx2.Response,
                    options={"headers": self._headers, "timeout": 5},
                )
            return [row for row in response.json()[key] if isinstance(row, dict)]
        except (openai.APIError, ValueError, LookupError, TypeError):
            return []
