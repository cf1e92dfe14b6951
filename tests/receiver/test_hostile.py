"""What a stranger can make `listen` spend, and the corners of HTTP that real clients use."""

import asyncio
import resource
import socket
import ssl
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from benchmarks.harness import peak_megabytes
from benchmarks.hostile import ATTACKS, under_attack
from tests.support import eventually, wire
from tests.support.certificate import tls_options
from tests.support.clock import Clock
from tests.support.inbox import Listener, allow_many_files, receiving
from tests.support.wire import activity
from wsctl.receiver.connection import Response
from wsctl.receiver.server import serving
from wsctl.receiver.tls_queue import PLACES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads a process's memory and limits from /proc")


def connect(listener):
    return socket.create_connection(("127.0.0.1", listener.port), timeout=20)


def deposit(number=1):
    return wire.raw(wire.sign("walletshield", activity("finalized", number)))


def answers(link):
    return b"".join(iter(lambda: link.recv(65536), b""))


def test_hostile_traffic_takes_little_memory_and_shuts_out_no_event(wsctl):
    receiving(wsctl, "walletshield")
    listener = wsctl.start("listen --port 0 --save-rejected rejected")  # nobody reads its log
    url = listener.stdout.readline().partition('"url":"')[2].partition('"')[0]
    outcome = under_attack(url, listener, seconds=5)
    assert set(outcome.statuses) == {200} and set(outcome.attacks) == set(ATTACKS)
    assert outcome.peak_megabytes < 150


def test_the_log_quotes_little_of_an_unknown_path(wsctl):
    receiving(wsctl, "pqpa")
    receiving(wsctl, "walletshield")
    listener = Listener(wsctl, "-p", "pqpa", "-p", "walletshield")
    assert listener.http.post("/" + "a" * 60_000).status_code == 404
    (line,) = eventually(lambda: [line for line in listener.lines() if line.get("status")])
    assert len(line["message"]) == 200


def test_tls_connections_are_bounded_from_before_their_handshake(wsctl):
    receiving(wsctl, "walletshield")
    listener, context = Listener(wsctl, *tls_options()), ssl.create_default_context(cafile="cert.pem")
    allow_many_files()
    at_rest = peak_megabytes(listener.process)
    with ExitStack() as stack:
        for _ in range(3000):
            stack.enter_context(connect(listener))
        for _ in range(200):
            link = stack.enter_context(context.wrap_socket(connect(listener), server_hostname="localhost"))
            with suppress(OSError):
                link.sendall(b"POST / HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n" + b"x" * 400_000)
        assert listener.send("walletshield", activity("finalized")) == 200
        assert peak_megabytes(listener.process) - at_rest < 70
    listener.stop()


def test_handshakes_that_stall_are_closed_to_make_room(wsctl):
    receiving(wsctl, "walletshield")
    listener = Listener(wsctl, *tls_options())
    with ExitStack() as stack:
        for _ in range(PLACES + 10):
            stack.enter_context(connect(listener)).sendall(b"\x16")  # the first byte of a handshake
        assert listener.send("walletshield", activity("finalized")) == 200
        eventually(lambda: any("to make room" in line.get("message", "") for line in listener.lines()))


def test_a_burst_over_tls_waits_its_turn(wsctl):
    receiving(wsctl, "walletshield")
    listener, context = Listener(wsctl, *tls_options()), ssl.create_default_context(cafile="cert.pem")
    allow_many_files()

    async def deliver(request):
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", listener.port, ssl=context, server_hostname="localhost"
        )
        await asyncio.sleep(0.5)  # as from far away
        writer.write(request)
        return await reader.readexactly(12), writer  # it stays open, as a client's pool would keep it

    async def burst():
        delivered = await asyncio.gather(*(deliver(deposit(number)) for number in range(600)))
        for _, writer in delivered:
            writer.transport.abort()
        return [answer for answer, _ in delivered]

    assert asyncio.run(burst()) == [b"HTTP/1.1 200"] * 600


def test_past_the_connection_limit_the_quietest_is_closed(wsctl):
    receiving(wsctl, "walletshield")
    listener = Listener(wsctl, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 4500)))
    assert resource.prlimit(listener.process.pid, resource.RLIMIT_NOFILE) == (4500, 4500)
    allow_many_files()
    with ExitStack() as stack:
        links = [stack.enter_context(connect(listener)) for _ in range(4700)]
        assert listener.send("walletshield", activity("finalized")) == 200
        assert len([*Path(f"/proc/{listener.process.pid}/fd").iterdir()]) < 4096 + 64
        with suppress(ConnectionResetError):
            assert links[0].recv(1) == b""


@pytest.mark.parametrize(
    ("head", "status"),
    [
        (b"POST /" + b"a" * 70_000 + b" HTTP/1.1\r\n", 431),
        (b"POST / HTTP/1.1\r\n" + b"A: b\r\n" * 129, 431),
        (b"POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n", 400),
        (b"CONNECT 127.0.0.1:9 HTTP/1.1\r\n", 400),
        (b"\x16\x03\x01", 400),
    ],
    ids=["long path", "many headers", "two lengths", "tunnel", "TLS"],
)
def test_what_is_not_a_webhook_is_refused_and_closed(wsctl, head, status):
    receiving(wsctl, "walletshield")
    with connect(Listener(wsctl)) as link:
        link.sendall(head + b"\r\n")
        assert answers(link).startswith(b"HTTP/1.1 %d" % status)


def test_pipelining_an_offer_of_http2_and_expect_all_get_their_answers(wsctl):
    receiving(wsctl, "walletshield")
    listener = Listener(wsctl)
    offer = deposit(3).replace(b"\r\n", b"\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n", 1)
    head, _, body = deposit(4).partition(b"\r\n\r\n")
    with connect(listener) as link:
        link.sendall(head + b"\r\nExpect: 100-continue\r\n\r\n")
        assert link.recv(100).startswith(b"HTTP/1.1 100")
        link.sendall(body + deposit(1) + offer[:-5])
        time.sleep(0.1)
        link.sendall(offer[-5:] + deposit(2))
        link.shutdown(socket.SHUT_WR)
        assert answers(link).count(b"HTTP/1.1 200") == 4
    eventually(lambda: len(wsctl.json("transfers list")) == 4)


def test_a_large_request_does_not_count_against_the_head_of_the_next(wsctl):
    receiving(wsctl, "walletshield")
    large = [wire.raw(wire.sign("walletshield", activity("finalized", n, padding="x" * 900_000))) for n in range(25)]
    with connect(Listener(wsctl)) as link:  # together they are more than the server buffers at once
        link.sendall(large[0][:40])
        for request, following in zip(large, [*large[1:], deposit(99)], strict=True):
            link.sendall(request[40:] + following[:40])
            assert link.recv(1000).startswith(b"HTTP/1.1 200")


def test_a_request_that_begins_just_before_the_idle_timeout_has_its_own_time(monkeypatch):
    async def late_request():
        async with serving(lambda request: asyncio.sleep(0, Response(204)), "127.0.0.1", 0) as url:
            reader, writer = await asyncio.open_connection("127.0.0.1", url.rpartition(":")[2])
            for part in (b"PO", b"ST / HTTP/1.1\r\nContent-Length: 1\r\n\r\n", b"x"):
                await asyncio.sleep(0.1)
                clock.sleep(8)
                await asyncio.sleep(0.6)  # for a sweep
                writer.write(part)
            with closing(writer):
                return await reader.readline()

    clock = Clock(monkeypatch)
    assert asyncio.run(late_request()).startswith(b"HTTP/1.1 204")
