"""`listen` while its store is taken away, its disk fails, or its parts hang."""

import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

from benchmarks.load import flood
from tests.support import eventually, free_port
from tests.support.disk import odd_disk
from tests.support.inbox import BACKUP_PASSPHRASE, Listener, push, receiving, restore, signed_deposits, sql
from tests.support.postgres import postgres_running
from tests.support.wire import activity

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds the writer process through /proc")


def health(listener):
    return listener.http.get("/healthz").status_code


def deposits(listener, numbers):
    return flood(listener.url, signed_deposits(numbers), 8).statuses


def checkpoint(wsctl):
    assert sql(wsctl, "walletshield", "PRAGMA wal_checkpoint(TRUNCATE)") == [(0, 0, 0)]


@pytest.mark.parametrize(
    "accident",
    [
        "mv home elsewhere",
        "rm home/walletshield.db",
        "rm home/walletshield.db-shm",
        "mv backup home/walletshield.db",
        "cp backup home/walletshield.db",
        "cp old-copy home/walletshield.db",
        "truncate -s 0 home/walletshield.db-wal",
        "cp old-home/* home",
    ],
)
def test_nothing_is_acknowledged_into_a_store_that_is_gone(wsctl, accident):
    receiving(wsctl, "walletshield")
    wsctl("profile export walletshield --out backup", env=BACKUP_PASSPHRASE)
    shutil.copy(wsctl.home / "walletshield.db", "old-copy")
    listener = Listener(wsctl)
    assert deposits(listener, range(50)) == {200: 50}
    listener.wait_until_decided(50)
    checkpoint(wsctl)
    shutil.copytree(wsctl.home, "old-home")
    assert deposits(listener, [50]) == {200: 1}
    listener.wait_until_decided(51)
    subprocess.run(accident, shell=True, check=True)
    assert deposits(listener, range(45, 55)) == {503: 10} and health(listener) == 503
    if not accident.startswith(("mv", "rm")):  # these leave no trace that a new writer could find
        time.sleep(1.5)
        assert deposits(listener, [60]) == {503: 1} and health(listener) == 503


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_deleted_log_is_noticed_while_idle_and_its_events_are_saved(wsctl, is_linked):
    receiving(wsctl, "walletshield")
    path = wsctl.home / "walletshield.db"
    if is_linked:
        path.symlink_to(path.rename(Path("elsewhere.db").absolute()))
    listener = Listener(wsctl, env=odd_disk(Path(), 100))
    assert deposits(listener, range(5)) == {200: 5}
    listener.wait_until_decided(5)
    Path(f"{path.resolve()}-wal").unlink()
    eventually(lambda: health(listener) == 503)
    assert deposits(listener, [5]) == {503: 1}
    # Either process may be the one that is saving the log, and each reports only when it has tried.
    eventually(lambda: any("Reading the keys fails" in line.get("message", "") for line in listener.lines()))
    listener.kill()
    assert len(wsctl.json("events list")) == 5


def test_a_store_that_is_moved_back_is_used_again(wsctl):
    receiving(wsctl, "walletshield")
    listener = Listener(wsctl)
    wsctl.home.rename("elsewhere")
    assert deposits(listener, [1]) == {503: 1}
    Path("elsewhere").rename(wsctl.home)
    eventually(lambda: deposits(listener, [1]) == {200: 1} and health(listener) == 200)
    assert len(wsctl.json("events list")) == 1


def test_a_backup_a_vacuum_and_a_checkpoint_are_no_alarm(wsctl):
    receiving(wsctl, "walletshield")
    listener = Listener(wsctl)
    for number, statement in enumerate(["VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)", "VACUUM INTO 'copy'"] * 2):
        Path("copy").unlink(missing_ok=True)
        sql(wsctl, "walletshield", statement)
        assert deposits(listener, range(50 * number, 50 * number + 50)) == {200: 50} and health(listener) == 200


def test_listen_does_not_outlive_a_restore(wsctl, store):
    receiving(wsctl, "walletshield", *store)
    wsctl("profile export walletshield --out backup", env=BACKUP_PASSPHRASE)
    listener = Listener(wsctl)
    restore(wsctl, "walletshield", "backup", *store)
    assert deposits(listener, [1]) == {503: 1}
    eventually(lambda: health(listener) == 503)
    listener.stop()
    assert deposits(Listener(wsctl), [1]) == {200: 1} and len(wsctl.json("events list")) == 1


def test_a_hung_sync_shows_while_idle(wsctl):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        receiving(wsctl, "walletshield")
        wsctl("profile set --base-url", f"http://127.0.0.1:{silent.getsockname()[1]}")
        wsctl("keys set api-key", stdin="key")
        listener = Listener(wsctl, "--sync-every", "1s", "--metrics-port", port := free_port(), sync=True)

        def metrics():
            return httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text

        stalled = 'wsctl_job_stalled{job_name="sync",profile="walletshield"} '
        assert f"{stalled}0.0" in metrics() and health(listener) == 200
        eventually(lambda: any("`sync` fails: It has stalled" in line.get("message", "") for line in listener.lines()))
        assert f"{stalled}1.0" in metrics() and deposits(listener, [1]) == {200: 1}


def test_a_disk_that_fails_shows_while_idle(wsctl):
    receiving(wsctl, "walletshield")
    listener = Listener(wsctl, env=odd_disk(Path()))
    Path("disk-fails").touch()
    eventually(lambda: health(listener) == 503)


def test_postgresql_going_down_shows_while_idle(wsctl):
    with postgres_running() as cluster:
        receiving(wsctl, "walletshield", "--store", cluster.url)
        listener = Listener(wsctl)
        cluster.stop()
        eventually(lambda: health(listener) == 503)


@pytest.mark.parametrize("command", ["events list -o jsonl", "events export", "transfers list -o jsonl"])
def test_a_paused_list_does_not_hold_the_log(wsctl, command):
    receiving(wsctl, "walletshield")
    push(wsctl, "walletshield", *(activity("finalized", number) for number in range(1300)))
    paused = wsctl.start(command)
    first = paused.stdout.readline()
    push(wsctl, "walletshield", activity("detected", 5000))
    checkpoint(wsctl)
    rows = [first, *paused.stdout]
    assert len(set(rows)) == len(rows) == 1300
