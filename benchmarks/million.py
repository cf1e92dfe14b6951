"""Commands on a store of a million deposits from one year, beside the same commands on a store of a hundred."""

import os
import time

from benchmarks import receiving, waiting
from benchmarks.harness import row
from benchmarks.inbox import write_page
from tests.support.evm import anvil_running
from tests.support.postgres import postgres_running
from wsctl.times import rfc3339

_MONTH = 30 * 86400
_MONTHS = 12
_RUNS = 5


def on_sqlite(bench):
    _run(bench, "SQLite", "")


def on_postgres(bench):
    with postgres_running() as cluster:
        _run(bench, "PostgreSQL", f"--store {cluster.url}")


def _run(bench, engine, options):
    with bench.sandbox() as sandbox, anvil_running() as node:
        node.pay()
        node.finalize()
        results = []
        for size in (100, 1_000_000):
            bench.env["WSCTL_HOME"] += "+"  # so that `--all` means this profile alone
            bench.connect(sandbox, options=options)
            bench.wsctl("chain add bsc-mainnet", node.url)
            commands = _commands(_fill(bench, size), node.call("eth_getLogs", {"fromBlock": "0x0"})[-1])
            results.append({case: bench.time(command, _RUNS, status=None) for case, command in commands.items()})
            results[-1]["listen"] = receiving.listen(bench, "walletshield", receiving.USUAL)
        waiting.beside_jobs(bench, engine)
    small, large = results
    receiving.beside(f"`listen`, {engine}", large.pop("listen"), "with 100", small["listen"][0])
    for case, timing in large.items():
        added = f"{(timing.seconds - small[case].seconds) * 1000:+,.0f} ms"
        row(f"{case}, {engine}", timing, timing.megabytes, "with 100", small[case], added)


def _fill(bench, size):
    """Returns a deposit from the middle of the year. The node is for another chain, so all are creditable."""
    for month in range(_MONTHS):
        now = time.time() - (_MONTHS - month) * _MONTH
        page = write_page(bench.folder / "page.json", -(-size // _MONTHS), network="ethereum-mainnet", now=now)
        bench.wsctl("events import page.json --trust")
        if month == _MONTHS // 2:
            deposit = page[0]
    os.sync()
    return deposit


def _commands(deposit, log):
    since, until = (rfc3339(time.time() - months * _MONTH) for months in (6.5, 5.5))
    plain = (
        *("status --all", "transfers list --limit 50", "transfers list --held", "events list --limit 50"),
        *("events list --source webhook", "forwards list"),
    )
    return {f"`{command}`": command for command in plain} | {
        "`transfers list --tx-hash`": f"transfers list --tx-hash {deposit['tx_hash']}",
        "`transfers list --address`": f"transfers list --address {deposit['address']}",
        "`transfers list --reference`": f"transfers list --reference {deposit['client_reference']}",
        "`transfers show`": f"transfers show {deposit['activity_id']}",
        "`chain tx`": f"chain tx {log['transactionHash']}",
        "`transfers totals` for a month": f"transfers totals --since {since} --until {until}",
    }
