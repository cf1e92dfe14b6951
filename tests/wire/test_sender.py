import gzip
import time
import tracemalloc
from email.utils import formatdate

import pytest
import uvloop

from wsctl.wire.sender import Sender

CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"
GZIP = {"Content-Encoding": "gzip"}


def post(url, times=1):
    async def run():
        async with Sender() as sender:
            return [await sender.post(url, {}, b"{}") for _ in range(times)]

    return uvloop.run(run())  # The loop of `listen`.


def flood(peer, start):
    peer.send(start)
    while True:
        peer.send(b"a" * 65_536)


@pytest.mark.parametrize(
    "rest",
    [
        lambda peer, line: peer.send(line + b"X: " + b"a" * 200_000 + b"\r\n\r\n"),
        lambda peer, line: peer.send(line + b"X: a\r\n" * 1000 + b"\r\n"),
        lambda peer, line: peer.send(line + b"no header\r\n\r\n"),
        lambda peer, line: flood(peer, line + b"X: "),
        lambda peer, line: peer.send(line + CHUNKED + b"no chunk\r\n"),
    ],
)
def test_an_answer_that_cannot_be_read_is_a_failed_attempt(serve, send, rest):
    sent = send("http://" + serve(lambda peer: (peer.read(), rest(peer, b"HTTP/1.1 200 OK\r\n"))))
    assert (sent["http_status"], sent["acknowledged"]) == (None, False)


@pytest.mark.parametrize(
    "rest",
    [
        lambda peer, line: peer.send(line + b"Content-Length: 100\r\n\r\nok"),
        lambda peer, line: peer.send(line + b"Content-Encoding: gzip\r\nContent-Length: 2\r\n\r\nok"),
        lambda peer, line: flood(peer, line + b"\r\n"),
    ],
)
def test_the_status_line_decides_but_pqpa_needs_the_body(serve, send, rest):
    url = "http://" + serve(lambda peer: (peer.read(), rest(peer, b"HTTP/1.1 200 OK\r\n")))
    assert send(url)["acknowledged"]
    pqpa = send(url, provider="pqpa")
    assert (pqpa["http_status"], pqpa["acknowledged"]) == (200, False)


@pytest.mark.parametrize(
    ("start", "status"),
    [(b"200 OK\r\nX: ", None), (b"200 OK\r\n\r\n", 200), (b"200 OK\r\n" + CHUNKED, 200), (b"100 ", None)],
)
def test_a_dripped_answer_keeps_the_status_that_it_had_at_the_deadline(serve, send, start, status):
    url = "http://" + serve(lambda peer: (peer.read(), peer.drip(b"HTTP/1.1 " + start)))
    assert send(url, "--timeout", "0.25")["http_status"] == status


def test_pqpa_is_acknowledged_behind_a_long_header_and_compression(app, send):
    app.handler = lambda request: (200, gzip.compress(b"ok"), GZIP | {"X": "a" * 60_000})
    assert send(app.url, provider="pqpa")["acknowledged"]


def test_a_kept_connection_does_not_lend_its_last_status(serve):
    def script(peer):
        for answer in (b"HTTP/1.1 204 OK\r\n\r\n", b"HTTP/1.1 500 No\r\nno header\r\n\r\n"):
            peer.read()
            peer.send(answer)

    assert [answer.status for answer in post("http://" + serve(script), 2)] == [204, None]
    hangs_up = serve(lambda peer: (peer.read(), peer.send(b"HTTP/1.1 204 OK\r\n\r\n"), peer.read()))
    assert [answer.status for answer in post("http://" + hangs_up, 2)] == [204, None]


def test_a_compressed_body_is_expanded_only_to_the_limit(app):
    bomb = gzip.compress(bytes(30 << 20))
    app.handler = lambda request: (200, bomb, GZIP)
    tracemalloc.start()
    try:
        [answer] = post(app.url)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert answer.body == bytes(64 << 10) and peak < 10 << 20


@pytest.mark.parametrize(("text", "seconds"), [("17", 17), ("soon", None), ("-1", None), (formatdate(0), 0)])
def test_retry_after_and_location(app, text, seconds):
    app.handler = lambda request: (307, "", {"Retry-After": text, "Location": "/new"})
    [answer] = post(app.url)
    assert (answer.retry_after, answer.location, len(app.requests)) == (seconds, "/new", 1)


def test_retry_after_may_be_a_date(app):
    app.handler = lambda request: (503, "", {"Retry-After": formatdate(time.time() + 3600, usegmt=True)})
    assert post(app.url)[0].retry_after == pytest.approx(3600, abs=60)
