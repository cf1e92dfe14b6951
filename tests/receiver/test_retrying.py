"""How the forwarder takes the app's answers, as Standard Webhooks describes them."""

import time
from datetime import datetime

import pytest

from tests.support import eventually
from tests.support.inbox import Listener, push, receiving, sql
from tests.support.wire import activity
from wsctl.forwarding import sending


@pytest.fixture
def forwarding(wsctl, app):
    receiving(wsctl, "walletshield")
    wsctl("forwards enable", app.url, "--since", "2020-01-01")


def states(wsctl):
    return [message["state"] for message in wsctl.json("forwards list")]


def test_delays_have_jitter_and_bounds():
    delays = {sending.delay(5) for _ in range(50)}
    assert len(delays) > 40 and 6.4 <= min(delays) < max(delays) <= 8
    assert 120 <= sending.delay(1, 120) <= 132 and 3600 <= sending.delay(1, 10**9) <= 3960
    assert sending.delay(20, 1) >= 2880


def test_retry_after_delays_the_message_and_slows_the_others(wsctl, app, forwarding):
    app.handler = lambda request: (429, "slow down", {"Retry-After": 600})
    listener = Listener(wsctl)
    listener.send("walletshield", activity("finalized", 1))
    (failing,) = eventually(lambda: wsctl.json("forwards list --state failing"))
    assert 590 < datetime.fromisoformat(failing["next_attempt_at"]).timestamp() - time.time() < 661
    listener.send("walletshield", activity("finalized", 2))
    time.sleep(1)
    assert len(app.requests) == 1


def test_one_message_that_the_app_cannot_take_slows_no_other(wsctl, app, forwarding):
    app.handler = lambda request: (500, "", {"Retry-After": 600}) if b'"act_1"' in request.body else (200, "")
    listener = Listener(wsctl)
    listener.send("walletshield", activity("finalized", 1))
    eventually(lambda: wsctl.json("forwards list --state failing"))
    listener.send("walletshield", activity("finalized", 2))
    eventually(lambda: states(wsctl) == ["pending", "delivered"])


def test_gone_pauses_forwarding_and_loses_nothing(wsctl, app, forwarding):
    app.handler = lambda request: (410, "")
    listener = Listener(wsctl)
    listener.send("walletshield", activity("finalized", 1))
    eventually(lambda: "410" in (wsctl.json("audit list")[0]["reason"] or ""))
    listener.send("walletshield", activity("finalized", 2))
    time.sleep(1)
    assert len(app.requests) == 1 and "410 Gone" in wsctl("status", status=None).out
    app.handler = lambda request: (200, "")
    wsctl("forwards enable", app.url)
    eventually(lambda: states(wsctl) == ["delivered"] * 2)


@pytest.mark.parametrize("headers", [{"X-Long": "x" * 60_000}, {"Content-Encoding": "gzip"}, {"Content-Length": 99}])
def test_a_200_is_a_success_whatever_its_body(wsctl, app, forwarding, headers):
    app.handler = lambda request: (200, "ok", headers)
    Listener(wsctl).send("walletshield", activity("finalized"))
    eventually(lambda: states(wsctl) == ["delivered"])
    assert len(app.requests) == 1


def test_a_clock_that_steps_back_delays_no_message(wsctl, app, forwarding):
    push(wsctl, "walletshield", activity("finalized", 1), activity("finalized", 2))
    sql(wsctl, "walletshield", "UPDATE outbox SET wait = 600, due_at = due_at + 600 WHERE seq = 2")
    sql(wsctl, "walletshield", "UPDATE outbox SET due_at = due_at + 3600")
    Listener(wsctl)
    eventually(lambda: states(wsctl) == ["delivered", "pending"])
    assert 570 < sql(wsctl, "walletshield", "SELECT due_at FROM outbox WHERE seq = 2")[0][0] - time.time() <= 600


def test_no_attempt_starts_once_disable_has_returned(wsctl, app, forwarding):
    listener = Listener(wsctl)
    listener.send("walletshield", activity("finalized", 1))
    eventually(lambda: states(wsctl) == ["delivered"])
    wsctl("forwards disable --yes")
    push(wsctl, "walletshield", activity("finalized", 2))
    time.sleep(1)
    assert len(app.requests) == 1
