"""A throwaway PostgreSQL cluster on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from tests.support import free_port


class Cluster:
    def __init__(self, programs, folder):
        self._programs, self._folder, self._port = programs, folder, free_port()
        self._names = count()
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")

    def new_database(self, options=""):
        import psycopg

        name = f"db{next(self._names)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url.removesuffix("postgres") + name

    def start(self):
        options = f"-p {self._port} -k {self._folder} -c listen_addresses=127.0.0.1"
        self._run("pg_ctl", "start", "-w", "-o", options, "-l", self._folder / "log")

    def stop(self):
        """As in a crash, so that the next start recovers from the log."""
        self._run("pg_ctl", "stop", "-m", "immediate", check=False)

    def _run(self, program, *arguments, check=True):
        command = [self._programs / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, check=check, user=self._user, cwd=self._folder, stdout=subprocess.DEVNULL)


@contextmanager
def postgres_running():
    pytest.importorskip("psycopg", reason="the postgres extra is not installed")
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        pytest.skip("PostgreSQL's server programs are not installed")
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Path(found).resolve().parent, Path(folder))
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.stop()
