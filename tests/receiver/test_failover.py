"""PostgreSQL when a receiver freezes, a connection hangs, or the server becomes a standby."""

import os
import signal
import sys
import time
from contextlib import closing, contextmanager, suppress

import pytest

from benchmarks.load import flood
from tests.support import eventually
from tests.support.inbox import Listener, receiving, signed_deposits
from tests.support.postgres import postgres_running
from tests.support.wire import activity
from wsctl.errors import StoreUnavailable

psycopg = pytest.importorskip("psycopg", reason="the postgres extra is not installed")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="stops the server's processes")


def connection(address, **settings):
    from wsctl.store.postgres import Postgres

    return closing(Postgres(address, None, "wsctl_walletshield", **settings))


@contextmanager
def frozen(pids):
    def send(number):
        for pid in pids:
            with suppress(ProcessLookupError):  # A job may have just closed its connection.
                os.kill(pid, number)

    send(signal.SIGSTOP)
    try:
        yield
    finally:
        send(signal.SIGCONT)


def test_a_receiver_that_freezes_inside_copy_holds_up_no_acknowledgement_and_loses_the_lock(wsctl, postgres):
    receiving(wsctl, "walletshield", "--store", postgres)
    listener = Listener(wsctl)

    def rows_that_never_end():
        assert flood(listener.url, signed_deposits(range(100)), 8).statuses == {200: 100}
        listener.wait_until_decided(100)
        yield ("name",)

    with connection(postgres) as other, pytest.raises(StoreUnavailable), other.transaction():
        other.insert("confirmed_transfers", ["id"], rows_that_never_end())
    assert len(wsctl.json("transfers list")) == 100


def test_a_statement_that_gets_no_answer_ends_and_the_next_has_a_new_connection(postgres):
    with connection(postgres, deadline=0.5) as db:
        with frozen([first := db.value("SELECT pg_backend_pid()")]):
            with pytest.raises(StoreUnavailable, match=r"has not answered for 0\.5 s"):
                db.value("SELECT 1")
            assert db.value("SELECT pg_backend_pid()") != first
        with db.without_deadline():
            db.value("SELECT pg_sleep(1.6)")
        with db.transaction():  # the time between statements does not count
            time.sleep(1.6)


def test_listen_recovers_from_connections_that_hang_for_ever(wsctl, postgres):
    receiving(wsctl, "walletshield", "--store", postgres)
    listener = Listener(wsctl)
    with psycopg.connect(postgres, autocommit=True) as admin:
        sql = "SELECT pid FROM pg_stat_activity WHERE application_name = 'wsctl' AND datname = current_database()"
        # A server process that is stopped while it holds a lock would keep it, which is another matter.
        pids = [pid for (pid,) in admin.execute(f"{sql} AND state = 'idle'")]
    with frozen(pids):
        eventually(lambda: listener.http.get("/healthz").status_code == 503)
        eventually(lambda: listener.http.get("/healthz").status_code == 200)
        wsctl("keys set webhook-key --key-id new", stdin="whsec_new")
        assert listener.send("walletshield", activity("finalized"), key_id="new", key="whsec_new") == 200


def test_after_a_failover_every_connection_leaves_the_standby(wsctl):
    with postgres_running() as old, old.standby() as new:
        address = f"postgresql://postgres@127.0.0.1:{old.port},127.0.0.1:{new.port}/postgres"
        receiving(wsctl, "walletshield", "--store", address)
        listener = Listener(wsctl)
        with connection(address) as job:  # as the chain's watcher has one
            job.set_meta("written", 1)
            old.hand_over_to(new)
            with pytest.raises(StoreUnavailable, match="read-only"), job.transaction():
                job.set_meta("written", 2)
            job.set_meta("written", 3)
            assert job.value("SELECT inet_server_port()") == new.port
        eventually(lambda: listener.send("walletshield", activity("finalized")) == 200)
        listener.wait_until_decided(1)
