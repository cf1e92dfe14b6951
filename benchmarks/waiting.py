"""The longest that a webhook waits for its answer, while the heaviest jobs run on the same store."""

import random
import threading
import time
from collections import Counter
from contextlib import contextmanager

from benchmarks import receiving
from benchmarks.chain import address
from benchmarks.harness import peak_megabytes, row
from benchmarks.inbox import write_page
from benchmarks.load import deposits, flood, signed, wire
from wsctl import jsontext

_SENT_BY_ONE, _IN_ONE_TRANSACTION, _BOOK = 80_000, 5000, 200_000


def beside_jobs(bench, engine):
    """The profile's node is for another chain than these deposits'."""
    rng, on_ethereum = random.Random(1), {"network": "ethereum-mainnet"}
    exchange, sheet = address(rng), bench.folder / "book.csv"
    history = [
        event | {"from": exchange} for event in write_page(bench.folder / "page.json", _SENT_BY_ONE, **on_ethereum)
    ]
    (bench.folder / "page.json").write_bytes(jsontext.encode({"data": history, "has_more": False}))
    wallets = [exchange, *(address(rng) for _ in range(_BOOK))]
    sheet.write_text("\n".join(["chain,address", *(f"ethereum-mainnet,{wallet}" for wallet in wallets)]))
    [first] = deposits("walletshield", 1, **on_ethereum)
    place = {name: first[name] for name in ("tx_hash", "block_number", "block_hash", "transaction_index")}
    airdrop = deposits("walletshield", _IN_ONE_TRANSACTION, **on_ethereum)

    def send(events):
        receiving.whole(receiver.url, [wire(signed("walletshield", event)) for event in events])
        bench.wsctl("transfers list --limit 1")  # which waits until they are decided

    jobs = {
        f"`events import` of {_SENT_BY_ONE:,} from one sender": lambda: bench.wsctl("events import page.json --trust"),
        "the first deposit to that sender": lambda: send([first | {"address": exchange, "to": exchange}]),
        f"one transaction with {_IN_ONE_TRANSACTION:,} transfers": lambda: send(
            event | place | {"event_index": 100 + index} for index, event in enumerate(airdrop)
        ),
        f"`addresses import` of {_BOOK:,}": lambda: bench.wsctl(f"addresses import {sheet} --yes"),
    }
    with bench.server("listen --port 0 --sync-every 0") as receiver:
        for job, run in jobs.items():
            with _steady_webhooks(receiver.url) as loads:
                began = time.perf_counter()
                run()
                seconds = time.perf_counter() - began
            statuses = sum((load.statuses for load in loads), Counter())
            assert set(statuses) == {200}, statuses
            longest = f"{max(load.longest_ms for load in loads):.0f} ms, of {statuses[200]:,} in {seconds:.1f} s"
            row(f"the longest wait beside {job}, {engine}", longest, peak_megabytes(receiver))


@contextmanager
def _steady_webhooks(url):
    loads, done = [], threading.Event()

    def send():
        while not (done.wait(0.02) and loads):
            loads.append(flood(url, receiving.requests("walletshield", 4), 4))

    (sender := threading.Thread(target=send)).start()
    try:
        yield loads
    finally:
        done.set()
        sender.join()
