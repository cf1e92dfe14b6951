"""Hosts under .invalid do not exist: only the test's own proxy ever hears of them."""

from pathlib import Path

import pytest

from tests.support import eventually, wire
from tests.support.inbox import Listener, receiving
from wsctl.wire.proxies import proxy_for

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\n{}"


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("", "api.invalid", False),
        ("", "localhost:8", True),
        ("", "127.0.0.2", True),
        ("", "[::1]", True),
        ("x, *", "[2001:db8::1]", True),
        ("API.invalid", "api.invalid.", True),
        ("api.invalid", "eu.api.invalid", True),
        (".api.invalid", "api.invalid", True),
        ("*.api.invalid", "eu.api.invalid", True),
        ("api.invalid", "myapi.invalid", False),
        ("api.invalid:443", "api.invalid", True),
        ("api.invalid:443", "api.invalid:8443", False),
        ("https://api.invalid", "api.invalid", True),
        ("::1,2001:db8::1", "[2001:db8:0::1]:8443", True),
        ("::1,2001:db8::1", "api.invalid", False),
        ("[2001:db8::1]", "[2001:db8::1]", True),
        ("[2001:db8::1]:443", "[2001:db8::1]", True),
        ("[2001:db8::1]:80", "[2001:db8::1]", False),
        ("2001:db8::/32", "[2001:db8::7]", True),
        ("2001:db8::/32", "192.0.2.7", False),
        ("192.0.2.0/24", "192.0.2.7", True),
        ("192.0.2.0/30", "192.0.2.7", False),
        ("192.0.2.7:443", "192.0.2.7", True),
        ("2.7", "192.0.2.7", False),
        ("[ x:y . / ,,", "api.invalid", False),
    ],
)
def test_what_goes_past_the_proxy(monkeypatch, no_proxy, host, direct):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_for(f"https://{host}/x") == (None if direct else "http://proxy.invalid:3128")


def test_the_schemes_own_variable_comes_before_all_proxy(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "all.invalid:1")
    monkeypatch.setenv("HTTP_PROXY", "upper.invalid:1")
    monkeypatch.setenv("http_proxy", "lower.invalid:1")
    assert proxy_for("http://api.invalid") == "http://lower.invalid:1"
    assert proxy_for("https://api.invalid") == "http://all.invalid:1"


@pytest.mark.parametrize(("variable", "prefix"), [("HTTPS_PROXY", ""), ("ALL_PROXY", "http://"), ("all_proxy", "")])
def test_both_clients_use_the_same_proxy(serve, certificate, ask, send, variable, prefix):
    tunnels = []

    def proxy(peer):
        tunnels.append(peer.read())
        peer.send(b"HTTP/1.1 200 OK\r\n\r\n")
        peer.start_tls(certificate)
        peer.read()
        peer.send(OK)

    env = {variable: f"{prefix}me:p%40ss@{serve(proxy)}", "NO_PROXY": "::1,2001:db8::/32"}
    assert ask("https://api.invalid", 0, **env).json == {}
    assert send("https://api.invalid/hook", **env)["acknowledged"]
    assert len(tunnels) == 2
    assert all(head.startswith("CONNECT api.invalid:443 ") and "Basic bWU6cEBzcw==" in head for head in tunnels)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n", "proxy answered 407"), (b"HTTP/1.1 200 OK\r\nbad\r\n\r\n", "")],
)
def test_a_proxys_answer_is_not_the_receivers_and_shows_no_password(serve, certificate, ask, send, answer, reason):
    env = {"HTTPS_PROXY": "me:s3cret@" + serve(lambda peer: (peer.read(), peer.send(answer)))}
    sent = send("https://api.invalid", **env)
    assert sent["http_status"] is None
    for text in (sent["detail"], ask("https://api.invalid", 5, **env).err):
        assert reason in text and "s3cret" not in text


@pytest.mark.parametrize(
    ("proxy", "problem"), [("socks5://me:s3cret@127.0.0.1:9", "names a SOCKS proxy"), ("me:s3cret@[", "is not valid")]
)
def test_an_unusable_proxy_is_named_and_loopback_does_without_it(app, ask, send, proxy, problem):
    error = ask("https://api.invalid", 2, ALL_PROXY=proxy).error
    for text in (error["message"], send("https://api.invalid", ALL_PROXY=proxy)["detail"]):
        assert f"ALL_PROXY {problem}" in text and "s3cret" not in text
    assert ask(app.url, 0, ALL_PROXY=proxy).json == {"code": 0} and send(app.url, ALL_PROXY=proxy)["acknowledged"]


@pytest.mark.parametrize("path", ["missing.pem", "garbage.pem", "."])
def test_an_unreadable_ca_file_is_named(app, ask, send, path):
    Path("garbage.pem").write_text("garbage")
    url = app.url.replace("http", "https")
    for text in (ask(url, 2, SSL_CERT_FILE=path).error["message"], send(url, SSL_CERT_FILE=path)["detail"]):
        assert f"SSL_CERT_FILE names {path}," in text
    assert send(app.url, SSL_CERT_FILE=path)["acknowledged"]


def test_listen_outlives_a_missing_ca_file(wsctl, app):
    url = app.url.replace("http", "https")
    receiving(wsctl, "walletshield")
    wsctl(f"profile set base-url={url}")
    wsctl("keys set api-key", stdin="the-api-key")
    wsctl("forwards enable", url)
    listener = Listener(wsctl, sync=True, env={"SSL_CERT_FILE": "missing.pem"})
    assert listener.send("walletshield", wire.activity("finalized")) == 200
    eventually(lambda: "Sync failed: SSL_CERT_FILE names missing.pem" in str(listener.lines()))
    assert listener.send("walletshield", wire.activity("finalized", 2)) == 200
    listener.stop()
