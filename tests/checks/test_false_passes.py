"""Trouble that a check could easily miss."""

import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.checks.test_reconcile import report, troubles
from tests.support import eventually, wire
from tests.support.inbox import BACKUP_PASSPHRASE, Listener, pull, receiving, restore, sql, subscribed, verdicts


def live(wsctl, sandbox, provider, *options):
    """A profile whose webhooks reach a running `listen`."""
    sandbox.add_profile(wsctl, provider, None, *options)
    wsctl("profile use", provider)
    listener = Listener(wsctl)
    url = f"{listener.url}/{provider}/webhook"
    if provider == "pqpa":
        sandbox.set_pqpa_callback(url)
    elif (endpoint := wsctl.json("webhooks register --url", url)["id"]) and provider == "walletshield":
        watch = f"--endpoint {endpoint} --network bsc-mainnet --address {wire.WALLET} --wait"
        wsctl(f"walletshield subscriptions create {watch}")
    return listener


def arrive(wsctl, count):
    eventually(lambda: len(wsctl.json("transfers list --creditable")) == count)


@pytest.mark.parametrize("provider", wire.PROVIDERS)
def test_a_forged_deposit_is_held_and_a_true_one_is_asked_about_once(wsctl, sandbox, provider, store):
    live(wsctl, sandbox, provider, *store)
    sandbox.emit(provider, "deposit", amount="1")
    sandbox.emit(provider, "forged", amount="2")
    arrive(wsctl, 2)
    Path("mine.csv").write_text("\n".join(["id", *verdicts(wsctl)]))
    found = report(wsctl, "reconcile --against mine.csv --since 1d", 1)
    [forged] = wsctl.json("transfers list --held")
    assert (forged["amount"] or forged["amount_raw"])[0] == "2"
    assert troubles(found) == {"not at provider": "fail", "holds": "fail", "extra": "fail"}
    wsctl(found["not at provider"]["fix"].removeprefix("wsctl "), "--yes")
    before = len(sandbox.requests(provider))
    assert troubles(report(wsctl, "reconcile", 0)) == {}
    assert not any("id=" in request["query"] for request in sandbox.requests(provider)[before:] if provider == "pqpa")


def test_a_hold_ends_once_the_provider_shows_the_deposit(wsctl, sandbox, monkeypatch):
    live(wsctl, sandbox, "pqpa")
    sandbox.emit("pqpa", "deposit")
    arrive(wsctl, 1)

    def knows_nothing_while_another_deposit_comes(api, since, unconfirmed):
        sandbox.emit("pqpa", "deposit")
        arrive(wsctl, 2)
        return []

    with monkeypatch.context() as patch:
        patch.setattr("wsctl.providers.pqpa.api.PqpaApi.review", knows_nothing_while_another_deposit_comes)
        wsctl("reconcile", status=1)
    assert [*verdicts(wsctl).values()] == ["held not_at_provider", "creditable"]
    wsctl("reconcile")
    assert [*verdicts(wsctl).values()] == ["creditable"] * 2


def test_a_provider_that_knows_none_of_many_deposits_holds_none(wsctl, sandbox):
    live(wsctl, sandbox, "pqpa")
    sandbox.emit("pqpa", "forged", count=11)
    arrive(wsctl, 11)
    assert "none was held" in report(wsctl, "reconcile", 1)["not at provider"]["detail"]
    assert wsctl.json("transfers list --held") == []


@pytest.mark.parametrize("command", ["reconcile", "events sync"])
def test_a_late_waas_reversal_whose_webhook_was_lost_is_found(wsctl, sandbox, monkeypatch, command):
    live(wsctl, sandbox, "waas")
    sandbox.emit("waas", "reorg", dead=True)
    [row] = wsctl.json("waas transactions list")
    pull(wsctl, row["raw"] | {"status": "COMPLETED"}, field="items")
    monkeypatch.setattr("wsctl.providers.waas.api.OVERLAP", -3600)  # so that the list no longer reaches back to it
    monkeypatch.setattr("wsctl.profile.cursors.Cursors.get", lambda self, name: str(time.time()))
    monkeypatch.setattr("wsctl.profile.cursors.Cursors.advance", lambda *_: True)
    wsctl("events sync")
    assert [*verdicts(wsctl).values()] == ["creditable"]
    if command == "reconcile":
        assert troubles(report(wsctl, "reconcile", 1)) == {"missed webhooks": "warn", "dead, not in inbox": "fail"}
    else:
        sql(wsctl, "waas", "UPDATE meta SET value = value - 4000 WHERE name = 'last_reread'")
        wsctl(command)
    assert wsctl.json("transfers list")[0]["state"] == "reverted"


def test_an_endpoint_that_leaves_out_reversals(wsctl, sandbox, app):
    sandbox.add_profile(wsctl, "waas")
    assert "misses money" in wsctl("webhooks register --event TRANSACTION_STATUS_UPDATED --url", app.url).err
    wsctl(report(wsctl, "smoke --strict", 1)["endpoints"]["fix"].removeprefix("wsctl "))
    wsctl("smoke --strict")


def test_a_recharge_that_only_a_collect_names_is_fetched(wsctl, sandbox):
    listener = live(wsctl, sandbox, "pqpa")
    [number] = sandbox.emit("pqpa", "deposit", deliver=False)["event_ids"]
    listener.send("pqpa", wire.sample("pqpa", "collect", relatedRechargeIds=[int(number), 7]))
    assert troubles(report(wsctl, "reconcile", 0)) == {"missed webhooks": "warn", "refresh": "warn"}
    assert verdicts(wsctl) == {f"recharge:{number}": "creditable"}


def test_money_that_came_while_nobody_watched(wsctl, sandbox):
    live(wsctl, sandbox, "walletshield")
    wsctl("chain add bsc-mainnet", stdin=f"{sandbox.url}/nodes/bsc-mainnet")
    sandbox.emit("walletshield", "wallet.balance.reconciled", amount="5000")
    [watch] = wsctl.json("walletshield subscriptions list")
    wsctl("walletshield subscriptions stop --yes", watch["id"])
    sandbox.emit("pqpa", "deposit", count=3, deliver=False)
    again = f"--endpoint {watch['endpoint_id']} --network bsc-mainnet --address {wire.WALLET} --wait"
    wsctl(f"walletshield subscriptions create {again}")
    found = report(wsctl, "status", 1)
    assert troubles(found) == {"balance changes": "fail", "uncovered blocks": "fail"}
    assert "+5000 USDT" in found["balance changes"]["detail"]
    wsctl(found["balance changes"]["fix"].removeprefix("wsctl "))
    assert troubles(report(wsctl, "status", 1)) == {"holds": "fail"}


def test_low_gas_and_a_manual_credit_that_a_restore_lost(wsctl, sandbox):
    listener = live(wsctl, sandbox, "waas")
    wsctl("profile export --out backup", env=BACKUP_PASSPHRASE)
    sandbox.emit("waas", "MANUAL_DEPOSIT_CREDITED")
    sandbox.emit("waas", "VAULT_GAS_LOW")
    eventually(lambda: len(wsctl.json("deliveries list --status delivered")) == 2)
    assert troubles(report(wsctl, "reconcile", 0)) == troubles(report(wsctl, "status", 0)) == {"alarms": "warn"}
    listener.stop()
    restore(wsctl, "waas", "backup")
    wsctl("profile use waas")
    found = report(wsctl, "reconcile", 1)
    assert troubles(found) == {"delivered, not in inbox": "fail"}
    listener = Listener(wsctl, port=listener.port)
    wsctl(found["delivered, not in inbox"]["fix"].removeprefix("wsctl "), "--yes")
    assert troubles(report(wsctl, "reconcile", 0)) == {}
    listener.send("waas", wire.waas_event("MANUAL_DEPOSIT_CREDITED", caseId="forged", walletId="w", **wire.MONEY))
    assert report(wsctl, "reconcile", 1)["not at provider"]["items"] == ["forged"]


def test_a_wrong_secret_under_the_right_id(wsctl, sandbox):
    live(wsctl, sandbox, "walletshield")
    wsctl("keys set webhook-key --replace --key-id", *wsctl("keys export").json, stdin="whsec_wrong")
    sandbox.emit("walletshield", "deposit")
    eventually(lambda: wsctl.json("deliveries list --status dead"))
    for command in ("smoke", "status"):
        found = report(wsctl, command, 1)
        assert (found["webhook key"]["status"], found["dead deliveries"]["fix"][:12]) == ("fail", "Fix the key ")


def test_listen_down_collection_stalled_and_a_full_disk(wsctl, sandbox, monkeypatch):
    listener = live(wsctl, sandbox, "walletshield")
    wsctl("events sync")
    assert len(wsctl("status --strict").out.splitlines()) <= 6
    assert "endpoints  " in wsctl("status --verbose").out
    listener.kill()
    sandbox.fault("walletshield", "stalled")
    monkeypatch.setattr("wsctl.store.sqlite.disk_usage", lambda path: SimpleNamespace(free=10**7))
    for command in ("smoke", "status"):
        assert troubles(report(wsctl, command, 1)) == dict.fromkeys(("listen", "bsc-mainnet", "disk"), "fail")


def test_one_payment_in_two_profiles(wsctl, sandbox, app):
    subscribed(wsctl, sandbox, app.url, "--wait")
    sandbox.add_profile(wsctl, "walletshield", "twin")
    sandbox.emit("walletshield", "deposit", deliver=False)
    assert report(wsctl, "reconcile --all", 1)["seen twice"]["status"] == "fail"
    assert wsctl.error("transfers totals --all", status=1)["code"] == "seen_twice"
    Path("orders.csv").write_text(f"order_id,amount,asset,address\n1,5,USDT,{wire.WALLET}")
    assert wsctl.error("orders match orders.csv --all", status=1)["code"] == "seen_twice"
    wsctl("transfers reject -p twin --reason twice --yes", *verdicts(wsctl))
    wsctl("reconcile --all")


def test_the_remaining_rows_can_fail(wsctl, sandbox, app):
    sandbox.add_profile(wsctl, "walletshield")
    endpoint = wsctl.json("webhooks register --url", app.url)["id"]
    wsctl("events sync")
    assert troubles(report(wsctl, "status", 0)) == {"subscriptions": "warn"}
    app.handler = lambda request: (500, "")
    found = troubles(report(wsctl, "smoke --send-test --timeout 0.5s", 1))
    assert found == {f"test event to {endpoint}": "fail"}
    assert troubles(report(wsctl, "smoke", 0)) == {"failing deliveries": "warn"}

    wsctl(
        f"walletshield subscriptions create --endpoint {endpoint} --network bsc-mainnet --address {wire.WALLET} --wait"
    )
    sandbox.emit("walletshield", "deposit", dead=True)
    assert troubles(report(wsctl, "reconcile", 0)) == {"missed webhooks": "warn", "dead, in inbox": "warn"}
    sandbox.fault("walletshield", "expired-cursor")
    assert troubles(report(wsctl, "reconcile", 1))["sync"] == "fail"

    receiving(wsctl, "waas")
    for age, status in (("2d", "warn"), ("2020-01-01", "fail")):
        wsctl(f"keys set webhook-key --key-id v1 --expires-at {age}", stdin=wire.KEYS["waas"])
        assert troubles(report(wsctl, "status", 4)) == {"credentials": "fail", "keys": status}
