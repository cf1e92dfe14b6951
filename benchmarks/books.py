"""Large sheets against an inbox that has a deposit for every row, and three accounts at once."""

import time

import httpx

from benchmarks.harness import alone, compare
from benchmarks.inbox import write_page
from tests.support.sandbox import receiver_running

_CHUNK = 100_000
_LATENCY = 0.1


def run(bench):
    with bench.sandbox() as sandbox:
        several_accounts(bench, sandbox)
        for size in bench.sizes(100_000):
            bench.connect(sandbox)
            sheets(bench, size)


def several_accounts(bench, sandbox):
    """Each request takes 0.1 s more. None of these profiles has the endpoint's key, so one row fails."""
    with httpx.Client(base_url=sandbox.url, trust_env=False) as client:

        def slowly(request):
            time.sleep(_LATENCY)
            answer = client.get(request.path, headers={"authorization": request.headers["authorization"]})
            return answer.status_code, answer.content, {"x-request-id": "1"}

        with receiver_running(slowly) as proxy:
            names = [bench.connect(sandbox, f"{proxy.url}/walletshield") for _ in range(3)]
            together = bench.time(f"status {' '.join(f'-p {name}' for name in names)}", 5, status=1)
            compare("`status` of three accounts", together, "of one", bench.time("status", 5, status=1))


def sheets(bench, size):
    with (bench.folder / "credits.csv").open("w") as credits, (bench.folder / "orders.csv").open("w") as orders:
        credits.write("tx_hash,amount\n")
        orders.write("order_id,amount,asset,address,created_at,expires_at\n")
        for start in range(0, size, _CHUNK):
            for event in write_page(bench.folder / "page.json", min(_CHUNK, size - start)):
                credits.write(f"{event['tx_hash']},{event['amount']}\n")
                period = "2020-01-01 09:30:00,2100-01-01 09:30:00"
                orders.write(f"{event['client_reference']},{event['amount']},USDT,{event['address']},{period}\n")
            bench.wsctl("events import page.json --trust")
    alone(bench, f"`reconcile --against`, {size:,}", "reconcile --against credits.csv --since 1d")
    alone(bench, f"`orders match`, {size:,}", "orders match orders.csv --exit-code -o csv")
    alone(bench, f"`events prune`, {size:,}", f"events prune --before 2100-01-01 --archive old{size}.jsonl")
