"""Nothing that was acknowledged is lost, and nothing is doubled, whatever dies."""

import os
import random
import resource
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.load import flood
from tests.support import eventually
from tests.support.inbox import Listener, receiving, signed_deposits, sql
from tests.support.postgres import postgres_running
from tests.support.wire import activity

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds the writer process through /proc")


def test_twenty_kills_under_load(wsctl):
    receiving(wsctl, "walletshield")
    rng, acknowledged, unsure, sent = random.Random(9), set(), [], 0
    for _ in range(20):
        numbers = [*unsure, *range(sent, sent := sent + 1200 - len(unsure))]
        batch, listener = signed_deposits(numbers), Listener(wsctl)
        threading.Timer(rng.uniform(0.02, 0.1), listener.kill).start()
        acknowledged.update(numbers[index] for index in flood(listener.url, batch, 32).acknowledged)
        listener.process.wait()
        unsure = [number for number in numbers if number not in acknowledged]
    wsctl("events list --limit 1")
    assert not [path for path in wsctl.home.glob("*-backlog-*") if path.stat().st_size]
    stored = [
        int(name.removeprefix("act_")) for (name,) in sql(wsctl, "walletshield", "SELECT transfer_id FROM events")
    ]
    assert len(acknowledged) > 200 and unsure
    assert acknowledged <= set(stored) and len(stored) == len(set(stored))
    assert sql(wsctl, "walletshield", "SELECT count(*) FROM transfers") == [(len(stored),)]
    assert sql(wsctl, "walletshield", "PRAGMA integrity_check") == [("ok",)]


def test_a_full_disk_gets_503_and_service_resumes_by_itself(wsctl):
    receiving(wsctl, "walletshield")
    listener = Listener(wsctl)
    assert listener.send("walletshield", activity("finalized", 1)) == 200
    for pid in listener.family():  # no file may grow, as on a full disk
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    assert listener.send("walletshield", activity("finalized", 2)) == 503
    assert listener.http.get("/healthz").status_code == 503
    resource.prlimit(listener.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    eventually(lambda: listener.http.get("/healthz").status_code == 200)
    assert listener.send("walletshield", activity("finalized", 2)) == 200
    assert len(wsctl.json("transfers list")) == 2


def test_the_writer_is_replaced_if_it_dies_and_never_outlives_listen(wsctl):
    receiving(wsctl, "walletshield")
    listener = Listener(wsctl)
    os.kill(listener.family()[1], signal.SIGKILL)
    eventually(lambda: listener.send("walletshield", activity("finalized")) == 200)
    listener.process.kill()
    assert listener.process.stderr.read() == ""  # the writer shares this pipe, so it has ended too


def test_two_machines_race_a_confirmation_and_its_reversal(wsctl, postgres, tmp_path):
    receiving(wsctl, "walletshield", "--store", postgres)
    wsctl("forwards enable http://127.0.0.1:9/ --since 2020-01-01")
    elsewhere = {"WSCTL_HOME": str(tmp_path / "elsewhere")}
    join = ("profile add walletshield --provider walletshield --store", postgres)
    wsctl(*join, env=elsewhere | {"WSCTL_KEY": "22" * 32}, status=4)
    assert "Joined" in wsctl(*join, env=elsewhere).err
    wsctl("keys remove forward-secret --yes")  # queue, and do not send
    listeners = [Listener(wsctl), Listener(wsctl, env=elsewhere)]

    with ThreadPoolExecutor(2) as pool:
        for start in range(0, 4000, 250):  # short rounds keep the two in step
            batches = [signed_deposits(range(start, start + 250), stage) for stage in ("finalized", "reverted")]
            loads = pool.map(flood, [listener.url for listener in listeners], batches, [32, 32])
            assert [load.statuses for load in loads] == [{200: 250}] * 2
    assert [(t["count"], t["reverted_count"]) for t in wsctl.json("transfers totals")] == [(0, 4000)]
    last_word = {message["credit_key"]: message["type"] for message in wsctl.json("forwards list")}
    assert len(last_word) == 4000 and set(last_word.values()) == {"transfer.reverted"}

    wsctl("keys set webhook-key --key-id rotated", stdin="whsec_rotated")
    assert listeners[1].send("walletshield", activity("detected"), key_id="rotated", key="whsec_rotated") == 200
    listeners[1].stop()
    wsctl("profile remove walletshield --yes", env=elsewhere)
    assert wsctl.json("transfers show act_1")["state"] == "reverted"


def test_postgresql_restarts_under_load(wsctl):
    with postgres_running() as cluster, ThreadPoolExecutor(1) as pool:
        receiving(wsctl, "walletshield", "--store", cluster.url)
        listener = Listener(wsctl)
        loading = pool.submit(flood, listener.url, signed_deposits(range(8000)), 32)
        eventually(lambda: len(listener.lines()) > 200)
        cluster.stop()
        load = loading.result()
        assert set(load.statuses) == {200, 503}
        assert listener.send("walletshield", activity("finalized"), key_id="maybe-new") == 503
        cluster.start()
        eventually(lambda: listener.http.get("/healthz").status_code == 200)
        assert listener.send("walletshield", activity("finalized", 9999)) == 200
        assert {f"act_{n}" for n in [*load.acknowledged, 9999]} <= {t["id"] for t in wsctl.json("transfers list")}
