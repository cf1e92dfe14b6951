"""The operator's side: profiles that forward, and an app that runs the manual's handler on their messages."""

import json
import os
import runpy
import sqlite3
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from unittest.mock import patch

from standardwebhooks import Webhook

from tests.crediting.node import ALICE, BOB
from tests.support import ROOT, inbox, wire
from tests.support.evm import USDT
from wsctl.times import rfc3339

HANDLERS = {"today": ROOT / "examples" / "shop" / "credits.py", "0.2.0": Path(__file__).with_name("handler_0_2_0.py")}
"""The second is the first as release 0.2.0 had it, which operators have copied into their apps."""
ASSETS = {"walletshield": "bsc-mainnet USDT", "pqpa": "chain:11 token:50", "waas": "bsc USDT"}
"""Each provider's names for USDT on BSC."""
_SECRET = "whsec_" + "c2hvcCBzZWNyZXQh" * 2
_DELIVERED = "UPDATE outbox SET state = 'delivered', attempts = 1, delivered_at = ?, due_at = NULL WHERE id = ?"


class Shop:
    def __init__(self, wsctl, node, handler):
        self.wsctl, self.node, self.profiles = wsctl, node, {}
        self.messages = []
        """All that the app has been sent."""
        with patch.dict(os.environ, FORWARD_SECRET=_SECRET):
            self._handle = runpy.run_path(HANDLERS[handler])["handle"]

    def open(self, provider="walletshield", name=None, *, proof="node", described=True, book=True, forwards=True):
        """Makes an active profile with no API. `proof` is "node", "trust" or None."""
        name = inbox.receiving(self.wsctl, provider, name=name, trusting=False)
        self.profiles[name] = provider
        if described and provider != "walletshield":
            self.wsctl(f"assets set {ASSETS[provider]} --chain bsc-mainnet --symbol USDT --contract {USDT}")
        if book:
            self.wsctl("addresses set --chain bsc-mainnet --reference alice", ALICE)
            self.wsctl("addresses set --chain bsc-mainnet --reference bob", BOB)
        if proof == "node":
            self.add_node()
        elif proof == "trust":
            self.wsctl(f"assets set {ASSETS[provider]} --trust-provider")
        if forwards:
            self.forward()

    def open_with_api(self, sandbox, url):
        """Makes a WalletShield profile that has a node. Returns the ids of Alice's and Bob's subscriptions."""
        sandbox.add_profile(self.wsctl, "walletshield", trusting=False)
        self.profiles["walletshield"] = "walletshield"
        self._endpoint = self.wsctl.json("webhooks register --url", url)["id"]
        key = wire.KEY_IDS["walletshield"]
        self.wsctl("keys set webhook-key --key-id", key, stdin=wire.KEYS["walletshield"])
        self.add_node()
        self.forward()
        return self.subscribe(ALICE, "alice"), self.subscribe(BOB, "bob")

    def subscribe(self, address, reference, *options):
        watch = f"--endpoint {self._endpoint} --network bsc-mainnet --address {address} --reference {reference}"
        return self.wsctl.json(f"walletshield subscriptions create {watch} --wait", *options)["id"]

    def add_node(self):
        return self.wsctl("chain add bsc-mainnet", stdin=self.node.url)

    def forward(self, *options):
        self.wsctl("forwards enable http://127.0.0.1:9/", *options)

    def hear(self, *events):
        """As `listen` would for the active profile: stores each webhook, asks the chain, and tells the app."""
        for event in events:
            provider = "walletshield" if "event_id" in event else "waas" if "eventId" in event else "pqpa"
            capture = wire.sign(provider, event) | {"received_at": rfc3339(time.time())}
            self.wsctl("events import -", stdin=json.dumps(capture), status=None)
            self.deliver()
            self.wsctl("chain check", status=None)
            self.deliver()

    def back_up(self):
        self.wsctl("profile export --out backup", env=inbox.BACKUP_PASSPHRASE)

    def restore(self, name="walletshield"):
        self.deliver()
        inbox.restore(self.wsctl, name, "backup")
        self.wsctl("profile use", name)

    def deliver(self):
        for name in self.profiles:
            for message in self.wsctl.json("forwards list --state pending -p", name):
                body, now = json.dumps(message["raw"]), datetime.now(UTC)
                headers = {"webhook-id": message["id"], "webhook-timestamp": str(int(now.timestamp()))}
                headers["webhook-signature"] = Webhook(_SECRET).sign(message["id"], now, body)
                assert self._handle(body.encode(), headers) == 204
                self.messages.append(message)
                inbox.sql(self.wsctl, name, _DELIVERED, time.time(), message["id"])

    def balances(self):
        """What the app owes each customer, once it has had every message."""
        self.deliver()
        if not Path("credits.db").exists():
            return {}
        with closing(sqlite3.connect("credits.db")) as db:
            rows = db.execute("SELECT reference, amount FROM credits WHERE NOT taken_back").fetchall()
        owed = Counter()
        for reference, amount in rows:
            owed[reference] += Decimal(amount)
        return dict(owed)

    def transfer(self, name):
        [found] = [transfer for transfer in self.wsctl.json("transfers list") if transfer["id"] == name]
        return found

    def verdict(self, name):
        """`creditable` or its `why_not`, and then the codes of its holds."""
        return inbox.verdicts(self.wsctl)[name]

    def disputes(self, name):
        return [dispute["code"] for dispute in self.transfer(name)["disputes"]]

    def ledger(self, *options):
        return [(entry["kind"], entry["amount"], entry["reference"]) for entry in self.entries(*options)]

    def entries(self, *options):
        return self.wsctl.json("ledger list", *options)

    def row(self, check, command="status"):
        """One row of a report, or None."""
        return next((row for row in self.wsctl.json(command, status=None) if row["check"] == check), None)
