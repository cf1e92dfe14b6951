"""The sandbox's scenarios and its clock, as a profile with a node sees them."""

import json
import signal
import sys
from pathlib import Path

import pytest

from tests.sandbox.clients import TRON_WALLET
from tests.support import eventually, wire
from tests.support.inbox import subscribed
from tests.support.sandbox import sandbox_running
from wsctl.cli.options import SCENARIOS
from wsctl.errors import UsageError
from wsctl.providers import PROVIDERS
from wsctl.providers.walletshield.networks import NETWORKS

TREASURY = "0x" + "33" * 20
CHAINS = {"waas": "ethereum-mainnet", "pqpa": "bsc-mainnet", "walletshield": "bsc-mainnet"}
ASSETS = {"waas": "ethereum USDT", "pqpa": "chain:11 token:50"}


def connect(wsctl, sandbox, app, provider, chain=None):
    """A profile with a node, whose webhooks go to `app`."""
    chain = chain or CHAINS[provider]
    if provider == "walletshield":
        wallet = ["--address", TRON_WALLET] if chain == "tron-mainnet" else []
        subscribed(wsctl, sandbox, app.url, "--notify-detected", *wallet, network=chain)
    else:
        sandbox.add_profile(wsctl, provider)
        facts = f"--chain {chain} --contract {NETWORKS[chain].contract} --decimals {NETWORKS[chain].decimals}"
        wsctl(f"assets set {ASSETS[provider]} {facts}")
        wsctl("webhooks register --url", app.url) if provider == "waas" else sandbox.set_pqpa_callback(app.url)
    wsctl("chain add", chain, stdin=f"{sandbox.url}/nodes/{chain}")


def outcome(wsctl, app, webhooks):
    """Each transfer's state and verdict, once that many webhooks have been filed and the node has been asked."""
    eventually(lambda: len(app.requests) == webhooks)
    captures = ({"path": r.path, "headers": r.headers, "body": r.body.decode()} for r in app.requests)
    wsctl("events import -", stdin="".join(json.dumps(capture) + "\n" for capture in captures))
    wsctl("chain check", status=None)
    words = (
        [t["state"], t["why_not"], *(h["code"] for h in t["holds"]), *{f"disputed {d['code']}" for d in t["disputes"]}]
        for t in wsctl.json("transfers list")
    )
    return sorted(" ".join(filter(None, some)) for some in words)


def total(sandbox, provider):
    return sum(row["count"] for row in sandbox.totals(provider))


@pytest.mark.parametrize(
    ("provider", "chain"), [*((provider, None) for provider in wire.PROVIDERS), ("walletshield", "tron-mainnet")]
)
def test_each_scenario_comes_to_its_verdict_and_agrees_with_the_chain(wsctl, sandbox, app, provider, chain):
    connect(wsctl, sandbox, app, provider, chain)
    dropped = "failed not_final" if provider == "pqpa" else "reverted not_final"
    expected = {
        "remined": [dropped, "final"],
        "two-in-one": ["final", "final"],
        "dust": ["final dust"],
        "conflict": ["final disputed conflict"],
        "late-pending": ["final"],
        "final-only": ["final"],
    }
    expected |= {"late-snapshot": ["final"]} if provider == "waas" else {}
    expected |= {"wrong-token": ["final held wrong_token"]} if provider == "walletshield" else {}
    expected |= {"pending-only": ["pending not_final"]}  # last, or a later deposit would make its block final
    sent = sum(sandbox.emit(provider, scenario)["deliveries"] for scenario in expected)
    found = [verdict.replace(" chain_mismatch wrong", " wrong") for verdict in outcome(wsctl, app, sent)]
    assert sorted(found) == sorted(verdict for verdicts in expected.values() for verdict in verdicts)
    creditable = wsctl.json("transfers list --creditable")
    assert len({transfer["chain_ref"] for transfer in creditable}) == len(creditable) == total(sandbox, provider)
    assert len({transfer["tx_hash"] for transfer in creditable}) == len(creditable) - 1
    assert wsctl.json("chain scan") == [], "the chain has no payment that was not announced"


@pytest.mark.parametrize("provider", ["waas", "walletshield"])
def test_a_deposit_is_pending_for_a_while_and_reversed_a_day_after_it_completed(wsctl, sandbox, app, provider):
    connect(wsctl, sandbox, app, provider)
    emitted = wsctl.json(
        f"sandbox emit reorg --pending-for 10m --reversed-after 1d --provider {provider} --url", sandbox.url
    )
    assert (outcome(wsctl, app, 1), total(sandbox, provider)) == (["pending not_final"], 0)
    tx_hash = wsctl.json("transfers list")[0]["tx_hash"]
    assert [row["final"] for row in wsctl.json("chain tx", tx_hash, status=None)] == [False]
    sandbox.advance(600)
    assert (outcome(wsctl, app, 2), total(sandbox, provider)) == (["final"], 1)
    sandbox.advance(86000)
    wsctl("events sync")
    assert wsctl.json("transfers list")[0]["creditable"]
    sandbox.advance(400)
    assert total(sandbox, provider) == 0
    assert outcome(wsctl, app, 1 + emitted["scheduled"]) == ["reverted not_final"]
    wsctl("chain tx", tx_hash, status=1)


def test_stages_come_by_themselves_and_the_records_follow_them(wsctl, app):
    with sandbox_running(speed=1200) as sandbox:
        connect(wsctl, sandbox, app, "pqpa")
        sandbox.emit("pqpa", "deposit", pending_for=1800)
        number = json.loads(eventually(lambda: app.requests)[0].body)["id"]
        assert wsctl.json(f"api GET /api/v1/wallet/recharge/get?id={number}")["data"]["txStatus"] == "CONFIRMED"
        assert outcome(wsctl, app, 3) == ["final"]


@pytest.mark.parametrize(
    ("scenario", "timing"),
    [
        ("deposit", "reversed_after"),
        ("test", "pending_for"),
        ("pending-only", "pending_for"),
        ("reversal-first", "pending_for"),
    ],
)
def test_a_delay_that_would_do_nothing_is_refused(sandbox, scenario, timing):
    with pytest.raises(UsageError, match=scenario):
        sandbox.emit("waas", scenario, **{timing: 60})
    assert not sandbox.totals("waas")


def test_a_sweep_between_watched_wallets_is_no_deposit(wsctl, sandbox, app):
    connect(wsctl, sandbox, app, "walletshield")
    endpoint = wsctl.json("webhooks list")[0]["id"]
    wsctl(f"walletshield subscriptions create --endpoint {endpoint} --network bsc-mainnet --address {TREASURY}")
    sent = sandbox.emit("walletshield", "sweep")["deliveries"]
    assert outcome(wsctl, app, sent) == ["final held own_sender", "final not_a_deposit"]
    assert not sandbox.totals("walletshield")
    wsctl(f"addresses set {TREASURY} --chain bsc-mainnet --role treasury")
    assert outcome(wsctl, app, sent) == ["final internal", "final not_a_deposit"]


def test_a_collect_names_the_recharges_whose_callbacks_were_lost(wsctl, sandbox, app):
    connect(wsctl, sandbox, app, "pqpa")
    sandbox.emit("pqpa", "deposit", count=2, amount="1.5", address=wire.WALLET, no_deliver=True)
    assert outcome(wsctl, app, sandbox.emit("pqpa", "sweep")["deliveries"]) == []
    assert json.loads(app.requests[0].body)["amount"] == "3"
    wsctl("events sync")
    assert outcome(wsctl, app, 1) == ["final", "final"]
    sandbox.emit("pqpa", "sweep")  # with nothing left to collect, a deposit comes first
    assert outcome(wsctl, app, 5) == ["final"] * 3
    assert json.loads(app.requests[3].body)["relatedRechargeIds"] == [json.loads(app.requests[4].body)["id"]]


def test_help_names_every_scenario_and_a_provider_refuses_those_it_cannot_tell(wsctl):
    assert {*SCENARIOS} == {name for provider in PROVIDERS.values() for name in provider.fixtures.scenarios()}
    assert "remined" in wsctl.error("trigger sweep --provider waas", status=2)["hint"]


def test_made_up_waas_events_use_the_profiles_field_names(wsctl):
    wsctl("profile add w --provider waas --tenant-id t1 --base-url http://127.0.0.1:9")
    wsctl("profile set transaction-fields=amount_raw=money.raw,address=toAddress")
    event = json.loads(wsctl("trigger final-only --amount 2 --decimals 18 --address", wire.WALLET).json["body"])
    assert (event["data"]["money"], event["data"]["toAddress"]) == ({"raw": str(2 * 10**18)}, wire.WALLET)


@pytest.mark.parametrize(("quota", "status"), [(1, 3), (0, 0)])
def test_the_quota_of_subscriptions_is_an_option(wsctl, app, quota, status):
    with sandbox_running(max_subscriptions=quota) as sandbox:
        endpoint, first = subscribed(wsctl, sandbox, app.url, "--wait")
        line = f"walletshield subscriptions create --endpoint {endpoint} --network bsc-mainnet --address {TREASURY}"
        assert ("--max-subscriptions" in wsctl(line, status=status).err) == bool(status)
        assert wsctl.json("walletshield subscriptions stop --yes", first)["stop_block"]
        assert not any("stop_block" in row for row in wsctl.json("api GET /v1/subscriptions")["data"])


def test_run_gives_ready_profiles_leaves_the_real_ones_alone_and_passes_the_status_on(wsctl):
    wsctl("profile add real --provider waas")
    script = f"""
        w() {{ {sys.executable} -m wsctl "$@"; }}
        sleep 600 &
        echo "$WSCTL_HOME" $! > left
        w sandbox emit deposit --amount 7 --no-deliver > /dev/null
        w events sync > /dev/null && w transfers list -o jsonl && w deliveries list --all && exit 42"""
    result = wsctl.process("sandbox run --provider waas -- sh -c", script, env={"WSCTL_PROFILE": "real"}, status=42)
    assert [(row["amount"], row["symbol"], row["creditable"]) for row in result.lines] == [("7", "USDT", True)]
    home, job = Path("left").read_text().split()
    assert not Path(home).exists() and [row["name"] for row in wsctl.json("profile list")] == ["real"]
    eventually(lambda: not Path(f"/proc/{job}/fd/1").exists())


def test_run_passes_a_signal_on_and_says_if_there_is_no_such_program(wsctl):
    child = wsctl.start("sandbox run sh -c", "echo up; exec sleep 600")
    assert child.stdout.readline() == "up\n"
    child.send_signal(signal.SIGTERM)
    assert child.wait(30) == 128 + signal.SIGTERM
    assert "no-such-program" in wsctl.process("sandbox run -- no-such-program", status=2).err
