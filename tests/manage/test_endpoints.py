import json
import time
from pathlib import Path

import pytest

from tests.support import wire
from tests.support.faults import kill_at, unfinished, writes
from tests.support.inbox import Listener
from tests.support.sandbox import sandbox_running

REGISTER = {"waas": "POST /v1/webhooks", "walletshield": "POST /v1/webhook-endpoints"}
URL = "http://127.0.0.1:9/hook"


def key_works(wsctl, endpoint, listener):
    return wsctl.json("webhooks test", endpoint, "--wait")["status"] == "delivered" and listener.process.poll() is None


@pytest.fixture
def endpoint(wsctl, sandbox):
    sandbox.add_profile(wsctl, "walletshield")
    return wsctl.json("webhooks register --url", URL)["id"]


@pytest.mark.parametrize("provider", REGISTER)
@pytest.mark.parametrize("loss", ["none", "lost-answer", "killed"])
def test_register_ends_with_one_endpoint_and_its_key(wsctl, sandbox, provider, loss):
    sandbox.add_profile(wsctl, provider)
    listener = Listener(wsctl)
    line = f"webhooks register --url {listener.url}"
    if loss == "killed":
        kill_at(wsctl, sandbox, provider, line, REGISTER[provider])
        assert unfinished(wsctl) == [f"wsctl {line} -p {provider}"]
    elif loss == "lost-answer":
        sandbox.fault(provider, loss, match=REGISTER[provider])
    endpoint = wsctl.json(line)
    assert (
        wsctl.json(line.replace("http", "HTTP")) == endpoint == wsctl.json("webhooks list")[0]
        and len(wsctl.json("webhooks list")) == 1
    )
    sent = writes(sandbox, provider)
    assert len(sent) == 1 if provider == "waas" else len({request["idempotency_key"] for request in sent}) == 1
    assert key_works(wsctl, endpoint["id"], listener) and unfinished(wsctl) == []


def test_waas_is_never_sent_a_second_post_unasked(wsctl, sandbox):
    sandbox.add_profile(wsctl, "waas")
    sandbox.fault("waas", "500", match=REGISTER["waas"])
    for _ in range(2):
        assert "--send-again" in wsctl.error("webhooks register --url", URL, status=5)["hint"]
    assert len(writes(sandbox, "waas")) == 1
    assert wsctl.json("webhooks register --send-again --url", URL)["status"] == "active"


def test_a_rejected_rerun_keeps_the_key_that_fetches_the_secret(wsctl, sandbox):
    sandbox.add_profile(wsctl, "walletshield")
    kill_at(wsctl, sandbox, "walletshield", f"webhooks register --url {URL}", REGISTER["walletshield"])
    sandbox.fault("walletshield", "cdn-403")
    wsctl("webhooks register --url", URL, status=3)
    endpoint = wsctl.json("webhooks register --url", URL)
    assert [*wsctl("keys export").json] == [endpoint["raw"]["signing_key_id"]]


def test_after_a_day_register_looks_and_names_rotate_secret(wsctl, sandbox, monkeypatch):
    sandbox.add_profile(wsctl, "walletshield")
    kill_at(wsctl, sandbox, "walletshield", f"webhooks register --url {URL}", REGISTER["walletshield"])
    sandbox.advance(25 * 3600)
    later = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert "rotate-secret" in wsctl("webhooks register --url", URL).err
    assert len(writes(sandbox, "walletshield")) == 1


def test_the_waas_key_is_pinned(wsctl, sandbox):
    sandbox.add_profile(wsctl, "waas")
    wsctl("keys set webhook-key --key-id v1", stdin="ab" * 32)
    for line in ("waas public-key", f"webhooks register --url {URL}"):
        assert wsctl.error(line, status=3)["code"] == "key_changed"
    assert writes(sandbox, "waas") == []
    wsctl("keys remove webhook-key --key-id v1 --yes")
    assert wsctl.json("waas public-key")["public_key"] == wire.KEYS["waas"]


def test_waas_changes_without_pausing_and_pause_says_what_is_lost(wsctl, sandbox):
    sandbox.add_profile(wsctl, "waas")
    endpoint = wsctl.json("webhooks register --event vault_gas_low,wallet_created --description a --url", URL)
    assert (endpoint["events"], endpoint["description"]) == (["VAULT_GAS_LOW", "WALLET_CREATED"], "a")
    changed = wsctl.json("webhooks update", endpoint["id"], "--event", "all", "--url", URL + "2")
    assert (changed["events"], changed["url"], len(writes(sandbox, "waas"))) == ([], URL + "2", 2)
    assert "never delivered" in wsctl("webhooks pause", endpoint["id"]).err
    assert wsctl.json("webhooks resume", endpoint["id"])["status"] == "active"


@pytest.mark.parametrize("status", ["active", "paused"])
@pytest.mark.parametrize("step", [0, 1, 2])
def test_a_url_change_survives_a_kill_at_each_step(wsctl, sandbox, endpoint, status, step):
    if status == "paused":
        assert "60 minutes" in wsctl("webhooks pause", endpoint).err
    line = f"webhooks update {endpoint} --url {URL}2"
    kill_at(wsctl, sandbox, "walletshield", line, "PATCH", step)
    assert unfinished(wsctl) == [f"wsctl {line} -p walletshield"]
    wsctl(line)
    assert [(found["status"], found["url"]) for found in wsctl.json("webhooks list")] == [(status, URL + "2")]
    assert unfinished(wsctl) == []


def test_a_refused_url_change_restores_the_status_with_three_keys(wsctl, sandbox, endpoint):
    assert (
        wsctl.error("webhooks update", endpoint, "--url", "http://example.invalid", status=3)["code"]
        == "invalid_callback_url"
    )
    assert wsctl.json("webhooks list")[0]["status"] == "active"
    assert len({request["idempotency_key"] for request in writes(sandbox, "walletshield")[1:]}) == 3


def test_an_interrupted_pause_does_not_swallow_a_later_one(wsctl, sandbox, endpoint):
    kill_at(wsctl, sandbox, "walletshield", f"webhooks pause {endpoint}", "PATCH")
    wsctl(f"api PATCH /v1/webhook-endpoints/{endpoint} -f status=active")
    wsctl("webhooks pause", endpoint)
    assert wsctl.json("webhooks list")[0]["status"] == "paused"


@pytest.mark.parametrize(("match", "skip"), [("PATCH", 0), ("POST", 0), ("the command", 0), ("PATCH", 1)])
def test_a_rotation_survives_a_kill_at_each_step(wsctl, sandbox, endpoint, match, skip):
    line = f"webhooks rotate-secret {endpoint} --yes --exec 'cat > deployed.json'"
    if match == "the command":
        wsctl.process(f"webhooks rotate-secret {endpoint} --yes --exec 'kill -9 $PPID'", status=-9)
    else:
        kill_at(wsctl, sandbox, "walletshield", line, match, skip)
    rotated = wsctl.json(line)
    [now] = wsctl.json("webhooks list")
    keyring = json.loads(Path("deployed.json").read_text())
    assert (now["status"], now["raw"]["signing_key_id"]) == ("active", rotated["key_id"])
    assert keyring == wsctl("keys export").json and {*keyring} == {rotated["key_id"], rotated["previous_key_id"]}
    assert keyring[rotated["previous_key_id"]]["expires_at"] == pytest.approx(time.time() + 3600, abs=60)
    assert unfinished(wsctl) == []


def test_a_failed_exec_leaves_the_endpoint_paused(wsctl, sandbox, endpoint):
    assert (
        "stays paused"
        in wsctl.error("webhooks rotate-secret", endpoint, "--yes", "--exec", "false", status=1)["message"]
    )
    wsctl("webhooks rotate-secret", endpoint, "--yes", status=2)
    assert "rotate-secret" in wsctl.json("status", status=1)[0]["fix"]
    assert wsctl.json("webhooks list")[0]["status"] == "paused"


def test_rotation_asks_first_and_listen_sees_the_new_key_at_once(wsctl, sandbox):
    sandbox.add_profile(wsctl, "walletshield")
    listener = Listener(wsctl)
    endpoint = wsctl.json("webhooks register --url", listener.url)["id"]
    wsctl("webhooks rotate-secret", endpoint, status=2)
    wsctl("webhooks rotate-secret", endpoint, "--dry-run")
    assert len(writes(sandbox, "walletshield")) == 1
    wsctl("webhooks rotate-secret", endpoint, "--yes", "--overlap", "10m")
    assert (
        wsctl.json("webhooks test", endpoint, "--wait", "--network", "TRON-NILE", "--scenario", "Outgoing")["attempts"]
        == 1
    )
    [event] = wsctl.json("events list")
    assert (event["state"], event["raw"]["network"], event["raw"]["direction"]) == ("test", "tron-nile", "out")


def test_a_test_event_that_is_not_delivered_exits_1(wsctl, app):
    app.handler = lambda request: (500, "")
    with sandbox_running(speed=100_000) as sandbox:
        sandbox.add_profile(wsctl, "waas")
        endpoint = wsctl.json("webhooks register --url", app.url)["id"]
        assert wsctl.json("webhooks test", endpoint, "--wait", status=1)["status"] == "dead"
