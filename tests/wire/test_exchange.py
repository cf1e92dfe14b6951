import gzip
import json
import resource
import socket
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support import eventually
from wsctl.wire.exchange import MAX_ANSWER, NoAnswer, Origin, build_request

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
GZIP = {"Content-Encoding": "gzip"}
MOST_VALUES = 524_288


def post(origin, url):
    return origin.exchange(build_request("POST", url, b"{}", {"X-Key": "s3cret"}))


def failure_of(url, deadline=0.15):
    """From a thread that is not the main one, where no signal could help."""
    with closing(Origin(url, deadline)) as origin, ThreadPoolExecutor() as pool:
        failure = pool.submit(post, origin, url).exception(20)
    assert isinstance(failure, NoAnswer)
    return failure


@pytest.mark.parametrize(
    ("scheme", "start"), [("https", b"HTTP/1.1 200 OK\r\nX: "), ("http", b"HTTP/1.1 200 OK\r\n\r\n")]
)
def test_a_dripped_answer_ends_at_the_deadline_and_frees_its_connection(serve, certificate, scheme, start):
    hung_up = threading.Event()

    def script(peer):
        if scheme == "https":
            peer.start_tls(certificate)
        peer.read()
        peer.send(OK)
        peer.read()
        peer.drip(start)
        hung_up.set()

    url = f"{scheme}://{serve(script).replace('127.0.0.1', 'localhost')}"
    with closing(Origin(url, 0.3)) as origin:
        assert post(origin, url).body == b"{}"
        with pytest.raises(NoAnswer, match="timed out") as failure:
            post(origin, url)
    assert failure.value.sent and hung_up.wait(10)


def test_a_dripped_handshake_or_tunnel_ends_with_nothing_sent(serve, certificate, monkeypatch):
    handshake = failure_of("https://" + serve(lambda peer: peer.drip(b"\x16\x03\x03\x3f\xff")))
    monkeypatch.setenv("HTTPS_PROXY", serve(lambda peer: (peer.read(), peer.drip(b"HTTP/1.1 200 OK\r\nX: "))))
    tunnel = failure_of("https://api.invalid")
    assert [(str(failure), failure.sent) for failure in (handshake, tunnel)] == [("it timed out", False)] * 2


def test_a_request_is_not_sent_after_a_name_lookup_that_outlasts_the_deadline(serve, monkeypatch):
    heads, answered, look_up = [], threading.Event(), socket.getaddrinfo
    url = "http://" + serve(lambda peer: heads.append(peer.read()))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *query: answered.wait(10) and look_up(*query))
    assert not failure_of(url, 0.05).sent
    answered.set()
    assert eventually(lambda: heads) == [""]


def test_dripped_headers_end_a_command(serve, ask):
    url = "http://" + serve(lambda peer: (peer.read(), peer.drip(b"HTTP/1.1 200 OK\r\nX: ")))
    assert "timed out" in ask(url, 5, WSCTL_TIMEOUT="0.04").error["message"]


def test_threads_share_an_origin_without_waiting_for_each_other(app):
    together = threading.Barrier(3, timeout=10)
    app.handler = lambda request: (together.wait(), (200, request.path))[1]
    with closing(Origin(app.url, 20)) as origin, ThreadPoolExecutor(3) as pool:
        bodies = pool.map(lambda path: post(origin, app.url + path).body, ["/a", "/b", "/c"])
        assert [*bodies] == [b"/a", b"/b", b"/c"]


def test_no_failure_or_log_holds_the_url_or_a_header(serve, certificate, monkeypatch, caplog):
    def tunnel(peer):
        peer.read()
        peer.send(b"HTTP/1.1 200 OK\r\n\r\n")
        peer.start_tls(certificate)

    caplog.set_level("INFO")
    echoed = failure_of("http://" + serve(lambda peer: peer.send(peer.read().encode() + b"\r\n")) + "/s3cret", 10)
    monkeypatch.setenv("HTTPS_PROXY", serve(tunnel))
    mismatched = failure_of("https://s3cret.invalid/s3cret", 10)
    assert "status line" in str(echoed) and "certificate" in str(mismatched)
    assert "s3cret" not in f"{echoed!r} {mismatched!r} {caplog.text}"


def test_a_compressed_answer_is_read_and_a_broken_one_is_an_error(app, ask):
    packed = gzip.compress(b'{"a": 1}')
    app.handler = lambda request: (200, packed, GZIP)
    assert ask(app.url, 0).json == {"a": 1}
    for body, reason in ((packed[:-9], "cut short"), (b"{}", "badly compressed")):
        app.handler = lambda request, body=body: (200, body, GZIP)
        assert reason in ask(app.url, 5).error["message"]


def test_commas_in_strings_are_not_values(app):
    body = json.dumps(['\\",[{' * MOST_VALUES]).encode()
    app.handler = lambda request: (200, body)
    with closing(Origin(app.url, 20)) as origin:
        assert post(origin, app.url).body == body


def zeros(mebibytes):
    """The start of a gzip stream, made by repeating one compressed block."""
    packer = zlib.compressobj(9, wbits=31)
    first, block = (packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + block * (mebibytes - 1)


def page(rows):
    return b'{"has_more": false, "data": [%b]}' % rows


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (lambda: (gzip.compress(zeros(1000), 1), {"Content-Encoding": "gzip, gzip"}), "more than once"),
        (lambda: (zeros(1000), GZIP), "over 16 MiB"),
        (lambda: (bytes(MAX_ANSWER + 1),), "over 16 MiB"),
        (lambda: (page(b"{}," * 3_000_000 + b"{}"),), "524,288 JSON values"),
        (lambda: (page(b'"",,' * 4_000_000),), "524,288 JSON values"),
        (lambda: (page(b"{}," * 250_000 + b"{}"),), "250,001 rows"),
    ],
)
def test_a_hostile_answer_ends_a_sync_under_a_cap_on_memory_and_time(wsctl, app, answer, reason):
    hostile, nothing = (200, *answer()), (200, page(b""))
    app.handler = lambda request: hostile if request.path.startswith("/v1/events") else nothing
    wsctl(f"profile add p --provider walletshield --base-url {app.url}")
    wsctl("keys set api-key", stdin="the-api-key")
    child = wsctl.start("events sync")
    resource.prlimit(child.pid, resource.RLIMIT_DATA, (200 << 20,) * 2)
    assert reason in child.communicate(timeout=60)[1] and child.returncode == 5
