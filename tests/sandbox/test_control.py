import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.sandbox.clients import NOWHERE, Waas, WalletShield, refusal
from tests.support import eventually
from tests.support.sandbox import sandbox_running
from wsctl.errors import UsageError
from wsctl.providers import PROVIDERS


def test_faults_match_skip_and_count(sandbox, waas):
    sandbox.fault("waas", "503", match="POST /v1/webhooks", skip=1, count=2)
    assert waas.get("/v1/webhooks").status_code == 200
    assert [waas.post("/v1/webhooks", json={"url": NOWHERE}).status_code for _ in range(4)] == [
        201,
        503,
        503,
        201,
    ]
    assert [row["status"] for row in sandbox.requests("waas")] == [200, 201, 503, 503, 201]
    sandbox.fault("waas", "429")
    sandbox.fault("waas", "cdn-403")
    assert waas.get("/v1/webhooks").headers["retry-after"] == "1"
    assert "x-request-id" not in waas.get("/v1/webhooks").headers


def test_a_lost_answer_takes_effect(sandbox, shield):
    sandbox.fault("walletshield", "lost-answer")
    with pytest.raises(httpx.TransportError):
        shield.post("/v1/webhook-endpoints", json={"url": NOWHERE}, headers={"Idempotency-Key": "k"})
    assert len(shield.data("/v1/webhook-endpoints")) == 1
    assert sandbox.requests("walletshield")[0]["idempotency_key"] == "k"


def test_a_hang_lasts_until_cleared(sandbox, waas):
    sandbox.fault("waas", "hang")
    with ThreadPoolExecutor() as pool:
        hanging = pool.submit(waas.register, NOWHERE)
        eventually(lambda: sandbox.requests("waas"))
        assert len(waas.get("/v1/webhooks").json()) == 1 and not hanging.done()
        sandbox.fault("waas", "clear")
        assert isinstance(hanging.exception(5), httpx.TransportError)


def test_the_rate_limit_is_per_provider_and_in_real_seconds():
    with sandbox_running(rate_limit=2, speed=2) as sandbox, WalletShield(sandbox) as shield, Waas(sandbox) as waas:
        *_, third = (shield.get("/v1/networks") for _ in range(3))
        assert refusal(third) == (429, "rate_limited") and 25 <= int(third.headers["retry-after"]) <= 30
        assert waas.get("/v1/webhooks").status_code == 200
        sandbox.advance(60)
        assert shield.get("/v1/networks").status_code == 200


def test_a_seed_repeats_events():
    def outcome():
        with sandbox_running(seed=7) as sandbox:
            return sandbox.emit("pqpa", "deposit", count=3), sandbox.totals("pqpa")

    assert outcome() == outcome()


@pytest.mark.parametrize("provider", PROVIDERS)
def test_every_event_type_can_be_raised(sandbox, shield, provider):
    shield.watch(shield.register(NOWHERE))
    for event_type in PROVIDERS[provider].fixtures.by_type():
        sandbox.emit(provider, event_type)


def test_bad_orders_say_why(sandbox):
    for options in ({"amount": "1e3"}, {"amount": "0"}, {"amount": "0.1234567"}, {"count": 0}, {"colour": 1}):
        with pytest.raises(UsageError):
            sandbox.emit("waas", "deposit", **options)
    with pytest.raises(UsageError, match="METHOD /path"):
        sandbox.fault("waas", "500", match="/v1/webhooks")


def test_garbage_is_never_a_500(sandbox, waas, pqpa, shield):
    endpoint = shield.register(NOWHERE)["id"]
    with httpx.Client(base_url=sandbox.url) as control:
        writes = [(waas, "/v1/webhooks"), (shield, "/v1/subscriptions"), (control, "/sandbox/emit")]
        writes += [(shield, f"/v1/webhook-endpoints/{endpoint}/test"), (control, "/sandbox/advance")]
        for body in (b"", b"\xff", b"[]", b"[" * 9999, b'{"url":"\\ud800"}', b'{"seconds":1e999}'):
            for client, path in writes:
                assert client.post(path, content=body, headers={"content-type": "application/json"}).is_client_error
        assert control.get("/").status_code == 404 and control.get("/sandbox/emit").status_code == 405
    reads = [(waas, "/v1/transactions"), (pqpa, "/sandbox-only/tasks"), (shield, "/v1/events")]
    for query in ("limit=" + "9" * 5000, "page=-1", "cursor=%ff", "limit=1&limit=2", "createdFrom=0", "%00"):
        for client, path in reads:
            assert client.get(f"{path}?{query}").is_client_error
    for name in ("0", "9" * 5000, "%C2%B2", "%ff"):
        assert pqpa.get(f"/sandbox-only/tasks/{name}/attempts").is_client_error
        assert shield.post(f"/v1/deliveries/{name}/retry", json={}).is_client_error


def test_the_commands(wsctl, tmp_path):
    server = wsctl.start("sandbox serve --port 0 -o jsonl --env-file", tmp_path / "env")
    assert '"url"' in server.stdout.readline()
    env = dict(line.removeprefix("export ").split("=", 1) for line in (tmp_path / "env").read_text().splitlines())
    assert {name for provider in PROVIDERS.values() for name in provider.variables.values()} < env.keys()
    assert wsctl.json("profile show --provider waas", env=env)["missing"] == []
    assert "no webhook is sent" in wsctl("sandbox emit Deposit --provider waas --amount 2", env=env).err
    assert wsctl.json("sandbox totals --provider waas", env=env)[0]["amount_raw"] == "2000000"
    wsctl("sandbox fault 429 --provider pqpa", env=env)
    wsctl("sandbox advance 2h", env=env)
    assert "Choose one of" in wsctl.error("sandbox emit nothing --provider waas", env=env, status=2)["message"]
    server.send_signal(signal.SIGTERM)
    assert server.wait(10) == 0
    assert wsctl.error("sandbox totals --provider waas", env=env, status=5)["code"] == "unreachable"


@pytest.mark.parametrize("option", [f"--pqpa-callback {NOWHERE}", "--speed 0", "--speed nan"])
def test_serve_refuses(wsctl, option):
    wsctl.process(f"sandbox serve --port 0 {option}", status=2)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_profile_for_the_sandbox_can_manage(sandbox, wsctl, provider):
    name = sandbox.add_profile(wsctl, provider)
    assert set(wsctl.json("profile show", name)["missing"]) <= {"webhook-key"}
