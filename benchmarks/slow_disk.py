"""Receiving on a disk whose syncs take 5 ms, as a cloud disk's do. The limit is one sync for everyone who waits."""

import os
import subprocess
import sys
from contextlib import nullcontext
from unittest.mock import patch

from benchmarks import receiving
from benchmarks.harness import peer, row
from tests.support.disk import odd_disk
from tests.support.postgres import postgres_running

_EVENTS = {1: 600, 8: 4000, 64: 20_000}
"""By the number of connections."""
_TIME_A_SYNC = """
import os, time
file, started = os.open("synced", os.O_CREAT | os.O_WRONLY), time.perf_counter()
for _ in range(200):
    os.pwrite(file, b"x", 0)
    os.fdatasync(file)
print((time.perf_counter() - started) / 200)
"""


def run(bench):
    slow = odd_disk(bench.folder, 5)
    bench.env |= slow
    bench.folder.chmod(0o755)  # PostgreSQL runs as another user, and must load the library too
    with patch.dict(os.environ, slow):
        sync = float(subprocess.check_output([sys.executable, "-c", _TIME_A_SYNC], cwd=bench.folder))
        theirs = {connections: receiving.sample(bench, connections, 300) for connections in _EVENTS}
        for engine, running in (("SQLite", nullcontext), ("PostgreSQL", postgres_running)):
            with running() as cluster:
                options = f"--store {cluster.url}" if cluster else ""
                for connections, count in _EVENTS.items():
                    bench.profile("walletshield", options)
                    ours, megabytes = receiving.listen(bench, "walletshield", count, connections)
                    ratio = receiving.ratios(ours, theirs[connections])
                    ratio += f"; {ours.per_second * sync / connections:.0%} of the limit"
                    case = f"{engine}, {connections} connection{'s' * (connections > 1)}"
                    row(case, ours, megabytes, "sample receiver", theirs[connections], ratio)
                bench.profile("walletshield", options)
                with bench.server(peer("app")) as app:
                    bench.wsctl(f"forwards enable {app.url}")
                    result = receiving.listen(bench, "walletshield", 10_000)
                receiving.beside(f"{engine}, 64 connections, forwarding too", result, "sample receiver", theirs[64])
                receiving.drain(bench, engine, 10_000, options)
        print(f"A sync took {sync * 1000:.2f} ms.", file=sys.stderr)
