"""Times every feature through the CLI, beside a peer in the same run: python -m benchmarks --help"""

import argparse
import platform
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from benchmarks import books, chain, hostile, inbox, managing, million, offline, quotas, receiving, slow_disk, startup
from benchmarks.harness import Bench

SUITES = {
    "startup": startup.run,
    "managing": managing.run,
    "offline": offline.run,
    "inbox": inbox.run,
    "receiving": receiving.run,
    "slow-disk": slow_disk.run,
    "postgres": receiving.on_postgres,
    "forwarding": receiving.forwarding,
    "books": books.run,
    "chain": chain.run,
    "quotas": quotas.run,
    "hostile": hostile.run,
    "million": million.on_sqlite,
    "million-postgres": million.on_postgres,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
parser.add_argument("--scales", type=float, nargs="+", default=[0.1, 1, 10], help="multiples of the usual size")
arguments = parser.parse_args()

print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}\n")
print("| Case | wsctl | Peak MB | Peer | Peer's result | Ratio |\n| --- | --- | --- | --- | --- | --- |")
for name in arguments.suites or SUITES:
    with TemporaryDirectory() as folder:
        try:
            SUITES[name](Bench(Path(folder), arguments.scales))
        except pytest.skip.Exception as reason:
            print(f"{name} was skipped: {reason}", file=sys.stderr)
