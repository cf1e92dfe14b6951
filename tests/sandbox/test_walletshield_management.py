import time

import pytest

from tests.sandbox.clients import NOWHERE, WALLET, refusal
from tests.support import accounts, eventually
from wsctl.errors import UsageError
from wsctl.times import zoned_time

ENDPOINTS = "/v1/webhook-endpoints"


def network(shield, name="ethereum-sepolia"):
    return next(row for row in shield.data("/v1/networks") if row["network"] == name)


def test_keys_and_the_edge(shield):
    blocked = shield.get("/v1/networks", headers={"User-Agent": "Python-urllib/3.12"})
    assert blocked.status_code == 403 and "cf-ray" in blocked.headers and "x-request-id" not in blocked.headers
    endpoint = shield.register(NOWHERE)
    shield.key = accounts.WALLETSHIELD_TESTNET_KEY
    assert len(shield.data("/v1/networks")) == 3
    assert refusal(shield.ask_to_watch(endpoint, network="bsc-mainnet")) == (403, "network_not_allowed")
    shield.key = accounts.WALLETSHIELD_READ_ONLY_KEY
    assert refusal(shield.ask_to_watch(endpoint)) == (403, "insufficient_scope")
    shield.key = "other"
    response = shield.get("/v1/networks")
    assert refusal(response) == (401, "invalid_api_key")
    assert response.headers["x-request-id"] == response.json()["request_id"]


def test_idempotency(sandbox, shield):
    def create(key, url=NOWHERE):
        return shield.post(ENDPOINTS, json={"url": url}, headers={"Idempotency-Key": key})

    first = create("k").json()["data"]
    assert create("k").json()["data"] == first
    assert refusal(create("k", NOWHERE + "2")) == (409, "idempotency_conflict")
    assert refusal(create("")) == refusal(create("k" * 129)) == (400, "invalid_request")
    assert ["signing_secret" in row for row in shield.data(ENDPOINTS)] == [False]
    sandbox.advance(24 * 3600)
    assert create("k").json()["data"]["id"] != first["id"]


def test_a_url_changes_only_under_a_pause(shield):
    endpoint = shield.register(NOWHERE)
    path = f"{ENDPOINTS}/{endpoint['id']}"
    assert refusal(shield.patch(path, json={})) == (400, "invalid_request")
    assert refusal(shield.patch(path, json={"url": NOWHERE + "2"})) == (409, "endpoint_not_paused")
    shield.set_status(endpoint, "paused")
    assert refusal(shield.patch(path, json={"url": "ftp://x"})) == (422, "invalid_callback_url")
    assert shield.patch(path, json={"url": NOWHERE + "2"}).json()["data"]["url"] == NOWHERE + "2"


def test_rotation(shield, hook):
    endpoint = shield.register(hook.url)
    path = f"{ENDPOINTS}/{endpoint['id']}"
    assert refusal(shield.post(f"{path}/rotate-secret", json={"overlap_seconds": 299})) == (
        400,
        "invalid_request",
    )
    new = shield.post(f"{path}/rotate-secret", json={}).json()["data"]
    assert new["previous_key_id"] == endpoint["signing_key_id"]
    assert new["signing_secret"] != endpoint["signing_secret"]
    assert zoned_time(new["previous_key_expires_at"]) == pytest.approx(time.time() + 3600, abs=5)
    assert shield.post(f"{path}/test", json={"network": "bsc-mainnet"}).status_code == 400
    queued = shield.post(f"{path}/test", json={"network": "tron-nile", "scenario": "outgoing"}).json()["data"]
    shield.settled(id=queued["delivery_id"], status="delivered")
    assert hook.requests[0].headers["x-ws-key-id"] == new["key_id"]
    assert shield.data("/v1/events") == []


def test_a_subscription_wakes_its_network(shield):
    def state():
        row = network(shield)
        return row["status"], row["collection_state"]

    assert state() == ("degraded", "idle")
    subscription = shield.watch(shield.register(NOWHERE))
    assert (subscription["status"], subscription["start_block"]) == ("initializing", None)
    [active] = eventually(lambda: shield.data("/v1/subscriptions", status="active"))
    assert active["start_block"] == active["anchor_block"] + 1
    assert state() == ("available", "running")
    shield.delete(f"/v1/subscriptions/{active['id']}")
    assert state() == ("degraded", "idle")


def test_subscription_terms(shield):
    endpoint = shield.register(NOWHERE)
    assert [shield.ask_to_watch(endpoint).status_code for _ in range(2)] == [201, 200]
    confirmations = {"mode": "confirmations", "additional_blocks": 5}
    for terms, expected in [
        ({"notify_detected": True}, (409, "subscription_conflict")),
        ({"notify_detected": "true"}, (400, "invalid_request")),
        ({"token_contract": WALLET}, (400, "invalid_request")),
        ({"asset": "USDC"}, (422, "unsupported_asset")),
        ({"address": "0x" + "aB" * 20}, (422, "invalid_address")),
        ({"network": "tron-nile", "address": "T" + "z" * 33}, (422, "invalid_address")),
        ({"confirmation_policy": {"mode": "soon"}}, (422, "unsupported_confirmation_policy")),
        (
            {"confirmation_policy": confirmations, "notify_detected": True},
            (422, "unsupported_confirmation_policy"),
        ),
        ({"webhook_endpoint_id": "none"}, (404, "resource_not_found")),
    ]:
        assert refusal(shield.ask_to_watch(endpoint, **terms)) == expected, terms
    assert refusal(shield.get(f"/v1/subscriptions?address={WALLET}")) == (400, "invalid_request")


def test_quotas(shield):
    endpoints = [shield.register(NOWHERE) for _ in range(10)]
    assert shield.post(ENDPOINTS, json={"url": NOWHERE}).status_code == 429
    for number in range(100):
        shield.watch(endpoints[0], address=f"0x{number:040x}")
    assert refusal(shield.ask_to_watch(endpoints[0])) == (429, "subscription_limit_exceeded")


def test_feed_cursors(sandbox, shield):
    def page(**query):
        return shield.get("/v1/events", params=query)

    shield.watch(shield.register(NOWHERE))
    sandbox.emit("walletshield", "deposit", count=3, no_deliver=True)
    first = page(limit=2).json()
    rest = page(cursor=first["next_cursor"]).json()
    assert [(len(p["data"]), p["has_more"]) for p in (first, rest)] == [(2, True), (1, False)]
    assert "delivery_id" not in rest["data"][0] and shield.deliveries() == []
    saved = rest["next_cursor"]
    assert refusal(page(cursor=saved, network="tron-nile")) == (409, "cursor_filter_mismatch")
    assert refusal(page(cursor="x")) == refusal(page(cursor=saved + "ff")) == (400, "invalid_cursor")
    sandbox.fault("walletshield", "expired-cursor")
    sandbox.emit("walletshield", "deposit", no_deliver=True)
    expired = page(cursor=saved)
    assert refusal(expired) == (410, "cursor_expired")
    assert len(page(cursor=expired.json()["error"]["details"]["earliest_cursor"]).json()["data"]) == 1
    sandbox.advance(90 * 86400)
    assert page().json()["data"] == []


def test_balances_and_totals_count_money_once(sandbox, shield):
    def balance():
        return shield.data("/v1/balance-snapshots", network="bsc-mainnet", asset="USDT", address=WALLET)["balance"]

    with pytest.raises(UsageError, match="No active subscription"):
        sandbox.emit("walletshield", "deposit")
    for _ in range(2):
        shield.watch(shield.register(NOWHERE), network="bsc-mainnet")
    assert balance() is None
    big = "1" + "0" * 30 + ".000000000000000001"
    for scenario, amount in (("deposit", big), ("reorg", "5"), ("deposit", "3"), ("withdrawal", "3")):
        sandbox.emit("walletshield", scenario, amount=amount, no_deliver=True)
    assert balance() == big
    [total] = sandbox.totals("walletshield")
    assert (total["amount_raw"], total["count"]) == (str(10**48 + 3 * 10**18 + 1), 2)


def test_gaps_and_health(sandbox, shield):
    shield.watch(shield.register(NOWHERE))
    for kind in ("gap", "stalled", "incomplete-coverage"):
        sandbox.fault("walletshield", kind)
    [gap] = shield.data("/v1/collection-gaps", network="ethereum-sepolia")
    assert gap["from_block"] >= shield.data("/v1/subscriptions")[0]["start_block"]
    sick = network(shield)
    assert sick["status"] == "degraded" and sick["collection_progress"]["processed_block_age_seconds"] > 3600
    assert sick["processing_coverage"]["status"] == "incomplete"
    sandbox.fault("walletshield", "network-down", network="bsc-testnet")
    assert refusal(shield.ask_to_watch(shield.register(NOWHERE), network="bsc-testnet")) == (
        503,
        "network_unavailable",
    )
    sandbox.fault("walletshield", "clear")
    assert network(shield)["status"] == "available"
