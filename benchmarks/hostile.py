"""Mixed hostile traffic against `listen` on loopback, with real events in between."""

import asyncio
from collections import Counter
from contextlib import suppress
from itertools import count
from typing import NamedTuple
from urllib.parse import urlsplit

from benchmarks.harness import peak_megabytes, row
from tests.support import wire

_PATH = "/walletshield/webhook"


def _forged(body):
    """Its signature headers are well formed, and wrong."""
    headers = wire.sign("walletshield", wire.activity("finalized"))["headers"]
    return wire.raw({"path": _PATH, "headers": headers, "body": body})


# Each is how many connections send it, and what they send again and again.
ATTACKS = {
    "forged 1 MiB bodies": (8, lambda: _forged("\0" * 2**20)),
    "forged small bodies": (4, lambda: _forged("{}")),
    "long paths": (4, lambda: b"POST /%b HTTP/1.1\r\nContent-Length: 0\r\n\r\n" % (b"\xe9" * 60_000)),
    "bodies that never end": (200, lambda: _forged("x" * 2**20)[:-1]),
    "headers that never end": (200, lambda: b"POST / HTTP/1.1\r\nA: " + b"b" * 60_000),
    "chunks of one byte": (2, lambda: b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + b"1\r\nx\r\n" * 9999),
    "pipelining": (4, lambda: b"GET /healthz HTTP/1.1\r\n\r\n" * 2000),
    "noise": (4, lambda: bytes(range(256)) * 256),
    "idle connections": (400, lambda: b""),
}


class Outcome(NamedTuple):
    statuses: Counter
    """The answers to the real events."""
    attacks: Counter
    peak_megabytes: float
    """Of `listen` and its writer together."""


def run(bench):
    bench.profile("walletshield")
    with bench.server("listen --port 0 --save-rejected rejected") as receiver:
        outcome = under_attack(receiver.url, receiver, 60)
    row("`listen`, a minute of hostile traffic", f"real events: {dict(outcome.statuses)}", outcome.peak_megabytes)


def under_attack(url, process, seconds):
    return Outcome(*asyncio.run(_run(urlsplit(url).port, seconds)), peak_megabytes(process))


async def _run(port, seconds):
    statuses, attacks, tasks = Counter(), Counter(), []

    async def attack(name, payload):
        while True:
            with suppress(OSError):
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                try:
                    while True:
                        writer.write(payload)
                        attacks[name] += 1
                        if not await reader.read(2**20):
                            break
                finally:
                    writer.transport.abort()
            await asyncio.sleep(0.2)

    async def deliver():
        for number in count():
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(wire.raw(wire.sign("walletshield", wire.activity("finalized", number), path=_PATH)))
            statuses[int((await reader.read(4096))[9:12] or 0)] += 1
            writer.close()

    for name, (connections, make) in ATTACKS.items():
        payload = make()
        tasks += [asyncio.create_task(attack(name, payload)) for _ in range(connections)]
    done, _ = await asyncio.wait(
        [asyncio.create_task(deliver()), *tasks], timeout=seconds, return_when="FIRST_COMPLETED"
    )
    for task in done:
        task.result()
    return statuses, attacks
