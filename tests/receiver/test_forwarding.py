import json
import random
import sqlite3
import time
from decimal import Decimal

import pytest
from standardwebhooks import Webhook

from tests.support import eventually, manual, wire
from tests.support.inbox import Listener, pull, push, receiving, sql
from tests.support.wire import activity, transaction, waas_event
from wsctl.inbox import outbox

ALWAYS = ("--since", "2020-01-01")


def queued(wsctl):
    return [message["type"].removeprefix("transfer.") for message in wsctl.json("forwards list")]


def drained(wsctl):
    return wsctl.json("forwards list --state pending") == []


@pytest.fixture
def handler(wsctl, monkeypatch):
    """Loads the manual's handler, once forwarding has a secret."""

    def load():
        monkeypatch.setenv("FORWARD_SECRET", wsctl("keys export forward-secret").out.strip())
        namespace = {"__name__": "manual"}
        exec(manual.blocks("docs/forwarding.md", "python")[0], namespace)
        return lambda request: (namespace["handle"](request.body, request.headers), "")

    return load


def balance():
    with sqlite3.connect("credits.db") as db:
        return sum(Decimal(amount) for (amount,) in db.execute("SELECT amount FROM credits WHERE NOT taken_back"))


def test_a_flaky_app_and_repeated_kills_end_with_the_right_balance(wsctl, store, app, handler):
    receiving(wsctl, "walletshield", *store)
    wsctl("forwards enable", app.url, *ALWAYS)
    rng, handle = random.Random(2), handler()

    def flaky(request):
        roll = rng.random()  # a third fail: half before the work is done, and half after
        answer = (500, "") if roll < 1 / 6 else handle(request)
        return (500, "") if roll < 1 / 3 else answer

    app.handler = flaky
    stages = {n: ["detected", "finalized", "reverted"][: 2 + (n % 5 == 0)] for n in range(100)}
    events = [activity(stage, n, subscription_id=name) for n in stages for stage in stages[n] for name in "ab"]
    rng.shuffle(events)
    for start in range(0, len(events), 90):
        listener = Listener(wsctl, "--forward-timeout", "1")
        assert {listener.send("walletshield", event) for event in events[start : start + 90]} == {200}
        listener.kill()
    Listener(wsctl, "--forward-timeout", "1")

    def hurried():
        wsctl("forwards retry --yes")  # skips the backoff
        return drained(wsctl)

    eventually(hurried, 60)
    assert balance() == 80 * Decimal("12.5")
    webhook, seen = Webhook(wsctl("keys export forward-secret").out.strip()), {}
    for request in app.requests:
        message = webhook.verify(request.body, request.headers)
        seen.setdefault(message["data"]["credit_key"], []).append(message["type"])
    order = ["transfer.pending", "transfer.final", "transfer.reverted"]
    assert all(types == sorted(types, key=order.index) for types in seen.values())


def test_a_stuck_transfer_holds_up_only_itself_until_it_is_retried(wsctl, app):
    receiving(wsctl, "walletshield")
    wsctl("forwards enable", app.url, *ALWAYS)
    app.handler = lambda request: (500 if b"act_1" in request.body else 204, "")
    for event in (activity(stage, n) for n in (1, 2) for stage in ("detected", "finalized")):
        pull(wsctl, event)
    sql(wsctl, "walletshield", "UPDATE outbox SET attempts = ? WHERE seq = 1", outbox.MAX_ATTEMPTS - 1)
    Listener(wsctl)
    eventually(
        lambda: [m["state"] for m in wsctl.json("forwards list")] == ["dead", "pending", "delivered", "delivered"]
    )
    [row] = [row for row in wsctl.json("status", status=4) if row["check"] == "forwards"]
    assert row["status"] == "fail"
    app.handler = lambda request: (204, "")
    wsctl(row["fix"].removeprefix("wsctl "), "--yes")
    eventually(lambda: drained(wsctl))
    assert [json.loads(request.body)["type"] for request in app.requests[-2:]] == ["transfer.pending", "transfer.final"]


def test_an_app_that_hangs_does_not_hold_acknowledgements(wsctl, app):
    receiving(wsctl, "walletshield")
    wsctl("forwards enable", app.url, *ALWAYS)
    app.handler = lambda request: time.sleep(60)
    listener = Listener(wsctl, "--forward-timeout", "60")
    assert {listener.send("walletshield", activity("finalized", n)) for n in range(100)} == {200}
    assert app.requests and len(wsctl.json("forwards list --state pending")) == 100


def test_ids_name_the_change_and_the_message_is_the_whole_record(wsctl):
    ids = []
    for name, way in (
        ("pushed", lambda *events: push(wsctl, "walletshield", *events)),
        ("restored", lambda *e: pull(wsctl, *e)),
    ):
        receiving(wsctl, "walletshield", name=name)
        wsctl("forwards enable http://127.0.0.1:9/", *ALWAYS)
        way(activity("finalized", subscription_id=name), activity("detected", subscription_id=name))
        [message] = wsctl.json("forwards list")
        assert message["raw"] == {
            "type": "transfer.final",
            "timestamp": "2026-10-17T10:16:00Z",
            "data": wsctl.json("transfers list")[0],
        }
        ids.append(message["id"])
    assert ids[0] == ids[1]


@pytest.mark.parametrize(
    ("first", "expected"),
    [("finalized", ["held", "released", "final"]), ("detected", ["pending", "held", "released", "final"])],
)
def test_a_hold_and_its_release_say_final_once(wsctl, first, expected):
    receiving(wsctl, "walletshield")
    wsctl("forwards enable http://127.0.0.1:9/", *ALWAYS)
    push(wsctl, "walletshield", activity(first))
    push(wsctl, "walletshield", activity("finalized", block_number=1))
    wsctl("transfers release act_1 --yes")
    assert queued(wsctl) == expected


def test_history_is_not_forwarded_unless_asked_for(wsctl):
    receiving(wsctl, "waas")
    old = {"createdAt": "2026-01-01T00:00:00Z", **wire.MONEY}
    push(wsctl, "waas", transaction("COMPLETED", **old), waas_event("VAULT_GAS_LOW"), waas_event("WEBHOOK_TEST"))
    assert wsctl.json("forwards enable http://127.0.0.1:9/")["queued"] == 0
    pull(wsctl, transaction("COMPLETED", txHash="0x5", **old)["data"], field="items")
    assert queued(wsctl) == []
    assert wsctl.json("forwards enable http://127.0.0.1:9/", *ALWAYS)["queued"] == 2
    assert queued(wsctl) == ["final", "provider.event"]


@pytest.mark.parametrize("interrupted", [False, True])
def test_an_old_transfer_that_sync_finds_completed_is_forwarded(wsctl, interrupted):
    receiving(wsctl, "waas")
    rows = [
        transaction(status, createdAt="2026-01-01T00:00:00Z", **wire.MONEY)["data"]
        for status in ("CONFIRMING", "COMPLETED")
    ]
    pull(wsctl, rows[0], field="items")
    wsctl("forwards enable http://127.0.0.1:9/")
    if interrupted:
        wsctl("forwards disable --yes")
    pull(wsctl, rows[1], field="items")
    wsctl("forwards enable http://127.0.0.1:9/ --since 1h")
    assert queued(wsctl) == ["final"]


def test_a_secret_that_is_set_is_kept_and_must_suit_the_stock_library(wsctl):
    receiving(wsctl, "pqpa")
    wsctl("keys set forward-secret", stdin="not base64!", status=2)
    wsctl("keys set forward-secret", stdin=(secret := "whsec_" + "A" * 32))
    wsctl("forwards enable http://127.0.0.1:9/")
    push(wsctl, "pqpa", wire.sample("pqpa", "recharge"))
    assert wsctl("keys export forward-secret").out.strip() == secret and queued(wsctl) == ["final"]
