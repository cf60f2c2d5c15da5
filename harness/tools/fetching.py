"""The fetch tool."""

import re
import socket
import warnings
from contextlib import aclosing, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urljoin

import anyio

from harness import __version__
from harness.core.errors import ToolError
from harness.llm.entries import Json
from harness.safety.effects import Effect, is_public
from harness.tools.context import Context
from harness.tools.registry import builtin
from harness.util.text import brief
from harness.util.threads import abandonable

if TYPE_CHECKING:
    from httpx2 import URL, Response

SECONDS = 30
MAX_REDIRECTS = 5
MAX_BYTES = 5 << 20
_TEXTUAL = re.compile(r"^$|^text/|json|xml$|javascript|yaml|toml|x-sh")


def _address(url: str) -> "URL":
    import httpx2

    with suppress(httpx2.InvalidURL, UnicodeError):
        address = httpx2.URL(url.strip())
        if (
            address.scheme in ("http", "https")
            and re.fullmatch(r"[^*]+", address.host)
            and (address.port or 0) < 65536
        ):
            return address
    raise ToolError(
        f"{brief(url, 100)} is not an http:// or https:// URL. For a file, use read.",
        "invalid_args",
    )


def _effect(address: "URL") -> Effect:
    """By the name alone: even a look-up would tell the outside something before the user agreed."""
    host = address.host.lower().rstrip(".")
    private = host == "localhost" or host.endswith(".localhost")
    with suppress(ValueError):
        private = not is_public(host)
    return Effect(
        "network",
        host=host,
        port=address.port or (443 if address.scheme == "https" else 80),
        private=private,
    )


async def _describe(context: Context, args: Json) -> Effect:
    return _effect(await abandonable(_address, args["url"]))


async def _preview(context: Context, args: Json) -> str:
    return str(args["url"])


async def _get(
    context: Context, address: "URL", cleared: list[Effect]
) -> tuple["Response", bytes]:
    """One request, to the very IP address that was judged, so that a second look-up cannot swap it."""
    from urllib.request import getproxies, proxy_bypass

    import httpx2

    async def clear(effect: Effect) -> None:
        if effect not in cleared:
            await context.permit(effect)
            cleared.append(effect)

    await clear(effect := _effect(address))
    proxies, name = getproxies(), address.raw_host.decode()
    proxy = (
        None
        if proxy_bypass(address.netloc.decode())
        else proxies.get(address.scheme) or proxies.get("all")
    )
    ips: list[str] = []
    try:
        with anyio.fail_after(SECONDS):
            found = await abandonable(
                socket.getaddrinfo, name, None, type=socket.SOCK_STREAM
            )
        ips = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    except socket.gaierror:
        if not proxy:  # a proxy may know names that this machine does not
            raise ToolError(f"The host {name} was not found. Check the URL.") from None
    if not all(map(is_public, ips)):
        await clear(replace(effect, private=True))
    proxy = f"http://{proxy}" if proxy and "://" not in proxy else proxy
    transport = await abandonable(lambda: httpx2.AsyncHTTPTransport(proxy=proxy))
    headers = {
        "Host": address.netloc.decode(),
        "User-Agent": f"mini-harness/{__version__}",
    }
    targets = [address] if proxy else [address.copy_with(host=ip) for ip in ips]
    async with httpx2.AsyncClient(
        transport=transport, timeout=httpx2.Timeout(None, connect=10)
    ) as client:
        with anyio.fail_after(SECONDS):
            while True:
                extensions = {} if proxy else {"sni_hostname": name}
                request = client.build_request(
                    "GET", targets.pop(0), headers=headers, extensions=extensions
                )
                try:
                    async with aclosing(
                        await client.send(request, stream=True)
                    ) as response:
                        return response, await _body(response)
                except (httpx2.ConnectError, httpx2.ConnectTimeout):
                    if not targets:
                        raise


async def _body(response: "Response") -> bytes:
    body = bytearray()
    async with aclosing(response.aiter_bytes()) as pieces:
        async for piece in pieces:
            body += piece
            if len(body) > MAX_BYTES:
                break
    return bytes(body)


def _markdown(html: bytes, charset: str | None, url: str) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    with warnings.catch_warnings(action="ignore"):
        page = BeautifulSoup(html, "lxml", from_encoding=charset)
    for tag in page.select(
        "script, style, noscript, template, svg, iframe, img[src^='data:']"
    ):
        tag.decompose()
    for link in page.select("base[href], a[href]"):
        with suppress(ValueError):
            link["href"] = target = urljoin(url, str(link["href"]))
            url = target if link.name == "base" else url
    converter = MarkdownConverter(
        heading_style="atx", escape_underscores=False, escape_asterisks=False
    )
    try:
        return str(converter.convert_soup(page)).strip()
    except RecursionError:
        return page.get_text("\n", strip=True)


def _text(response: "Response", body: bytes, url: str) -> str:
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    cut = (
        f"\n[Only the first {MAX_BYTES >> 20} MB were fetched.]"
        if len(body) > MAX_BYTES
        else ""
    )
    if "html" in kind:
        return _markdown(body[:MAX_BYTES], response.charset_encoding, url) + cut
    if not _TEXTUAL.search(kind) or (
        b"\0" in body[:8192] and not response.charset_encoding
    ):
        size = f"over {MAX_BYTES}" if cut else len(body)
        return f"Binary ({kind or 'unknown type'}), {size} bytes. Not shown; download it with bash if you need it."
    return body[:MAX_BYTES].decode(response.encoding or "utf-8", "replace") + cut


async def _download(context: Context, address: "URL") -> str:
    import httpx2

    cleared = [_effect(address)]
    for _ in range(MAX_REDIRECTS + 1):
        try:
            response, body = await _get(context, address, cleared)
        except TimeoutError:
            raise ToolError(
                f"{address.host} did not answer within {SECONDS} s. Try later, or another source.",
                "timeout",
            ) from None
        except httpx2.HTTPError as error:
            raise ToolError(
                f"Could not fetch from {address.host} ({error or type(error).__name__}). Check the URL."
            ) from None
        if response.has_redirect_location:
            address = _address(urljoin(str(address), response.headers["location"]))
            continue
        text = context.secrets.mask(
            await abandonable(_text, response, body, str(address))
        )
        if response.is_error:
            raise ToolError(
                f"HTTP {response.status_code} from {address}. Check the URL or try another source.\n{text[:500]}"
            )
        return text
    raise ToolError(f"Gave up after {MAX_REDIRECTS} redirects. Try another URL.")


@builtin("network", _describe, _preview)
async def fetch(
    context: Context, url: str, offset: Annotated[int, "Character to start from"] = 0
) -> str:
    """Get an http or https URL as text."""
    text = context.cache.get(url) if offset else None
    if text is None:
        text = await _download(context, _address(url))
        context.cache.clear()
        context.cache[url] = text  # so that later pages come from the same version
    if not 0 <= offset <= len(text):
        raise ToolError(f"offset must be from 0 to {len(text)}.", "invalid_args")
    end = offset + context.limit - 200
    more = (
        f"\n[{len(text) - end:,} more characters. Go on with offset={end}.]"
        if end < len(text)
        else ""
    )
    return (text[offset:end] or "[Empty.]") + more
