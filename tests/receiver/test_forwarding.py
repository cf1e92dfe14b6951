import json
import random
import sqlite3
import threading
import time
from decimal import Decimal
from pathlib import Path

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support import eventually, manual, wire
from tests.support.inbox import (
    BACKUP_PASSPHRASE,
    Listener,
    paid_in,
    pull,
    push,
    queued,
    receiving,
    restore,
    sql,
    subscribed,
)
from tests.support.wire import activity, sample, transaction, waas_event
from wsctl.forwarding import sending
from wsctl.times import rfc3339

ALWAYS = ("--since", "2020-01-01")


def recent(stage, number=1, **changes):
    """The sample's block is old enough to be history, unless forwarding is enabled with `ALWAYS`."""
    return activity(stage, number, block_time=rfc3339(time.time() - 3600), **changes)


def drained(wsctl):
    return wsctl.json("forwards list --state pending") == []


@pytest.fixture
def handler(wsctl, monkeypatch):
    """Loads the manual's handler, once forwarding has a secret."""

    def load():
        secrets = {wsctl("keys export forward-secret -p", p["name"]).out for p in wsctl.json("profile list")}
        monkeypatch.setenv("FORWARD_SECRET", " ".join(secrets))
        namespace = {"__name__": "manual"}
        exec(manual.blocks("docs/forwarding.md", "python")[0], namespace)
        return lambda request: (namespace["handle"](request.body, request.headers), "")

    return load


def balance():
    with sqlite3.connect("credits.db") as db:
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'credits'").fetchall():
            return 0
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
    sql(wsctl, "walletshield", "UPDATE outbox SET attempts = ? WHERE seq = 1", sending.MAX_ATTEMPTS - 1)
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
    [("finalized", ["held", "released+", "final+"]), ("detected", ["pending", "held", "released+", "final+"])],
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
    old = {"createdAt": "2026-01-01T00:00:00Z", **wire.PAID}
    push(wsctl, "waas", transaction("COMPLETED", **old), waas_event("VAULT_GAS_LOW"), waas_event("WEBHOOK_TEST"))
    assert wsctl.json("forwards enable http://127.0.0.1:9/")["queued"] == 0
    pull(wsctl, transaction("COMPLETED", txHash="0x5", **old)["data"], field="items")
    assert queued(wsctl) == []
    assert wsctl.json("forwards enable http://127.0.0.1:9/", *ALWAYS)["queued"] == 2
    assert queued(wsctl) == ["final+", "provider.event"]


@pytest.mark.parametrize("interrupted", [False, True])
def test_an_old_transfer_that_sync_finds_completed_is_forwarded(wsctl, interrupted):
    receiving(wsctl, "waas")
    rows = [
        transaction(status, createdAt="2026-01-01T00:00:00Z", **wire.PAID)["data"]
        for status in ("CONFIRMING", "COMPLETED")
    ]
    pull(wsctl, rows[0], field="items")
    wsctl("forwards enable http://127.0.0.1:9/")
    if interrupted:
        wsctl("forwards disable --yes")
    pull(wsctl, rows[1], field="items")
    wsctl("forwards enable http://127.0.0.1:9/ --since 1h")
    assert queued(wsctl) == ["final+"]


def test_a_secret_that_is_set_is_kept_and_must_suit_the_stock_library(wsctl):
    receiving(wsctl, "pqpa")
    wsctl("keys set forward-secret", stdin="not base64!", status=2)
    wsctl("keys set forward-secret", stdin=(secret := "whsec_" + "A" * 32))
    wsctl("forwards enable http://127.0.0.1:9/")
    push(wsctl, "pqpa", wire.sample("pqpa", "recharge"))
    assert wsctl("keys export forward-secret").out.strip() == secret and queued(wsctl) == ["final+"]


def heard(app):
    return [json.loads(request.body)["type"].removeprefix("transfer.") for request in app.requests]


def check(wsctl, name):
    return next((row for row in wsctl.json("status", status=None) if row["check"] == name), None)


def test_the_manuals_handler_is_right_for_every_provider_and_type_of_message(wsctl, app, handler):
    for provider in wire.PROVIDERS:
        receiving(wsctl, provider, trusting=provider != "waas")
    wsctl("forwards enable -p pqpa", app.url, *ALWAYS)
    wsctl("keys set forward-secret -p waas", stdin="whsec_" + "A" * 32)
    assert [row["profile"] for row in wsctl.json("forwards enable --all", app.url, *ALWAYS)] == sorted(wire.PROVIDERS)
    assert wsctl("keys export forward-secret -p walletshield").out == wsctl("keys export forward-secret -p pqpa").out
    app.handler = handler()
    Listener(wsctl, *(f"-p{provider}" for provider in wire.PROVIDERS))
    recharge = sample("pqpa", "recharge")
    for provider, step, expected in [
        ("walletshield", activity("detected"), 0),
        ("walletshield", activity("finalized"), 12.5),
        ("walletshield", "transfers hold act_1 --reason look", 0),
        ("walletshield", "transfers release act_1 --yes", 12.5),
        ("walletshield", "assets set ethereum-mainnet USDT --min-amount 20", 12.5),
        ("walletshield", "transfers restate act_1 --yes", 0),
        ("walletshield", "assets set ethereum-mainnet USDT --min-amount 1", 12.5),
        ("walletshield", activity("reverted"), 0),
        ("waas", transaction("COMPLETED", **wire.PAID), 0),
        ("waas", "assets set * USDT --decimals 6 --trust-provider", 12.5),
        ("waas", waas_event("VAULT_GAS_LOW"), 12.5),
        ("waas", "forwards test", 12.5),
        ("pqpa", recharge, 112.5),
        ("pqpa", "transfers reject recharge:9001 --reason fraud --yes", 12.5),
        ("pqpa", recharge | {"id": 2, "txStatus": "FAILED"}, 12.5),
    ]:
        wsctl("profile use", provider)
        wsctl(step) if isinstance(step, str) else push(wsctl, provider, step)
        eventually(lambda: drained(wsctl))
        assert balance() == expected, step
    types = "pending final held released updated reverted rejected failed provider.event wsctl.test"
    assert {*heard(app)} == {*types.split()}


def test_a_page_with_a_deposit_and_its_reversal_sends_no_credit(wsctl, store):
    receiving(wsctl, "walletshield", *store)
    wsctl("forwards enable http://127.0.0.1:9/", *ALWAYS)
    pull(wsctl, activity("finalized"), activity("reverted"))
    pull(wsctl, activity("finalized", 2))
    pull(wsctl, activity("reverted", 2))
    assert queued(wsctl) == ["reverted", "reverted"]


def test_no_credit_goes_out_between_the_pages_of_a_sync(wsctl, store, app):
    def answer(request):
        if request.method == "POST":
            return 204, ""
        rows, more = [], False
        if "/v1/events" in request.path:
            more = "cursor=" not in request.path
            time.sleep(0 if more else 1)
            rows = [wire.pulled(activity("finalized" if more else "reverted"))]
        return 200, json.dumps({"data": rows, "has_more": more, "next_cursor": "next" if more else "end"})

    app.handler = answer
    receiving(wsctl, "walletshield", *store)
    wsctl("profile set --base-url", app.url)
    wsctl("keys set api-key", stdin="key")
    wsctl("forwards enable", app.url, *ALWAYS)
    Listener(wsctl)
    wsctl("events sync")
    eventually(lambda: drained(wsctl))
    assert [json.loads(r.body)["type"] for r in app.requests if r.method == "POST"] == ["transfer.reverted"]


def test_a_restored_queue_waits_for_the_first_sync(wsctl, store, sandbox, app):
    subscribed(wsctl, sandbox, "http://127.0.0.1:9/", "--wait", profile=store)
    wsctl("forwards enable", app.url)
    sandbox.emit("walletshield", "reorg", deliver=False)
    wsctl("events sync --type wallet.activity.confirmed")
    assert queued(wsctl) == ["final+"]
    wsctl("profile export --out backup", env=BACKUP_PASSPHRASE)
    wsctl("events sync")
    [reversal] = wsctl.json("forwards list")
    restore(wsctl, "walletshield", "backup", *store)
    sandbox.fault("walletshield", "cdn-403", match="GET /v1/events")
    listener = Listener(wsctl)
    eventually(lambda: any("Sync failed" in line.get("message", "") for line in listener.lines()))
    assert "awaits its first sync" in check(wsctl, "forwards")["detail"]
    wsctl("events sync")
    eventually(lambda: app.requests and drained(wsctl))
    assert [request.headers["webhook-id"] for request in app.requests] == [reversal["id"]]


def test_a_credit_in_flight_is_not_tried_again_and_its_reversal_waits_its_turn(wsctl, store, app):
    receiving(wsctl, "walletshield", *store)
    wsctl("forwards enable", app.url, *ALWAYS)
    answer = threading.Event()
    app.handler = lambda request: (500 if b"transfer.final" in request.body and answer.wait(20) else 204, "")
    listener = Listener(wsctl)
    listener.send("walletshield", activity("finalized"))
    eventually(lambda: app.requests)
    for event in (activity("reverted"), activity("detected", 2)):
        listener.send("walletshield", event)
    eventually(lambda: heard(app) == ["final", "pending"])
    answer.set()
    eventually(lambda: drained(wsctl))
    assert heard(app) == ["final", "pending", "reverted"]
    assert [message["state"] for message in wsctl.json("forwards list")] == ["superseded", "delivered", "delivered"]


def test_disable_only_pauses(wsctl, store, app):
    receiving(wsctl, "walletshield", *store)
    wsctl("forwards enable", app.url)
    listener = Listener(wsctl)
    listener.send("walletshield", deposit := recent("finalized"))
    eventually(lambda: app.requests and drained(wsctl))
    listener.stop()
    wsctl("forwards disable --yes")
    listener = Listener(wsctl)
    for event in (activity("reverted", block_time=deposit["block_time"]), recent("finalized", 2)):
        listener.send("walletshield", event)
    paused = check(wsctl, "forwards")
    assert (paused["status"], paused["detail"]) == ("warn", "Forwarding is paused, with 2 messages waiting.")
    wsctl("forwards enable", app.url)
    eventually(lambda: drained(wsctl))
    assert sorted(heard(app)) == ["final", "final", "reverted"]


@pytest.mark.parametrize("clock", ["right", "fast"])
def test_no_clock_keeps_a_webhook_from_the_app(wsctl, store, monkeypatch, clock):
    receiving(wsctl, "walletshield", *store)
    before = Listener(wsctl)
    deposits = [recent("finalized", number) for number in range(4)]
    before.send("walletshield", deposits[0])
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() + 7200 * (clock == "fast"))
        wsctl("forwards enable http://127.0.0.1:9/")
    pull(wsctl, *deposits[2:])
    for deposit in deposits[:3]:
        before.send("walletshield", deposit | {"occurred_at": "2020-01-01T00:00:00Z"})
    assert sorted(message["raw"]["data"]["id"] for message in wsctl.json("forwards list")) == ["act_1", "act_2"]
    assert check(wsctl, "not forwarded")["items"] == ["act_0", "act_3"]


def test_a_deposit_that_is_not_queued_is_listed_and_can_be_sent(wsctl, store):
    receiving(wsctl, "waas", *store)
    wsctl("forwards resend tx-1", status=2)
    wsctl("forwards enable http://127.0.0.1:9/")
    pull(wsctl, transaction("COMPLETED", createdAt="2020-01-01T00:00:00Z", **wire.PAID)["data"], field="items")
    row = check(wsctl, "not forwarded")
    assert (queued(wsctl), row["status"], row["items"]) == ([], "warn", ["tx-1"])
    assert len(wsctl.json("transfers list --not-forwarded")) == 1
    assert wsctl.json("forwards resend --since 2019-01-01 --yes")["transfers"] == 0
    wsctl(row["fix"].removeprefix("wsctl ").replace("ID", "tx-1"))
    assert (queued(wsctl), check(wsctl, "not forwarded")) == (["final+"], None)


def test_resend_gives_an_app_that_lost_its_data_the_present_state_under_the_same_ids(wsctl, store, app, handler):
    receiving(wsctl, "walletshield", *store)
    wsctl("forwards enable", app.url, *ALWAYS)
    app.handler = handler()
    Listener(wsctl)
    for events in ([activity("finalized", n) for n in range(3)], [activity("reverted")]):
        pull(wsctl, *events)
        eventually(lambda: drained(wsctl))
    ids = {request.headers["webhook-id"] for request in app.requests}
    Path("credits.db").unlink()
    app.requests.clear()
    wsctl("forwards resend --since 2020-01-01", status=2)
    wsctl("forwards resend --since 2020-01-01 --yes")
    eventually(lambda: drained(wsctl))
    assert (sorted(heard(app)), balance()) == (["final", "final", "reverted"], paid_in(wsctl))
    assert {request.headers["webhook-id"] for request in app.requests} < ids
    wsctl("forwards resend", message_id := app.requests[0].headers["webhook-id"])
    eventually(lambda: len(app.requests) == 4)
    assert app.requests[3].headers["webhook-id"] == message_id


def test_a_rotated_secret_signs_beside_the_old_one_for_the_overlap(wsctl, app):
    receiving(wsctl, "pqpa")
    wsctl("forwards test", status=2)
    wsctl("forwards enable", app.url)
    old = Webhook(wsctl("keys export forward-secret").out.strip())
    wsctl("forwards rotate-secret --overlap 1h")
    new = Webhook(wsctl("keys export forward-secret").out.strip())
    assert wsctl.json("forwards test")["delivered"]
    assert [w.verify(app.requests[0].body, app.requests[0].headers)["type"] for w in (old, new)] == ["wsctl.test"] * 2
    wsctl("forwards rotate-secret --overlap 0", status=2)
    wsctl("forwards rotate-secret --overlap 0 --yes")
    app.handler = lambda request: (401, "")
    wsctl("forwards test", status=1)
    for webhook in (old, new):
        with pytest.raises(WebhookVerificationError):
            webhook.verify(app.requests[1].body, app.requests[1].headers)
    wsctl("forwards enable http://127.0.0.1:9/")
    wsctl("forwards test", status=5)


def test_two_pqpa_accounts_need_a_prefix_to_share_an_app(wsctl, app):
    for name in "ab":
        receiving(wsctl, "pqpa", "--callback-path", f"/{name}", name=name)
    wsctl("forwards enable --all", app.url)
    assert "credit-prefix=b" in wsctl.process("listen --port 0 -p a -p b", status=2).err
    wsctl("profile set credit-prefix=eu -p b")
    listener = Listener(wsctl, "-pa", "-pb")
    for name in "ab":
        assert listener.send("pqpa", sample("pqpa", "recharge"), path=f"/{name}") == 200
    eventually(lambda: len(app.requests) == 2)
    keys = sorted(json.loads(request.body)["data"]["credit_key"] for request in app.requests)
    assert keys == ["eu:pqpa:recharge:9001", "pqpa:recharge:9001"]
    wsctl("profile set credit-prefix= -p b")
    eventually(lambda: any("Forwarding fails" in line.get("message", "") for line in listener.lines()))


def as_a_deduplicating_app_sees_it(app):
    """The last record that came under a new webhook-id."""
    firsts = {}
    for request in app.requests:
        firsts.setdefault(request.headers["webhook-id"], json.loads(request.body)["data"])
    return [*firsts.values()][-1]


def test_a_hold_after_a_restore_reaches_an_app_that_knows_its_id(wsctl, app):
    receiving(wsctl, "walletshield")
    wsctl("forwards enable", app.url, *ALWAYS)
    push(wsctl, "walletshield", activity("finalized"))
    wsctl("profile export --out backup", env=BACKUP_PASSPHRASE)
    listener = Listener(wsctl)
    for line in ("transfers hold act_1 --reason look", "transfers release act_1 --yes"):
        eventually(lambda: drained(wsctl))
        wsctl(line)
    eventually(lambda: drained(wsctl))
    listener.stop()
    restore(wsctl, "walletshield", "backup")
    wsctl("transfers hold act_1 --reason fraud")
    Listener(wsctl)
    eventually(lambda: drained(wsctl))
    assert as_a_deduplicating_app_sees_it(app)["why_not"] == "held"


@pytest.mark.parametrize("first", ["in flight", "queued again"])
def test_a_new_amount_is_the_last_word(wsctl, store, app, first):
    receiving(wsctl, "waas", *store)
    wsctl("forwards enable", app.url, *ALWAYS)
    answer = threading.Event()
    app.handler = lambda request: (204 if first != "in flight" or answer.wait(20) else 500, "")
    wsctl("assets set * USDT --decimals 2")
    push(wsctl, "waas", transaction("COMPLETED", **wire.PAID))
    listener = Listener(wsctl)
    eventually(lambda: app.requests)
    if first == "queued again":
        listener.stop()
        wsctl("forwards resend tx-1")
    wsctl("assets set * USDT --decimals 6")
    wsctl("transfers restate tx-1 --yes")
    if first == "in flight":
        push(wsctl, "waas", waas_event("VAULT_GAS_LOW"))
        eventually(lambda: len(app.requests) > 1)
        assert heard(app) == ["final", "provider.event"]
    else:
        Listener(wsctl)
    answer.set()
    eventually(lambda: drained(wsctl))
    assert as_a_deduplicating_app_sees_it(app)["amount"] == "12.5"


def test_resend_since_covers_an_old_transfer_that_has_just_changed(wsctl):
    receiving(wsctl, "walletshield")
    wsctl("forwards enable http://127.0.0.1:9/", *ALWAYS)
    pull(wsctl, activity("finalized"), activity("finalized", 2))
    sql(wsctl, "walletshield", "UPDATE outbox SET state = 'delivered', due_at = NULL, created_at = 0, delivered_at = 0")
    pull(wsctl, activity("reverted"))
    assert wsctl.json("forwards resend --since 1h --yes")["transfers"] == 1


def test_a_finalized_webhook_is_news_after_a_merely_confirmed_one(wsctl):
    receiving(wsctl, "walletshield")
    policy = {
        "confirmation_status": "confirmed",
        "confirmation_policy": {"mode": "confirmations", "additional_blocks": 5},
    }
    deposit = recent("finalized")
    push(wsctl, "walletshield", deposit | policy | {"subscription_id": "early"})
    wsctl("forwards enable http://127.0.0.1:9/")
    Listener(wsctl).send("walletshield", deposit)
    assert queued(wsctl) == ["final+"]
