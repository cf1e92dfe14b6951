"""wsctl on the free tiers of node services: how fast a backlog drains, and what an idle day costs."""

import inspect
import json
import random
import time
from bisect import bisect_left
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Condition, Event, Thread, get_ident
from types import SimpleNamespace
from unittest.mock import patch

from benchmarks.chain import address
from benchmarks.harness import Bench, peak_megabytes, row
from benchmarks.metering import ALCHEMY, INFURA, QUICKNODE, TRONGRID, Meter
from tests.support import eventually, wire
from tests.support.evm import anvil_running
from tests.support.sandbox import receiver_running
from wsctl.addresses import tron_address
from wsctl.chains import watching
from wsctl.chains.chain import KNOWN
from wsctl.chains.rpc.access import NodeAccess
from wsctl.cli.listen import listen
from wsctl.inbox.repository import nodes, waiting
from wsctl.sandbox.blockchain import Blockchain, TransferLog
from wsctl.sandbox.nodes import answer
from wsctl.store.sqlite import Sqlite

_BACKLOG = 300
_DAY = 86_400
_SCAN_EVERY = inspect.signature(listen).parameters["scan_every"].default
_BLOCK_SECONDS = {"bsc-mainnet": 0.45, "ethereum-mainnet": 12, "tron-mainnet": 3}


def run(bench):
    backlogs(bench)
    idle_days(bench)


def store_of(bench, name):
    return closing(Sqlite(bench.folder / "home" / f"{name}.db"))


# A backlog, in real time on anvil


def backlogs(bench):
    """The cases run side by side, since each mostly waits for its allowance."""
    cases = [(tier, drain) for tier in (INFURA, ALCHEMY) for drain in (by_check, by_listen)]
    with ThreadPoolExecutor(len(cases)) as pool:
        running = [
            pool.submit(backlog, bench.folder / f"{tier.name}-{drain.__name__}", tier, drain) for tier, drain in cases
        ]
        for case in running:
            row(*case.result())


def backlog(folder, tier, drain):
    """Each deposit is in a block of its own, which the scan has yet to read too."""
    folder.mkdir()
    bench, events = Bench(folder, [1]), []
    with anvil_running() as node, receiver_running(meter := Meter(lambda _, call: node.post(call), tier)) as service:
        name = bench.profile("walletshield")
        bench.wsctl(f"addresses set --chain bsc-mainnet --reference ann {wire.WALLET}")
        bench.wsctl("chain add bsc-mainnet", service.url)
        for number in range(_BACKLOG):
            tx = node.pay()
            node.mine()
            events.append(wire.pulled(node.activity(tx, number)))
        node.finalize()
        (page := folder / "page.json").write_text(json.dumps({"data": events, "has_more": False}))
        bench.wsctl(f"events import {page} --trust")
        meter.reset()
        command, seconds, megabytes = drain(bench, name)
        assert len(bench.wsctl("transfers list --creditable -o jsonl").splitlines()) == _BACKLOG
    needed = 2 * _BACKLOG * tier.usual_price / tier.per_second
    ours = f"{seconds:.1f} s, {meter.spent:,} {tier.unit}, {meter.refusals} refusals"
    case = f"`{command}`, {_BACKLOG} on {tier.name}"
    return case, ours, megabytes, "a receipt and a block each", f"{needed:.0f} s", f"{seconds / needed:.2f}× as long"


def by_check(bench, name):
    timing = bench.time("chain check")
    return "chain check", timing.seconds, timing.megabytes


def by_listen(bench, name):
    with store_of(bench, name) as db, bench.server("listen --port 0 --sync-every 0") as receiver:
        began = time.perf_counter()
        eventually(lambda: not waiting.backlog(db, "bsc-mainnet").deposits, 600)
        return "listen", time.perf_counter() - began, peak_megabytes(receiver)


# An idle day, in simulated time on the sandbox's nodes


def idle_days(bench):
    for chain in ("bsc-mainnet", "ethereum-mainnet"):
        idle(bench, chain, INFURA, rounds=24)
        idle(bench, chain, ALCHEMY, rounds=2)
        idle(bench, chain, QUICKNODE, rounds=2)
    # With more addresses than a node filters by, every transfer of the token is fetched.
    idle(bench, "bsc-mainnet", INFURA, rounds=2, addresses=2000, transfers_in_a_block=30)
    idle(bench, "ethereum-mainnet", INFURA, rounds=6, addresses=2000, transfers_in_a_block=100)
    idle(bench, "tron-mainnet", TRONGRID, rounds=12, profiles=3)


def idle(bench, chain, tier, rounds, addresses=100, transfers_in_a_block=1, profiles=1):
    """Profiles do not know of each other, so several cost that many times one, and at worst all ask at once."""
    rng, name, blockchain = (
        random.Random(addresses),
        bench.profile("walletshield"),
        BusyChain(chain, transfers_in_a_block),
    )
    book = (tron_address(rng.randbytes(20)) if blockchain.is_tron else address(rng) for _ in range(addresses))
    (sheet := bench.folder / "book.csv").write_text("\n".join(["chain,address", *(f"{chain},{a}" for a in book)]))
    bench.wsctl(f"addresses import {sheet}")
    with receiver_running(meter := Meter(blockchain.answer, tier)) as service, store_of(bench, name) as db:
        bench.wsctl(f"chain add {chain}", service.url)
        options = watching.WatchOptions("walletshield", name, {KNOWN[chain]: [NodeAccess(service.url)]}, _SCAN_EVERY)
        with watched(db, options) as clock:
            clock.sleep(2.9 * _SCAN_EVERY)  # The first rounds learn the service's limits.
            meter.reset()
            clock.sleep(rounds * _SCAN_EVERY)
            problems = watching.tick(db, options).problems
            behind = (blockchain.finalized - nodes.states(db)[chain].scanned_block) * _BLOCK_SECONDS[chain]
            spent, times = meter.spent, [*meter.times]
    assert not any(problems.values()) and behind < 2 * _SCAN_EVERY, (problems, behind)
    a_day = profiles * spent * _DAY / (rounds * _SCAN_EVERY)
    case = f"an idle day of {chain} on {tier.name}, {addresses:,} addresses" + f", {profiles} profiles" * (profiles > 1)
    against = ("its free day", f"{tier.per_day:,}", f"{a_day / tier.per_day:.1%}") if tier.per_day else ()
    row(case, f"{a_day:,.0f} {tier.unit}", None, *against)
    if profiles > 1:
        peak = profiles * max(bisect_left(times, moment + 1) - number for number, moment in enumerate(times))
        row(
            "its busiest second",
            f"{peak} {tier.unit}",
            None,
            "its limit",
            tier.per_second,
            f"{peak / tier.per_second:.0%}",
        )


@contextmanager
def watched(db, options):
    """Runs the two jobs that `listen` has for a chain, on the clock that it yields."""
    clock, threads = SimulatedClock(threads=3), []

    class Stop(Event):
        def wait(self, timeout):
            clock.sleep(timeout)
            return self.is_set()

    def thread(**settings):
        threads.append(Thread(**settings))
        return threads[-1]

    with (
        patch.multiple(time, monotonic=clock.monotonic, time=clock.time, sleep=clock.sleep),
        patch.multiple(watching, Event=Stop, Thread=thread),
        patch("wsctl.chains.rpc.tron.is_loopback", return_value=False),  # or it is taken for a node of one's own
    ):
        watching.tick(db, options)
        try:
            yield clock
        finally:
            watching.tick(db, options._replace(nodes={}))
            clock.leave()
            for job in threads:
                job.join()


class SimulatedClock:
    """It stands still while any of its threads works, and jumps ahead once all of them sleep."""

    def __init__(self, threads):
        self._now, self._epoch = time.monotonic(), time.time() - time.monotonic()
        self._threads, self._alarms, self._changed = threads, {}, Condition()

    def monotonic(self):
        return self._now

    def time(self):
        return self._epoch + self._now

    def sleep(self, seconds):
        with self._changed:
            alarm = self._alarms[get_ident()] = self._now + seconds
            while self._now < alarm:
                if len(self._alarms) < self._threads or min(self._alarms.values()) <= self._now:
                    self._changed.wait()
                    continue
                self._now = min(self._alarms.values())
                if sum(other <= self._now for other in self._alarms.values()) > (alarm <= self._now):
                    self._changed.notify_all()
            del self._alarms[get_ident()]

    def leave(self):
        """From now on, no thread waits for another."""
        with self._changed:
            self._threads, self._now = 0, max([self._now, *self._alarms.values()])
            self._changed.notify_all()


class BusyChain(Blockchain):
    """It grows at the real chain's rate, and every block has transfers between strangers."""

    def __init__(self, name, transfers_in_a_block):
        super().__init__(name)
        self.blocks = _EveryBlock(lambda height: [self._transfer(height)] * transfers_in_a_block)
        self.heights = _EveryBlock(lambda tx_hash: int(tx_hash, 16) or None)

    @property
    def head(self):
        return 10**6 + int((time.monotonic() - self._started) / _BLOCK_SECONDS[self.name])

    def answer(self, path, request):
        return answer({"": self}, SimpleNamespace(path=f"/{path}", json=lambda kind: request))

    def _transfer(self, height):
        tx_hash = "0x" * (not self.is_tron) + f"{height:064x}"
        return TransferLog(tx_hash, self.facts.contract, self.stranger, self.stranger, 1)


class _EveryBlock(dict):
    def __init__(self, value_of):
        self._value_of = value_of

    def __contains__(self, key):
        return True

    def __missing__(self, key):
        return self._value_of(key)

    def get(self, key, default=None):
        return self[key]
