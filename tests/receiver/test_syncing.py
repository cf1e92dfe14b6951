"""Nothing is acknowledged or forwarded before its commit is on disk, although the next commit does not wait for it."""

import asyncio
import errno
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import eventually
from tests.support.disk import odd_disk
from tests.support.inbox import Listener, receiving, sql
from tests.support.wire import activity
from wsctl.receiver.transactions import probe_disk
from wsctl.store import log_sync
from wsctl.store.sqlite import Sqlite
from wsctl.store.writer import Writer

QUICK_AND_SLOW = pytest.mark.parametrize("milliseconds", [0, 5])


def deposit(listener, number):
    return listener.send("walletshield", activity("finalized", number))


def stored(wsctl):
    return sql(wsctl, "walletshield", "SELECT count(*) FROM events")[0][0]


def test_commits_go_on_while_a_sync_hangs_and_nobody_hears_of_them(wsctl, app):
    receiving(wsctl, "walletshield")
    wsctl("forwards enable --since 2020-01-01", app.url)
    listener = Listener(wsctl, env=odd_disk(Path(), 5))
    assert deposit(listener, 1) == 200
    eventually(lambda: wsctl.json("forwards list --state delivered"))
    Path("disk-hangs").touch()
    with ThreadPoolExecutor() as senders:
        answers = []
        for number in (2, 3):
            answers.append(senders.submit(deposit, listener, number))
            eventually(lambda count=number: stored(wsctl) == count)
        answers.append(senders.submit(deposit, listener, 2))
        time.sleep(0.6)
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
    assert stored(wsctl) == 2


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "log").write_bytes(os.urandom(3_000_000))
    return path


def test_a_new_log_sync_writes_the_whole_log_again(log):
    content = log.read_bytes()
    os.utime(log, (0, 0))
    log_sync.LogSync(log).close()
    assert log.read_bytes() == content and log.stat().st_mtime > 0


def test_a_sync_that_succeeds_does_not_count_while_an_earlier_one_may_still_fail(log, monkeypatch):
    syncs, answers, first_began, second_is_done = log_sync.LogSync(log), [], threading.Event(), threading.Event()

    def commit(name, sync):
        monkeypatch.setattr(log_sync, "_sync", sync)
        syncs.has_new_commits = True
        syncs.when_durable(lambda failure: answers.append((name, failure is None)))

    def fail_late(_file):
        first_began.set()
        assert second_is_done.wait(5)
        time.sleep(0.05)
        raise OSError(errno.EIO, "Input/output error")

    commit("slow", lambda _file: time.sleep(0.01))
    commit("first", fail_late)
    first_began.wait(5)
    commit("second", lambda _file: second_is_done.set())
    eventually(lambda: len(answers) == 3)
    commit("third", lambda _file: None)
    syncs.close()
    assert answers == [("slow", True), ("first", False), ("second", False), ("third", False)]


def test_without_threads_it_syncs_in_turn(log, monkeypatch):
    def refuse(_thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    monkeypatch.setattr(log_sync, "_sync", lambda _file: time.sleep(0.002))
    syncs, answers = log_sync.LogSync(log), []
    for _ in range(3):
        syncs.has_new_commits = True
        syncs.when_durable(answers.append)
    syncs.close()
    assert answers == [None] * 3


def test_a_writer_that_is_closed_still_answers_for_the_syncs_under_way(wsctl, monkeypatch):
    async def start_three_and_close(db):
        writer = Writer(db, defers_syncs=True)
        results = [await writer.start(probe_disk) for _ in range(3)]
        await writer.close()
        return await asyncio.gather(*results)

    receiving(wsctl, "walletshield")
    monkeypatch.setenv("LD_PRELOAD", odd_disk(Path(), 20)["LD_PRELOAD"])
    with closing(Sqlite(Path("home/walletshield.db"))) as db:
        assert asyncio.run(start_three_and_close(db)) == [None] * 3
