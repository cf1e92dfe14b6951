from pathlib import Path

import pytest

from tests.support import eventually, free_port, wire
from tests.support.inbox import Listener, pull, subscribed
from tests.support.sandbox import sandbox_running
from tests.support.terminal import on_terminal
from tests.support.wire import activity


def report(wsctl, line, status, **settings):
    return {row["check"]: row for row in wsctl.json(line, status=status, **settings)}


def troubles(rows):
    return {name: row["status"] for name, row in rows.items() if row["status"] in ("warn", "fail")}


@pytest.mark.parametrize("provider", ["walletshield", "waas"])
def test_an_outage_shows_and_recovery_restores_the_totals_to_the_last_unit(wsctl, sandbox, provider):
    port = free_port()
    if provider == "walletshield":
        subscribed(wsctl, sandbox, f"http://127.0.0.1:{port}/", "--notify-detected")
    else:
        sandbox.add_profile(wsctl, provider)
        wsctl(f"webhooks register --url http://127.0.0.1:{port}/")
    sandbox.emit(provider, "deposit", count=270)
    sandbox.emit(provider, "reorg", count=30)

    def all_dead():
        sandbox.advance(13 * 3600)
        return wsctl.json("deliveries list --status pending --limit 1") == []

    eventually(all_dead, 60)
    damage = report(wsctl, "status", 1)
    assert troubles(damage) == {"dead deliveries": "fail"} and damage["dead deliveries"]["items"]
    found = report(wsctl, "reconcile", None)
    assert found["missed webhooks"]["status"] == "warn" and len(found["missed webhooks"]["items"]) >= 300

    Listener(wsctl, port=port)
    wsctl(damage["dead deliveries"]["fix"].removeprefix("wsctl "), "--yes", "--rate", "1e6")
    [total], [truth] = wsctl.json("transfers totals"), sandbox.totals(provider)
    assert (total["count"], total["reverted_count"], total["amount_raw"]) == (270, 30, truth["amount_raw"])
    assert troubles(report(wsctl, "status", 0)) == troubles(report(wsctl, "reconcile", 0)) == {}


def test_walletshields_acceptance_procedure(wsctl):
    """Its local steps. The sandbox stands in for the chain."""
    testnets = {
        "ethereum-sepolia": wire.WALLET,
        "bsc-testnet": wire.WALLET,
        "tron-nile": "TD5gsCwxykWsLN9aPrq2TAfNjByuZKYp4E",
    }
    with sandbox_running(speed=20) as sandbox:
        sandbox.add_profile(wsctl, "walletshield")
        listener = Listener(wsctl, "--fail-first", "1", "--drop-after-commit")
        endpoint = wsctl.json("webhooks register --url", listener.url)["id"]
        watches = []
        for network, address in testnets.items():  # steps 1 to 5
            terms = f"--endpoint {endpoint} --network {network} --address {address} --notify-detected --wait"
            watches.append(wsctl.json(f"walletshield subscriptions create {terms}")["id"])
            sandbox.emit("walletshield", "deposit", network=network)
        delivered = eventually(lambda: len(found := wsctl.json("deliveries list --status delivered")) == 6 and found)
        transfers = wsctl.json("transfers list")
        assert (
            len(wsctl.json("events list")) == 6
            and [(t["state"], t["creditable"]) for t in transfers] == [("final", False)] * 3
        )
        assert [step["stage"] for step in wsctl.json("transfers show", transfers[0]["id"])["timeline"]] == [
            "detected",
            "finalized",
        ]

        assert sum(delivery["attempts"] for delivery in delivered) == 8  # step 6: the 503, and the lost answer
        assert [t["state"] for t in wsctl.json("replay --stored --shuffle --seed 3")] == ["final"] * 3
        listener.stop()
        test = wsctl.json("webhooks test", endpoint)["delivery_id"]
        eventually(lambda: sandbox.advance(100) and wsctl.json("deliveries show", test)["status"] == "dead")
        assert wsctl.json("deliveries show", test)["attempts"] == 6
        Listener(wsctl, port=listener.port)
        assert wsctl.json("deliveries retry --wait", test)[0]["outcome"] == "delivered"

        sandbox.emit("walletshield", "withdrawal", deliver=False)  # step 7
        assert [(done["new"], done["duplicates"]) for done in [wsctl.json("events sync")]] == [(2, 6)]
        assert sorted(t["direction"] for t in wsctl.json("transfers list")) == ["in", "in", "in", "out"]

        wsctl("walletshield subscriptions stop --yes", watches[0])  # step 8
        wsctl(f"trigger wallet.activity.confirmed --set subscription_id={watches[0]} --live-key --to", listener.url)
        assert wsctl.json("events list")[0]["state"] == "audit_only"


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("gap", {"collection gaps": "fail"}),
        ("incomplete-coverage", {"collection gaps": "fail", "processing coverage": "warn"}),
        ("stalled", {"bsc-mainnet": "fail"}),
    ],
)
def test_what_the_provider_never_scanned_is_reported(wsctl, sandbox, app, fault, expected):
    _, watch = subscribed(wsctl, sandbox, app.url, "--wait")
    assert troubles(report(wsctl, "reconcile", 0)) == {}
    sandbox.fault("walletshield", fault)
    assert troubles(report(wsctl, "reconcile", 1)) == expected
    if fault == "gap":
        assert [gap["subscriptions"] for gap in wsctl.json("walletshield gaps")] == [[watch]]
        wsctl("reconcile --since 2100-01-01")


def test_trouble_in_the_inbox_is_reported(wsctl, sandbox, app):
    subscribed(wsctl, sandbox, app.url, "--wait")
    on_bsc = {"network": "bsc-mainnet", "chain": "BSC"}
    held = [activity("finalized", 2, **on_bsc), activity("finalized", 2, block_number=1, **on_bsc)]
    pull(
        wsctl,
        activity("detected", **on_bsc),
        *held,
        activity("finalized", 3, amount="0"),
        activity("finalized", 4, event_kind="mint"),
    )
    assert troubles(report(wsctl, "reconcile", 1)) == {
        "stuck transfers": "warn",
        "holds": "fail",
        "quarantine": "warn",
        "not creditable": "warn",
        "token contracts": "fail",
    }


def test_what_a_provider_cannot_tell_is_never_clean(wsctl, sandbox, app):
    sandbox.add_profile(wsctl, "pqpa")
    sandbox.set_pqpa_callback(app.url)
    sandbox.emit("pqpa", "recharge", dead=True)
    Path("mine.csv").write_text("id\n9001\n")
    found = report(wsctl, "reconcile", 1) | report(wsctl, "reconcile --against mine.csv --since 1d", 1)
    assert troubles(found) == {"dead, not in inbox": "fail", "extra": "warn"}
    assert {found[name]["status"] for name in ("missed webhooks", "unseen deposits", "missing", "token contracts")} == {
        "skip"
    }


@pytest.mark.parametrize(
    "layout",
    [
        lambda rows: "tx_hash\n" + "".join(f"{row['tx_hash']}\n" for row in rows),
        lambda rows: (
            "\ufeffCredits\r\n\r\nID;Tx Hash\r\n" + "".join(f"7; {row['tx_hash'][2:].upper()}\r\n;\r\n" for row in rows)
        ),
        lambda rows: "".join(f"{row['id']}\n" for row in rows),
        lambda rows: "note,Event ID\n" + "".join(f"x,{row['event_id']}\n" for row in rows) + ",Total\n",
    ],
    ids=["hashes", "spreadsheet", "bare ids", "event ids"],
)
def test_against_the_operators_own_records(wsctl, sandbox, app, layout):
    subscribed(wsctl, sandbox, app.url, "--wait")
    sandbox.emit("walletshield", "deposit", count=3, deliver=False)
    sandbox.emit("walletshield", "reorg", deliver=False)
    events = wsctl.json("api GET /v1/events?event_type=wallet.activity.confirmed")["data"]
    good, missed, twice, reverted = ({"id": event["activity_id"], **event} for event in events)
    stranger = dict.fromkeys(("id", "tx_hash", "event_id"), "0x" + "ab" * 32)
    line, env = "reconcile --against mine.csv --since 1d --provider walletshield", sandbox.env("walletshield")
    Path("mine.csv").write_text(layout([good, missed, twice]), newline="")
    assert troubles(report(wsctl, line, 0, env=env)) == {}
    Path("mine.csv").write_text(layout([good, twice, twice, reverted, stranger]), newline="")
    found = report(wsctl, line, 1, env=env)
    assert {name: len(found[name]["items"]) for name in troubles(found)} == {
        "missing": 1,
        "extra": 1,
        "reverted": 1,
        "doubled": 1,
    }
    assert missed["id"] in found["missing"]["detail"]


def test_against_sees_test_money_withdrawals_and_one_deposit_under_two_names(wsctl, sandbox, app):
    subscribed(wsctl, sandbox, app.url, "--wait")
    testnet = activity("finalized", 2, network="ethereum-sepolia", is_testnet=True)
    pull(wsctl, activity("finalized"), testnet, activity("finalized", 3, direction="out"))
    Path("mine.csv").write_text(f"act_1\n0x{1:064x}\nact_2\nact_3\n")
    found = troubles(report(wsctl, "reconcile --against mine.csv --since 2020-01-01", 1))
    assert {"extra": "fail", "doubled": "fail", "not incoming": "warn"}.items() <= found.items()


def test_status_fits_80_columns_and_every_problem_has_its_command(wsctl, sandbox, app):
    endpoint, _ = subscribed(wsctl, sandbox, app.url, "--wait")
    sandbox.emit("walletshield", "deposit", count=30, dead=True)
    sandbox.fault("walletshield", "stalled")
    pull(wsctl, activity("detected"), activity("detected", block_number=1))
    wsctl("webhooks pause", endpoint)
    wsctl("keys set webhook-key --key-id soon --expires-at 2d", stdin="whsec_soon")
    before = len(sandbox.requests("walletshield"))
    found = report(wsctl, "status", 1)
    assert len(sandbox.requests("walletshield")) - before == 5
    assert {*troubles(found)} == {
        "endpoints",
        "dead deliveries",
        "bsc-mainnet",
        "last sync",
        "holds",
        "stuck transfers",
    }
    assert (
        all(found[name]["fix"].startswith("wsctl ") for name in troubles(found))
        and "expires in" in found["keys"]["detail"]
    )
    _, screen = on_terminal(wsctl, "status", env={"NO_COLOR": "1"})
    assert max(map(len, screen.splitlines())) <= 80
