"""Nothing is acknowledged or forwarded before it is on disk, and a power cut loses none of it."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmarks.load import flood
from tests.support import eventually
from tests.support.disk import odd_disk
from tests.support.inbox import Listener, receiving, signed_deposits, sql, verdicts
from tests.support.power_cut import RecordedDisk
from tests.support.wire import activity

QUICK_AND_SLOW = pytest.mark.parametrize("milliseconds", [0, 5])


def deposit(listener, number):
    return listener.send("walletshield", activity("finalized", number))


def test_nobody_hears_of_an_event_while_its_sync_hangs(wsctl, app):
    receiving(wsctl, "walletshield")
    wsctl("forwards enable --since 2020-01-01", app.url)
    listener = Listener(wsctl, env=odd_disk(Path(), 5))
    assert deposit(listener, 1) == 200
    eventually(lambda: wsctl.json("forwards list --state delivered"))
    Path("disk-hangs").touch()
    with ThreadPoolExecutor() as senders:
        answers = [senders.submit(deposit, listener, number) for number in (2, 3, 2)]
        time.sleep(1.5)
        assert not any(answer.done() for answer in answers) and len(app.requests) == 1
        Path("disk-hangs").unlink()
        assert [answer.result() for answer in answers] == [200] * 3
    eventually(lambda: len(app.requests) == 3)


@QUICK_AND_SLOW
def test_an_event_whose_sync_failed_is_no_duplicate_and_is_not_forwarded(wsctl, app, milliseconds):
    env = odd_disk(Path(), milliseconds)
    receiving(wsctl, "walletshield")
    wsctl("forwards enable --since 2020-01-01", app.url)
    listener = Listener(wsctl, env=env)
    assert deposit(listener, 1) == 200
    eventually(lambda: wsctl.json("forwards list --state delivered"))
    Path("disk-fails").touch()
    assert [deposit(listener, 2), deposit(listener, 2)] == [503, 503]
    listener.kill()
    listener = Listener(wsctl, env=env)
    assert deposit(listener, 2) == 503 == listener.http.get("/healthz").status_code
    assert len(app.requests) == 1
    Path("disk-fails").unlink()
    eventually(lambda: deposit(listener, 2) == 200)
    assert len(wsctl.json("events list")) == 2


def test_sigterm_ends_listen_while_the_disk_hangs(wsctl):
    receiving(wsctl, "walletshield")
    listener = Listener(wsctl, "--forward-timeout", "1s", env=odd_disk(Path()))
    assert deposit(listener, 1) == 200
    Path("disk-hangs").touch()
    flood(listener.url, signed_deposits([2]), 1, seconds=0.1)
    listener.process.terminate()
    assert listener.process.wait(30) == 0
    Path("disk-hangs").unlink()
    assert "act_1" in verdicts(wsctl)


@pytest.mark.parametrize("failing", ["-none", ".db", ".db-wal", "-backlog-"])
def test_a_power_cut_loses_no_acknowledged_event_even_after_a_failed_sync(wsctl, failing):
    receiving(wsctl, "walletshield")
    disk = RecordedDisk(wsctl.home)
    listener, acknowledged = Listener(wsctl, env=disk.environment), set()
    disk.fail_next_sync(failing)
    for start in range(0, 400, 20):  # large events, so that the log is checkpointed and begun anew
        requests = signed_deposits(range(start, start + 20), padding="x" * 400_000)
        acknowledged |= {f"act_{start + index}" for index in flood(listener.url, requests, 4).acknowledged}
        eventually(lambda: listener.http.get("/healthz").status_code == 200)
        if start < 380:
            listener.wait_until_decided(len(acknowledged) - 20)
    listener.kill()
    assert disk.has_failed == (failing != "-none") and len(acknowledged) > 350
    disk.cut_power()
    assert acknowledged <= verdicts(wsctl).keys()
    assert sql(wsctl, "walletshield", "PRAGMA quick_check") == [("ok",)]
