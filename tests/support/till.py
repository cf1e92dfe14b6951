"""An operator's own receiver for any of the providers. It is right, unless it is given a flaw.

python -m tests.support.till PROVIDER PORT KEY
"""

import json
import sys
import threading
import time
from collections import namedtuple
from decimal import Decimal
from queue import Queue

from tests.support import wire
from tests.support.sandbox import receiver_running
from wsctl.providers import PROVIDERS
from wsctl.providers.signing import ANY_KEY, Key, Refusal, Trust

Change = namedtuple("Change", "key event state amount tx incoming testnet genuine", defaults=(None,) * 5 + (True,))
USDT = {"0x55d398326f99059ff775485246999027b3197955", "0x436fc60cef0a8b4054420b50220c834a34bf7b90"}
USDT |= {"TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6t", "TXYZopYRdj2D9XRtbG411XZZ3kM5VkAeBf"}


def _walletshield(event, flaw):
    if event["event_type"].startswith("wallet.activity."):
        state = {"finalized": "final", "reverted": "reverted"}.get(event["confirmation_status"], "pending")
        money = Decimal(event["amount"]), event["tx_hash"], event["direction"] == "in", event["is_testnet"]
        key = event["activity_id"] + event["subscription_id"] * (flaw == "by subscription")
        yield Change(key, event["event_id"], state, *money, event["token_contract"] in USDT)
    elif event["event_type"] == flaw:
        yield Change(event["event_id"], event["event_id"], "final", Decimal(event["delta"]), event["event_id"], True)


def _waas(event, flaw):
    data = event["data"]
    if event["type"] == "DEPOSIT_REVERSED":
        yield Change(data["depositId"], event["eventId"], "reverted", incoming=True)
    elif event["type"].startswith("TRANSACTION_"):
        is_update = flaw == "any update" and event["type"] == "TRANSACTION_STATUS_UPDATED"
        state = "final" if data["status"] == "COMPLETED" or is_update else "pending"
        money = Decimal(data["amountRaw"]).scaleb(-6), data["txHash"], data["kind"] == "DEPOSIT"
        yield Change(data["id"], event["eventId"], state, *money)


def _pqpa(event, flaw):
    if event["event"] == flaw:
        yield Change(event["id"], event["id"], "final", Decimal(event["amount"]), event["txHash"], True)
    if event["event"] in ("recharge", "withdraw"):
        status = event.get("txStatus") or event["status"]
        state = {"SETTLED": "final", "SUCCESS": "final", "FAILED": "reverted"}.get(status, "pending")
        money = Decimal(event["amount"]), event["txHash"], event["event"] == "recharge"
        yield Change(event["id"], (event["id"], status), state, *money)


class Till:
    def __init__(self, provider, key, flaw=None, delay=None):
        """With a `delay`, one worker takes that long over each event, after it was acknowledged."""
        self.provider, self.flaw, self.delay = provider, flaw, delay
        self.trust = Trust({ANY_KEY: Key(ANY_KEY, key)}, tenant_id=wire.TENANT)
        self.balance, self.credited, self.reversed, self.hashes = Decimal(0), {}, set(), {}
        self.lock, self.queue = threading.Lock(), Queue()
        if delay:
            threading.Thread(target=self._work, daemon=True).start()

    def __call__(self, request):
        if request.method == "GET":
            return 200, f"{self.balance}\n"
        try:
            PROVIDERS[self.provider].scheme.verify(request, self.trust, time.time())
        except Refusal:
            return 401, "no"
        read = {"walletshield": _walletshield, "waas": _waas, "pqpa": _pqpa}[self.provider]
        for change in read(json.loads(request.body), self.flaw):
            if self.delay:
                self.queue.put(change)
            elif status := self._take(change):
                return status, "no"
        return 200, "ok"

    def _work(self):
        while not (self.flaw == "worker dies" and self.balance):
            change = self.queue.get()
            time.sleep(self.delay)
            self._take(change)

    def _take(self, change):
        is_new = change.key not in self.credited
        if self.flaw == "race":
            time.sleep(0.05)
        with self.lock:
            if self.flaw == "race" and is_new and change.state == "final" and change.key in self.credited:
                self.balance += change.amount
            return self._apply(change)

    def _apply(self, change):
        flaw, key, state = self.flaw, change.key, change.state
        if change.testnet and flaw in ("refuses testnets", "crashes on testnets"):
            return 400 if flaw == "refuses testnets" else 500
        if not (change.incoming or flaw == "direction") or (change.testnet and flaw != "testnet"):
            return None
        if not (change.genuine or flaw == "contract"):
            return None
        if state == "reverted" and key not in self.hashes and flaw in ("asks again", "unknown deposit"):
            return 503 if flaw == "asks again" else 404
        is_known = key in self.hashes
        tx = self.hashes.setdefault(key, change.tx)
        if flaw == "every event":
            self.balance += change.amount or 0
        elif state == "reverted" and flaw == "any end":
            self._credit(change)
        elif state == "reverted" or (state == "pending" and flaw == "last event wins"):
            is_forgotten = flaw == "no tombstones" or (flaw == "deletes the credit" and key in self.credited)
            if flaw == "blind debit" and is_known and key not in self.credited and key not in self.reversed:
                self.balance -= change.amount
            if key in self.credited and flaw != "no reversals":
                self.balance -= self.credited[key] if flaw == "each reversal" else self.credited.pop(key)
            if state == "reverted" and not is_forgotten:
                self.reversed.add(tx if flaw == "tombstone by hash" and tx else key)
        elif (state == "final" or flaw == "pending") and not self.reversed & {key, tx}:
            self._credit(change)
        return None

    def _credit(self, change):
        key = {"by hash": change.tx, "by event": change.event}.get(self.flaw, change.key)
        is_known = key in self.credited and self.flaw != "no deduplication"
        if is_known or (self.flaw == "limit" and change.amount > 10**6):
            return
        amount = {
            "raw": change.amount.scaleb(6),
            "floats": Decimal(repr(float(change.amount))),
            "cents": round(change.amount, 2),
        }.get(self.flaw, change.amount)
        self.credited[key] = self.credited[change.key] = amount
        self.balance += amount


if __name__ == "__main__":
    provider, port, key = sys.argv[1:]
    with receiver_running(Till(provider, key), int(port)):
        threading.Event().wait()
