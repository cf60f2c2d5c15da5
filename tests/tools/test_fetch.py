import asyncio
import gzip
import re
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.safety.effects import is_public
from harness.tools import fetching
from tests.support.helpers import events_of

HTML = "<style>p{}</style><script>evil()</script><h1>Café</h1><a href='/next'>on</a><pre><code>a_b = 1</code></pre>"
HTML += "<ul><li>one<li>two</ul>"
PAGES = {
    "/html": ({"Content-Type": "text/html; charset=latin-1"}, HTML.encode("latin-1")),
    "/json": ({"Content-Type": "application/json"}, b'{"a": 1}'),
    "/png": ({"Content-Type": "image/png"}, b"\x89PNG\0"),
    "/long": ({"Content-Type": "text/plain"}, b"a" * 15_000 + b"END"),
    "/bomb": (
        {"Content-Type": "application/zip", "Content-Encoding": "gzip"},
        gzip.compress(bytes(30 << 20), 1),
    ),
}


class Site(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path == "/hang":
            self.server.over.wait(60)
        target = self.path.partition("/to?")[2] or (self.path == "/loop" and "/loop")
        headers, body = PAGES.get(re.sub(r"^http://[^/]+", "", self.path), ({}, b""))
        with suppress(ConnectionError):
            self.send_response(302 if target else 200 if body else 404)
            for name, value in ({"Location": target} if target else headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.asked, server.over, server.url = (
            [],
            threading.Event(),
            f"http://127.0.0.1:{server.server_port}",
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()


@pytest.fixture
def fetch(use):
    async def fetch(url, offset=0, **options):
        (result,) = await use(
            ("fetch", {"url": url, "offset": offset}),
            **{"fetch_hosts": ["127.0.0.1"], **options},
        )
        return result["output"]

    return fetch


@pytest.fixture
def names(monkeypatch):
    """Makes site.test a name for loopback, and every other .test name unknown, with no DNS traffic."""
    real = socket.getaddrinfo

    def resolve(host, *args, **kwargs):
        if str(host).endswith(".test") and host != "site.test":
            raise socket.gaierror
        return real("127.0.0.1" if host == "site.test" else host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)


async def test_content_types(fetch, site):
    assert (
        await fetch(f"{site.url}/to?/html")
        == f"# Café\n\n[on]({site.url}/next)\n\n```\na_b = 1\n```\n\n* one\n* two"
    )
    assert await fetch(f"{site.url}/json") == '{"a": 1}'
    assert (await fetch(f"{site.url}/png")).startswith("Binary (image/png), 5 bytes")
    offset = int(re.search(r"offset=(\d+)", await fetch(f"{site.url}/long"))[1])
    assert await fetch(f"{site.url}/long", offset) == "a" * (15_000 - offset) + "END"


@pytest.mark.skipif(
    not shutil.which("openssl"), reason="needs openssl to make a certificate"
)
async def test_https_checks_the_certificate_against_the_name(
    fetch, site, work, monkeypatch
):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=localhost"
    subprocess.run(
        [*make.split(), "-addext", "subjectAltName=DNS:localhost"],
        check=True,
        capture_output=True,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert", "key")
    plain = site.get_request

    def get_request():
        connection, address = plain()
        return tls.wrap_socket(connection, server_side=True), address

    site.get_request = get_request
    url, hosts = (
        f"https://localhost:{site.server_port}/json",
        ["localhost", "127.0.0.1"],
    )
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda *_, **__: [(socket.AF_INET, 0, 0, "", ("127.0.0.1", 0))],
    )
    assert "CERTIFICATE_VERIFY_FAILED" in await fetch(url, fetch_hosts=hosts)
    monkeypatch.setenv("SSL_CERT_FILE", str(work / "cert"))
    assert await fetch(url, fetch_hosts=hosts) == '{"a": 1}'
    assert "mismatch" in await fetch(url.replace("localhost", "127.0.0.1"))


async def test_limits(fetch, site, monkeypatch):
    assert "HTTP 404" in await fetch(f"{site.url}/missing")
    assert "5 redirects" in await fetch(f"{site.url}/loop")
    assert f"over {5 << 20} bytes" in await fetch(f"{site.url}/bomb")
    assert "not an http" in await fetch(f"{site.url}/to?file:///nowhere")
    assert "network off" in await fetch(site.url, network=False)
    monkeypatch.setattr(fetching, "SECONDS", 0.2)
    assert "did not answer" in await fetch(f"{site.url}/hang")


async def test_a_private_address_asks_also_behind_a_name_or_a_redirect(
    fetch, site, names
):
    disguised = f"http://site.test:{site.server_port}/json"
    assert "not a public address" in await fetch(f"{site.url}/json", fetch_hosts=[])
    assert "not a public address" in await fetch(disguised)
    assert "not a public address" in await fetch(f"{site.url}/to?{disguised}")
    assert "/json" not in site.asked
    assert await fetch(disguised, fetch_hosts=["site.test"]) == '{"a": 1}'


async def test_a_proxy_is_used_and_yn_asks_once_for_a_host(
    use, site, names, monkeypatch
):
    async def approve(request):
        asked.append(request)
        return True

    monkeypatch.setenv("http_proxy", site.url)
    asked, calls = (
        [],
        [("fetch", {"url": f"http://far.test/{page}"}) for page in ("json", "png")],
    )
    assert all(
        result["success"] for result in await use(*calls, mode="yn", approve=approve)
    )
    assert len(asked) == 1 and site.asked == [
        "http://far.test/json",
        "http://far.test/png",
    ]


async def test_a_fetch_can_be_interrupted(make, site):
    agent = make([("fetch", {"url": f"{site.url}/hang"})], fetch_hosts=["127.0.0.1"])
    turn = asyncio.create_task(events_of(agent))
    while not site.asked:
        await asyncio.sleep(0.01)
    agent.interrupt()
    assert (await turn)[-1]["status"] == "interrupted"


def test_which_addresses_are_public():
    private = "127.0.0.1 10.1.2.3 192.168.0.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 ::1 fe80::1%eth0 fd00::1"
    assert not any(
        map(
            is_public,
            [*private.split(), "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"],
        )
    )
    assert is_public("93.184.216.34") and is_public("2606:4700::1")
