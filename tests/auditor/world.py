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
from tests.auditor.chain import CHAIN, FAKE_USDT, Chain, MemoryNode, Payment
from tests.auditor.operator import Operator
from tests.auditor.providers import PROVIDERS
from wsctl.errors import NodeError, UsageError
from wsctl.inbox.repository import assets as stored_assets
from wsctl.inbox.repository import queue, transfers
from wsctl.operations import assets, restating
from wsctl.operations.chain import nodes
from wsctl.operations.pruning import prune
from wsctl.providers.provider import Asset

CUSTOMERS = ("alice", "bob", "carol")
ALICES, BOBS, SHARED, TREASURY, EXCHANGE, STRANGER = (f"0x{digit * 40}" for digit in "abcdef")
DAY = 86400
STEPS = 30

# How often each step is taken, if the seed has it at all. Every seed has the first group.
ALWAYS = {"pay": 5, "finalize": 4, "deliver": 8, "check": 4, "forward": 3}
SOMETIMES = {"lie": 8, "claim_a_strangers": 1, "sweep": 1, "pay_in_coin": 1, "reorg": 2, "scan": 2, "sync": 1}
SOMETIMES |= {"node_fails": 1, "prune": 0.2, "work_queue": 3, "release_carelessly": 2, "stop": 1, "restate": 1}
SOMETIMES |= {"end_waits": 2, "back_up": 1, "restore": 1}
SETTINGS = {"change_asset": 2, "remove_node": 1, "set_up": 2, "reassign": 1}


def run(seed, tell=lambda line: None):
    clock = SimpleNamespace(now=1_800_000_000.0)
    world = World(random.Random(seed), clock, tell)
    with (
        patch("time.time", lambda: clock.now),
        patch("time.sleep", lambda seconds: None),
        patch("wsctl.operations.chain.nodes.connect", lambda *_: world.node),
    ):
        world.play()


class World:
    def __init__(self, rng, clock, tell):
        self.rng, self.clock, self.tell = rng, clock, tell
        self.chain, self.app, self.audit, self.operator = Chain(rng, clock), App(), Audit(self), Operator(self)
        self.node = MemoryNode(self.chain)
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
        weights = ALWAYS | {name: weight for name, weight in (SOMETIMES | SETTINGS).items() if rng.random() < 0.6}
        if "restore" in weights or len(self.accounts) > 1:
            weights.pop("end_waits", None)  # a credit that names no log cannot be recognised by another store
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

    def _step(self, name, account):
        self.tell(f"{name} at {account.name}")
        self.clock.now += self.rng.choice((2, 60, 700))
        getattr(self, name)(account)
        for each in self.accounts:
            self.audit.check(each, is_setting=name in SETTINGS)
        self.audit.check_app(self.app)

    def _wind_up(self):
        """Everything works again, and the operator does what the manual says until nothing is left to do."""
        self.node.is_down = False
        self.operator.under_review.clear()
        self._step("finalize", self.accounts[0])
        for account in self.accounts:
            self._step("set_up", account)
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

    def _catch_up(self, account):
        account.check()
        account.scan(from_start=True)
        rulings = self.operator.work_queue(account)
        self.audit.check(account, is_setting=False)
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
        self.node.is_down = not self.node.is_down

    # What `listen` does

    def check(self, account):
        account.check(self.clock.now)

    def scan(self, account):
        with suppress(NodeError):
            account.scan()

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

    def remove_node(self, account):
        nodes.remove(account.profile, CHAIN, None)
        account.decide_marked()

    def set_up(self, account):
        with suppress(NodeError):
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
            assert restating.preview(account.profile, seqs, lambda count: None) == [], "the right settings differ"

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
        self.node.is_down, self._was_restored = False, True
        account.restore()
        self.audit.note_restore(account)

    def _payment(self, sender, address, units=None, **more):
        customer = None if sender in self.owners else self.owners.get(address)
        units = units or self.rng.choice([10, 25, 100, 100])
        self.payments.append(Payment(next(self._numbers), sender, address, units, customer, **more))
        return self.payments[-1]

    def _mine(self, payments):
        self.chain.mine(payments)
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
