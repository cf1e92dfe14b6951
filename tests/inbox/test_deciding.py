"""Events that look like deposits and must not be paid, through the command line and on both engines."""

import hmac
import json

import pytest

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
    subscribed,
    verdicts,
)
from tests.support.wire import WALLET, activity, sample, transaction, waas_event
from wsctl.profile.home import Home
from wsctl.profile.lifecycle import open_profile
from wsctl.sandbox.walletshield.subscriptions import Subscription

SECOND, STRANGER = "0x" + "ab" * 20, "0x" + "cd" * 20
NO_IDS = {"activity_id": None, "reverts_activity_id": None}
ORDERS = pytest.mark.parametrize("order", [1, -1], ids=["in order", "reversed"])


def forwarding(wsctl, provider, store):
    receiving(wsctl, provider, *store)
    wsctl("forwards enable http://127.0.0.1:9/ --since 2020-01-01")


def one_by_one(wsctl, provider, events):
    for event in events:
        push(wsctl, provider, event)


def credits(wsctl):
    return sum(kind.endswith("+") for kind in queued(wsctl))


class TestWalletShield:
    @pytest.fixture(autouse=True)
    def profile(self, wsctl, store):
        forwarding(wsctl, "walletshield", store)

    def test_the_token_the_amount_and_the_parties_are_checked(self, wsctl):
        cases = [
            ({}, "creditable"),
            ({"token_contract": wire.ON_BSC["token_contract"].upper()}, "creditable"),
            ({"token_contract": STRANGER}, "held wrong_token"),
            ({"decimals": 6, "amount": "12500000000000"}, "held wrong_token"),
            ({"amount": "0", "amount_raw": "0"}, "dust"),
            ({"to": STRANGER}, "held inconsistent"),
            ({"from": WALLET}, "held inconsistent"),
            ({"from": None}, "held inconsistent"),
            ({"to": 7, "block_number": 2**70}, "held inconsistent"),
        ]
        push(wsctl, "walletshield", *(activity("finalized", n, **wire.ON_BSC | c) for n, (c, _) in enumerate(cases)))
        assert verdicts(wsctl) == {f"act_{n}": expected for n, (_, expected) in enumerate(cases)}
        assert (paid_in(wsctl), credits(wsctl)) == (25, 2)
        assert [*verdicts(wsctl, "--why-not", "dust")] == ["act_4"] and len(verdicts(wsctl, "--creditable")) == 2

    def test_the_record_says_where_it_is_and_why_it_is_held(self, wsctl):
        push(wsctl, "walletshield", activity("finalized", token_contract=STRANGER))
        detail = f"another token: its contract is {STRANGER}, but that of USDT is {wire.USDT}"
        expected = {
            "profile": "walletshield",
            "sender": "0x" + "33" * 20,
            "decimals": 6,
            "block_number": 12345678,
            "block_hash": "0x" + "bb" * 32,
            "event_index": 7,
            "chain": "ethereum-mainnet",
            "symbol": "USDT",
            "hold": detail,
            "holds": [{"code": "wrong_token", "detail": detail}],
            "why_not": "held",
            "chain_status": None,
            "chain_ref": None,
        }
        assert expected.items() <= wsctl.json("transfers list")[0].items()

    @pytest.mark.parametrize(("known_by", "order"), [("its deposit", 1), *(("its outgoing side", n) for n in (1, -1))])
    def test_a_sweep_is_not_paid_again(self, wsctl, order, known_by):
        sweep = {"from": WALLET, "to": SECOND}
        swept = activity("finalized", 2, address=SECOND, subscription_id="second", **sweep)
        other = (
            activity("finalized") if known_by == "its deposit" else activity("finalized", 2, direction="out", **sweep)
        )
        one_by_one(wsctl, "walletshield", [other, swept][::order])
        paid = 12.5 * (known_by == "its deposit")
        assert verdicts(wsctl, "--address", SECOND) == {"act_2": "held own_sender"}
        assert (paid_in(wsctl), credits(wsctl)) == (paid, bool(paid))
        assert (
            wsctl.json("addresses set", SECOND, "--chain=ethereum-mainnet", "--role=treasury")["transfers_changed"] == 1
        )
        assert verdicts(wsctl, "--address", SECOND) == {"act_2": "internal"}
        wsctl("transfers totals")

    def test_a_sweep_that_is_credited_before_its_sender_is_ours_stands_until_it_is_restated(self, wsctl):
        swept = activity("finalized", 2, address=SECOND, subscription_id="second", **{"from": WALLET})
        one_by_one(wsctl, "walletshield", [swept, activity("finalized")])
        assert verdicts(wsctl, "--address", SECOND) == {"act_2": "creditable"}
        wsctl("transfers restate act_2 --yes")
        assert verdicts(wsctl, "--address", SECOND) == {"act_2": "held own_sender"}
        assert (paid_in(wsctl), credits(wsctl)) == (12.5, 1)

    @pytest.mark.parametrize("change", [{"block_number": 9, "block_hash": "0x9", "event_index": 1}, {}])
    @pytest.mark.parametrize("ending", ["reverted", "rejected", "released"])
    def test_what_is_mined_twice_is_paid_once(self, wsctl, change, ending):
        one_by_one(
            wsctl, "walletshield", [activity("finalized"), activity("finalized", 2, tx_hash=f"0x{1:064x}", **change)]
        )
        assert verdicts(wsctl) == dict.fromkeys(("act_1", "act_2"), "held mined_twice")
        assert (paid_in(wsctl), credits(wsctl)) == (0, 0)
        if ending == "reverted":
            push(wsctl, "walletshield", activity("reverted"))
        elif ending == "rejected":
            wsctl("transfers reject act_1 --reason orphaned --yes")
        else:
            wsctl("transfers release act_2 --yes")
            wsctl("transfers hold act_2 --reason again")
            assert wsctl.error("transfers release act_1 --yes", status=2)["code"] == "cannot_release"
            wsctl("transfers release act_2 --yes")
        assert [*verdicts(wsctl, "--creditable")] == ["act_2"]
        assert (paid_in(wsctl), queued(wsctl).count("final+")) == (12.5, 1)

    @ORDERS
    @pytest.mark.parametrize("change", [{"address": SECOND.upper()}, NO_IDS, NO_IDS | {"event_id": "evt_own"}])
    def test_one_deposit_under_two_keys_is_paid_once(self, wsctl, order, change):
        deposit = activity("finalized", address=SECOND)
        one_by_one(wsctl, "walletshield", [deposit, deposit | {"subscription_id": "second"} | change][::order])
        keys = {t["credit_key"]: t["why_not"] or "" for t in wsctl.json("transfers list")}
        assert sorted(keys.values()) == ([""] if "address" in change else ["", "duplicate"])
        assert (paid_in(wsctl), queued(wsctl)) == (12.5, ["final+"])
        push(wsctl, "walletshield", activity("reverted", address=SECOND))
        assert (verdicts(wsctl, "--creditable"), credits(wsctl)) == ({}, 0)

    @ORDERS
    def test_a_reversal_without_an_activity_id_is_summed_once(self, wsctl, order):
        one_by_one(wsctl, "walletshield", [activity("finalized"), activity("reverted", **NO_IDS)][::order])
        [total] = wsctl.json("transfers totals")
        assert (total["count"], total["reverted_count"], total["reverted_amount"]) == (0, 1, "12.5")

    @ORDERS
    def test_a_reversal_holds_its_deposit_however_damaged_it_is(self, wsctl, order):
        damages = [
            lambda body: body[:-1] + b', "amount": "12.5"}',
            lambda body: body[:-1] + b', "x": NaN}',
            lambda body: body[:-1] + b', "x": "\\ud800"}',
            lambda body: body[:-1] + b', "x": "caf\xe9"}',
            lambda body: body[:-1] + b', "x": ' + b"[" * 5000 + b"]" * 5000 + b"}",
            lambda body: body[: body.index(b'"block_number"')],
            lambda body: body.decode().encode("utf-16"),
            lambda body: body.replace(b"revert", b"\\u0072evert")[:-1],
        ]
        listener = Listener(wsctl)
        for n, damage in enumerate(damages):
            deposit, reversal = activity("finalized", n), activity("reverted", n)
            for event, body in [
                (deposit, json.dumps(deposit).encode()),
                (reversal, damage(json.dumps(reversal).encode())),
            ][::order]:
                headers = wire.sign("walletshield", event)["headers"]
                signed = headers["X-WS-Timestamp"].encode() + b"." + body
                headers["X-WS-Signature"] = (
                    "v1=" + hmac.digest(wire.KEYS["walletshield"].encode(), signed, "sha256").hex()
                )
                assert listener.http.post("/", content=body, headers=headers).status_code == 200
        assert verdicts(wsctl) == {f"act_{n}": "held unreadable_reversal" for n in range(len(damages))}
        assert credits(wsctl) == 0

    def test_each_reason_to_hold_is_shown_and_a_later_one_holds_again(self, wsctl):
        push(wsctl, "walletshield", activity("finalized"), activity("detected", block_number=1))
        push(wsctl, "walletshield", activity("reverted", block_time=None))
        assert verdicts(wsctl) == {"act_1": "held conflict unreadable_reversal"}
        shown = wsctl("transfers release act_1 --yes").err
        assert "Held as conflict" in shown and "Held as unreadable_reversal" in shown
        assert verdicts(wsctl) == {"act_1": "creditable"}
        push(wsctl, "walletshield", activity("reverted", block_time=None, event_id="another"))
        assert verdicts(wsctl) == {"act_1": "held unreadable_reversal"}

    def test_a_thousand_subscriptions_see_one_deposit(self, wsctl):
        pull(wsctl, *(activity("finalized", subscription_id=f"sub_{n}") for n in range(1000)))
        assert (paid_in(wsctl), queued(wsctl)) == (12.5, ["final+"])


def test_the_manuals_sql_selects_exactly_the_creditable_deposits(wsctl, store):
    receiving(wsctl, "walletshield", *store)
    changes = [{}, {}, {}, {"token_contract": STRANGER}, {"amount": "0", "amount_raw": "0"}, {"event_kind": "mint"}]
    push(wsctl, "walletshield", *(activity("finalized", n, **change) for n, change in enumerate(changes)))
    push(wsctl, "walletshield", activity("finalized", 0, subscription_id="b", amount="12.50"), activity("reverted", 1))
    push(wsctl, "walletshield", activity("finalized", 0, subscription_id="c", **NO_IDS))
    wsctl("transfers reject act_2 --reason no --yes")
    db = open_profile(Home(), "walletshield").db
    found = db.query(manual.blocks("docs/receiving.md", "sql")[0])
    db.close()
    assert [key for key, _ in found] == [f"ethereum-mainnet:{WALLET}:act_0"]


class TestWaas:
    @pytest.fixture(autouse=True)
    def profile(self, wsctl, store):
        forwarding(wsctl, "waas", store)

    def test_its_own_sample_has_no_amount_and_waits_for_one(self, wsctl):
        event = sample("waas", "transaction-status-updated")
        push(wsctl, "waas", event)
        assert ([*verdicts(wsctl).values()], credits(wsctl)) == (["held unknown_amount not_our_address"], 0)
        assert wsctl.error("transfers release --yes", event["data"]["id"], status=2)["code"] == "cannot_release"
        pull(wsctl, event["data"] | wire.PAID, field="items")
        assert [*verdicts(wsctl).values()] == ["creditable"]

    def test_its_field_names_are_settings_that_apply_to_what_is_stored(self, wsctl):
        event = transaction("COMPLETED", value={"raw": "12500000"}, coin="USDT", address=WALLET)
        push(wsctl, "waas", event)
        wsctl("profile set transaction-fields=amount=value", status=2)
        wsctl("profile set transaction-fields=amount_raw=value.raw,asset=coin")
        wsctl("assets set * usdt --decimals 6")
        push(wsctl, "waas", event)
        assert (verdicts(wsctl), paid_in(wsctl)) == ({"tx-1": "creditable"}, 12.5)

    def test_a_withdrawal_that_is_then_called_a_deposit(self, wsctl):
        events = [transaction("COMPLETED", kind, kind=kind, **wire.PAID) for kind in ("WITHDRAWAL", "DEPOSIT")]
        one_by_one(wsctl, "waas", events)
        assert verdicts(wsctl) == {"tx-1": "held conflict"}
        other = wsctl.json("transfers release tx-1 --use 2 --dry-run")
        released = wsctl.json("transfers release tx-1 --yes")
        assert [(t["direction"], t["creditable"]) for t in (released, other)] == [("out", False), ("in", True)]
        assert credits(wsctl) == 0
        assert wsctl.json("transfers release tx-1 --use 2 --yes")["creditable"]

    def test_another_customer_is_a_conflict(self, wsctl):
        one_by_one(wsctl, "waas", [transaction("COMPLETED", name, customerRefId=name, **wire.PAID) for name in "ab"])
        assert verdicts(wsctl) == {"tx-1": "held conflict"}
        assert wsctl.json("transfers release tx-1 --yes")["reference"] == "a"

    @ORDERS
    @pytest.mark.parametrize(
        ("change", "expected"),
        [({"createdAt": 1791010995}, "not_final"), ({"data": [{"depositId": "tx-1"}]}, "held unreadable_reversal")],
    )
    def test_an_odd_reversal_still_stops_its_deposit(self, wsctl, order, change, expected):
        events = [transaction("COMPLETED", **wire.PAID), waas_event("DEPOSIT_REVERSED", depositId="tx-1") | change]
        one_by_one(wsctl, "waas", events[::order])
        assert (verdicts(wsctl), credits(wsctl)) == ({"tx-1": expected}, 0)


def test_pqpa(wsctl, store):
    forwarding(wsctl, "pqpa", store)
    push(
        wsctl,
        "pqpa",
        sample("pqpa", "recharge", id=1, txHash="0x1", amount="0.00"),
        sample("pqpa", "recharge", id=2, txHash="0x2"),
        sample("pqpa", "recharge", id=2, txHash="0x2", txStatus="ROLLED_BACK"),
        sample("pqpa", "recharge", id=3, txHash="0x3"),
        sample("pqpa", "withdraw", txHash="0x3", toAddress="0xab12..."),
        *(sample("pqpa", "recharge", id=n, txHash="0x4", blockHeight=n) for n in (4, 5)),
        *(sample("pqpa", "recharge", id=n, txHash="0x6") for n in (6, 7)),
    )
    expected = ["dust", "held unreadable_reversal", "held own_sender", *["held mined_twice"] * 2, *["creditable"] * 2]
    assert [verdicts(wsctl)[f"recharge:{n}"] for n in range(1, 8)] == expected
    assert credits(wsctl) == 2


@pytest.mark.parametrize("way", ["listen", "import", "provider down"])
def test_a_restore_forgets_no_stopped_subscription(wsctl, sandbox, app, store, way):
    endpoint, stopped = subscribed(wsctl, sandbox, app.url, "--wait", profile=store)
    watch = ["--endpoint", endpoint, "--network", "bsc-mainnet", "--address", SECOND, "--wait"]
    active = wsctl.json("walletshield subscriptions create", *watch)["id"]
    wsctl("keys set webhook-key --key-id", wire.KEY_IDS["walletshield"], stdin=wire.KEYS["walletshield"])
    wsctl("forwards enable http://127.0.0.1:9/ --since 2020-01-01")
    wsctl("profile export --out backup", env=BACKUP_PASSPHRASE)
    sandbox.emit("walletshield", "deposit", amount="12.5", address=WALLET, deliver=False)  # this one was in time
    wsctl("walletshield subscriptions stop --yes", stopped)
    restore(wsctl, "walletshield", "backup", *store)

    events = [
        activity("finalized", 1, subscription_id=stopped, **wire.SUBSCRIBED),
        activity("finalized", 2, subscription_id=active, address=SECOND, **wire.SUBSCRIBED),
    ]
    if way == "provider down":
        sandbox.fault("walletshield", "cdn-403")
    if way == "listen":
        listener = Listener(wsctl)
        key_id, key = next(item for item in wsctl("keys export").json.items() if item[1]["expires_at"] is None)
        assert {listener.send("walletshield", event, key_id=key_id, key=key["secret"]) for event in events} == {200}
        eventually(lambda: len(verdicts(wsctl, "--creditable")) == 2)
    else:
        push(wsctl, "walletshield", *events)
        assert (verdicts(wsctl)["act_2"] == "creditable") == (way == "import")
        sandbox.fault("walletshield", "clear")
        wsctl("events sync")
    assert verdicts(wsctl)["act_1"] == "held subscription_stopped"
    assert (paid_in(wsctl), queued(wsctl).count("final+")) == (25, 2)


@pytest.mark.parametrize("lists_the_time", [True, False])
def test_a_sync_learns_of_a_stop_made_elsewhere(wsctl, sandbox, app, monkeypatch, lists_the_time):
    if lists_the_time:  # which WalletShield does not promise
        view = Subscription.view
        monkeypatch.setattr(Subscription, "view", lambda self: view(self) | (self.stopped or {}))
    _, watch = subscribed(wsctl, sandbox, app.url, "--wait")
    wsctl("keys set webhook-key --key-id", wire.KEY_IDS["walletshield"], stdin=wire.KEYS["walletshield"])
    listener = Listener(wsctl)
    listener.send("walletshield", activity("finalized", 1, subscription_id=watch, **wire.SUBSCRIBED))
    wsctl(f"api DELETE /v1/subscriptions/{watch}")
    listener.send("walletshield", activity("finalized", 2, subscription_id=watch, **wire.SUBSCRIBED))
    wsctl("events sync")
    listener.send("walletshield", activity("finalized", 3, subscription_id=watch, **wire.SUBSCRIBED))
    late = "held subscription_stopped"
    assert verdicts(wsctl) == {"act_1": "creditable", "act_2": late if lists_the_time else "creditable", "act_3": late}
    assert [event["state"] for event in wsctl.json("events list")].count("audit_only") == 1 + lists_the_time


def test_a_subscribed_address_is_ours_before_it_is_paid(wsctl, sandbox, app):
    subscribed(wsctl, sandbox, app.url)
    pull(wsctl, activity("finalized", address=SECOND, **{"from": WALLET}))
    assert verdicts(wsctl) == {"act_1": "held own_sender"}


def test_sync_fetches_a_waas_deposit_that_came_without_its_amount(wsctl, sandbox):
    sandbox.add_profile(wsctl, "waas")
    wsctl("events sync")
    sandbox.emit("waas", "deposit", deliver=False)
    [row] = wsctl.json("waas transactions list")
    pull(wsctl, {"id": row["id"], "kind": "DEPOSIT", "status": "COMPLETED"}, field="items")
    wsctl("events sync")
    assert verdicts(wsctl) == {row["id"]: "creditable"}
