"""Webhooks are acknowledged first, and decided afterwards."""

import json
import os
import signal
import sys
from contextlib import closing, contextmanager

import httpx
import pytest

from benchmarks.load import flood
from tests.support import eventually, free_port, wire
from tests.support.inbox import BACKUP_PASSPHRASE, Listener, push, queued, receiving, signed_deposits, sql, verdicts
from tests.support.wire import activity
from wsctl.inbox import subscriptions
from wsctl.inbox import verdicts as chain
from wsctl.inbox.intake import pulled
from wsctl.ingest.imports import Importer
from wsctl.money.judging import Match, Verdict
from wsctl.profile.home import Home
from wsctl.profile.keys import keys_stamp
from wsctl.profile.lifecycle import open_profile
from wsctl.providers.records import Watch
from wsctl.receiver import store_calls

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds the deciding process through /proc")


@contextmanager
def opened():
    profile = open_profile(Home(), "walletshield")
    with closing(profile.db):
        yield profile


@contextmanager
def store_locked():
    with opened() as profile, profile.db.transaction():
        yield


def left_in_the_backlog(wsctl, *events):
    """Each is acknowledged, and `listen` is killed before it can decide any."""
    listener = Listener(wsctl)
    with store_locked():
        assert [listener.send("walletshield", event) for event in events] == [200] * len(events)
        listener.kill()


def row(wsctl, name):
    return next(check for check in wsctl.json("status", status=None) if check["check"] == name)


def test_a_locked_store_delays_no_acknowledgement_and_shows_in_status_and_the_metrics(wsctl, store, monkeypatch):
    monkeypatch.setattr("wsctl.checks.machine._LOCK_WAIT", 0.1)
    receiving(wsctl, "walletshield", *store)
    listener = Listener(wsctl, "--metrics-port", port := free_port())
    with store_locked():
        assert flood(listener.url, signed_deposits(range(300)), 8).statuses == {200: 300}
        metrics = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
        assert 'wsctl_backlog_events{profile="walletshield"} 300.0' in metrics
        assert "wsctl_backlog_oldest_timestamp_seconds{" in metrics
        found = row(wsctl, "backlog")
        assert found["status"] == "fail" and "300 acknowledged webhooks" in found["detail"]
    listener.wait_until_decided(300)
    assert row(wsctl, "backlog")["status"] == "pass"


def test_a_command_sees_what_a_killed_listen_acknowledged_and_the_next_listen_logs_it(wsctl, store):
    receiving(wsctl, "walletshield", *store)
    left_in_the_backlog(wsctl, activity("finalized"), activity("finalized"))
    if not store:
        assert wsctl.error("profile remove walletshield --yes", status=2)["code"] == "inbox_not_empty"
    assert verdicts(wsctl) == {"act_1": "creditable"}
    listener = Listener(wsctl)
    listener.stop()
    logged = [line for line in listener.lines() if "status" in line]
    assert [line["outcome"] for line in logged] == ["accepted", "duplicate"]
    assert logged[0] | {"time": ""} == {
        "time": "",
        "level": "info",
        "profile": "walletshield",
        "status": 200,
        "outcome": "accepted",
        "type": "wallet.activity.confirmed",
        "event_id": "evt_finalized_1",
        "transfer_id": "act_1",
        "amount": "12.5",
        "asset": "USDT",
    }
    assert not [*wsctl.home.glob("*-backlog-*")]


def test_status_warns_of_webhooks_that_waited_long(wsctl, monkeypatch):
    receiving(wsctl, "walletshield")
    left_in_the_backlog(wsctl, activity("finalized"))
    monkeypatch.setattr("wsctl.checks.machine._SLOW", 0)
    assert row(wsctl, "backlog")["status"] == "warn"
    assert row(wsctl, "backlog")["status"] == "pass"


def test_a_backup_has_the_backlog_and_a_new_profile_of_that_name_does_not(wsctl):
    receiving(wsctl, "walletshield")
    left_in_the_backlog(wsctl, activity("finalized", 1))
    wsctl("profile export walletshield --out backup", env=BACKUP_PASSPHRASE)
    left_in_the_backlog(wsctl, activity("finalized", 2))
    for name in ("", "-wal", "-shm"):
        (wsctl.home / f"walletshield.db{name}").unlink(missing_ok=True)
    receiving(wsctl, "walletshield")
    assert verdicts(wsctl) == {}
    wsctl("profile remove walletshield --yes")
    wsctl("profile import walletshield backup", env=BACKUP_PASSPHRASE)
    assert verdicts(wsctl, "-pwalletshield").keys() == {"act_1", "act_2"}


def test_a_store_that_takes_no_writes_can_be_exported_whole(wsctl, monkeypatch):
    monkeypatch.setattr("wsctl.store.database.Database.lock_wait", 0.05)
    receiving(wsctl, "walletshield")
    left_in_the_backlog(wsctl, activity("finalized"))
    with store_locked():
        assert wsctl.json("keys list") and wsctl.error("transfers list", status=5)["code"] == "store_unavailable"
        wsctl("profile export --out backup", env=BACKUP_PASSPHRASE)
    wsctl("profile import copy backup", env=BACKUP_PASSPHRASE)
    assert verdicts(wsctl, "-pcopy") == {"act_1": "creditable"} == verdicts(wsctl)


def test_a_renamed_profile_keeps_its_backlog_from_a_copy_and_from_a_new_profile_of_its_old_name(wsctl):
    receiving(wsctl, "walletshield")
    wsctl("profile export --out backup", env=BACKUP_PASSPHRASE)
    wsctl("profile import copy backup", env=BACKUP_PASSPHRASE)
    left_in_the_backlog(wsctl, activity("finalized"))
    for suffix in ("", "-wal", "-shm"):
        if (path := wsctl.home / f"walletshield.db{suffix}").exists():
            path.rename(wsctl.home / f"prod.db{suffix}")
    assert verdicts(wsctl, "-pcopy") == {}
    receiving(wsctl, "walletshield")
    wsctl("profile remove walletshield --yes --delete-events")
    assert verdicts(wsctl, "-pprod") == {"act_1": "creditable"}


def test_an_import_makes_no_credit_ahead_of_a_reversal_in_the_backlog(wsctl):
    receiving(wsctl, "walletshield")
    with opened() as profile:
        left_in_the_backlog(wsctl, activity("reverted"))
        deposit = pulled(profile.reader(), json.dumps(wire.pulled(activity("finalized"))).encode(), "import", 1)
        Importer(profile, None, True, print).take([deposit])
    assert wsctl.json("ledger list") == []


def test_no_credit_is_leased_ahead_of_a_reversal_in_the_backlog(wsctl, store):
    receiving(wsctl, "walletshield", *store)
    wsctl("forwards enable http://127.0.0.1:9/ --since 2020-01-01")
    wsctl("forwards disable --yes")
    push(wsctl, "walletshield", activity("finalized"))
    assert queued(wsctl) == ["final+"]
    left_in_the_backlog(
        wsctl, *(activity("detected", n, padding="x" * 900_000) for n in range(2, 9)), activity("reverted")
    )
    with opened() as profile:
        names, stamp = ("walletshield", "walletshield"), keys_stamp(profile.db)
        first, second = (store_calls.exchange(profile.db, *names, [], 64, 10, stamp) for _ in range(2))
    assert first == [] and second and not any(b'"creditable":true' in lease.body for lease in second)


def test_the_chain_makes_no_credit_ahead_of_a_reversal_in_the_backlog(wsctl):
    receiving(wsctl, "walletshield", trusting=False)
    push(wsctl, "walletshield", activity("finalized"))
    with opened() as profile:
        [(transfer, claim)] = chain.questions(profile, "ethereum-mainnet", [1])
        left_in_the_backlog(wsctl, activity("reverted"))
        verified = Verdict(claim, "verified", "", (Match(f"ethereum-mainnet:0x{claim.tx_hash}:0", 0, "0x1"),))
        chain.record(profile, chain.outcomes_of([chain.NodeAnswer(transfer, verified)]))
    assert wsctl.json("ledger list") == []


def test_a_webhook_that_waits_is_not_late_for_a_stop_that_follows_it(wsctl):
    receiving(wsctl, "walletshield")
    left_in_the_backlog(wsctl, event := activity("finalized"))
    with opened() as profile:
        watch = Watch(event["subscription_id"], event["network"], wire.WALLET, 0, True, None, None, 0, None)
        subscriptions.learn(profile, [watch])
    assert verdicts(wsctl) == {"act_1": "creditable"}


def test_an_event_that_cannot_be_decided_is_quarantined_and_stops_no_other(wsctl):
    receiving(wsctl, "walletshield")
    push(wsctl, "walletshield", activity("finalized", 99))
    trap = "CREATE TRIGGER trap BEFORE INSERT ON events WHEN NEW.event_id IN ('evt_finalized_7', 'evt_reverted_99')"
    sql(wsctl, "walletshield", f"{trap} BEGIN SELECT RAISE(ABORT, 'bad'); END")
    left_in_the_backlog(wsctl, *(activity("finalized", number) for number in range(20)), activity("reverted", 99))
    others = {f"act_{number}": "creditable" for number in range(20) if number != 7}
    assert verdicts(wsctl) == others | {"act_99": "held unreadable_reversal"}
    assert "could not be decided: " in row(wsctl, "quarantine")["detail"]
    assert wsctl.json("events reprocess")["quarantined"] == 2
    sql(wsctl, "walletshield", "DROP TRIGGER trap")
    assert wsctl.json("events reprocess")["recovered"] == 2
    assert verdicts(wsctl) == others | {"act_7": "creditable", "act_99": "not_final"}


def test_an_event_that_postgresql_refuses_is_quarantined_too(wsctl, postgres):
    receiving(wsctl, "walletshield", "--store", postgres)
    with opened() as profile:
        profile.db.query("ALTER TABLE transfers ADD CHECK (id <> 'act_2')")
    left_in_the_backlog(wsctl, *(activity("finalized", number) for number in (1, 2, 3)))
    assert verdicts(wsctl).keys() == {"act_1", "act_3"} and len(wsctl.json("events list --state quarantined")) == 1


def test_a_damaged_line_is_quarantined_and_a_torn_end_is_dropped(wsctl):
    receiving(wsctl, "walletshield")
    left_in_the_backlog(wsctl, *(activity("finalized", number) for number in (1, 2, 3)))
    files = sorted(wsctl.home.glob("*-backlog-*"))
    lines = sorted((line for file in files for line in file.read_bytes().splitlines(True)), key=lambda line: line[9:])
    *probes, first, second, third = lines
    for file in files[1:]:
        file.unlink()
    files[0].write_bytes(b"".join([*probes, first, third, second.replace(b"ey", b"ez", 1), first[:500]]))
    assert verdicts(wsctl).keys() == {"act_1", "act_3"} and len(wsctl.json("events list --state quarantined")) == 1
    assert not [*wsctl.home.glob("*-backlog-*")]


@pytest.mark.parametrize(("place", "outcome"), [(0, "held unreadable_reversal"), (-1, "not_final")])
def test_damage_to_the_line_of_a_reversal_makes_no_credit(wsctl, place, outcome):
    receiving(wsctl, "walletshield")
    left_in_the_backlog(wsctl, activity("finalized"), activity("reverted"))
    file = max(wsctl.home.glob("*-backlog-*"), key=lambda file: file.stat().st_size)
    *earlier, last = map(bytearray, file.read_bytes().splitlines(True))
    last[place] ^= 1
    file.write_bytes(b"".join([*earlier, last]))
    assert verdicts(wsctl) == {"act_1": outcome} and wsctl.json("ledger list") == []


def test_past_its_limit_the_backlog_pushes_back_until_it_has_drained(wsctl):
    receiving(wsctl, "walletshield")
    listener, [large] = Listener(wsctl), signed_deposits([1], padding="x" * 1_000_000)
    with store_locked():
        taken = flood(listener.url, [large] * 102, 2).statuses[200]
        eventually(lambda: listener.http.get("/healthz").text == "the backlog is full")
        assert taken >= 100 and listener.send("walletshield", activity("finalized", 2)) == 503
    eventually(lambda: listener.send("walletshield", activity("finalized", 2)) == 200)
    listener.wait_until_decided(taken + 1)


def test_a_frozen_decider_holds_up_no_acknowledgement_and_is_replaced(wsctl):
    receiving(wsctl, "walletshield")
    listener = Listener(wsctl)
    os.kill(listener.family()[1], signal.SIGSTOP)
    assert flood(listener.url, signed_deposits(range(50)), 8).statuses == {200: 50}
    eventually(lambda: any("`decide` fails: It has stalled" in line.get("message", "") for line in listener.lines()))
    listener.wait_until_decided(50)
