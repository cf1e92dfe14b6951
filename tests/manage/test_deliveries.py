import signal
import subprocess
import sys
from collections import Counter

import pytest

from tests.support import eventually, wire
from tests.support.cli import COMMAND
from tests.support.faults import kill_at, unfinished, writes
from tests.support.inbox import subscribed
from tests.support.sandbox import sandbox_running

ONE_EVENT = {"waas": "MANUAL_DEPOSIT_CREDITED", "pqpa": "recharge", "walletshield": "deposit"}
RETRY = "deliveries retry --status dead --rate 1e6 --yes"


def set_up(wsctl, sandbox, provider, url, dead=0):
    if provider == "walletshield":
        subscribed(wsctl, sandbox, url)
    else:
        sandbox.add_profile(wsctl, provider)
        sandbox.set_pqpa_callback(url) if provider == "pqpa" else wsctl("webhooks register --url", url)
    if dead:
        sandbox.emit(provider, ONE_EVENT[provider], count=dead, dead=True)


def retries(sandbox, provider):
    return [request for request in writes(sandbox, provider) if request["path"].endswith(("/retry", "/resend"))]


@pytest.mark.parametrize(("provider", "own_word"), [("waas", "DEAD"), ("walletshield", "manual"), ("pqpa", "FAILED")])
def test_dead_deliveries_are_found_shown_and_retried(wsctl, sandbox, app, provider, own_word):
    set_up(wsctl, sandbox, provider, app.url, dead=7)
    dead = wsctl.json("deliveries list --status DEAD --exit-code", status=1)
    assert len(dead) == 7 and {(d["provider_status"], d["next_attempt_at"]) for d in dead} == {(own_word, None)}
    assert wsctl.json("deliveries list --status", own_word.swapcase(), "--since", "2d") == dead
    assert wsctl.json("deliveries list --until 2d --exit-code") == wsctl.json("deliveries list --error nothing") == []
    assert dead[0] in wsctl.json("deliveries list --error", dead[0]["error"].upper())
    shown = wsctl.json("deliveries show", dead[3]["id"])
    assert shown["raw"] == dead[3]["raw"] and bool(shown["attempt_history"]) == (provider == "pqpa")

    plan = wsctl("deliveries retry --since 2d --dry-run -o json")
    assert {row["outcome"] for row in plan.json} == {"planned"} and dead[0]["error"] in plan.err
    assert retries(sandbox, provider) == []
    assert wsctl.json("deliveries retry --wait", dead[0]["id"])[0]["outcome"] == "delivered"
    assert wsctl.json("deliveries retry --wait --yes --event-id", dead[1]["event_id"])[0]["id"] == dead[1]["id"]
    assert [row["outcome"] for row in wsctl.json(RETRY, "--wait")] == ["delivered"] * 5
    assert len(app.requests) == len(retries(sandbox, provider)) == 7


@pytest.mark.parametrize("provider", wire.PROVIDERS)
def test_failing_is_not_yet_dead_and_the_table_says_so(wsctl, sandbox, app, provider):
    app.handler = lambda request: (500, "")
    set_up(wsctl, sandbox, provider, app.url)
    sandbox.emit(provider, ONE_EVENT[provider])
    [failing] = eventually(lambda: wsctl.json("deliveries list --status failing"))
    assert (failing["status"], failing["http_status"]) == ("pending", 500)
    dead = wsctl("deliveries list --status dead")
    assert dead.out == "" and "Other deliveries are failing" in dead.err


@pytest.mark.parametrize("provider", wire.PROVIDERS)
def test_wait_tries_one_first(wsctl, sandbox, app, provider):
    app.handler = lambda request: (500, "")
    set_up(wsctl, sandbox, provider, app.url, dead=5)
    assert wsctl.error(RETRY, "--wait", status=1)["code"] == "receiver_still_failing"
    assert len(retries(sandbox, provider)) == 1


def test_what_cannot_be_retried_is_skipped(wsctl, sandbox, app):
    set_up(wsctl, sandbox, "walletshield", app.url)
    sandbox.emit("walletshield", "deposit")
    [delivery] = eventually(lambda: wsctl.json("deliveries list --status delivered"))
    assert wsctl.json("deliveries retry", delivery["id"])[0]["outcome"] == "skipped"
    assert retries(sandbox, "walletshield") == []


def test_an_expired_notification_points_to_sync(wsctl, sandbox, app):
    endpoint, _ = subscribed(wsctl, sandbox, app.url)
    wsctl("webhooks pause", endpoint)
    sandbox.emit("walletshield", "deposit")
    sandbox.advance(3700)
    eventually(lambda: wsctl.json("deliveries list --error notification_expired"))
    assert "wsctl events sync" in wsctl("deliveries list --status dead").err


def test_waas_is_asked_once_for_each_event(wsctl, sandbox, app):
    set_up(wsctl, sandbox, "waas", app.url)
    second = wsctl.json("webhooks register --url", app.url + "/second")["id"]
    sandbox.emit("waas", ONE_EVENT["waas"], count=3, dead=True)
    assert len(wsctl.json("deliveries list --endpoint", second)) == 3
    result = wsctl(RETRY, "-o", "json")
    assert (len(result.json), len(retries(sandbox, "waas"))) == (6, 3) and "resends a whole event" in result.err


def test_a_rerun_after_ctrl_c_retries_none_twice_even_if_it_died_again(wsctl, sandbox, app):
    app.handler = lambda request: (404, "")
    set_up(wsctl, sandbox, "walletshield", app.url, dead=10)
    assert kill_at(wsctl, sandbox, "walletshield", RETRY, "POST", skip=4, how=signal.SIGINT).returncode == 130
    eventually(lambda: len(app.requests) == 5 and len(wsctl.json("deliveries list --status dead")) == 10)
    assert unfinished(wsctl) == ["wsctl deliveries retry --status dead -p walletshield"]
    wsctl(RETRY, "--error", "another incident")
    wsctl(RETRY)
    eventually(lambda: len(wsctl.json("deliveries list --status dead")) == 10)
    assert Counter(Counter(request.headers["x-ws-delivery-id"] for request in app.requests).values()) == {1: 10}
    assert unfinished(wsctl) == []


@pytest.mark.parametrize(("provider", "pages"), [("walletshield", 2), ("waas", 7)])
def test_several_pages_are_each_retried_once_within_the_rate_limit(wsctl, app, provider, pages):
    with sandbox_running(speed=60, rate_limit=600) as sandbox:
        set_up(wsctl, sandbox, provider, app.url, dead=1200)
        before = len(sandbox.requests(provider))
        assert len(wsctl.process(RETRY, "-o", "jsonl").lines) == 1200
        served = [request for request in sandbox.requests(provider)[before:] if request["status"] != 429]
    posts = Counter(request["path"] for request in served if request["method"] == "POST")
    assert (len(posts), posts.total(), len(served)) == (1200, 1200, 1200 + pages)


def test_a_long_list_streams_in_flat_memory(wsctl, sandbox, app):
    set_up(wsctl, sandbox, "walletshield", app.url, dead=40_000)
    measure = """import os, resource, subprocess, sys
lines = sum(1 for _ in subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE).stdout)
os.wait()
print(lines, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
    command = [sys.executable, "-c", measure, *COMMAND, "deliveries", "list", "-o", "jsonl", "--limit"]
    (_, few), (lines, all_of_them) = (
        map(int, subprocess.check_output([*command, n]).split()) for n in ("2000", "99999")
    )
    assert lines == 40_000 and all_of_them - few < 10 * (1 << 20 if sys.platform == "darwin" else 1 << 10)
