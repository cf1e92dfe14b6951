import json
import random
import time
from datetime import datetime
from urllib.parse import parse_qs

import pytest

from tests.support import eventually, wire
from tests.support.inbox import Listener, push, sql, subscribed, trust
from wsctl.sandbox.settings import WAAS_RECIPE


def test_each_set_of_filters_has_a_cursor_that_is_kept_at_the_end(wsctl, sandbox, app, store):
    subscribed(wsctl, sandbox, app.url, "--notify-detected", profile=store)
    sandbox.emit("walletshield", "deposit", count=3, deliver=False)
    assert wsctl.json("events sync --network BSC-mainnet --type wallet.activity.detected")["new"] == 3
    assert [(done["read"], done["new"]) for done in (wsctl.json("events sync"), wsctl.json("events sync"))] == [
        (6, 3),
        (0, 0),
    ]
    names = [cursor["name"] for cursor in wsctl.json("cursors list")]
    assert names == ["all", "event_type=wallet.activity.detected&network=bsc-mainnet"]
    wsctl("cursors reset all --yes")
    assert wsctl.json("events sync")["duplicates"] == 6


def test_an_expired_cursor_stops_until_the_gap_is_accepted(wsctl, sandbox, app):
    subscribed(wsctl, sandbox, app.url)
    wsctl("events sync")
    sandbox.emit("walletshield", "deposit", deliver=False)
    sandbox.fault("walletshield", "expired-cursor")
    sandbox.emit("walletshield", "deposit", deliver=False)
    assert wsctl.error("events sync", status=3)["code"] == "cursor_expired"
    assert wsctl.json("events sync --accept-gap")["new"] == 1
    wsctl("cursors reset --yes")
    assert {row["check"]: row["status"] for row in wsctl.json("reconcile")}["cursor gaps"] == "warn"


@pytest.mark.parametrize("provider", ["walletshield", "waas"])
def test_a_sync_killed_at_any_point_skips_nothing(wsctl, sandbox, app, provider):
    subscribed(wsctl, sandbox, app.url) if provider == "walletshield" else sandbox.add_profile(wsctl, provider)
    sandbox.emit(provider, "deposit", count=6000, deliver=False)
    rng = random.Random(1)
    for _ in range(4):
        before = len(sandbox.requests(provider))
        child = wsctl.start("events sync")
        eventually(lambda before=before: len(sandbox.requests(provider)) > before)
        time.sleep(rng.uniform(0, 0.15))
        child.kill()
        child.wait()
    wsctl("events sync")
    assert sql(wsctl, provider, "SELECT count(*) FROM events") == [(6000,)]
    assert wsctl.json("transfers totals")[0]["amount_raw"] == sandbox.totals(provider)[0]["amount_raw"]


def test_syncs_at_once_share_the_cursor(wsctl, sandbox, app, store):
    subscribed(wsctl, sandbox, app.url, profile=store)
    sandbox.emit("walletshield", "deposit", count=4000, deliver=False)
    children = [wsctl.start("events sync -o json") for _ in range(2)]
    assert sum(json.loads(child.communicate()[0])["new"] for child in children) == 4000
    assert wsctl.json("events sync")["read"] == 0


def test_waas_overlaps_its_watermark_and_refetches_what_is_pending(wsctl, app):
    transactions = {"old": {"id": "old", "kind": "DEPOSIT", "status": "CONFIRMING", **wire.PAID}}

    def answer(request):
        if "?" not in request.path:
            found = transactions.get(request.path.rpartition("/")[2])
            return (200, json.dumps(found)) if found else (404, "")
        listed = [] if "before=" in request.path or "createdFrom=" in request.path else [*transactions.values()]
        return 200, json.dumps({"items": listed})

    app.handler = answer

    wsctl(
        f"profile add w --provider waas --base-url {app.url} --tenant-id {wire.TENANT} --auth-recipe -",
        stdin=WAAS_RECIPE,
    )
    for slot, value in (("api-key", "k"), ("api-secret", "s"), ("webhook-key --key-id v1", wire.KEYS["waas"])):
        wsctl(f"keys set {slot}", stdin=value)
    trust(wsctl, "waas", "w")
    push(wsctl, "waas", wire.transaction("CONFIRMING"))
    assert wsctl.json("events sync")["unknown_to_provider"] == ["tx-1"]
    transactions["old"]["status"] = "COMPLETED"
    assert wsctl.json("events sync")["new"] == 1
    assert wsctl.json("transfers show old")["creditable"]
    [asked] = [request.path for request in app.requests if "createdFrom" in request.path]
    asked_from = datetime.fromisoformat(parse_qs(asked.partition("?")[2])["createdFrom"][0]).timestamp()
    assert time.time() - asked_from == pytest.approx(15 * 60, abs=60)
    wsctl("events sync --network tron-nile", status=2)


def test_waas_transactions_and_balances(wsctl, sandbox):
    sandbox.add_profile(wsctl, "waas")
    sandbox.emit("waas", "deposit", count=250, amount="2", reference="c 1")
    sandbox.emit("waas", "withdrawal")
    deposits = wsctl.json("waas transactions list --kind deposit --status completed --since 1h")
    assert len(deposits) == 250 and wsctl.json("waas transactions list --until 1h") == []
    assert wsctl.json("waas transactions show", deposits[0]["id"]) == deposits[0]
    assert "500000000" in json.dumps(wsctl.json("waas balances 'c 1'")["raw"])


def test_pqpa_refreshes_known_recharges_and_says_what_it_cannot_find(wsctl, sandbox, app):
    sandbox.add_profile(wsctl, "pqpa")
    wsctl("profile set recharge-object=")
    sandbox.set_pqpa_callback(app.url)
    sandbox.emit("pqpa", "deposit", count=2, amount="3")
    eventually(lambda: len(app.requests) == 6)
    first = json.loads(app.requests[0].body)
    push(wsctl, "pqpa", first)
    result = wsctl("events sync -o json")
    assert result.json["new"] == 1 and "finds only the recharges" in result.err
    assert [(t["id"], t["creditable"]) for t in wsctl.json("transfers list")] == [(f"recharge:{first['id']}", True)]
    assert wsctl.json("pqpa recharge get", f"recharge:{first['id']}")["status"] == "SETTLED"


@pytest.mark.parametrize("how", ["listen", "follow"])
def test_syncing_goes_on_by_itself(wsctl, sandbox, app, how):
    subscribed(wsctl, sandbox, app.url)
    Listener(wsctl, "--sync-every", "0.1", sync=True) if how == "listen" else wsctl.start(
        "events sync --follow --interval 0.1"
    )
    for count in (1, 2):
        sandbox.emit("walletshield", "deposit", deliver=False)
        eventually(lambda count=count: len(wsctl.json("events list --source sync")) == count)
