import json
import time

import pytest

from tests.sandbox.clients import NOWHERE, refusal
from wsctl.times import zoned_time


def wait_of(delivery):
    return zoned_time(delivery["next_attempt_at"]) - time.time()


def retry(shield, delivery):
    return shield.post(f"/v1/deliveries/{delivery['id']}/retry", json={})


@pytest.fixture
def endpoint(shield, hook):
    endpoint = shield.register(hook.url)
    shield.watch(endpoint)
    return endpoint


def test_each_subscription_hears_on_its_own_terms(sandbox, shield, hook, endpoint):
    shield.watch(shield.register(f"{hook.url}/both"), notify_detected=True)
    shield.settled(sandbox.emit("walletshield", "reorg")["deliveries"], status="delivered")
    one, both = ([json.loads(r.body) for r in hook.requests if r.path == path] for path in ("/", "/both"))
    assert [event["confirmation_status"] for event in both] == [
        "detected",
        "finalized",
        "reverted",
        "reverted",
    ]
    assert [event["event_id"] for event in one] == [event["event_id"] for event in both[1::2]]
    assert len({event["activity_id"] for event in one + both}) == 1
    assert len({event["delivery_id"] for event in one + both}) == 6
    assert one[0]["block_number"] >= max(row["start_block"] for row in shield.data("/v1/subscriptions"))


def test_silence_has_five_retries(sandbox, shield, hook, endpoint):
    hook.handler = lambda request: None
    sandbox.emit("walletshield", "deposit")
    for attempts, wait in enumerate((5, 60, 120, 240, 480), 1):
        [delivery] = shield.settled(status="retry", attempt_count=attempts)
        assert wait_of(delivery) == pytest.approx(wait, abs=3)
        sandbox.advance(wait)
    shield.settled(status="manual", attempt_count=6, last_error_code="connection_failed")
    hook.handler = lambda request: (204, "")
    assert retry(shield, delivery).status_code == 202
    shield.settled(status="delivered", attempt_count=7)
    assert len({request.body for request in hook.requests}) == 1
    assert refusal(retry(shield, delivery)) == (409, "delivery_not_retryable")


@pytest.mark.parametrize(
    ("answer", "status"), [(302, "manual"), (401, "manual"), (408, "retry"), (429, "retry"), (503, "retry")]
)
def test_which_errors_are_retried(sandbox, shield, hook, endpoint, answer, status):
    hook.handler = lambda request: (answer, "")
    sandbox.emit("walletshield", "deposit")
    shield.settled(status=status, last_http_status=answer)


def test_retry_after_and_the_hour(sandbox, shield, hook, endpoint):
    hook.handler = lambda request: (503, "", {"Retry-After": 3000})
    sandbox.emit("walletshield", "deposit")
    assert wait_of(shield.settled(status="retry")[0]) == pytest.approx(3000, abs=3)
    sandbox.advance(3000)
    shield.settled(status="retry", attempt_count=2)
    sandbox.advance(600)
    shield.settled(status="manual", attempt_count=2, last_error_code="notification_expired")


def test_a_pause_holds_deliveries_for_an_hour(sandbox, shield, endpoint):
    shield.set_status(endpoint, "paused")
    sandbox.emit("walletshield", "deposit")
    sandbox.advance(3600)
    shield.settled(status="manual", last_error_code="notification_expired", attempt_count=0)
    sandbox.emit("walletshield", "reorg")
    shield.set_status(endpoint, "active")
    shield.settled(status="delivered")
    assert [delivery["status"] for delivery in shield.deliveries()] == ["manual", "cancelled", "delivered"]


def test_stopping_cancels_for_good(sandbox, shield, endpoint):
    shield.set_status(endpoint, "paused")
    sandbox.emit("walletshield", "deposit", count=2)
    sandbox.emit("walletshield", "deposit", dead=True)
    path = f"/v1/subscriptions/{shield.data('/v1/subscriptions')[0]['id']}"
    stopped = shield.delete(path).json()["data"]
    assert stopped["cancelled_deliveries"] == 2 and shield.delete(path).json()["data"] == stopped
    assert [retry(shield, delivery).status_code for delivery in shield.deliveries()] == [409] * 3
    assert len(shield.data("/v1/events")) == 3


def test_nothing_is_sent_beyond_loopback(sandbox, shield):
    shield.watch(shield.register(NOWHERE))
    sandbox.emit("walletshield", "deposit")
    shield.settled(status="manual", last_error_code="sandbox_remote_delivery_not_allowed")


def test_many_dead_deliveries_page(sandbox, shield, hook, endpoint):
    sandbox.emit("walletshield", "deposit", count=2500, dead=True)
    ids, query = [], {"status": "manual", "limit": 1000}
    while query.get("cursor", True):
        page = shield.get("/v1/deliveries", params=query).json()
        ids += [delivery["id"] for delivery in page["data"]]
        query["cursor"] = page["next_cursor"]
    assert len(set(ids)) == len(ids) == 2500 and not hook.requests
    assert [delivery["id"] for delivery in shield.deliveries(delivery_id=ids[-1])] == ids[-1:]
