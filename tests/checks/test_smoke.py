import json
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import eventually, free_port, judges, wire
from tests.support.inbox import Listener, receiving, subscribed
from wsctl.providers import PROVIDERS
from wsctl.providers.signing import Refusal, Trust


def rows(wsctl, *line, status, **settings):
    return {row["check"]: row["status"] for row in wsctl.json(*line, status=status, **settings)}


def having(found, status):
    return {name for name in found if found[name] == status}


def key_file(provider):
    Path("test.key").write_text(PROVIDERS[provider].scheme.example_key.secret)
    return ["--provider", provider, "--key-file", "test.key"]


@pytest.mark.parametrize("provider", wire.PROVIDERS)
def test_listen_passes_and_nothing_could_be_credited(wsctl, provider):
    receiving(wsctl, provider)
    url = Listener(wsctl).url
    assert set(rows(wsctl, "smoke --strict --receiver", url, *key_file(provider), status=0).values()) == {"pass"}
    if provider != "waas":
        wsctl("smoke --strict --receiver", url)
    assert wsctl.json("transfers list") == wsctl.json("events list --state quarantined") == []


def test_walletshields_sample_passes_with_one_warning(wsctl, tmp_path):
    with judges.walletshield_sample(tmp_path, {"key_example_001": wire.KEYS["walletshield"]}) as receiver:
        line = ["smoke --receiver", receiver.url, *key_file("walletshield")]
        assert having(rows(wsctl, *line, status=0), "warn") == {"unknown type"}
        wsctl(*line, "--strict", status=1)


def test_it_finds_the_crash_in_pqpas_sample(wsctl, tmp_path):
    with judges.pqpa_express_sample(tmp_path, wire.KEYS["pqpa"]) as receiver:
        found = wsctl.json("smoke --junit out/smoke.xml --receiver", receiver.url, *key_file("pqpa"), status=1)
    failed = {row["check"]: row for row in found if row["status"] == "fail"}
    assert {*failed} == {"malformed", "unsigned"}
    assert "8 hex digits; got HTTP 500" in failed["malformed"]["detail"] and "length" in failed["malformed"]["fix"]
    suite = ElementTree.parse("out/smoke.xml").find("testsuite")
    assert {case.get("name") for case in suite if case.find("failure") is not None} == {*failed}
    assert (suite.get("failures"), suite.get("tests")) == ("2", str(len(found)))


def faulty(provider, fault):
    scheme, seen = PROVIDERS[provider].scheme, set()
    key = scheme.example_key
    trust = Trust(
        {key.id: type(key)(key.id, wire.KEYS[provider])},
        tenant_id=None if fault == "ignores the tenant" else wire.TENANT,
    )

    def handle(request):
        if fault == "too slow":
            time.sleep(1)
        if fault == "re-serialises":
            request.body = json.dumps(json.loads(request.body), separators=(",", ":")).encode()
        try:
            scheme.verify(request, trust, None if fault == "no clock check" else time.time())
        except Refusal:
            if fault != "accepts anything":
                return (200, "bad token") if fault == "refuses with 200" else (401, "no")
        if fault == "refuses a repeat" and request.body in seen:
            return 409, "no"
        seen.add(request.body)
        return (204, "") if fault == "wrong ACK" else (200, '{"code":0}')

    return handle


FORGED = {"tampered", "wrong key", "stale", "unsigned", "malformed"}


@pytest.mark.parametrize(
    ("provider", "fault", "failing"),
    [
        ("walletshield", "accepts anything", FORGED),
        ("walletshield", "no clock check", {"stale"}),
        ("walletshield", "re-serialises", {"reformatted", "non-ASCII"}),
        ("walletshield", "refuses a repeat", {"repeated"}),
        ("walletshield", "too slow", {"in time"}),
        ("pqpa", "wrong ACK", {"valid event", "repeated", "reformatted", "non-ASCII"}),
        ("pqpa", "refuses with 200", FORGED),
        ("waas", "ignores the tenant", {"other tenant"}),
    ],
)
def test_each_faulty_receiver_fails_on_its_own_row(wsctl, app, provider, fault, failing):
    app.handler = faulty(provider, fault)
    timeout = ["--timeout", "0.3"] if fault == "too slow" else []
    assert having(rows(wsctl, "smoke --receiver", app.url, *key_file(provider), *timeout, status=1), "fail") == failing


def test_a_receiver_that_is_down_or_elsewhere_passes_nothing(wsctl, app):
    app.handler = lambda request: (404, "")
    for url in (f"http://127.0.0.1:{free_port()}", app.url):
        found = rows(wsctl, "smoke --receiver", url, *key_file("pqpa"), status=1)
        assert (having(found, "fail"), having(found, "pass")) == ({"valid event"}, set())


@pytest.mark.parametrize(
    ("status", "headers", "words"), [(301, {"Location": "/hook/"}, "to /hook/"), (308, {}, "with no Location")]
)
def test_a_redirect_is_named_and_not_followed(wsctl, app, status, headers, words):
    app.handler = lambda request: (status, "Moved", headers)
    first, *others = wsctl.json("smoke --receiver", app.url, *key_file("pqpa"), status=1)
    assert f"HTTP {status}, a redirect {words}" in first["detail"]
    assert "without a redirect" in first["fix"]
    assert ({row["status"] for row in others}, len(app.requests)) == ({"skip"}, 1)


@pytest.mark.parametrize("provider", wire.PROVIDERS)
def test_an_account_is_checked_from_the_environment_by_reading_only(wsctl, sandbox, app, provider):
    env, line = sandbox.env(provider), f"smoke --junit smoke.xml --provider {provider}"
    wsctl(line, status=4)
    assert 'failures="1"' in Path("smoke.xml").read_text()
    wsctl(line, env=env | {name: "wrong" for name in env if name.endswith("API_KEY")}, status=4)
    assert all(request["method"] == "GET" for request in sandbox.requests(provider))
    if provider != "pqpa":
        assert having(rows(wsctl, line, env=env, status=1), "fail") == {"endpoints"}
        sandbox.add_profile(wsctl, provider)
        wsctl("webhooks register --url", app.url)
        assert having(rows(wsctl, line, "--send-test", env=env, status=0), "warn") == set()
        assert len(app.requests) == 1


def test_a_wrong_stored_key_and_dead_deliveries_fail(wsctl, sandbox, app):
    endpoint, _ = subscribed(wsctl, sandbox, app.url)
    assert set(rows(wsctl, "smoke", status=0).values()) == {"pass"}
    sandbox.emit("walletshield", "deposit", dead=True)
    sandbox.add_profile(wsctl, "walletshield", "colleague")
    wsctl("webhooks rotate-secret --yes -p colleague", endpoint)
    assert having(rows(wsctl, "smoke", status=1), "fail") == {"webhook key", "dead deliveries"}
    sandbox.add_profile(wsctl, "waas")
    wsctl("keys set webhook-key --key-id v1 -p waas", stdin="ab" * 32)
    assert rows(wsctl, "smoke -p waas", status=1)["webhook key"] == "fail"


def test_a_delivery_that_expired_counts_from_its_death_and_a_skewed_clock_fails(wsctl, sandbox, app, monkeypatch):
    endpoint, _ = subscribed(wsctl, sandbox, app.url)
    wsctl("webhooks pause", endpoint)
    sandbox.emit("walletshield", "deposit")
    sandbox.advance(3700)
    eventually(lambda: wsctl.json("deliveries list --status dead"))
    assert rows(wsctl, "smoke --since", int(time.time()) + 3000, status=1)["dead deliveries"] == "fail"
    assert "since 1970-01-01" in wsctl("smoke --since 1970-01-01", status=1).out
    monkeypatch.setattr("wsctl.wire.http.http_date", lambda text: time.time() - 400)
    assert rows(wsctl, "smoke", status=1)["clock"] == "fail"
