import json
import socket
import time
from pathlib import Path

import httpx
import pytest

from benchmarks.load import flood
from tests.support import DATA, eventually, free_port, wire
from tests.support.certificate import tls_options
from tests.support.disk import odd_disk
from tests.support.inbox import Listener, allow_many_files, receiving
from tests.support.wire import activity, sample
from wsctl.providers.waas.signature import SCHEME

EVENT = {
    "waas": sample("waas", "transaction-status-updated"),
    "pqpa": sample("pqpa", "recharge"),
    "walletshield": activity("finalized"),
}


def listening(wsctl, provider, *options):
    receiving(wsctl, provider)
    return Listener(wsctl, *options)


def connect(listener):
    return socket.create_connection(("127.0.0.1", listener.port), timeout=20)


def test_every_sample_is_accepted_and_filed_on_one_port(wsctl, store):
    for provider in wire.PROVIDERS:
        receiving(wsctl, provider, *store)
    listener = Listener(wsctl, *(f"-p{provider}" for provider in wire.PROVIDERS))
    for provider, marker in (("waas", "tenantId"), ("pqpa", "event"), ("walletshield", "event_type")):
        for path in sorted((DATA / "samples" / provider).iterdir()):
            if marker in (event := json.loads(path.read_bytes())):
                answer = listener.post(wire.sign(provider, event, body=path.read_bytes().decode()))
                assert answer.status_code == 200 and (provider != "pqpa" or answer.text == '{"code":0}')
    states = {
        provider: sorted(e["state"] for e in wsctl.json("events list -p", provider)) for provider in wire.PROVIDERS
    }
    assert states == {
        "waas": ["accepted"],
        "pqpa": ["accepted"] * 4,
        "walletshield": ["accepted"] * 7 + ["audit_only"] * 4 + ["test"],
    }
    assert {t["id"]: t["state"] for t in wsctl.json("transfers list")} == {
        "act_example_sepolia_log_7_occurrence_1": "reverted",
        "evt_example_confirmed": "reverted",
        "evt_example_bsc": "final",
        "evt_example_tron": "final",
    }
    assert listener.post(wire.sign("waas", EVENT["waas"]), "/elsewhere").status_code == 404
    assert listener.http.get("/healthz").status_code == 200
    listener.stop()
    assert sum(line.get("status") == 200 for line in listener.lines()) == 17


@pytest.mark.parametrize("provider", wire.PROVIDERS)
def test_a_forged_request_writes_nothing_and_is_no_ack(wsctl, provider):
    listener = listening(wsctl, provider, "--save-rejected", "rejected")
    good = wire.sign(provider, EVENT[provider])
    forged = [good | {"body": good["body"] + " "}, good | {"headers": {"Authorization": "Bearer hunter22"}}]
    if provider != "pqpa":
        forged.append(good | {"headers": good["headers"] | {"X-WS-Event-Id": "other", "X-WaaS-Event-Type": "other"}})
    if provider == "waas":
        forged.append(wire.sign("waas", EVENT["waas"] | {"tenantId": "another"}))
    before = (wsctl.home / f"{provider}.db-wal").stat().st_size
    assert [listener.post(capture).status_code for capture in forged] == [401] * len(forged)
    assert (wsctl.home / f"{provider}.db-wal").stat().st_size == before and wsctl.json("events list") == []
    eventually(lambda: len([*Path("rejected").glob("rejected-*")]) == len(forged))
    assert wsctl.json("verify", min(Path("rejected").glob("rejected-*")), status=1)[0]["cause"] == "body_whitespace"
    assert not any("hunter22" in path.read_text() for path in Path("rejected").glob("rejected-*"))


def test_saved_rejections_are_bounded(wsctl):
    listener = listening(wsctl, "pqpa", "--save-rejected", "rejected")
    for _ in range(130):
        listener.send("pqpa", EVENT["pqpa"], key="wrong")
    listener.stop()
    assert 16 <= len([*Path("rejected").iterdir()]) <= 100


def test_walletshield_gets_503_for_what_may_pass_and_new_keys_need_no_restart(wsctl):
    listener, event = listening(wsctl, "walletshield"), EVENT["walletshield"]
    assert listener.send("walletshield", event, age=301) == listener.send("walletshield", event, age=-400) == 503
    assert listener.send("walletshield", event, age=301, key="wrong") == 401
    assert listener.send("walletshield", event, key_id="new", key="whsec_new") == 503
    wsctl("keys set webhook-key --key-id new", stdin="whsec_new")
    assert listener.send("walletshield", event, key_id="new", key="whsec_new") == 200
    wsctl("keys set webhook-key --key-id new --expires-at 2020-01-01", stdin="whsec_new")
    eventually(lambda: listener.send("walletshield", event, key_id="new", key="whsec_new") == 401)


def test_pqpa_is_verified_against_the_profiles_callback_paths(wsctl):
    receiving(wsctl, "pqpa", "--callback-path", "/public/recharge", "--callback-path", "/public/withdraw")
    listener = Listener(wsctl)
    for signed_for, status in (("/public/withdraw", 200), ("/internal", 401)):
        assert listener.post(wire.sign("pqpa", EVENT["pqpa"], path=signed_for), "/internal").status_code == status
    wsctl("verify -", stdin=wsctl("events export").out)


def test_a_path_is_verified_as_it_was_sent(wsctl):
    listener = listening(wsctl, "pqpa")
    for signed_for, status in (("/shop%40x/a%2Fb", 200), ("/shop@x/a/b", 401)):
        assert listener.post(wire.sign("pqpa", EVENT["pqpa"], path=signed_for), "/shop%40x/a%2Fb").status_code == status
    wsctl("verify -", stdin=wsctl("events export").out)


def test_a_removed_key_pays_for_no_further_event(wsctl, store):
    receiving(wsctl, "walletshield", *store)
    listener = Listener(wsctl)
    for number in range(3):
        wsctl("keys set webhook-key --key-id other --replace", stdin=f"whsec_{number}")
        assert listener.send("walletshield", activity("finalized", number)) == 200
    wsctl("keys remove webhook-key --key-id key_example_001 --yes")
    assert listener.send("walletshield", activity("finalized", 3)) == 503
    assert len(wsctl.json("events list")) == 3


def test_a_damaged_waas_event_is_kept_only_for_its_own_tenant(wsctl):
    listener = listening(wsctl, "waas")
    ours, theirs = f'"tenantId":"{wire.TENANT}"', '"tenantId":"another"'
    deep = "[" * 500_000 + "]" * 500_000  # too deep for the parser under any Python
    for fields, status in (
        (f'{ours},"memo":"\\ud800"', 200),
        (f'"memo":"]}}\\"","fee":NaN,{ours}', 200),
        (f'"data":{deep},{ours}', 200),
        (f'{theirs},"memo":"\\ud800"', 401),
        (f'"data":{{{ours}}},"fee":NaN', 401),
        (f'"memo":{json.dumps(ours)},"fee":NaN', 401),
        (f'{theirs},{ours},"fee":NaN', 401),
    ):
        capture = wire.sign("waas", EVENT["waas"])
        key = SCHEME.example_key
        signed = SCHEME.sign(f"{{{fields}}}".encode(), "/", key, time.time(), "")
        assert listener.post(capture | {"body": signed.body.decode(), "headers": signed.headers}).status_code == status
    assert [event["state"] for event in wsctl.json("events list")] == ["quarantined"] * 3


@pytest.mark.parametrize(
    ("prepare", "status"),
    [("profile set tenant-id=", 4), ("profile set callback-path=/pqpa/webhook", 2)],
)
def test_listen_refuses_to_start_unsafely(wsctl, prepare, status):
    receiving(wsctl, "pqpa")
    receiving(wsctl, "waas")
    wsctl(prepare)
    assert "Traceback" not in wsctl.process("listen --port 0 -p pqpa -p waas", status=status).err


def test_a_port_in_use_is_not_shared(wsctl):
    listener = listening(wsctl, "pqpa")
    assert wsctl.process("listen -o json --port", listener.port, status=2).error["code"] == "cannot_listen"


def test_a_large_body_gets_413_before_it_is_read_whole(wsctl):
    listener = listening(wsctl, "walletshield")
    chunks = b"Transfer-Encoding: chunked\r\n\r\n" + (b"10000\r\n" + b"x" * 65536 + b"\r\n") * 17
    for rest in (b"Content-Length: 1048577\r\n\r\n", chunks):
        with connect(listener) as link:
            link.sendall(b"POST / HTTP/1.1\r\nHost: x\r\n" + rest)
            assert link.recv(100).startswith(b"HTTP/1.1 413")
    assert listener.send("walletshield", activity("finalized", padding="x" * 1_000_000)) == 200


def test_slow_clients_are_timed_out_and_a_disk_that_hangs_gets_503(wsctl):
    receiving(wsctl, "walletshield")
    listener = Listener(wsctl, env=odd_disk(Path()))
    links = [connect(listener) for _ in range(3)]
    links[1].sendall(b"POST / HTTP/1.1\r\nHo")
    links[2].sendall(b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 5\r\n\r\n1")
    Path("disk-hangs").touch()
    assert listener.send("walletshield", EVENT["walletshield"]) == listener.http.get("/healthz").status_code == 503
    Path("disk-hangs").unlink()
    eventually(lambda: listener.send("walletshield", EVENT["walletshield"]) == 200)
    for link in links:
        with link:
            assert link.recv(100)[:12] in (b"", b"HTTP/1.1 408")
    assert len(wsctl.json("events list")) == 1


def test_sigterm_finishes_the_requests_under_way(wsctl):
    listener = listening(wsctl, "walletshield")
    request = wire.raw(wire.sign("walletshield", EVENT["walletshield"]))
    with connect(listener) as link:
        link.sendall(request[:-10])
        time.sleep(0.2)
        listener.process.terminate()
        eventually(lambda: "Finishing" in listener.lines()[-1]["message"])
        link.sendall(request[-10:])
        assert link.recv(100).startswith(b"HTTP/1.1 200")
    assert listener.process.wait(20) == 0 and len(wsctl.json("events list")) == 1


def test_drills_touch_only_test_and_testnet_events(wsctl):
    listener = listening(wsctl, "walletshield", "--fail-first", "1", "--drop-after-commit")
    assert listener.send("walletshield", EVENT["walletshield"]) == 200
    testnet = sample("walletshield", "two-phase-confirmed")
    assert listener.send("walletshield", testnet) == 503 and len(wsctl.json("events list")) == 1
    with pytest.raises(httpx.TransportError):
        listener.send("walletshield", testnet)
    assert len(wsctl.json("events list")) == 2 and listener.send("walletshield", testnet) == 200


def test_tls_and_metrics_on_their_own_port(wsctl):
    port = free_port()
    listener = listening(wsctl, "pqpa", *tls_options(), "--metrics-port", port)
    assert listener.url.startswith("https://") and listener.send("pqpa", EVENT["pqpa"]) == 200
    metrics = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
    assert 'wsctl_requests_total{outcome="accepted",profile="pqpa",status="200"} 1.0' in metrics
    assert 'wsctl_store_up{profile="pqpa"} 1.0' in metrics and listener.http.get("/metrics").status_code == 405

    trigger = ("trigger test --to", f"https://localhost:{listener.port}/")
    assert "certificate" in wsctl.process(*trigger, status=5).out.lower()
    wsctl.process(*trigger, env={"SSL_CERT_FILE": "cert.pem"})
    api = {"PQPA_BASE_URL": trigger[1], "PQPA_API_KEY": "key", "PQPA_SECRET": "secret"}
    assert "CERTIFICATE" in wsctl("api GET /healthz --provider pqpa", env=api, status=5).err
    assert wsctl("api GET /healthz --provider pqpa", env=api | {"SSL_CERT_FILE": "cert.pem"}).out == "ok\n"


def test_a_log_that_nobody_reads_does_not_stop_acknowledgements(wsctl):
    receiving(wsctl, "walletshield")
    listener = wsctl.start("listen --port 0")
    url = json.loads(listener.stdout.readline())["url"]
    assert "1000 of 1000" in wsctl("trigger test --repeat 1000 --concurrency 8 --to", url).err
    listener.terminate()
    assert listener.wait(20) == 0


def test_many_small_chunked_requests_are_no_overload(wsctl):
    listener = listening(wsctl, "walletshield")
    requests = []
    for number in range(200):
        head, _, body = wire.raw(wire.sign("walletshield", activity("finalized", number))).partition(b"\r\n\r\n")
        head = head.rpartition(b"Content-Length")[0] + b"Transfer-Encoding: chunked"
        requests.append(b"%b\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (head, len(body), body))
    assert flood(listener.url, requests, 200).statuses == {200: 200}


def test_past_the_queues_bound_requests_get_503_at_once(wsctl):
    receiving(wsctl, "pqpa")
    listener = Listener(wsctl, env=odd_disk(Path()))
    request = wire.raw(wire.sign("pqpa", EVENT["pqpa"]))
    allow_many_files()
    Path("disk-hangs").touch()
    assert set(flood(listener.url, [request] * 3000, 3000, seconds=2).statuses) == {503}
    Path("disk-hangs").unlink()
    eventually(lambda: listener.send("pqpa", EVENT["pqpa"]) == 200)
