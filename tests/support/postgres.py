"""A throwaway PostgreSQL cluster on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from tests.support import eventually, free_port


class Cluster:
    def __init__(self, programs, folder, primary=None):
        self._programs, self._folder, self.port = programs, folder, free_port()
        self._names = count()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        if primary:
            self._run("pg_basebackup", "-d", primary.url, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
        else:
            self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")

    def new_database(self, options=""):
        import psycopg

        name = f"db{next(self._names)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url.removesuffix("postgres") + name

    def standby(self):
        return _running(self._programs, self)

    def hand_over_to(self, standby):
        """This server stays up, with its connections, and refuses writes."""
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET default_transaction_read_only = on")
            connection.execute("SELECT pg_reload_conf()")
            [(written,)] = connection.execute("SELECT pg_current_wal_flush_lsn()")
        with psycopg.connect(standby.url, autocommit=True) as connection:
            eventually(lambda: connection.execute("SELECT pg_last_wal_replay_lsn() >= %s", [written]).fetchone()[0])
            connection.execute("SELECT pg_promote()")

    def start(self):
        options = f"-p {self.port} -k {self._folder} -c listen_addresses=127.0.0.1"
        self._run("pg_ctl", "start", "-w", "-o", options, "-l", self._folder / "log")

    def stop(self):
        """As in a crash, so that the next start recovers from the log."""
        self._run("pg_ctl", "stop", "-m", "immediate", check=False)

    def _run(self, program, *arguments, check=True):
        command = [self._programs / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, check=check, user=self._user, cwd=self._folder, stdout=subprocess.DEVNULL)


def postgres_running():
    pytest.importorskip("psycopg", reason="the postgres extra is not installed")
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        pytest.skip("PostgreSQL's server programs are not installed")
    return _running(Path(found).resolve().parent)


@contextmanager
def _running(programs, primary=None):
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(programs, Path(folder), primary)
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.stop()
