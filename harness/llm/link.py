"""The SDK and its connections: loaded late, tied to one event loop, and closed even if nobody asks."""

import asyncio
import os
import ssl
import weakref
from collections.abc import AsyncGenerator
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
        ambient = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
        omitted = [] if "//api.openai.com" in base_url else ["OpenAI-Organization", "OpenAI-Project", *ambient]
        self._headers: dict[str, Any] = dict.fromkeys(filter(None, omitted), openai.omit)
        self._headers["Authorization"] = f"Bearer {api_key}" if api_key else openai.omit
        # Plain HTTP needs no trust store, and an empty one still refuses a redirect to an unknown certificate.
        tls = _tls() if base_url.startswith("https") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        limits = httpx2.Limits(max_connections=None, keepalive_expiry=120)
        self._sdk = openai.AsyncOpenAI(
            api_key=api_key or "none",
            base_url=base_url,
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=20),
            http_client=httpx2.AsyncClient(verify=tls, limits=limits),
        )
        self._keeper = self._keep()

    async def _keep(self) -> AsyncGenerator[None, None]:
        # `asyncio.run` closes every suspended generator as it ends: a last word that needs no task.
        try:
            yield
        finally:
            _open.discard(self)
            await self._sdk.close()

    async def open(self) -> None:
        _open.add(self)
        await anext(self._keeper)
        for link in [link for link in tuple(_open) if link.loop is self.loop and link._owner() is None]:
            if link in _open:
                await link.close()

    async def close(self) -> None:
        await self._keeper.aclose()

    async def post(self, body: bytes) -> httpx2.Response:
        """The raw response, unread: the SDK's typed stream hides how a reply ended, at twice the CPU."""
        headers = self._headers | {"Content-Type": "application/json"}
        response: Any = await self._sdk.post(
            "/chat/completions", cast_to=httpx2.Response, content=body, options={"headers": headers}, stream=True
        )
        assert isinstance(response, httpx2.Response)
        return response

    async def listing(self, path: str, key: str) -> list[dict[str, Any]]:
        """The objects that the server lists under `key`; none if it does not say."""
        try:
            response = await self._sdk.get(
                path, cast_to=httpx2.Response, options={"headers": self._headers, "timeout": 5}
            )
            return [row for row in response.json()[key] if isinstance(row, dict)]
        except (openai.APIError, ValueError, LookupError, TypeError):
            return []
