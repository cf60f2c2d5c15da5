import pytest

from harness.util.network import proxy_for

PROXY = "http://proxy.invalid:3128"


@pytest.mark.parametrize(
    "host", ["localhost", "a.localhost", "127.8.0.1", "[::1]", "0.0.0.0"]
)
def test_loopback_has_no_proxy(host, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", PROXY)
    assert proxy_for(f"http://{host}:8000/v1") is None


@pytest.mark.parametrize(
    ("host", "proxy"),
    [
        ("a.corp.invalid", None),
        ("10.1.2.3", None),
        ("11.1.2.3", PROXY),
        ("notlocalhost", PROXY),
    ],
)
def test_no_proxy_lists_domains_and_networks(host, proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", ".corp.invalid, 10.0.0.0/8")
    assert proxy_for(f"https://{host}/v1") == proxy


def test_the_proxy_of_the_scheme_comes_first(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("ALL_PROXY", "socks4://other.invalid")
    assert proxy_for("https://a.invalid") == PROXY


def test_socks_without_a_version_is_version_5(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks://proxy.invalid:1080/")
    assert proxy_for("https://a.invalid") == "socks5://proxy.invalid:1080/"
