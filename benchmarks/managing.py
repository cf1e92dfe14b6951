from benchmarks.harness import alone, compare, peer


def run(bench):
    for size in bench.sizes(10_000):
        with bench.sandbox() as sandbox:
            bench.wsctl(f"sandbox emit deposit --provider walletshield --dead --count {size}")
            for case, command, path in (
                ("`deliveries list -o jsonl`", "deliveries list -o jsonl", "deliveries"),
                ("`deliveries list`", "deliveries list", "deliveries"),
                ("`events sync`", "events sync", "events"),
            ):
                theirs = bench.time(peer("pager", f"{sandbox.base_url}/v1/{path}"))
                compare(f"{case}, {size:,}", bench.time(command), "httpx loop that only prints", theirs)
            alone(bench, f"`reconcile`, {size:,} dead", "reconcile")
            alone(bench, f"`status`, {size:,} dead", "status", status=1)
            retries = size // 10
            alone(
                bench,
                f"`deliveries retry`, {retries:,}",
                f"deliveries retry --status dead --limit {retries} --rate 1e9 -y",
            )

    with bench.sandbox() as sandbox:
        rows = "".join(f"bsc-mainnet,0x{number:040x},order {number}\n" for number in range(1, 100))
        (bench.folder / "wallets.csv").write_text("network,address,reference\n" + rows)
        command = f"walletshield subscriptions import wallets.csv --endpoint {sandbox.endpoint} --rate 1e9 -y"
        alone(bench, "`subscriptions import`, 99", command)
    alone(bench, "`demo`", "demo")
