import sys

from benchmarks.harness import alone, compare
from benchmarks.load import deposits
from tests.support.judges import walletshield_code
from wsctl import jsontext


def write_page(path, count, **spec):
    """A saved page of WalletShield's feed. Returns its events."""
    events = list(deposits("walletshield", count, **spec))
    for event in events:
        del event["delivery_id"]
    path.write_bytes(jsontext.encode({"data": events, "next_cursor": "end", "has_more": False}))
    return events


def run(bench):
    page, sample = bench.folder / "page.json", bench.folder / "sample.py"
    sample.write_text(walletshield_code(), "utf-8")
    bench.env["WSCTL_EXPORT_PASSPHRASE"] = "benchmark"
    for size in bench.sizes(20_000):
        write_page(page, size)
        bench.profile("walletshield")
        theirs = bench.time(
            [sys.executable, str(sample), "--database", f"sample{size}.db", "--import-events", str(page)]
        )
        compare(f"`events import`, {size:,}", bench.time(f"events import {page} --trust"), "sample receiver", theirs)
        for command in ("events list -o jsonl", "events export", "transfers list", "transfers totals"):
            alone(bench, f"`{command}`, {size:,}", command)
        alone(bench, f"`profile export`, {size:,}", f"profile export --out backup{size}")
        alone(bench, f"`profile import`, {size:,}", f"profile import restored{size} backup{size}")
