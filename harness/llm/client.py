"""Clients for chat-completions servers. Retries happen here and nowhere else."""

import asyncio
import hashlib
import random
import time
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from harness.config.load import Connection
from harness.config.providers import (
    DEEPSEEK_PEAK_HOURS,
    DEEPSEEK_PRICES,
    DEFAULT_MODEL,
    PROVIDERS,
    provider_at,
)
from harness.core.errors import ModelError
from harness.core.events import Emit
from harness.llm.base import Client, Request, estimate
from harness.llm.dialect import Dialect
from harness.llm.entries import Json, Reply
from harness.llm.faults import Rejection, Unreachable
from harness.util.text import some
from harness.util.threads import abandonable

if TYPE_CHECKING:
    from harness.llm.link import Link

LONGEST_WAIT = 300
WINDOW_FIELDS = (
    "context_window",
    "context_length",
    "max_model_len",
    "max_context_length",
    "n_ctx",
)


class OpenAIClient(Client):
    """Any chat-completions server. `options` are `effort`, `temperature`, `price` and `max_output_tokens`."""

    attempts = 6
    backoff = 0.5
    first_token_timeout = 900.0
    stall_timeout = 180.0
    _filler: str | None = None

    def __init__(
        self,
        api_key: str | None,
        model: str,
        base_url: str = PROVIDERS["openai"].base_url,
        **options: Any,
    ) -> None:
        self._settings = Connection.of(
            {
                "api_key": api_key or None,
                "model": model or None,
                "base_url": base_url,
                **options,
            }
        )
        self.api_key, self.model, self.base_url = (
            self._settings.api_key,
            self._settings.model,
            self._settings.base_url,
        )
        address = urlsplit(self.base_url)
        self.host = address.netloc.rpartition("@")[2]
        if address.scheme == "http":
            # Local servers are slow, and some hold a tool call back until it is whole.
            self.stall_timeout = self.first_token_timeout
        self._dialect = Dialect(self.host + address.path, self.model, self._filler)
        self._link: Link | None = None
        self._users = 0
        self._windows: dict[str, int | None] = {}
        self._answered: set[str] = (
            set()
        )  # the models that have replied, and so are loaded

    def hold(self) -> None:
        self._users += 1

    async def release(self) -> None:
        self._users -= 1
        if (
            self._users <= 0
            and self._link
            and self._link.loop is asyncio.get_running_loop()
        ):
            link, self._link = self._link, None
            await link.close()

    async def _connect(self) -> "Link":
        if self._link is None or self._link.loop is not asyncio.get_running_loop():
            module = await abandonable(
                import_module, "harness.llm.link"
            )  # a second's work
            if self._link is None or self._link.loop is not asyncio.get_running_loop():
                try:
                    self._link = module.Link(self, self.base_url, self.api_key)
                except (ImportError, ValueError, OSError) as error:
                    raise ModelError(
                        f"The proxy or certificate settings cannot be used: {error}"
                    ) from None
                await self._link.open()
        return self._link

    async def models(self) -> list[Json]:
        return await (await self._connect()).listing("/models", "data")

    @property
    def usual_window(self) -> int | None:
        known = provider_at(self.base_url)
        return known.context_window if known else None

    async def context_window(self) -> int | None:
        if self.model not in self._windows:
            listed = await self.models()
            rows = (
                listed
                if len(listed) == 1
                else [row for row in listed if row.get("id") == self.model]
            )
            window = _window(rows)
            if not window and self.base_url.startswith("http:"):
                # Ollama tells the size that it really uses only here, and only once the model is loaded.
                loaded = await (await self._connect()).listing(
                    self.base_url.removesuffix("/v1") + "/api/ps", "models"
                )
                window = _window(
                    [
                        row
                        for row in loaded
                        if row.get("name") in (self.model, self.model + ":latest")
                    ]
                )
            if not (window or self.model in self._answered):
                return None
            self._windows[self.model] = window
        return self._windows[self.model]

    async def _only_model(self) -> str:
        """The model to use where none was named; "" if the server does not say, perhaps because it is loading."""
        names = [str(row.get("id")) for row in await self.models()]
        if len(names) > 1 and DEFAULT_MODEL not in names:
            raise ModelError(
                f"{self.host} has several models; pick one with --model: {some(names)}."
            )
        return DEFAULT_MODEL if len(names) > 1 else "".join(names)

    async def complete(self, request: Request, emit: Emit) -> Reply:
        link = await self._connect()
        from harness.llm.stream import stream

        attempt = 1
        while True:
            self.model = self.model or await self._only_model()
            if self._dialect.model != (model := self.model or DEFAULT_MODEL):
                self._dialect = replace(self._dialect, model=model)
            dialect = self._dialect
            body = dialect.body(request, self._settings)
            try:
                reply = await stream(
                    link, body, emit, self.first_token_timeout, self.stall_timeout
                )
                self.model = self.model or model
                self._answered.add(model)
                return self._stamp(reply, request, body)
            except Unreachable as cause:
                remedy = (
                    "check that the server is running and that the base URL is right"
                )
                # Worth another try only if the server was there a moment ago.
                error = ModelError(
                    f"Could not connect to {self.host} ({cause}); {remedy}.",
                    transient=attempt > 1,
                )
            except Rejection as rejection:
                if mended := dialect.mended(rejection, body):
                    self._dialect = mended
                    continue
                error = rejection.explain(self.host, model)
            except ModelError as failure:
                error = failure
            delay = error.retry_after
            if delay is None:
                delay = self.backoff * 2 ** (attempt - 1) * random.uniform(1, 1.25)
            if not error.transient:
                raise error
            if delay > LONGEST_WAIT:
                raise ModelError(
                    f"{error} It asks for a wait of {delay:.0f} s; continue after that."
                )
            if attempt == self.attempts:
                raise ModelError(
                    f"{error} Gave up after {attempt} tries; continue when it is back."
                )
            await emit(
                {
                    "type": "retry",
                    "attempt": attempt,
                    "delay_ms": round(delay * 1000),
                    "message": str(error),
                }
            )
            await asyncio.sleep(delay)
            attempt += 1

    def _stamp(self, reply: Reply, request: Request, body: bytes) -> Reply:
        reply.endpoint, reply.model = self._dialect.endpoint, self.model
        reply.request_hash = hashlib.sha256(body).hexdigest()[:16]
        if reply.usage["estimated"]:
            reply.usage = estimate(request, reply)
        elif reply.usage["cost"] is None and (price := self._price()):
            usage = reply.usage
            counts = (
                usage["cached"],
                usage["input"] - usage["cached"],
                usage["output"],
            )
            usage["cost"] = (
                sum(tokens * rate for tokens, rate in zip(counts, price, strict=True))
                / 1e6
            )
        return reply

    def _price(self) -> tuple[float, ...] | None:
        # A configured price is for the configured model, not for one chosen later.
        return (
            self._settings.price if self._settings.model in ("", self.model) else None
        )


class DeepSeekClient(OpenAIClient):
    """DeepSeek: its prices are built in, and every assistant message carries `reasoning_content`."""

    _filler = ""

    def __init__(
        self,
        api_key: str | None,
        model: str = DEFAULT_MODEL,
        base_url: str = PROVIDERS["deepseek"].base_url,
        **options: Any,
    ) -> None:
        super().__init__(api_key, model or DEFAULT_MODEL, base_url, **options)

    @property
    def usual_window(self) -> int | None:
        return PROVIDERS["deepseek"].context_window

    def _price(self) -> tuple[float, ...] | None:
        now = time.gmtime()
        share = 1 if now.tm_wday < 5 and now.tm_hour in DEEPSEEK_PEAK_HOURS else 0.5
        return super()._price() or tuple(
            rate * share for rate in DEEPSEEK_PRICES.get(self.model, ())
        )


def connect(to: Connection) -> OpenAIClient:
    deepseek = (
        to.provider == "deepseek" or provider_at(to.base_url) == PROVIDERS["deepseek"]
    )
    options = {
        name: getattr(to, name)
        for name in ("effort", "temperature", "price", "max_output_tokens")
    }
    return (DeepSeekClient if deepseek else OpenAIClient)(
        to.api_key, to.model, to.base_url, **options
    )


def _window(rows: list[Json]) -> int | None:
    sizes = (
        source.get(name)
        for row in rows
        for source in (row, row.get("meta") or {})
        for name in WINDOW_FIELDS
    )
    return next((size for size in sizes if isinstance(size, int) and size > 0), None)
