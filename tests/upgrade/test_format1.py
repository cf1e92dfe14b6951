"""Profiles and backups that release 0.1.0 wrote, opened by today's wsctl.

Each provider has one long history, and 0.1.0 restores it for every test.
"""

import json
import re
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
from standardwebhooks import Webhook

from tests.support import eventually, manual, released, wire
from tests.support.inbox import Listener, push, receiving, sql
from tests.support.released import PASSPHRASE, Released, forwards_as_released
from tests.support.sandbox import receiver_running
from tests.support.wire import MONEY, WALLET, activity, sample, transaction, waas_event
from tests.upgrade.common import assert_ledger_has_each_credit_once, database, deliver, final, layout, recharge
from wsctl.inbox.upgrade import from_format1
from wsctl.store import schema

MORE = {"amount": "99", "amount_raw": "99000000"}
FAKE = {"token_contract": "0x" + "66" * 20}
STOPPED, OTHER = {"subscription_id": "sub_stopped"}, {"subscription_id": "sub_other"}
LOWER, UPPER = "0x" + "ab" * 20, "0x" + "AB" * 20


def without_activity_id(event):
    return {name: value for name, value in event.items() if "activity_id" not in name}


def release(old, provider, transfer_id, *options, use=None):
    """`use` is an event's id. The last event with that id is taken for true."""
    if use:
        [(seq,)] = sql(old, provider, "SELECT max(seq) FROM events WHERE event_id = ?", use)
        options = (*options, "--use", seq)
    old("transfers release --yes", transfer_id, *options)


def walletshield_history(old, url):
    """Forwarding is enabled. The app has had all but the messages of the last few deposits."""
    old("forwards enable --since 2020-01-01", url)
    sql(old, "walletshield", "INSERT INTO stopped_subscriptions VALUES ('sub_stopped')")  # as a sync would
    repeated_key = json.dumps(activity("reverted", 17)).replace("{", '{"asset": "USDT", ', 1)
    confirmations = {"mode": "confirmations", "additional_blocks": 5}
    old.push(
        "walletshield",
        *(activity("detected", 1), final(1)),
        final(2, **FAKE),
        final(3, address="0x" + "44" * 20, **{"from": WALLET}),
        *(final(4, address=LOWER), final(4, address=UPPER, **OTHER)),
        *(final(5), final(5, **OTHER)),
        *(activity("detected", 6), final(6, **MORE)),
        *(activity("detected", 7), final(7, **MORE)),
        *(activity("detected", 8, block_number=1), final(8, block_number=2)),
        *(final(9), final(9, **MORE)),
        final(10, **STOPPED),
        final(11, **STOPPED),
        *(activity("detected", 12, **STOPPED), activity("detected", 12, **STOPPED, **MORE)),
        *(final(13), final(13, **OTHER, **MORE)),
        *(final(14), final(14, **STOPPED)),
        *(final(15), activity("reverted", 15, schema_version="2.0")),
        *(final(16), activity("reverted", 16, schema_version="2.0")),
        *(final(17), wire.sign("walletshield", activity("reverted", 17), body=repeated_key)),
        *(final(18), without_activity_id(activity("reverted", 18))),
        *(activity("detected", 19, block_hash="0x" + "BB" * 32), final(19)),
        *(final(20), final(20, **OTHER), activity("reverted", 20, **OTHER)),
        final(21, confirmation_policy=confirmations, confirmation_status="confirmed"),
        *(final(26, **STOPPED), final(26), final(26, **MORE)),
        *(final(27, address=LOWER), final(27, address=UPPER, **STOPPED, **MORE)),
        *(final(28), activity("detected", 28, **STOPPED)),
    )
    for number in (6, 11, 14, 16, 27, 28):
        release(old, "walletshield", f"act_{number}")
    for number, stage in {7: "finalized", 8: "finalized", 12: "detected"}.items():
        release(old, "walletshield", f"act_{number}", use=f"evt_{stage}_{number}")
    release(old, "walletshield", "act_13", "--subscription", "sub_example_001")
    deliver(old, "walletshield")
    queued = [final(12, **STOPPED, **MORE), final(22), final(23, **FAKE), final(24), activity("reverted", 24)]
    old.push("walletshield", *queued, final(25), activity("reverted", 25))
    tried = "UPDATE outbox SET state = 'dead', attempts = 36, error = 'HTTP 500', due_at = NULL"
    sql(old, "walletshield", f"{tried} WHERE stream LIKE '%:act_25' AND type = 'transfer.final'")
    old("profile set credit-confirmed=true")


def pqpa_history(old, url):
    """Forwarding was disabled, with one message still queued, and more happened afterwards."""
    old("forwards enable --since 2020-01-01", url)
    old.push(
        "pqpa",
        recharge(1),
        *(recharge(2), recharge(2, amount="7")),
        *(recharge(3, "FAILED"), recharge(3)),
        recharge(4, amount="0"),
        recharge(5),
    )
    release(old, "pqpa", "recharge:3", use="recharge:3:SETTLED")
    deliver(old, "pqpa")
    old.push("pqpa", recharge(6))
    old("forwards disable --yes")
    old.push("pqpa", recharge(5, "FAILED"), recharge(7))
    release(old, "pqpa", "recharge:2")


def waas_history(old, url):
    """Forwarding was never enabled."""

    def event(number, status="COMPLETED", **data):
        return transaction(status, f"evt-{number}-{status}", id=f"tx-{number}", **data)

    old.push(
        "waas",
        event(1, **MONEY),
        event(2),
        *(event(3, "CONFIRMING", kind="WITHDRAWAL", **MONEY), event(3, **MONEY)),
        *(event(4, **MONEY), waas_event("DEPOSIT_REVERSED", depositId="tx-4") | {"createdAt": 1700000000}),
        *(event(5, "SUBMITTED"), event(5, **MONEY), event(5, "CONFIRMING", **MONEY | {"amountRaw": "99000000"})),
        *(event(6, **MONEY), event(6, "REVERSED", **MONEY)),
    )
    for name in ("tx-3", "tx-5"):
        release(old, "waas", name)


HISTORIES = {"walletshield": walletshield_history, "pqpa": pqpa_history, "waas": waas_history}

# For each id, what becomes of its transfers, in the order of their subscriptions.
VERDICTS = {
    "walletshield": {
        "act_1": ["credit 12.5"],
        "act_2": ["wrong_token"],
        "act_3": ["own_sender"],  # a sweep
        "act_4": ["credit 12.5", "duplicate"],  # one address in two spellings
        "act_5": ["credit 12.5", "credit 12.5"],  # two subscriptions, one key
        "act_6": ["credit 12.5"],  # released on the first event's word
        "act_7": ["credit 99"],  # released on the second event's word
        "act_8": ["credit 12.5"],  # the same, where only the block differs
        "act_9": ["conflict"],
        "act_10": ["subscription_stopped"],
        "act_11": ["credit 12.5"],  # late, and released
        "act_12": ["subscription_stopped"],  # a conflict was released, and then a late event came
        "act_13": ["credit 12.5", "credit 12.5"],  # a conflict that was released for one of two subscriptions
        "act_14": ["credit 12.5", "credit 12.5"],  # late for one of two subscriptions, and released
        "act_15": ["unreadable_reversal"],
        "act_16": ["credit 12.5"],  # the same, and released
        "act_17": ["unreadable_reversal"],  # too damaged for 0.1.0 to see a reversal in it
        "act_18": ["reverted"],
        "evt_finalized_18": ["reverted"],  # its reversal, which has no activity id
        "act_19": ["manual"],  # 0.1.0 took the letter case of a hash for a conflict
        "act_20": ["reverted_elsewhere", "reverted"],
        "act_21": ["manual"],  # `credit-confirmed` came later, and 0.1.0 had not applied it
        "act_22": ["credit 12.5"],
        "act_23": ["wrong_token"],
        "act_24": ["reverted"],
        "act_25": ["reverted"],
        "act_26": ["conflict", "conflict subscription_stopped"],
        "act_27": ["conflict", "conflict"],  # released for being late, by someone who was shown no conflict
        "act_28": ["credit 12.5", "not_final"],  # a late detection at a second subscription, and released
    },
    "pqpa": {
        "recharge:1": ["credit 100.00"],
        "recharge:2": ["credit 100.00"],  # released while forwarding was disabled
        "recharge:3": ["credit 100.00"],  # both failed and final, and released as final
        "recharge:4": ["dust"],
        "recharge:5": ["conflict"],  # failed while forwarding was disabled
        "recharge:6": ["credit 100.00"],
        "recharge:7": ["credit 100.00"],
    },
    "waas": {
        "tx-1": ["credit 12500000"],
        "tx-2": ["unknown_amount"],
        "tx-3": ["not_a_deposit"],  # released as a withdrawal, which 0.1.0 called creditable
        "tx-4": ["unreadable_reversal"],
        "tx-5": ["credit 12500000"],  # a conflict whose first event has no amount, and released
        "tx-6": ["reverted"],
    },
}


@pytest.fixture(scope="session")
def earlier(tmp_path_factory):
    with released.running("0.1.0", tmp_path_factory.mktemp("release")) as running:
        yield running


@pytest.fixture(scope="module")
def shop():
    """The app that the histories forward to."""
    with receiver_running() as running:
        yield running


@pytest.fixture(scope="module")
def history(earlier, shop, tmp_path_factory):
    """Gives a provider's backup, and what 0.1.0 listed when it made that."""
    made = {}

    def of(provider):
        if provider not in made:
            folder = tmp_path_factory.mktemp(provider)
            old, backup = Released(earlier, folder / "home"), folder / "backup"
            receiving(old, provider, trusting=False)
            HISTORIES[provider](old, shop.url)
            old("profile export --out", backup)
            listed = {name: old.json(name, "list") for name in ("transfers", "events", "forwards")}
            made[provider] = SimpleNamespace(backup=backup, **listed)
        return made[provider]

    return of


@pytest.fixture
def old(earlier, wsctl):
    """Release 0.1.0, in the same home as `wsctl`."""
    cli = Released(earlier, wsctl.home)
    yield cli
    cli.kill_all()


@pytest.fixture
def profile_of(history, old, store, shop):
    """Leaves a provider's history as the only profile, in format 1."""

    def restore(provider):
        before = history(provider)
        old("profile import", provider, before.backup, *store)
        shop.requests.clear()
        return before

    return restore


def verdicts(wsctl):
    found = {}
    for transfer in sorted(wsctl.json("transfers list"), key=lambda transfer: transfer["subscription_id"] or ""):
        if transfer["creditable"]:
            verdict = f"credit {transfer['amount'] or transfer['amount_raw']}"
        elif transfer["state"] == "reverted":
            verdict = "reverted"
        else:
            verdict = " ".join(hold["code"] for hold in transfer["holds"]) or transfer["why_not"]
        found.setdefault(transfer["id"], []).append(verdict)
    return found


def credits(transfers):
    return {transfer["credit_key"]: transfer["amount"] for transfer in transfers if transfer["creditable"]}


def by_transfer(messages):
    """The types of the messages about each transfer."""
    found = {}
    for message in messages:
        found.setdefault(message["data"]["id"], []).append(message["type"].removeprefix("transfer."))
    return found


def unsent(wsctl):
    return by_transfer(message["raw"] for message in wsctl.json("forwards list --state pending"))


def send_all(wsctl, shop):
    """Returns what the app got."""
    listener = Listener(wsctl)
    eventually(lambda: not unsent(wsctl), seconds=10)
    listener.stop()
    return [json.loads(request.body) for request in shop.requests]


def credits_in_the_app(before, received):
    """An app follows the latest message about each key."""
    had = [message["raw"] for message in before.forwards if message["state"] == "delivered"]
    return credits({message["data"]["credit_key"]: message["data"] for message in (*had, *received)}.values())


def assert_whole(wsctl, provider, before):
    assert verdicts(wsctl) == VERDICTS[provider]
    transfers = wsctl.json("transfers list")
    kept = ("id", "subscription_id", "credit_key", "state", "first_received_at")
    assert sorted([t[name] for name in kept] for t in transfers) == sorted(
        [t[name] for name in kept] for t in before.transfers
    )
    assert credits(transfers).items() <= credits(before.transfers).items()
    assert_ledger_has_each_credit_once(wsctl)
    assert wsctl.json("events list") == before.events
    delivered = [message for message in before.forwards if message["state"] == "delivered"]
    assert forwards_as_released(wsctl, "--state", "delivered") == delivered


@pytest.mark.parametrize("provider", HISTORIES)
def test_a_profile_opens_whole_and_the_manuals_sql_selects_its_credits(wsctl, store, profile_of, provider):
    assert_whole(wsctl, provider, profile_of(provider))
    with database(wsctl, provider, store) as db:
        selected = db.query(manual.blocks("docs/receiving.md", "sql")[0])
    assert sorted(selected) == sorted(credits(wsctl.json("transfers list")).items())
    assert [entry["action"] for entry in wsctl.json("audit list")] == ["profile.upgrade", "assets.set"]
    assert [(asset["network"], asset["asset"]) for asset in wsctl.json("assets list") if asset["trust_provider"]] == [
        {"walletshield": ("ethereum-mainnet", "USDT"), "pqpa": ("chain:11", "token:50"), "waas": ("*", "USDT")}[
            provider
        ]
    ]


@pytest.mark.parametrize("provider", HISTORIES)
def test_a_backup_opens_whole_and_is_not_changed(wsctl, store, history, provider):
    before = history(provider)
    content, neighbours = before.backup.read_bytes(), sorted(before.backup.parent.iterdir())
    wsctl("profile import", provider, before.backup, *store, env=PASSPHRASE)
    assert (before.backup.read_bytes(), sorted(before.backup.parent.iterdir())) == (content, neighbours)
    assert_whole(wsctl, provider, before)

    known, new = {
        "walletshield": (final(1), final(100)),
        "pqpa": (recharge(1), recharge(100)),
        "waas": (transaction("COMPLETED", "evt-1-COMPLETED", **MONEY), transaction("COMPLETED", id="new", **MONEY)),
    }[provider]
    assert push(wsctl, provider, known, new)["duplicates"] == 1
    assert len(wsctl.json("transfers list")) == len(before.transfers) + 1


@pytest.fixture
def restored(wsctl, history):
    """Upgrades a provider's backup into SQLite."""
    return lambda provider: wsctl("profile import", provider, history(provider).backup, env=PASSPHRASE)


QUEUED = {
    "act_2": ["held"],
    "act_3": ["held"],
    "act_4": ["final"],  # under the second spelling, and not creditable
    "act_12": ["held"],
    "act_17": ["held"],
    "act_21": ["held"],
    "act_22": ["final"],
    "act_23": ["held"],  # its credit has left the queue
    "act_24": ["reverted"],  # this waited behind a credit that is out of date
    "act_25": ["reverted"],  # and this behind one that is dead
    "act_26": ["updated"],  # held, credited and held again, which 0.1.0 took for a repeat and never sent
    "act_27": ["held", "held"],
    "act_28": ["updated"],  # the app's last message was the release of the detection, which is not creditable
}


def test_queued_messages_go_out_and_the_app_ends_with_the_inboxs_credits(wsctl, old, profile_of, shop):
    before = profile_of("walletshield")
    webhook = Webhook(old("keys export forward-secret").out.strip())
    received = send_all(wsctl, shop)
    assert by_transfer(received) == QUEUED
    assert {message["data"]["id"] for message in received if message["data"]["creditable"]} == {"act_22", "act_28"}
    assert credits_in_the_app(before, received) == credits(wsctl.json("transfers list"))

    sent = {request.headers["webhook-id"]: webhook.verify(request.body, request.headers) for request in shop.requests}
    waiting = {message["id"]: message["raw"] for message in before.forwards if message["state"] == "pending"}
    same = by_transfer(message for name, message in waiting.items() if sent.get(name) == message)
    assert same == {name: QUEUED[name] for name in ("act_12", "act_22", "act_24", "act_25")}


def test_disabled_forwarding_stays_paused_and_then_tells_what_the_app_missed(wsctl, profile_of, shop):
    before = profile_of("pqpa")
    missed = {"recharge:2": ["released"], "recharge:4": ["final"], "recharge:5": ["held"], "recharge:6": ["final"]}
    listener = Listener(wsctl)
    assert listener.send("pqpa", recharge(1)) == 200
    listener.stop()
    assert (shop.requests, unsent(wsctl)) == ([], missed)

    wsctl("forwards enable", shop.url)
    told = credits_in_the_app(before, send_all(wsctl, shop))
    assert sorted(told) == [f"pqpa:recharge:{number}" for number in (1, 2, 3, 6)]
    assert [transfer["id"] for transfer in wsctl.json("transfers list --not-forwarded")] == ["recharge:7"]


def test_a_release_keeps_the_version_that_was_chosen(wsctl, restored):
    restored("walletshield")
    assert wsctl.json("transfers show act_8")["block_number"] == 2
    assert wsctl.json("transfers release act_12 --yes")["amount"] == "99"


def test_new_evidence_holds_a_released_deposit_again(wsctl, restored):
    restored("walletshield")
    push(wsctl, "walletshield", activity("detected", 11, **STOPPED), final(6, amount="1", amount_raw="1000000"))
    assert [verdicts(wsctl)[name] for name in ("act_6", "act_11")] == [["conflict"], ["subscription_stopped"]]


@pytest.mark.parametrize("name", ["act_1", "act_7", "act_14"])
def test_later_rulings_do_not_reuse_the_ids_of_earlier_ones(wsctl, restored, name):
    restored("walletshield")
    wsctl("transfers hold --reason Review", name)
    wsctl("transfers release --yes", name)
    assert unsent(wsctl)[name] == ["held", "updated", "released", "updated"]  # the updates follow any restore


def test_a_resend_uses_the_id_that_the_app_already_has(wsctl, history, restored):
    restored("walletshield")
    wsctl("forwards resend act_1 --yes")
    [had] = [m["id"] for m in history("walletshield").forwards if m["raw"]["data"]["id"] == "act_1"][-1:]
    assert [m["id"] for m in wsctl.json("forwards list --state pending") if m["raw"]["data"]["id"] == "act_1"] == [had]


def test_deciding_everything_again_changes_nothing(wsctl, restored):
    restored("walletshield")
    transfers = wsctl.json("transfers list")
    wsctl("assets set ethereum-mainnet USDT --min-amount 1")
    wsctl("events reprocess")
    assert wsctl.json("transfers list") == transfers
    assert unsent(wsctl) == QUEUED
    assert_ledger_has_each_credit_once(wsctl)


@pytest.mark.parametrize("size", [1, 3])
def test_related_transfers_may_fall_into_different_chunks(wsctl, history, restored, monkeypatch, size):
    monkeypatch.setattr(from_format1, "_CHUNK", size)
    restored("walletshield")
    assert_whole(wsctl, "walletshield", history("walletshield"))
    assert unsent(wsctl) == QUEUED


KILLED_BEFORE_THE_LAST_STEP = """
import os, signal
from wsctl.cli.main import main
from wsctl.inbox.repository import format1

format1.drop = lambda db: os.kill(os.getpid(), signal.SIGKILL)
main()
"""


def test_a_migration_that_is_killed_loses_nothing(wsctl, old, profile_of):
    before = profile_of("walletshield")
    killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_LAST_STEP, "transfers", "list"], timeout=60)
    assert killed.returncode == -signal.SIGKILL
    assert old.json("transfers list") == before.transfers
    assert_whole(wsctl, "walletshield", before)
    assert unsent(wsctl) == QUEUED


def test_a_listen_of_the_old_release_acknowledges_nothing_after_the_upgrade(wsctl, store, old):
    pytest.importorskip("granian", reason="the `listen` of release 0.1.0 needs granian")
    receiving(old, "walletshield", *store, trusting=False)
    listener = Listener(old)
    try:
        assert listener.send("walletshield", final(1)) == 200
        assert verdicts(wsctl) == {"act_1": ["credit 12.5"]}
        unreadable, test = activity("reverted", 1, schema_version="2.0"), sample("walletshield", "webhook-test")
        for event in (final(2), activity("reverted", 1), unreadable, test):
            assert listener.send("walletshield", event) == 503
    finally:
        listener.kill()
    assert [event["event_id"] for event in wsctl.json("events list")] == ["evt_finalized_1"]
    assert old.error("transfers list", status=None)["code"] == "format_too_new"


@pytest.mark.parametrize("name", ["my_credits", '"my credits"'])
def test_a_view_of_a_removed_column_is_named_with_the_cure(wsctl, store, old, profile_of, name):
    before = profile_of("pqpa")
    with database(wsctl, "pqpa", store) as db:
        db.query("CREATE VIEW harmless AS SELECT credit_key, amount FROM transfers")
        db.query(f"CREATE VIEW {name} AS SELECT credit_key, forwarded FROM transfers")
        error = wsctl.error("transfers list", status=2)
        assert (error["code"], schema.format_version(db)) == ("view_in_the_way", 1)
        assert name in error["message"] and "harmless" not in error["message"]
        assert f"`DROP VIEW {name}`" in error["hint"]
        db.query(f"DROP VIEW {name}")
    assert_whole(wsctl, "pqpa", before)


def test_views_that_are_built_on_a_view_are_named_too(wsctl, postgres, old, history):
    store = ["--store", postgres]
    old("profile import pqpa", history("pqpa").backup, *store)
    with database(wsctl, "pqpa", store) as db:
        db.query("CREATE VIEW public.steps AS SELECT step FROM transfers")
        db.query("CREATE MATERIALIZED VIEW kept AS SELECT * FROM public.steps")
        db.query("CREATE VIEW everything AS SELECT * FROM transfers")
        for statement in re.findall("`(DROP .+?)`", wsctl.error("transfers list", status=2)["hint"]):
            db.query(statement)
    assert verdicts(wsctl) == VERDICTS["pqpa"]


def test_the_migrations_give_the_released_schema_and_then_a_fresh_one(wsctl, store, profile_of):
    profile_of("waas")
    (wsctl.home / "first.db").touch()
    with database(wsctl, "waas", store) as db, database(wsctl, "first", store) as first:
        if store:
            first.create_schema()
        schema.migrate(first, 1)
        assert layout(first) == layout(db)
        assert "event_ids" in str(layout(db))

    wsctl("transfers list -p waas")
    receiving(wsctl, "waas", *store, name="fresh")
    with database(wsctl, "waas", store) as db, database(wsctl, "fresh", store) as fresh:
        assert layout(db) == layout(fresh)
        assert "why_not" in str(layout(db))
