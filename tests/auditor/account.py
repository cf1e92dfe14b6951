"""One profile in memory, and what `listen` would do for it."""

import json
import os
from contextlib import nullcontext
from functools import cache
from math import inf

from tests.auditor.app import SECRET
from tests.auditor.chain import CHAIN
from tests.auditor.listener import Listener
from tests.auditor.providers import subscription_id
from wsctl.chains import adding, gaps, nodes
from wsctl.chains.chain import KNOWN
from wsctl.chains.rpc.access import NodeAccess
from wsctl.chains.scan_run import Scan, ScanRange
from wsctl.checks.chain import chains
from wsctl.checks.coverage import skipped_blocks
from wsctl.errors import NodeError
from wsctl.forwarding import app as forwarding
from wsctl.forwarding import sending
from wsctl.inbox import redecide, subscriptions
from wsctl.inbox.intake import WEBHOOK, IncomingEvent, ingest, pulled
from wsctl.inbox.policy import address_book, assets
from wsctl.inbox.repository import nodes as stored_nodes
from wsctl.inbox.repository import policy, waiting
from wsctl.ingest.upgrade import finish_restore
from wsctl.profile.profile import Profile
from wsctl.profile.unlock import Lock
from wsctl.profile.vault import Vault
from wsctl.providers import PROVIDERS
from wsctl.providers.records import Settings, Watch
from wsctl.store.schema import migrate
from wsctl.store.sqlite import Sqlite


def silent(label, total):
    return nullcontext(lambda steps: None)


@cache
def _empty_store():
    migrate(db := Sqlite(None))
    return db._db.serialize("main")


def _store_from(image):
    db = Sqlite(None)
    db._db.deserialize("main", image)
    return db


class Account:
    def __init__(self, name, provider, addresses, world):
        self.name, self.provider, self.addresses, self._world = name, provider, addresses, world
        db = _store_from(_empty_store())
        db.set_meta("provider", provider.name)
        self.profile = Profile(name, PROVIDERS[provider.name], Vault.create(db, Lock("key", b""), os.urandom(32)))
        self.profile.settings = Settings(options={"credit-prefix": name} if provider.name == "pqpa" else {})
        self.profile.keys.set_credential("api-key", "key")
        self.feed, self.backup = [], None
        """`feed` is the provider's own record of true events."""
        self._listener, self.needs_rescan = None, False
        """A scan ran while an asset was set wrong. That is no node's fault, and the operator has to scan again."""
        self.set_up()
        self.first_block = world.chain.final + 1
        forwarding.enable(self.profile, "http://127.0.0.1:9/", None, SECRET)
        self._destination = forwarding.destination(self.profile)

    @property
    def db(self):
        return self.profile.db

    @property
    def node_state(self):
        return stored_nodes.states(self.db).get(CHAIN)

    def set_up(self):
        """Make every setting right."""
        for asset in filter(None, [self.provider.token._replace(min_amount="0"), self.provider.coin]):
            self.set_asset(asset)
        self.write_book(self.addresses)
        if not self.node_state:
            self.add_node(self._world.services[0])
        self.decide_marked()
        self.is_set_up = True

    def set_asset(self, asset):
        assets.set_asset(self.profile, asset, None, lambda whole: nodes.decimals_of(self.profile, whole, None))

    def write_book(self, addresses):
        owners = self._world.owners
        rows = [address_book.BookRow(a, CHAIN, owners[a], "deposit" if owners[a] else "treasury") for a in addresses]
        plan = address_book.plan(self.profile, rows)
        address_book.put(self.profile, plan.added + plan.changed, None)

    def decide_marked(self):
        redecide.decide_marked(self.profile, silent)

    def push(self, events):
        reader, now = self.profile.reader(), self._world.clock.now
        bodies = [json.dumps(event).encode() for event in events]
        ingest(self.profile, [IncomingEvent(reader.read(body), body, WEBHOOK, now, "/", "{}") for body in bodies])

    def sync(self):
        watches = [
            Watch(subscription_id(address), CHAIN, address, 0, reference=self._world.owners[address], start_block=1)
            for address in self.addresses
        ]
        subscriptions.learn(self.profile, watches if self.provider.name == "walletshield" else [], complete=True)
        if self.provider.name != "pqpa":  # it has no feed
            reader, now = self.profile.reader(), self._world.clock.now
            ingest(self.profile, [pulled(reader, json.dumps(event).encode(), "sync", now) for event in self.feed])
        policy.stop_awaiting_sync(self.db)

    def add_node(self, service, also=False):
        adding.add(
            self.profile,
            KNOWN[CHAIN],
            NodeAccess(service.url),
            nodes.accesses_of(self.profile, CHAIN) * also,
            None,
            None,
        )

    def listener(self):
        """None while the chain has no node. `listen` starts afresh when the nodes change."""
        if not (accesses := nodes.accesses_of(self.profile, CHAIN)):
            return None
        if not self._listener or (self._listener.profile, self._listener.accesses) != (self.profile, accesses):
            self._listener = Listener(self.profile, accesses, self._world.clock)
        return self._listener

    def check(self, due_by=inf):
        if (due := waiting.due_seqs(self.db, CHAIN, min(due_by, 1e12), 1000)) and (listener := self.listener()):
            listener.check(due)

    def check_again(self):
        """`chain check --since`, which also asks about the deposits that are credited."""
        if listener := self.listener():
            listener.check(waiting.deposit_seqs(self.db, CHAIN, 0, 1e12))

    def scan_a_round(self):
        if listener := self.listener():
            self.needs_rescan |= not self.is_set_up
            listener.scan()

    def scan(self, **wanted):
        """`chain scan`. Returns False if the nodes fail."""
        self.needs_rescan |= not self.is_set_up
        try:
            if self.node_state:
                list(Scan(self.profile, KNOWN[CHAIN], ScanRange(**wanted), lambda line: None).run(silent, None))
        except NodeError as error:
            self._world.tell(f"    {error.with_hint}")
            return False
        return True

    def scan_gaps(self):
        return self.scan(gaps=gaps.skipped(self.profile, None))

    def failed_checks(self):
        """The rows of `status` that are about the nodes and the scan."""
        return [row for row in (*chains(self.profile), *skipped_blocks(self.profile, None)) if row.status == "fail"]

    def forward(self, app, rng, is_flaky):
        """One round of attempts, in any order. A flaky app may fail before or after it has handled a message."""
        leases, results = sending.exchange(self.db, [], 1000, 10), []
        for message in rng.sample(leases, len(leases)):
            luck = rng.random() if is_flaky else 1
            if luck > 0.1:
                app.take(self._destination, message)
            results.append(sending.SendResult(message, "timed out" if luck < 0.2 else None))
        sending.exchange(self.db, results, 0, 10)
        return len(leases)

    def take_backup(self):
        self.backup = self.db._db.serialize("main")

    def restore(self):
        """As the runbook has it: import the backup, redo the newer settings, and sync."""
        self.profile = Profile(self.name, self.profile.provider, self.profile.vault.on(_store_from(self.backup)))
        with self.db.transaction():
            finish_restore(self.profile, silent)
        self.set_up()
        self.sync()
