"""Checking and scanning on anvil, which shares the machine with wsctl and with its peer."""

import json
import random
import time

import httpx
import pytest

from benchmarks import receiving
from benchmarks.harness import compare, peak_megabytes, peer, row
from tests.support import eventually, wire
from tests.support.evm import USDT, announcement, anvil_running

_DEPOSITS_IN_A_BLOCK, _LOGS_IN_A_BLOCK = 10, 50
_LEAN = ("--prune-history",)


def run(bench):
    forward(bench, 10)
    pytest.importorskip("web3", reason="the bench extra is not installed")
    for size in bench.sizes(10_000):
        check(bench, size)
    for size in bench.sizes(1000):
        scan(bench, size, 10 * size)
    with anvil_running() as node:
        bench.profile("walletshield")
        without, _ = receiving.listen(bench, "walletshield", receiving.USUAL)
        connected(bench, node)
        result = receiving.listen(bench, "walletshield", receiving.USUAL)
        receiving.beside(f"`listen` with a node, {receiving.USUAL:,}", result, "without one", without)


def connected(bench, node):
    bench.profile("walletshield")
    bench.wsctl("chain add bsc-mainnet", node.url)


def beside_web3(case, ours, theirs):
    """Processor time leaves out the node's own work, and whatever else the machine is doing."""
    compare(case, ours, "web3.py", theirs)
    ours, theirs = (timing._replace(seconds=timing.cpu_seconds) for timing in (ours, theirs))
    compare(f"{case}, processor time", ours, "web3.py", theirs)


def address(rng):
    return f"0x{rng.getrandbits(160):040x}"


def check(bench, size):
    """Each deposit is a transaction of its own."""
    rng, events = random.Random(size), []
    with anvil_running(*_LEAN) as node:
        connected(bench, node)
        while len(events) < size:
            payments = (("transfer", address(rng), rng.getrandbits(70)) for _ in range(_DEPOSITS_IN_A_BLOCK))
            node.calls("eth_sendTransaction", [[node.transaction(payment)] for payment in payments])
            node.mine()
            for receipt in node.call("eth_getBlockReceipts", "latest"):
                events.append(wire.pulled(announcement(receipt, len(events))))
        node.finalize()
        (page := bench.folder / "page.json").write_text(json.dumps({"data": events, "has_more": False}))
        bench.wsctl(f"events import {page} --trust")
        ours = bench.time("chain check")
        assert len(bench.wsctl("transfers list --creditable -o jsonl").splitlines()) == size
        beside_web3(f"`chain check`, {size:,}", ours, bench.time(peer("web3_loop", "check", node.url, USDT, page)))


def scan(bench, blocks, addresses):
    """One block in ten has an unannounced payment to us, among transfers to strangers."""
    rng = random.Random(blocks)
    book = [address(rng) for _ in range(addresses)]
    (sheet := bench.folder / "book.csv").write_text("\n".join(["chain,address", *(f"bsc-mainnet,{a}" for a in book)]))
    with anvil_running(*_LEAN) as node:
        connected(bench, node)
        bench.wsctl(f"addresses import {sheet}")
        first = node.final_block() + 1
        for number in range(blocks):
            node.send(*(("transfer", address(rng), rng.getrandbits(70)) for _ in range(_LOGS_IN_A_BLOCK)))
            if number % 10 == 0:
                node.pay(to=rng.choice(book))
            node.mine()
        node.finalize()
        ours = bench.time("chain scan")
        assert len(bench.wsctl("transfers list --held -o jsonl").splitlines()) == blocks // 10
        theirs = bench.time(peer("web3_loop", "scan", node.url, USDT, sheet, first, node.final_block()))
        beside_web3(f"`chain scan`, {blocks:,} blocks for {addresses:,} addresses", ours, theirs)


def forward(bench, deposits):
    """Each deposit is announced, and becomes final at the node a random while later."""
    rng, delays = random.Random(deposits), []
    with anvil_running() as node, bench.server(peer("app")) as app, httpx.Client(trust_env=False) as client:
        connected(bench, node)
        bench.wsctl(f"forwards enable {app.url}")
        with bench.server("listen --port 0") as receiver:
            for number in range(deposits):
                tx = node.pay()
                node.mine()
                sent = wire.sign("walletshield", node.activity(tx, number))
                client.post(receiver.url, content=sent["body"], headers=sent["headers"]).raise_for_status()
                time.sleep(rng.uniform(0.5, 2.5))
                assert client.get(app.url).json() == number
                began = time.perf_counter()
                node.finalize()
                eventually(lambda before=number: client.get(app.url).json() > before)
                delays.append(time.perf_counter() - began)
            row(
                f"from finality to the app, the slowest of {deposits}", f"{max(delays):.2f} s", peak_megabytes(receiver)
            )
