import base64
import hashlib
import hmac
import json
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.support import free_port, wire
from tests.support.sandbox import receiver_running
from wsctl.providers.walletshield.api import HINTS
from wsctl.sandbox.pqpa.standin import PqpaStandIn
from wsctl.sandbox.settings import WAAS_RECIPE

EMPTY_PAGE = (200, '{"data": [], "has_more": false}')
RECIPE = """algorithm = "{algorithm}"
message = "{{method}}|{{path}}|{{query}}|{{timestamp}}|{{body}}"
timestamp = "Seconds"
prehash = "double-sha256"
key_encoding = "hex"
signature_encoding = "base64"
[headers]
X-T = "{{timestamp}}"
X-S = "sig={{signature}}"
"""


@pytest.fixture
def naps(monkeypatch):
    """The waits between attempts, which are recorded and not taken."""
    taken = []
    monkeypatch.setattr("wsctl.clock.sleep", taken.append)
    return taken


@pytest.fixture
def ask(wsctl, app, naps):
    """Runs a command against a provider that gives these answers, the last one for ever."""

    def run(provider, line, *answers, status, env=None):
        queue = list(answers)
        app.handler = lambda request: queue.pop(0) if len(queue) > 1 else queue[0]
        Path("recipe.toml").write_text(RECIPE.format(algorithm="hmac-sha256"))
        variables = {"WS_WEBHOOK_BASE_URL": app.url, "WS_WEBHOOK_API_KEY": "the-api-key", "WAAS_BASE_URL": app.url}
        variables |= {"WAAS_API_KEY": "the-api-key", "WAAS_API_SECRET": "ab" * 32, "WAAS_AUTH_RECIPE": "recipe.toml"}
        variables |= {"PQPA_BASE_URL": app.url, "PQPA_API_KEY": "the-api-key", "PQPA_SECRET": "the-api-secret"}
        return wsctl(line, "--provider", provider, "-o", "json", env=variables | (env or {}), status=status)

    return run


def refusal(status, code, **headers):
    return status, json.dumps({"error": {"code": code, "message": "No."}}), {"X-Request-Id": "req_7", **headers}


def test_a_read_is_retried_a_few_times_with_jitter(ask, app, naps):
    ask("walletshield", "webhooks list", refusal(503, "service_unavailable"), None, EMPTY_PAGE, status=0)
    error = ask("walletshield", "webhooks list", refusal(503, "service_unavailable"), status=5).error
    assert (error["code"], error["request_id"], len(app.requests)) == ("service_unavailable", "req_7", 3 + 4)
    assert len(set(naps)) == 5
    assert app.requests[0].headers["user-agent"].startswith("wsctl/")


def test_retry_after_is_honoured_and_bounded(ask, app, naps):
    ask("walletshield", "webhooks list", refusal(429, "rate_limited", **{"Retry-After": 17}), EMPTY_PAGE, status=0)
    ask("walletshield", "webhooks list", refusal(429, "rate_limited", **{"Retry-After": 86400}), status=3)
    assert naps == [17]


def test_a_keyed_write_is_repeated_under_one_key_and_another_never(ask, app):
    queued = (202, '{"data": {"event_id": "e", "delivery_id": "d"}}')
    ask("walletshield", "webhooks test wh_1", None, (500, ""), queued, status=0)
    assert len(app.requests) == 3 and len({request.headers["idempotency-key"] for request in app.requests}) == 1
    assert ask("waas", "webhooks test wh_1", (500, ""), status=5).error["code"] == "outcome_unknown"
    assert len(app.requests) == 4


@pytest.mark.parametrize(
    ("http", "code", "status"),
    [
        (400, "invalid_request", 3),
        (401, "invalid_api_key", 4),
        (403, "insufficient_scope", 4),
        (403, "network_not_allowed", 3),
        (404, "resource_not_found", 3),
        (409, "subscription_conflict", 3),
        (422, "invalid_callback_url", 3),
        (429, "subscription_limit_exceeded", 3),
    ],
)
def test_walletshields_refusals_are_final_and_carry_the_request_id(ask, app, http, code, status):
    error = ask("walletshield", "webhooks list", refusal(http, code), status=status).error
    assert (error["code"], error["request_id"], len(app.requests)) == (code, "req_7", 1)
    assert error["hint"].replace(" --provider walletshield", "") == HINTS[code]


def test_a_403_without_a_request_id_is_the_cdn(ask):
    error = ask("walletshield", "webhooks list", (403, "error code: 1010", {"CF-Ray": "8f-AMS"}), status=3).error
    assert error["code"] == "cdn_blocked" and "8f-AMS" in error["message"]


def test_credentials_follow_no_redirect_and_no_proxy_from_loopback(ask):
    with receiver_running() as elsewhere:
        proxied = {"HTTP_PROXY": elsewhere.url, "ALL_PROXY": elsewhere.url, "NO_PROXY": "", "no_proxy": ""}
        ask("walletshield", "webhooks list", (307, "", {"Location": elsewhere.url}), status=3, env=proxied)
        assert elsewhere.requests == []


def test_an_unreachable_provider_exits_5(ask, app):
    nowhere = {"WS_WEBHOOK_BASE_URL": f"http://127.0.0.1:{free_port()}"}
    assert ask("walletshield", "webhooks list", EMPTY_PAGE, status=5, env=nowhere).error["code"] == "unreachable"


@pytest.mark.parametrize("body", ["<html>", "[]", '{"data": [{}], "has_more": false}', "[" * 100_000])
def test_an_answer_of_another_shape_is_no_empty_list(ask, body):
    assert ask("walletshield", "deliveries list", (200, body), status=5).error["code"] == "unexpected_answer"


def shield_page(cursor, *ids):
    rows = [{"id": name, "status": "delivered"} for name in ids]
    return {"data": rows, "has_more": True, "next_cursor": cursor}


def waas_page(ids):
    return {"items": [{"id": str(name), "eventId": "e", "status": "DELIVERED"} for name in ids]}


def full_waas_page(number):
    return waas_page(range(200 * number, 200 * number + 200))


def serve_pages(app, page):
    """`page(n)` is the answer to the nth request. After 150 the list fails, so that no test can hang."""
    app.handler = lambda request: (200, json.dumps(page(len(app.requests)))) if len(app.requests) < 150 else (400, "")


@pytest.mark.parametrize(
    ("provider", "line", "page"),
    [
        ("walletshield", "deliveries list", lambda n: shield_page("same")),
        ("walletshield", "deliveries list", lambda n: shield_page(None, f"d{n}")),
        ("walletshield", "deliveries list", lambda n: shield_page(f"c{n if n < 4 else 4 + n % 7}", f"d{n}")),
        ("walletshield", "deliveries list", lambda n: shield_page(f"c{n}")),
        ("walletshield", "deliveries list", lambda n: shield_page(f"c{n}", "same")),
        ("waas", "deliveries list", lambda n: full_waas_page(n % 3)),
        ("waas", "waas transactions list", lambda n: full_waas_page(n % 3)),
        ("waas", "waas transactions list", lambda n: full_waas_page(0)),
        ("waas", "waas transactions list", lambda n: waas_page("abc"[: 4 - n])),
        ("pqpa", "deliveries list", lambda n: {"data": {"list": [{"id": n % 3, "status": "X", "retryTimes": 0}]}}),
    ],
)
def test_paging_that_makes_no_progress_fails(wsctl, app, provider, line, page):
    managing(wsctl, app, provider)
    if provider == "pqpa":
        wsctl("profile set tasks-first-page=1")
    serve_pages(app, page)
    assert wsctl.error(line, status=3)["code"] == "paging_stalled"
    assert len(app.requests) <= 100


def managing(wsctl, app, provider):
    waas = ["--tenant-id", wire.TENANT, "--auth-recipe", "-"] if provider == "waas" else []
    wsctl(f"profile add p --provider {provider} --base-url {app.url}", *waas, stdin=WAAS_RECIPE)
    for slot in ["api-key"] if provider == "walletshield" else ["api-key", "api-secret"]:
        wsctl("keys set", slot, stdin="a-secret")
    if provider == "pqpa":
        wsctl("profile set", *(f"{name}={value}" for name, value in PqpaStandIn.profile_options.items()))


def test_empty_pages_between_rows_are_progress(wsctl, app):
    managing(wsctl, app, "walletshield")
    serve_pages(app, lambda n: shield_page(f"c{n}", *([] if n % 60 else [f"d{n}"])) | {"has_more": n < 120})
    assert [delivery["id"] for delivery in wsctl.json("deliveries list")] == ["d60", "d120"]


@pytest.mark.parametrize("repeat", ["abc", "c"])
def test_a_short_page_of_transactions_that_merely_repeats_is_the_end(ask, repeat):
    pages = [(200, json.dumps(waas_page(ids))) for ids in ("abc", repeat)]
    assert [row["id"] for row in ask("waas", "waas transactions list", *pages, status=0).json] == ["a", "b", "c"]


def test_pending_deposits_are_refreshed_when_listing_fails(wsctl, app):
    managing(wsctl, app, "waas")
    deposit = {"id": "t1", "kind": "DEPOSIT", "status": "CONFIRMING", **wire.MONEY}
    serve_pages(app, lambda n: {"items": [deposit]} if n < 3 else deposit)
    wsctl("events sync")
    before = wsctl.json("cursors list")
    completed = json.dumps(deposit | {"status": "COMPLETED"})
    app.handler = lambda request: (400, '{"code": "NO_LIST"}') if "?" in request.path else (200, completed)
    assert wsctl.error("events sync", status=3)["code"] == "NO_LIST"
    assert len(wsctl.json("events list")) == 2 and wsctl.json("cursors list") == before
    assert app.requests[-1].path == "/v1/transactions/t1"


@pytest.mark.parametrize(
    ("provider", "line", "rows"),
    [
        ("walletshield", "deliveries list", 10_001),
        ("waas", "deliveries list", 2001),
        ("waas", "waas transactions list", 2001),
    ],
)
def test_a_page_far_over_its_limit_is_an_error(ask, provider, line, rows):
    page = json.dumps({"data": [{}] * rows, "items": [{}] * rows, "has_more": False})
    assert f"{rows:,} rows" in ask(provider, line, (200, page), status=5).error["message"]


def test_waas_samples_become_common_records(ask):
    page = wire.sample("waas", "deliveries-page")
    [delivery] = ask("waas", "deliveries list --status failing", (200, json.dumps(page)), status=0).json
    assert delivery == {
        "id": "18231",
        "event_id": "0192a4ca-1000-7000-8000-000000000002",
        "endpoint_id": "0192a4b0-aaaa-7bbb-8ccc-dddd00000001",
        "status": "pending",
        "provider_status": "PENDING",
        "attempts": 2,
        "http_status": 502,
        "error": "HTTP 502 Bad Gateway",
        "created_at": None,
        "last_attempt_at": "2026-10-03T06:09:16.002000Z",
        "next_attempt_at": "2026-10-03T06:39:16.002000Z",
        "raw": page["items"][0],
        "profile": None,
    }
    [endpoint] = ask("waas", "webhooks list", (200, json.dumps([wire.sample("waas", "endpoint")])), status=0).json
    assert (endpoint["status"], endpoint["created_at"]) == ("active", "2026-10-03T04:50:00Z")


def test_waas_event_types_need_no_credentials_and_nothing_else_goes_out_without_a_recipe(ask, app):
    catalogue, bare = (200, json.dumps(wire.sample("waas", "event-types"))), {"WAAS_AUTH_RECIPE": ""}
    assert len(ask("waas", "waas event-types", catalogue, status=0, env=bare).json) == 7
    assert ask("waas", "waas public-key", catalogue, status=0, env=bare).json["public_key"].startswith("564c")
    assert "WAAS_AUTH_RECIPE" in ask("waas", "webhooks list", catalogue, status=4, env=bare).error["hint"]
    assert [request.path for request in app.requests] == ["/v1/webhooks/event_types"] * 2


@pytest.mark.parametrize("algorithm", ["hmac-sha256", "ed25519"])
def test_a_recipe_signs_as_it_says(ask, app, algorithm):
    Path("mine.toml").write_bytes(("\ufeff" + RECIPE.format(algorithm=algorithm)).replace("\n", "\r\n").encode())
    ask("waas", "api POST /v1/x?a=b%20c -f name=é{nonce}", (200, "{}"), status=0, env={"WAAS_AUTH_RECIPE": "mine.toml"})
    [request], key = app.requests, bytes.fromhex("ab" * 32)
    message = f"POST|/v1/x|a=b%20c|{request.headers['x-t']}|".encode() + request.body
    digest = hashlib.sha256(hashlib.sha256(message).digest()).digest()
    signature = (
        Ed25519PrivateKey.from_private_bytes(key).sign(digest)
        if algorithm == "ed25519"
        else hmac.digest(key, digest, "sha256")
    )
    assert request.headers["x-s"] == "sig=" + base64.b64encode(signature).decode()


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("{method}", "{verb}", "{verb}"),
        ("sig={signature}", "x", "{signature}"),
        ("prehash", "pre_hash", "pre_hash"),
        ('"hex"', "hex", "line 5"),
    ],
)
def test_a_bad_recipe_says_what_is_wrong(wsctl, old, new, named):
    Path("recipe.toml").write_text(RECIPE.format(algorithm="ed25519").replace(old, new))
    assert named in wsctl.error("profile add x --provider waas --auth-recipe recipe.toml", status=2)["message"]


def test_pqpa_signs_the_path_without_its_query_and_reads_the_code(ask, app):
    error = ask("pqpa", "pqpa recharge get 9001", (200, '{"code": 40004, "msg": "not found"}'), status=3).error
    assert error["code"] == "40004" and "not found" in error["message"]
    headers = app.requests[0].headers
    parts = ["/api/v1/wallet/recharge/get", headers["x-timestamp"], headers["x-nonce"], hashlib.sha256().hexdigest()]
    message = "\n".join(["GET", *parts])
    assert headers["x-signature"] == hmac.digest(b"the-api-secret", message.encode(), "sha256").hex()
    for answer in ((401, ""), (200, '{"code": 401}')):
        for line in ("pqpa recharge get 9001", "smoke", "status"):
            assert "sign-query" in ask("pqpa", line, answer, status=4).error["hint"]


def test_pqpas_task_routes_are_never_guessed(ask, app):
    assert "tasks-route" in ask("pqpa", "deliveries list", EMPTY_PAGE, status=2).error["message"]
    assert app.requests == []


def test_api_sends_fields_and_redacts_the_answer(ask, app):
    answer = ask(
        "walletshield", "api get v1/x -f a='b&c' -F n=5", (200, '{"signing_secret": "s", "n": 0.10}'), status=0
    )
    assert app.requests[0].path == "/v1/x?a=b%26c&n=5"
    assert '"[redacted]"' in answer.out and "0.10" in answer.out
    ask("walletshield", "api POST /v1/x -f a=1 -F b=true", (200, "{}"), status=0)
    assert json.loads(app.requests[1].body) == {"a": "1", "b": True} and "idempotency-key" in app.requests[1].headers


@pytest.mark.parametrize(
    "call",
    [
        "GET http://127.0.0.1:9/x",
        "GET //127.0.0.1:9/x",
        "GET /v1/../../x",
        "POST /v1/webhook-endpoints",
        "post v1//Webhook-Endpoints/?x=1",
        "POST /v1/./webhook%2Dendpoints/wh_1/rotate-secret",
    ],
)
def test_api_stays_on_its_host_and_off_the_one_time_secrets(ask, app, call):
    ask("walletshield", f"api {call}", EMPTY_PAGE, status=2)
    assert app.requests == []


def test_an_id_stays_one_segment_of_the_path(ask, app):
    ask("waas", "waas transactions show ..", (404, ""), status=2)
    ask("waas", "waas transactions show ../a?b", (404, ""), status=3)
    assert app.requests[0].path == "/v1/transactions/..%2Fa%3Fb"
