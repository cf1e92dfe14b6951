"""`status --ready`, the order of its rows, and `--notify`."""

import json
import time
from pathlib import Path

import pytest

from tests.support import eventually, free_port
from tests.support.inbox import Listener, give_example_key, push, receiving, subscribed
from tests.support.wire import activity


def failing(wsctl, *options):
    return [row["check"] for row in wsctl.json("status", *options, status=None) if row["status"] == "fail"]


def test_ready_fails_on_each_missing_step_in_order_until_it_is_done(wsctl, sandbox, app):
    sandbox.add_profile(wsctl, "walletshield", trusting=False)
    steps = ["signing key", "endpoints", "watched addresses", "assets", "listen", "first webhook", "app"]
    assert failing(wsctl, "--ready") == steps
    endpoint = wsctl.json(f"webhooks register --url http://127.0.0.1:{(port := free_port())}/walletshield/webhook")[
        "id"
    ]
    wsctl(
        f"walletshield subscriptions create --endpoint {endpoint} --network bsc-mainnet --wait --address 0x{'22' * 20}"
    )
    assert failing(wsctl) == []  # for someone who only manages webhooks
    wsctl("forwards enable", app.url)
    assert failing(wsctl) == ["assets", "listen"]
    fixes = [row["fix"] for row in wsctl.json("status --ready", status=1) if row["status"] == "fail"]
    assert [fix.partition(" -p")[0] for fix in fixes] == [
        "wsctl chain add bsc-mainnet",
        "wsctl listen",
        "wsctl smoke --send-test",
        "wsctl forwards test",
    ]
    wsctl("chain add bsc-mainnet", stdin=f"{sandbox.url}/nodes/bsc-mainnet")
    Listener(wsctl, port=port)
    wsctl("smoke --send-test")
    wsctl("forwards test --all")
    wsctl("status --ready")
    app.handler = lambda request: (500, "down")
    sandbox.emit("walletshield", "deposit")
    eventually(lambda: failing(wsctl, "--ready") == ["app"])
    app.handler = lambda request: (200, "ok")
    eventually(lambda: failing(wsctl, "--ready") == [])
    wsctl("forwards enable", f"{app.url}/moved")
    assert failing(wsctl, "--ready") == ["app"]


def test_ready_needs_an_endpoint_that_hears_of_money(wsctl, sandbox):
    sandbox.add_profile(wsctl, "waas")
    wsctl("webhooks register --url http://127.0.0.1:9/gas --event VAULT_GAS_LOW")
    assert "endpoints" in failing(wsctl, "--ready") and failing(wsctl) == []
    wsctl("webhooks register --url http://127.0.0.1:9/")
    assert "endpoints" not in failing(wsctl, "--ready")
    wsctl("smoke --send-test --timeout 1", status=1)
    assert "failing deliveries" in failing(wsctl, "--ready") and failing(wsctl) == []


@pytest.mark.parametrize(
    ("asset", "says"),
    [
        (None, "No asset is described"),
        ("chain:11 token:50 --symbol USDT", "has no contract"),
        (f"chain:11 token:50 --chain bsc-mainnet --decimals 2 --contract 0x{'ab' * 20}", "has no node"),
    ],
)
def test_ready_says_what_an_asset_lacks(wsctl, asset, says):
    receiving(wsctl, "pqpa", trusting=False)
    if asset:
        wsctl(f"assets set {asset}")
    [row] = [row for row in wsctl.json("status --ready", status=4) if row["check"] == "assets"]
    assert row["status"] == "fail" and says in row["detail"]


def test_after_an_outage_what_counts_is_whether_the_inbox_has_the_events(wsctl, sandbox):
    subscribed(wsctl, sandbox, "http://127.0.0.1:9/")
    sandbox.add_profile(wsctl, "pqpa")
    sandbox.set_pqpa_callback("http://127.0.0.1:9/")
    Listener(wsctl, "--all").stop()
    sandbox.emit("walletshield", "deposit", dead=True)
    sandbox.emit("pqpa", "deposit")
    assert "dead deliveries" in failing(wsctl, "-p", "walletshield")
    wsctl("events sync -p walletshield")
    wsctl("profile use walletshield")
    give_example_key(wsctl, "walletshield")
    push(wsctl, "walletshield", activity("finalized"))  # held, since no such subscription exists
    rows = [row for row in wsctl.json("status --all", status=1) if row["status"] == "fail"]
    assert [(row["profile"], row["check"]) for row in rows] == [
        *(("pqpa", "listen"), ("walletshield", "listen"), ("walletshield", "holds"), ("pqpa", "failing deliveries"))
    ]
    assert {row["fix"] for row in rows[:2]} == {"wsctl listen --all"}
    planned = wsctl.json("deliveries retry --all --status dead --dry-run")
    assert [row["profile"] for row in planned] == ["walletshield"]
    assert [row["outcome"] for row in wsctl.json("deliveries retry --all --status dead --yes")] == ["queued"]
    assert wsctl.json("forwards retry --all") == []


def watched(wsctl, monkeypatch, command, *between_rounds):
    """Runs one round, and one more after each of these steps."""
    steps = iter(between_rounds)

    def pause(seconds):
        if seconds < 10:  # some other wait than that for the next round
            return time.sleep(seconds)
        assert seconds <= 30
        if (step := next(steps, None)) is None:
            raise KeyboardInterrupt
        return step()

    monkeypatch.setattr("wsctl.clock.sleep", pause)
    result = wsctl("status --watch --notify", command, status=130)
    return result.err, [json.loads(line) for line in Path("told").read_text().splitlines()]


def test_notify_tells_once_that_listen_has_died_and_once_that_it_is_back(wsctl, sandbox, monkeypatch):
    subscribed(wsctl, sandbox, "http://127.0.0.1:9/")
    listener = Listener(wsctl)
    _, (died, back) = watched(wsctl, monkeypatch, "cat >> told", listener.kill, list, lambda: Listener(wsctl), list)
    assert [row["check"] for row in died["failing"]] == ["listen"] == [row["check"] for row in back["recovered"]]
    assert died["text"].startswith("FAILS walletshield listen: It is not running") and back["failing"] == []


def test_an_old_hold_does_not_silence_a_new_one(wsctl, sandbox, monkeypatch):
    subscribed(wsctl, sandbox, "http://127.0.0.1:9/")
    give_example_key(wsctl, "walletshield")

    def forge(number=2):
        push(wsctl, "walletshield", activity("finalized", number, token_contract="0x" + "99" * 20))

    forge(1)
    _, notices = watched(wsctl, monkeypatch, "cat >> told", list, forge, list)
    assert [len(row["items"]) for notice in notices for row in notice["failing"] if row["check"] == "holds"] == [1, 2]


def test_a_notify_command_that_fails_is_tried_again_and_gets_its_data_on_stdin_alone(wsctl, sandbox, monkeypatch):
    subscribed(wsctl, sandbox, "http://127.0.0.1:9/")
    give_example_key(wsctl, "walletshield")
    push(wsctl, "walletshield", activity("finalized", activity_id="$(touch${IFS}x)<!channel>"))
    command = "test -f up && test $# = 0 && ! env | grep -q channel && cat >> told"
    errors, [notice] = watched(wsctl, monkeypatch, command, list, Path("up").touch, list)
    assert errors.count("exited with 1") == 2 and "&lt;!channel&gt;" in notice["text"] and not Path("x").exists()
    wsctl("status --notify true", status=2)


def test_a_row_that_could_not_be_checked_has_not_recovered(wsctl, sandbox, monkeypatch):
    subscribed(wsctl, sandbox, "http://127.0.0.1:9/")
    sandbox.emit("walletshield", "deposit", dead=True)
    _, notices = watched(wsctl, monkeypatch, "cat >> told", lambda: wsctl("keys set api-key", stdin="revoked"))
    assert [([row["check"] for row in n["failing"]], n["recovered"]) for n in notices] == [
        (["dead deliveries"], []),
        (["credentials"], []),
    ]
