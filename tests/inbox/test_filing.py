"""Each way to lose, double or misread money that the providers' rules allow."""

import json
from pathlib import Path

import pytest

from tests.support import DATA, wire
from tests.support.inbox import pull, push, receiving, sql, verdicts
from tests.support.wire import activity, sample, transaction, waas_event


def outcome(wsctl):
    [transfer] = wsctl.json("transfers list")
    return transfer["state"], transfer["creditable"], transfer["hold"] is not None


def event_states(wsctl):
    return [event["state"] for event in reversed(wsctl.json("events list"))]


class TestWalletShield:
    @pytest.fixture(autouse=True)
    def profile(self, wsctl, store):
        receiving(wsctl, "walletshield", *store)

    def test_a_deposit_is_one_record(self, wsctl):
        push(wsctl, "walletshield", activity("detected"), activity("finalized"))
        [transfer] = wsctl.json("transfers list")
        expected = {
            "provider": "walletshield",
            "id": "act_1",
            "subscription_id": "sub_example_001",
            "credit_key": f"ethereum-mainnet:{wire.WALLET}:act_1",
            "direction": "in",
            "amount": "12.5",
            "amount_raw": "12500000",
            "asset": "USDT",
            "network": "ethereum-mainnet",
            "testnet": False,
            "address": wire.WALLET,
            "tx_hash": f"0x{1:064x}",
            "reference": "client-test-wallet-001",
            "state": "final",
            "provider_status": "finalized",
            "hold": None,
            "creditable": True,
            "occurred_at": "2026-10-17T10:00:00Z",
        }
        assert {name: transfer[name] for name in expected} == expected
        timeline = wsctl.json("transfers show act_1")["timeline"]
        assert [(step["stage"], step["occurred_at"][11:]) for step in timeline] == [
            ("detected", "10:00:03Z"),
            ("finalized", "10:16:00Z"),
        ]

    def test_push_and_pull_are_one_event_and_a_transaction_may_hold_two_deposits(self, wsctl):
        push(wsctl, "walletshield", activity("finalized"))
        second = activity("finalized", 2, tx_hash=f"0x{1:064x}", event_index=8)
        assert pull(wsctl, activity("finalized", balance_snapshot={"new": "field"}), second)["duplicates"] == 1
        assert len(wsctl.json("transfers list --tx-hash", f"{1:064X}")) == 2

    def test_what_is_no_mainnet_deposit_is_never_creditable(self, wsctl):
        policy = {"mode": "confirmations", "additional_blocks": 5}
        changes = [
            {"direction": "out"},
            {"direction": "self", "event_kind": "self_transfer"},
            {"event_kind": "mint"},
            {"network": "ethereum-sepolia", "is_testnet": True},
            {"confirmation_policy": policy, "confirmation_status": "confirmed"},
        ]
        push(wsctl, "walletshield", *(activity("finalized", n, **change) for n, change in enumerate(changes)))
        assert [(t["state"], t["creditable"]) for t in wsctl.json("transfers list")] == [("final", False)] * 5
        wsctl("profile set credit-confirmed=true")
        assert [t["id"] for t in wsctl.json("transfers list --creditable")] == ["act_4"]
        assert wsctl.json("events reprocess")["transfers_changed"] == 0

    @pytest.mark.parametrize("order", [1, -1])
    def test_a_reversal_finds_its_event_with_or_without_activity_ids(self, wsctl, order):
        def old(event):
            return {name: value for name, value in event.items() if "activity_id" not in name}

        pairs = [(old, old), (old, dict), (dict, old)]
        for n, (confirmed, reverted) in enumerate(pairs):
            for event in [confirmed(activity("finalized", n)), reverted(activity("reverted", n))][::order]:
                push(wsctl, "walletshield", event)
        assert {(t["state"], t["direction"]) for t in wsctl.json("transfers list")} == {("reverted", "in")}
        assert wsctl.json("transfers show evt_finalized_0")["state"] == "reverted"

    @pytest.mark.parametrize("change", [{"amount": "99", "amount_raw": "99000000"}, {"block_number": 1}])
    @pytest.mark.parametrize("stage", ["detected", "finalized"])
    def test_a_contradiction_is_kept_and_holds_until_released(self, wsctl, stage, change):
        push(wsctl, "walletshield", activity("finalized"), activity(stage, **change))
        assert push(wsctl, "walletshield", activity(stage, **change))["duplicates"] == 1
        assert (event_states(wsctl), outcome(wsctl)) == (["accepted", "conflict"], ("final", False, True))
        assert wsctl("transfers totals -o json", status=1).json[0]["amount"] is None
        wsctl("transfers release act_1", status=2)
        assert wsctl.json("transfers release act_1 --yes")["amount"] == "12.5"
        assert outcome(wsctl) == ("final", True, False)

    def test_release_can_take_the_later_events_word(self, wsctl):
        push(wsctl, "walletshield", activity("detected"), activity("finalized", amount="99", amount_raw="99000000"))
        wsctl("transfers release act_1 --use 2 --dry-run")
        assert outcome(wsctl) == ("final", False, True)
        wsctl("transfers release act_1 --use 2 --yes")
        assert wsctl.json("transfers totals")[0]["amount"] == "99"

    def test_one_event_id_for_two_activities_holds_both(self, wsctl):
        push(wsctl, "walletshield", activity("finalized"))
        push(wsctl, "walletshield", activity("finalized", activity_id="act_other"))
        assert len(wsctl.json("transfers list --held")) == 2

    def test_a_conflicting_reversal_still_reverts(self, wsctl):
        push(wsctl, "walletshield", activity("finalized"), activity("reverted", block_number=1))
        assert outcome(wsctl)[:2] == ("reverted", False)

    def test_two_subscriptions_see_one_deposit(self, wsctl):
        push(wsctl, "walletshield", activity("finalized"), activity("finalized", subscription_id="sub_2"))
        transfers = wsctl.json("transfers list")
        assert len(transfers) == 2 and len({transfer["credit_key"] for transfer in transfers}) == 1
        assert [(total["count"], total["amount"]) for total in wsctl.json("transfers totals")] == [(1, "12.5")]
        push(wsctl, "walletshield", activity("reverted"))
        assert not any(transfer["creditable"] for transfer in wsctl.json("transfers list"))
        assert [(total["count"], total["reverted_amount"]) for total in wsctl.json("transfers totals")] == [(0, "12.5")]

    def test_reverted_money_cannot_be_released_through_another_subscription(self, wsctl):
        push(wsctl, "walletshield", activity("finalized"), activity("finalized", block_number=1))
        push(wsctl, "walletshield", activity("reverted", subscription_id="sub_2"))
        wsctl("transfers release act_1 --subscription sub_example_001 --yes", status=2)

    @pytest.mark.parametrize("order", [1, -1])
    @pytest.mark.parametrize("links", [{}, {"activity_id": None, "reverts_activity_id": None}])
    def test_a_reversal_that_cannot_be_read_holds_its_deposit(self, wsctl, order, links):
        for event in [activity("finalized"), activity("reverted", block_time=None, **links)][::order]:
            push(wsctl, "walletshield", event)
        assert outcome(wsctl) == ("final", False, True)

    def test_totals_are_exact_past_every_machine_number_and_never_mix(self, wsctl):
        most = 2**256 - 1
        huge = {"amount_raw": str(most), "amount": f"{most // 10**6}.{most % 10**6}"}
        others = [
            wire.ON_BSC,
            {"direction": "out"},
            {"network": "ethereum-sepolia", "is_testnet": True},
        ]
        push(
            wsctl,
            "walletshield",
            *(activity("finalized", n, **change) for n, change in enumerate([huge, huge, *others])),
        )
        totals = {
            (t["network"], t["direction"]): (t["amount_raw"], t["amount"]) for t in wsctl.json("transfers totals")
        }
        assert totals == {
            ("ethereum-mainnet", "in"): (str(2 * most), f"{2 * most // 10**6}.27987"),
            ("ethereum-mainnet", "out"): ("12500000", "12.5"),
            ("bsc-mainnet", "in"): ("12500000000000000000", "12.5"),
        }
        assert wsctl.json("transfers totals --until 2026-10-17T10:00:00Z") == []
        assert len(wsctl.json("transfers totals --since 2026-10-17T10:00:00Z")) == 3

    def test_transfers_are_found_in_any_generation_of_the_indexes(self, wsctl):
        tron = sample("walletshield", "tron-transfer-confirmed", client_reference="订单 7")
        pull(wsctl, tron, *(activity("finalized", n, address=f"0x{n:040x}") for n in range(2500)))
        for n in (0, 1023, 2499):
            assert [t["id"] for t in wsctl.json("transfers list --tx-hash", f"0X{n:064X}")] == [f"act_{n}"]
            assert [t["id"] for t in wsctl.json("transfers list --state final --address", f"0x{n:040X}")] == [
                f"act_{n}"
            ]
        for option, value in (
            ("--address", tron["address"]),
            ("--tx-hash", "0x" + tron["tx_hash"]),
            ("--reference", "订单 7"),
        ):
            assert [t["id"] for t in wsctl.json("transfers list", option, value)] == ["evt_example_tron"]
        miss = wsctl("transfers list -o json --address", tron["address"].lower())
        assert miss.json == [] and "never been synced" in miss.err and "unpaid" not in miss.err

    def test_the_inconsistent_is_quarantined_whole(self, wsctl):
        event = activity("finalized")
        bodies = [
            json.dumps(event)[:-1] + ', "amount": "12.5"}',
            json.dumps(event)[:-1] + ', "\\u0061mount": "12.5"}',
            json.dumps(event | {"amount": "125"}),
            json.dumps(event | {"chain": "BSC"}),
            json.dumps(event | {"event_type": "wallet.activity.later"}),
            json.dumps(event | {"address": "nul \0"}),
            json.dumps(event)[:-1] + ', "deep": ' + "[" * 500 + "]" * 500 + "}",
            "not JSON",
        ]
        captures = "".join(json.dumps(wire.sign("walletshield", event, body=body)) + "\n" for body in bodies)
        assert wsctl.json("events import -", stdin=captures)["quarantined"] == len(bodies)
        assert [capture["body"] for capture in wsctl("events export --state quarantined").lines] == bodies
        assert wsctl.json("transfers list") == []
        assert pull(wsctl, json.loads(bodies[4]))["duplicates"] == 1
        assert (
            push(wsctl, "walletshield", event | {"unknown": "field", "client_reference": "nul \0"})["quarantined"] == 0
        )


class TestWaas:
    @pytest.fixture(autouse=True)
    def profile(self, wsctl):
        receiving(wsctl, "waas")

    def test_the_same_event_with_a_newer_status_is_news(self, wsctl):
        created = [
            transaction(status, "one-event", **wire.PAID) | {"type": "TRANSACTION_CREATED"}
            for status in ("CONFIRMING", "COMPLETED")
        ]
        assert push(wsctl, "waas", *created, *created)["duplicates"] == 2
        assert (event_states(wsctl), outcome(wsctl)) == (["accepted"] * 2, ("final", True, False))

    def test_a_reversal_may_come_first(self, wsctl):
        push(wsctl, "waas", waas_event("DEPOSIT_REVERSED", depositId="tx-1"), transaction("COMPLETED", amountRaw="5"))
        assert outcome(wsctl) == ("reverted", False, False)
        assert wsctl.json("transfers totals")[0]["reverted_amount_raw"] == "5"
        assert pull(wsctl, transaction("REVERSED", amountRaw="5")["data"], field="items")["new"] == 0

    def test_a_manual_credit_is_money_once_its_decimals_are_known(self, wsctl):
        push(
            wsctl,
            "waas",
            waas_event("MANUAL_DEPOSIT_CREDITED", caseId="case-1", walletId="w", assetId="a", amountRaw="70"),
        )
        [transfer] = wsctl.json("transfers list")
        assert [transfer[name] for name in ("id", "amount", "amount_raw", "creditable")] == [
            "case-1",
            None,
            "70",
            False,
        ]
        wsctl("assets set * a --decimals 1 --trust-provider")
        [transfer] = wsctl.json("transfers list")
        assert [transfer[name] for name in ("amount", "reference", "creditable")] == ["7", "w", True]

    @pytest.mark.parametrize("kind", ["WITHDRAWAL", "INTERNAL"])
    def test_only_deposits_are_creditable(self, wsctl, kind):
        push(wsctl, "waas", transaction("COMPLETED", kind=kind))
        assert outcome(wsctl) == ("final", False, False)

    def test_an_unknown_amount_makes_the_total_incomplete(self, wsctl):
        push(wsctl, "waas", transaction("COMPLETED"))
        assert wsctl.error("transfers totals", status=1)["code"] == "incomplete"

    def test_an_undocumented_status_is_pending_until_it_is_mapped(self, wsctl):
        push(wsctl, "waas", transaction("REJECTED"), transaction("CONFIRMING"))
        assert [(t["state"], t["provider_status"]) for t in wsctl.json("transfers list")] == [("pending", "REJECTED")]
        wsctl("profile set status-map=REJECTED=failed")
        wsctl("events reprocess")
        assert outcome(wsctl) == ("failed", False, False)

    def test_a_pulled_row_is_kept_only_if_it_is_news(self, wsctl):
        push(wsctl, "waas", transaction("CONFIRMING"))
        rows = [transaction(status)["data"] for status in ("CONFIRMING", "COMPLETED", "COMPLETED")]
        assert pull(wsctl, *rows, field="items")["new"] == 1
        assert wsctl.json("events show tx-1:COMPLETED")["source"] == "import"

    def test_another_tenants_event_is_refused(self, wsctl):
        capture = wire.sign("waas", transaction("COMPLETED") | {"tenantId": "someone-else"})
        assert "wrong_tenant" in wsctl("events import -", stdin=json.dumps(capture), status=1).err
        assert wsctl.json("events list") == []


class TestPqpa:
    @pytest.fixture(autouse=True)
    def profile(self, wsctl):
        receiving(wsctl, "pqpa")

    def test_only_settled_is_creditable_and_a_confirmation_count_is_no_conflict(self, wsctl):
        push(wsctl, "pqpa", *(sample("pqpa", "recharge", txStatus="CONFIRMED", confirmations=n) for n in (12, 20)))
        assert (event_states(wsctl), outcome(wsctl)) == (["accepted"], ("pending", False, False))
        push(wsctl, "pqpa", sample("pqpa", "recharge", amount="100"))
        assert outcome(wsctl) == ("final", True, False)

    @pytest.mark.parametrize("change", [{"amount": "1000.00"}, {"address": "0xother"}, {"txStatus": "FAILED"}])
    def test_a_contradiction_holds(self, wsctl, change):
        push(wsctl, "pqpa", sample("pqpa", "recharge"), sample("pqpa", "recharge", **change))
        assert (event_states(wsctl), outcome(wsctl)[1:]) == (["accepted", "conflict"], (False, True))

    def test_imported_history_is_neither_forwarded_nor_counted_as_today(self, wsctl):
        wsctl("forwards enable http://127.0.0.1:9/")
        wsctl("events import -", stdin=json.dumps(wire.sign("pqpa", sample("pqpa", "recharge"), age=90 * 86400)))
        assert wsctl.json("forwards list") == wsctl.json("transfers totals --since 1d") == []
        assert wsctl.json("transfers totals --since 91d")[0]["amount"] == "100"

    def test_ids_are_per_kind_and_only_two_kinds_are_transfers(self, wsctl):
        push(
            wsctl, "pqpa", *(sample("pqpa", name, id=7) for name in ("recharge", "withdraw", "collect", "chain-event"))
        )
        assert event_states(wsctl) == ["accepted"] * 4
        transfers = {t["id"]: (t["creditable"], t["network"], t["occurred_at"]) for t in wsctl.json("transfers list")}
        assert transfers == {"recharge:7": (True, "chain:11", None), "withdraw:7": (False, "chain:11", None)}
        assert wsctl.json("events show collect:7:SUCCESS")["occurred_at"] is None


def test_saved_pages_need_trust_and_an_export_comes_back_whole(wsctl):
    receiving(wsctl, "walletshield", name="first")
    pages = sorted((DATA / "samples" / "walletshield").glob("events-*.json"))
    wsctl("events import", *pages, status=2)
    taken = wsctl.json("events import --trust", *pages)
    assert (taken["new"], taken["quarantined"]) == (6, 0)
    wsctl("events import", DATA / "captures" / "valid" / "walletshield.webhook-site.json")
    push(wsctl, "walletshield", activity("finalized"))
    wsctl("events export --out all.jsonl")
    receiving(wsctl, "walletshield", name="second")
    assert wsctl("events import all.jsonl -o json", status=1).json["refused"] == 6
    wsctl("events import all.jsonl --trust")
    # The capture has the id of an event in the pages, with another reference, so both are kept.
    assert len(wsctl.json("events list")) == len(Path("all.jsonl").read_text().splitlines()) == 8


@pytest.mark.parametrize("order", [1, -1])
def test_saved_pages_are_taken_oldest_first_so_that_a_deposit_comes_before_its_sweep(wsctl, order):
    receiving(wsctl, "walletshield")
    deposit = activity("finalized", block_time="2026-01-01T00:00:00Z")
    sweep = activity("finalized", 2, block_time="2026-01-02T00:00:00Z", address=f"0x{'77' * 20}")
    unreadable = activity("finalized", 3, event_type="unknown")
    pages = {"page10.json": [unreadable, sweep | {"from": wire.WALLET}], "page11.json": [], "page9.json": [deposit]}
    for name, rows in pages.items():
        Path(name).write_text(json.dumps({"data": [*map(wire.pulled, rows)], "has_more": False}))
    wsctl("events import --trust", *[*pages][::order])
    assert verdicts(wsctl) == {"act_1": "creditable", "act_2": "held own_sender"}


def test_a_large_import_files_every_batch_and_its_writer_ends_quietly(wsctl):
    receiving(wsctl, "walletshield")
    rows = [wire.pulled(activity("finalized", n)) for n in range(5500)]
    Path("page.json").write_text(json.dumps({"data": rows, "has_more": False}))
    for new in (5500, 0, 0):
        process = wsctl.start("events import page.json --trust -o json")
        out, err = process.communicate()
        assert (process.returncode, json.loads(out)["new"], err) == (0, new, "")


def test_reprocess_recovers_what_an_older_wsctl_quarantined(wsctl):
    receiving(wsctl, "walletshield")
    push(wsctl, "walletshield", *(activity("finalized", n, event_type="wallet.activity.later") for n in (1, 2)))
    sql(wsctl, "walletshield", "UPDATE events SET body = ? WHERE seq = 1", json.dumps(activity("finalized")).encode())
    assert wsctl.json("events reprocess") == {"recovered": 1, "quarantined": 1, "transfers_changed": 0}
    assert outcome(wsctl) == ("final", True, False)
    assert sorted(event_states(wsctl)) == ["accepted", "quarantined"]


def test_an_id_takes_more_rows_after_reprocess_has_replaced_its_first(wsctl):
    receiving(wsctl, "walletshield")
    unknown = activity("finalized", event_type="wallet.activity.later")
    push(wsctl, "walletshield", unknown, activity("finalized", subscription_id="b"))
    sql(wsctl, "walletshield", "UPDATE events SET body = ? WHERE seq = 1", json.dumps(activity("finalized")).encode())
    assert wsctl.json("events reprocess")["recovered"] == 1
    assert pull(wsctl, activity("finalized", subscription_id="c"), activity("finalized"))["duplicates"] == 1
    assert event_states(wsctl) == ["accepted"] * 3
