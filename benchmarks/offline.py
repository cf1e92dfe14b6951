import json
from datetime import UTC, datetime

from standardwebhooks import Webhook

from benchmarks.harness import alone, compare, peer
from benchmarks.load import deposits, signed
from tests.support.judges import waas_python_code
from wsctl.offline.captures.capture import capture_line
from wsctl.providers import PROVIDERS

SECRET = "whsec_" + "A" * 32


def write_captures(path, provider, count):
    with path.open("w") as file:
        file.writelines(capture_line(PROVIDERS[provider], signed(provider, e)) for e in deposits(provider, count))


def run(bench):
    ours, theirs, code = (bench.folder / name for name in ("captures.jsonl", "standard.jsonl", "sample.py"))
    bench.profile("walletshield")
    for size in bench.sizes(15_000):
        write_captures(ours, "walletshield", size)
        webhook, now = Webhook(SECRET), datetime.now(UTC)
        with ours.open() as lines, theirs.open("w") as file:
            for body in (json.loads(line)["body"] for line in lines):
                headers = {"webhook-id": "m", "webhook-timestamp": str(int(now.timestamp()))}
                headers["webhook-signature"] = webhook.sign("m", now, body)
                print(json.dumps({"headers": headers, "body": body}), file=file)
        loop = bench.time(peer("standard_webhooks", theirs, SECRET), 2)
        compare(f"`verify`, {size:,} HMAC", bench.time(f"verify {ours} -o jsonl", 2), "standardwebhooks loop", loop)
        alone(bench, f"`replay`, {size:,}", f"replay {ours} -o jsonl")

    with bench.server("listen --port 0") as receiver:
        alone(bench, "`smoke --receiver`", f"smoke --receiver {receiver.url}")
        alone(
            bench,
            "`trigger --to`, 2,000",
            f"trigger deposit --to {receiver.url} --live-key --repeat 1000 --concurrency 16",
        )

    bench.profile("waas")
    code.write_text(waas_python_code(), "utf-8")
    scheme = PROVIDERS["waas"].scheme
    key = {"WAAS_WEBHOOK_PUBLIC_KEY_HEX": scheme.verifying_secret(scheme.example_key.secret)}
    for size in bench.sizes(10_000):
        write_captures(ours, "waas", size)
        loop = bench.time(peer("waas_loop", ours, code), env=key)
        compare(f"`verify`, {size:,} Ed25519", bench.time(f"verify {ours} -o jsonl"), "WaaS's sample in a loop", loop)
