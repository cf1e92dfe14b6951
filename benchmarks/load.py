"""Signed deposits, and a closed-loop load generator on raw sockets that leaves the processor to the receiver."""

import random
import selectors
import socket
import time
from collections import Counter
from typing import NamedTuple
from urllib.parse import urlsplit

from wsctl import jsontext
from wsctl.providers import PROVIDERS
from wsctl.providers.fixtures import EventSpec


class Load(NamedTuple):
    per_second: float
    p99_ms: float
    statuses: Counter
    acknowledged: list[int]
    longest_ms: float = 0
    decided_per_second: float | None = None

    def __str__(self):
        decided = f"; {self.decided_per_second:,.0f}/s decided" if self.decided_per_second else ""
        return f"{self.per_second:,.0f}/s, p99 {self.p99_ms:.1f} ms{decided}"


def deposits(provider, count, seed=None, **spec):
    """Final deposits, each with its own ids, hash, address and reference: the worst case for the indexes."""
    rng, fixtures = random.Random(seed), PROVIDERS[provider].fixtures
    spec.setdefault("network", "bsc-mainnet" if provider == "walletshield" else None)
    for _ in range(count):
        yield fixtures.deposit(EventSpec(rng, reference=f"order-{rng.getrandbits(48):x}", **spec))[-1]


def signed(provider, event):
    scheme = PROVIDERS[provider].scheme
    return scheme.sign(jsontext.encode(event), f"/{provider}/webhook", scheme.example_key, time.time(), "0" * 12)


def wire(request):
    headers = {"host": "localhost", **request.headers, "content-length": len(request.body)}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {request.path} HTTP/1.1\r\n{head}\r\n".encode() + request.body


def flood(url, requests, connections=64, seconds=120):
    """Each connection sends its next request when the last is answered. One that breaks is not reopened."""
    queue, selector = iter(enumerate(requests)), selectors.DefaultSelector()
    sent_at, latencies, statuses, acknowledged = {}, [], Counter(), []

    def advance(link):
        if (item := next(queue, None)) is None:
            raise ConnectionError
        sent_at[link] = item[0], time.perf_counter()
        link.sendall(item[1])

    def read(link):
        if not (data := link.recv(65536)):
            raise ConnectionError
        if data.startswith(b"HTTP/"):
            index, since = sent_at[link]
            latencies.append(time.perf_counter() - since)
            statuses[status := int(data[9:12])] += 1
            if status < 300:
                acknowledged.append(index)
            advance(link)

    def step(action, link):
        try:
            action(link)
        except OSError:
            selector.unregister(link)
            link.close()

    links = [socket.create_connection(("127.0.0.1", urlsplit(url).port)) for _ in range(connections)]
    started = time.perf_counter()
    for link in links:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        selector.register(link, selectors.EVENT_READ)
        step(advance, link)
    while selector.get_map() and time.perf_counter() - started < seconds:
        for key, _ in selector.select(1):
            step(read, key.fileobj)
    elapsed = time.perf_counter() - started
    for link in links:
        link.close()
    p99 = sorted(latencies)[len(latencies) * 99 // 100] * 1000 if latencies else 0
    return Load(len(acknowledged) / elapsed, p99, statuses, acknowledged, max(latencies, default=0) * 1000)
