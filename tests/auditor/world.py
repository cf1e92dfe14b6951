"""The steps of the simulation. Each seed uses only some of them, so that rare combinations come up often."""

import random
from contextlib import suppress
from decimal import Decimal
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

from tests.auditor.account import Account, silent
from tests.auditor.app import App
from tests.auditor.audit import Audit
from tests.auditor.chain import CHAIN, FAKE_USDT, Chain, Payment
from tests.auditor.listener import OPTIONS
from tests.auditor.node_audit import NodeAudit
from tests.auditor.operator import Operator
from tests.auditor.providers import PROVIDERS
from tests.auditor.service import FAULTS, Service
from wsctl.chains import nodes
from wsctl.errors import NodeError, UsageError
from wsctl.inbox import restating
from wsctl.inbox.policy import assets
from wsctl.inbox.repository import assets as stored_assets
from wsctl.inbox.repository import queue, transfers
from wsctl.ingest.pruning import prune
from wsctl.providers.provider import Asset

CUSTOMERS = ("alice", "bob", "carol")
ALICES, BOBS, SHARED, TREASURY, EXCHANGE, STRANGER = (f"0x{digit * 40}" for digit in "abcdef")
DAY = 86400
STEPS = 30

# How often each step is taken, if the seed has it at all. Every seed has the first group.
ALWAYS = {"pay": 5, "finalize": 4, "deliver": 8, "check": 4, "forward": 3}
SOMETIMES = {"lie": 8, "claim_a_strangers": 1, "sweep": 1, "pay_in_coin": 1, "reorg": 2, "scan": 2, "sync": 1}
SOMETIMES |= {"prune": 0.2, "work_queue": 3, "release_carelessly": 2, "stop": 1, "restate": 1}
SOMETIMES |= {"end_waits": 2, "back_up": 1, "restore": 1}
NODES = {"node_fails": 3, "node_recovers": 1, "add_second_node": 1, "skip": 0.5, "rush": 2, "check_again": 1}
NODES |= {"scan": 4, "scan_by_hand": 1, "scan_gaps": 0.5, "rescan": 0.5}
SETTINGS = {"change_asset": 2, "remove_node": 1, "set_up": 2, "reassign": 1}


def run(seed, tell=lambda line: None):
    clock = Clock()
    world = World(random.Random(seed), clock, tell)
    services = {service.url: service for service in world.services}
    with (
        patch("time.time", lambda: clock.now),
        patch("time.monotonic", lambda: clock.now),
        patch("time.sleep", clock.sleep),
        patch("wsctl.chains.rpc.client.Origin", lambda url, deadline: services[url]),
        patch("wsctl.chains.rpc.client.build_request", lambda method, url, body, headers: body),
        patch("wsctl.chains.rpc.pace._in_use", {}),  # or a pace that one seed has learnt could reach the next
        patch("wsctl.chains.watching._shared.options", OPTIONS, create=True),
    ):
        world.play()


class Clock:
    now = 1_800_000_000.0

    def sleep(self, seconds):
        self.now += seconds


class World:
    def __init__(self, rng, clock, tell):
        self.rng, self.clock, self.tell = rng, clock, tell
        self.chain, self.app, self.audit, self.operator = Chain(rng, clock), App(), Audit(self), Operator(self)
        self.services = [Service(f"http://127.0.0.1:9/{name}", self.chain, clock) for name in ("first", "second")]
        self.node_audit = NodeAudit(self)
        self.owners = {ALICES: "alice", BOBS: "bob", SHARED: "carol", TREASURY: None}
        self.payments, self.history, self.accounts, self.in_flight = [], [], [], []
        self._numbers, self._was_restored, self._coins_announced = count(1), False, set()

    def play(self):
        rng = self.rng
        self.history = [self._payment(EXCHANGE, ALICES)]  # the app credited this one before it had wsctl
        self.chain.mine(self.history)
        self.chain.finalize()
        self.clock.now += 5 * DAY
        for name, addresses in (("one", [*self.owners]), ("two", [SHARED, BOBS]))[: rng.choice((1, 2))]:
            self.accounts.append(Account(name, rng.choice(PROVIDERS), addresses, self))
            self.tell(f"{name} is at {self.accounts[-1].provider.name}")
            if rng.random() < 0.7:
                self.accounts[-1].sync()
            self.accounts[-1].take_backup()
        is_about_nodes = rng.random() < 0.35
        weights = ALWAYS | self._some_of(SOMETIMES | SETTINGS, 0.2 if is_about_nodes else 0.6)
        weights |= self._some_of(NODES, 0.8 if is_about_nodes else 0.15)
        self._faults = rng.sample(FAULTS, 3)
        if "restore" in weights or len(self.accounts) > 1:
            weights.pop("end_waits", None)  # a credit that names no log cannot be recognised by another store
        if is_about_nodes:
            self._step("node_fails", self.accounts[0])
        for name in rng.choices([*weights], [*weights.values()], k=STEPS):
            self._step(name, rng.choice(self.accounts))
        self._wind_up()
        self.audit.check_balances(self.app)

    def true_payment(self, transfer):
        """The final payment that the transfer describes, if there is one."""
        shown = transfer.tx_hash, transfer.address, transfer.amount and Decimal(transfer.amount)
        found = [p for p in self.payments if (f"0x{p.tx}", p.address, p.units) == shown and self.chain.is_final(p)]
        return found[0] if found else None

    def is_due(self, payment):
        is_known = payment.contract or payment in self._coins_announced
        is_wanted = payment.customer and payment.tx not in self.operator.sanctioned and payment not in self.history
        return is_known and is_wanted and self.chain.is_final(payment)

    def _some_of(self, steps, share):
        return {name: weight for name, weight in steps.items() if self.rng.random() < share}

    def _step(self, name, account):
        self.tell(f"{name} at {account.name}")
        self.clock.now += self.rng.choice((2, 60, 700))
        getattr(self, name)(account)
        for each in self.accounts:
            self.audit.check(each, is_setting=name in SETTINGS)
            self.node_audit.check(each)
        self.audit.check_app(self.app)

    def _wind_up(self):
        """Everything works again, and the operator does what the manual says until nothing is left to do."""
        self.operator.under_review.clear()
        self._step("finalize", self.accounts[0])
        for account in self.accounts:
            self._face_the_faults(account)
        self._recover()
        for account in self.accounts:
            self._step("set_up", account)
            self._mend_the_scan(account)
        for account, event, is_coin in self.in_flight:
            if is_coin or self.rng.random() < 0.5:
                account.push([event])
        for account in self.accounts:
            account.sync()
        while sum(self._catch_up(account) for account in self.accounts):
            pass
        for payment in self.payments:
            if payment.tx in self.operator.sanctioned:
                self.operator.stop("reject", payment)
        self._drain()
        if self._was_restored:
            self.operator.compare_books(self.app)
            self._drain()

    def _face_the_faults(self, account):
        """While the nodes still have their faults, a scan finds each payment or says where one may be."""
        if account.node_state and account.is_set_up and not account.needs_rescan:
            if self.rng.random() < 0.5:
                self._step("scan_by_hand", account)
            else:
                self._step("scan", account)
                self._step("scan", account)  # the second reading
            self.node_audit.check_nothing_is_missed(account)

    def _recover(self):
        for service in self.services:
            service.recover()

    def _mend_the_scan(self, account):
        """Only what the checks ask for: go on from the cursor, and scan the gaps that are on record."""
        if account.needs_rescan:
            self._step("rescan", account)
        assert account.scan(), "a scan fails on healthy nodes"
        if any(row.check == "skipped blocks" for row in account.failed_checks()):
            assert account.scan_gaps(), "a scan of the gaps fails on healthy nodes"
        self.node_audit.check_nothing_is_missed(account, is_healthy=True)
        if self.rng.random() < 0.3:  # it is not needed, and must do no harm
            self._step("rescan", account)

    def _catch_up(self, account):
        if account.db.query("SELECT 1 FROM postponed_logs"):  # a late reversal has left a log to the next scan
            account.scan()
        account.check()
        rulings = self.operator.work_queue(account)
        self.audit.check(account, is_setting=False)
        self.node_audit.check(account)
        assert next(self._numbers) < 500, "the queue never empties"
        return rulings

    def _drain(self):
        for account in self.accounts:
            while queue.backlog(account.db).pending:
                self.clock.now += 4000
                account.forward(self.app, self.rng, is_flaky=False)
        self.audit.check_app(self.app)

    # The chain and the providers

    def pay(self, account):
        payments = [self._payment(EXCHANGE, self.rng.choice([ALICES, BOBS, SHARED]))]
        if self.rng.random() < 0.25:  # an exchange pays several at once, perhaps the same amount to the same address
            address = self.rng.choice([ALICES, payments[0].address])
            payments.append(self._payment(EXCHANGE, address, units=payments[0].units))
        self._mine(payments)

    def rush(self, account):
        """More payments at once than a node that cuts its answers will give."""
        self._mine([self._payment(EXCHANGE, self.rng.choice([ALICES, BOBS])) for _ in range(self.rng.randint(3, 4))])

    def pay_in_coin(self, account):
        if self.accounts[0].provider.coin:
            self._mine([self._payment(EXCHANGE, ALICES, contract=None)])

    def sweep(self, account):
        self._mine([self._payment(ALICES, TREASURY)])

    def finalize(self, account):
        for payment in self.chain.finalize():
            self._announce(payment, "final")

    def reorg(self, account):
        for payments in self.chain.undo():
            for payment in payments:
                if payment.contract and self.rng.random() < 0.2:
                    self._announce(payment, "final")  # the provider was too quick to call it final
                self._announce(payment, "reverted")
                payment.block = None
            if self.rng.random() < 0.6:
                self._mine(payments)
        self.chain.mine([])

    def deliver(self, account):
        """Webhooks come late, in any order, twice, or never."""
        mine = [delivery for delivery in self.in_flight if delivery[0] is account]
        chosen = self.rng.sample(mine, min(len(mine), self.rng.randint(1, 4)))
        for delivery in chosen:
            if self.rng.random() < 0.85 and not delivery[2]:
                self.in_flight.remove(delivery)
        self._push(account, [event for _, event, is_coin in chosen if is_coin or self.rng.random() < 0.85])

    def lie(self, account):
        rng, provider = self.rng, account.provider
        if seen := [p for p in self.payments if p.address in account.addresses and p.block and p.contract]:
            payment = rng.choice(seen)
            address = rng.choice([address for address in account.addresses if address != payment.address])
            other = SimpleNamespace(address=address, hash=self.chain.fresh_hash(), number=10**6 + next(self._numbers))
            other.customer = rng.choice([name for name in CUSTOMERS if name != payment.customer])
            other.time = rng.choice([self.clock.now, self.clock.now - 9 * DAY])
            event = rng.choice(provider.lies(provider.event(payment, "final", payment.customer), payment, other))
            self._push(account, [provider.renamed(event, other.number) if rng.random() < 0.5 else event])

    def claim_a_strangers(self, account):
        """A true payment to someone else, or a made-up one to the exchange that pays our customers."""
        payment = self._payment(STRANGER, self.rng.choice([STRANGER[:-1] + "0", EXCHANGE]))
        self.chain.mine([payment])
        if payment.address == EXCHANGE:
            payment = Payment(payment.number, STRANGER, EXCHANGE, 7, None, tx=payment.tx, block=payment.block)
        if payment.address == EXCHANGE or account.provider.name == "walletshield":  # the others have no such record
            event = account.provider.event(payment, "final", "bob")
            self._push(account, [event | {"subscription_id": f"sub_{BOBS[-4:]}"}])

    def node_fails(self, account):
        place, fault = self.rng.choice((0, 0, 0, 1)), self.rng.choice(self._faults)
        self.tell(f"    node {place + 1}: {fault} = {self.services[place].fail(fault, self.rng)}")

    def node_recovers(self, account):
        self.rng.choice(self.services).recover()

    # What `listen` does

    def check(self, account):
        account.check(self.clock.now)

    def scan(self, account):
        account.scan_a_round()

    def sync(self, account):
        account.sync()

    def forward(self, account):
        account.forward(self.app, self.rng, is_flaky=True)

    # What the operator does

    def change_asset(self, account):
        names = account.provider.token[:2]
        change = self.rng.choice(
            [{"decimals": 2}, {"min_amount": "50"}, {"contract": FAKE_USDT}, {"testnet": False}, {}]
        )
        account.is_set_up = False
        with suppress(UsageError, NodeError):
            if change:
                account.set_asset(Asset(*names, **change))
            elif entry := next((e for e in stored_assets.stored(account.db) if e.is_named(*names)), None):
                assets.remove_asset(account.profile, entry, None)
        account.decide_marked()

    def add_second_node(self, account):
        if account.node_state:
            with suppress(UsageError, NodeError):
                account.add_node(self.services[1], also=True)
            account.decide_marked()

    def check_again(self, account):
        account.check_again()

    def scan_by_hand(self, account):
        account.scan()

    def scan_gaps(self, account):
        account.scan_gaps()

    def rescan(self, account):
        with suppress(UsageError):  # that block is not final at the node
            account.scan(first=account.first_block)

    def skip(self, account):
        if (state := account.node_state) and state.reread_block < state.final_block:
            nodes.skip(account.db, state, self.rng.randint(state.reread_block + 1, state.final_block), None)

    def remove_node(self, account):
        if account.node_state:
            nodes.remove(account.profile, CHAIN, None)
            account.decide_marked()

    def set_up(self, account):
        with suppress(UsageError, NodeError):
            account.set_up()

    def reassign(self, account):
        """Only PQPA leaves it to the book alone whose an address is."""
        if (
            all(each.provider.name == "pqpa" for each in self.accounts)
            and self.chain.final == len(self.chain.blocks) - 1
        ):
            self.owners[BOBS] = "carol" if self.owners[BOBS] == "bob" else "bob"
            for each in self.accounts:
                each.write_book([BOBS])
                each.decide_marked()

    def restate(self, account):
        if account.is_set_up:
            seqs = [t.seq for t in transfers.find(account.db, creditable=True) if t.address != BOBS]
            differences = restating.preview(account.profile, seqs, lambda count: None)
            assert not differences, f"the right settings differ: {differences}"

    def prune(self, account):
        with TemporaryDirectory() as folder, patch("os.fsync"):
            prune(account.profile, self.clock.now, Path(folder) / "archive", silent, dry_run=False)

    def work_queue(self, account):
        self.operator.work_queue(account)

    def release_carelessly(self, account):
        self.operator.release_carelessly(account)

    def end_waits(self, account):
        self.operator.end_waits(account)

    def stop(self, account):
        if final := [p for p in self.payments if p.contract and self.is_due(p)]:
            self.operator.stop(self.rng.choice(["hold", "reject"]), self.rng.choice(final))

    def back_up(self, account):
        account.take_backup()

    def restore(self, account):
        self._recover()
        self._was_restored = True
        account.restore()
        self.audit.note_restore(account)
        self.node_audit.note_restore(account)

    def _payment(self, sender, address, units=None, **more):
        customer = None if sender in self.owners else self.owners.get(address)
        units = units or self.rng.choice([10, 25, 100, 100])
        self.payments.append(Payment(next(self._numbers), sender, address, units, customer, **more))
        return self.payments[-1]

    def _mine(self, payments):
        self.chain.mine(payments)
        self.tell(f"  block {payments[0].block.number}")
        for payment in payments:
            self.tell(f"  {payment.units} to {payment.address[:4]} of {payment.customer}: {payment.ref}")
            self._announce(payment, "pending")

    def _announce(self, payment, stage):
        """No scan can find the chain's own coin, so its webhooks are never lost."""
        for account in self.accounts:
            is_coin = payment.contract is None
            if payment.address in account.addresses and (is_coin or self.rng.random() < 0.9):
                event = account.provider.event(payment, stage, payment.customer)
                account.feed.append(event)
                self.in_flight.append((account, event, is_coin))
                self._coins_announced.add(payment)

    def _push(self, account, events):
        for event in events:
            self.tell(f"  {event}")
        account.push(events)
