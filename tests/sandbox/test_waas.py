import json
import time

import httpx
import pytest

from tests.sandbox.clients import NOWHERE, Waas, refusal
from tests.support.sandbox import sandbox_running
from wsctl.providers.recipe import parse_recipe
from wsctl.times import rfc3339, zoned_time


def bodies(hook):
    return [json.loads(request.body) for request in hook.requests]


def test_only_event_types_is_open(sandbox):
    assert httpx.get(sandbox.base_url("waas") + "/v1/webhooks/event_types").json()["signature"]["keyId"] == "v1"
    assert refusal(httpx.get(sandbox.base_url("waas") + "/v1/webhooks")) == (401, "UNAUTHORIZED")


@pytest.mark.parametrize("spoilt", [{"key": "other"}, {"secret": "other"}, {"skew": -310}, {"skew": 310}])
def test_a_bad_signature_is_refused(waas, spoilt):
    vars(waas).update(spoilt)
    assert refusal(waas.get("/v1/webhooks")) == (401, "UNAUTHORIZED")


def test_another_recipe():
    text = """
        algorithm = "ed25519"
        message = "{timestamp}|{method}|{path}|{body}"
        timestamp = "iso8601"
        key_encoding = "hex"
        headers = {Authorization = "Sig key={public_key},at={timestamp},sig={signature}"}
    """
    with sandbox_running(auth_recipe=text) as sandbox:
        recipe, secret = parse_recipe(text), sandbox.env("waas")["WAAS_API_SECRET"]
        stamp = recipe.stamp(time.time())
        headers = recipe.sign("GET", "/waas/v1/webhooks", b"", api_key="", secret=secret, timestamp=stamp, nonce="")
        assert httpx.get(f"{sandbox.url}/waas/v1/webhooks", headers=headers).json() == []
        assert httpx.get(f"{sandbox.url}/waas/v1/transactions", headers=headers).status_code == 401


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"url": "http://example.invalid/"},
        {"url": "https://user:password@example.invalid/"},
        {"url": "https://[/"},
        {"url": NOWHERE, "events": ["NO_SUCH"]},
    ],
)
def test_a_bad_endpoint_is_refused(waas, body):
    assert refusal(waas.post("/v1/webhooks", json=body)) == (422, "BAD_REQUEST")


def test_ten_active_endpoints(waas):
    ids = [waas.register(NOWHERE) for _ in range(10)]
    assert refusal(waas.post("/v1/webhooks", json={"url": NOWHERE})) == (422, "LIMIT_EXCEEDED")
    assert waas.delete(f"/v1/webhooks/{ids[0]}").status_code == 204
    ids.append(waas.register(NOWHERE))
    assert refusal(waas.patch(f"/v1/webhooks/{ids[0]}", json={"active": True})) == (422, "LIMIT_EXCEEDED")
    assert [row["id"] for row in waas.get("/v1/webhooks").json()] == ids[::-1]


def test_a_disabled_endpoint_misses_all_but_test_events(sandbox, waas, hook):
    endpoint = waas.register(hook.url)
    waas.delete(f"/v1/webhooks/{endpoint}")
    assert sandbox.emit("waas", "deposit")["deliveries"] == 0
    assert waas.post(f"/v1/webhooks/{endpoint}/test").status_code == 202
    waas.settled(status="PENDING", attempt=0)
    waas.patch(f"/v1/webhooks/{endpoint}", json={"active": True})
    waas.settled(status="DELIVERED")
    assert [body["data"]["endpointId"] for body in bodies(hook)] == [endpoint]


def test_six_attempts_on_schedule_and_each_a_snapshot(sandbox, waas, hook):
    hook.handler = lambda request: (502, "")
    waas.register(hook.url, events=["TRANSACTION_CREATED"])
    sandbox.emit("waas", "deposit")
    for attempt, wait in enumerate((60, 300, 1800, 7200, 43200), 1):
        [row] = waas.settled(attempt=attempt, status="PENDING", lastError="HTTP 502 Bad Gateway")
        assert zoned_time(row["nextAt"]) - zoned_time(row["lastAttemptAt"]) == pytest.approx(wait, abs=3)
        sandbox.advance(wait)
    waas.settled(status="DEAD", attempt=6, responseStatus=502, nextAt=None)
    assert [body["data"]["status"] for body in bodies(hook)] == ["CONFIRMING"] + ["COMPLETED"] * 5


def test_resend_requeues_every_endpoint(sandbox, waas, hook):
    waas.register(hook.url)
    waas.register(hook.url)
    [event] = sandbox.emit("waas", "WALLET_CREATED", dead=True)["event_ids"]
    assert waas.post(f"/v1/webhooks/events/{event}/resend").json() == {"eventId": event, "requeued": 2}
    waas.settled(2, status="DELIVERED", attempt=1)
    assert refusal(waas.post("/v1/webhooks/events/none/resend")) == (404, "NOT_FOUND")


def test_reversal_first_and_duplicates(sandbox, waas, hook):
    waas.register(hook.url)
    sandbox.emit("waas", "reversal-first")
    waas.settled(3, status="DELIVERED")
    assert [body["data"].get("status") for body in bodies(hook)] == [None, "COMPLETED", "CONFIRMING"]
    assert waas.get(f"/v1/transactions/{bodies(hook)[0]['data']['depositId']}").json()["status"] == "REVERSED"
    assert sandbox.totals("waas") == []
    sandbox.emit("waas", "duplicates")
    waas.settled(5, status="DELIVERED")
    first, second, third, fourth = bodies(hook)[3:]
    assert first == second != third == fourth


def test_deliveries_page_by_before(sandbox, waas):
    waas.register(NOWHERE)
    sandbox.emit("waas", "WALLET_CREATED", count=205, dead=True)
    page = waas.deliveries(status="DEAD", limit=200)
    page += waas.deliveries(status="DEAD", limit=200, before=page[-1]["id"])
    assert [row["id"] for row in page] == list(range(205, 0, -1))
    for query in ("limit=201", "status=dead", "before=x", "endpointId=x", "colour=red"):
        assert refusal(waas.get(f"/v1/webhooks/deliveries?{query}")) == (422, "BAD_REQUEST")


def test_transactions_and_balances(sandbox, waas):
    sandbox.emit("waas", "deposit", count=3, amount="1.5", reference="a@b c", no_deliver=True)
    sandbox.emit("waas", "withdrawal", amount="1", reference="a@b c")

    def page(**query):
        return waas.get("/v1/transactions", params=query).json()["items"]

    rows = page(createdFrom=rfc3339(time.time() - 60))
    assert [row["kind"] for row in rows] == ["WITHDRAWAL", "DEPOSIT", "DEPOSIT", "DEPOSIT"]
    assert page(limit=2, before=rows[0]["id"]) == rows[1:3]
    assert page(createdFrom=rfc3339(time.time() + 60)) == []
    balances = waas.get("/v1/users/a%40b%20c/balances").json()["items"]
    assert balances == [{"assetId": "USDT", "balanceRaw": "3500000"}]
    assert [(row["amount_raw"], row["count"]) for row in sandbox.totals("waas")] == [("4500000", 3)]


def test_speed_runs_the_schedule_and_leaves_times_real(hook):
    hook.handler = lambda request: (500, "")
    with sandbox_running(speed=200_000) as sandbox, Waas(sandbox) as waas:
        waas.register(hook.url)
        sandbox.emit("waas", "test")
        [row] = waas.settled(status="DEAD", attempt=6)
    assert zoned_time(row["lastAttemptAt"]) == pytest.approx(time.time(), abs=10)
    assert int(hook.requests[-1].headers["x-waas-timestamp"]) == pytest.approx(time.time(), abs=10)
