import json
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import DATA, free_port, judges, wire
from tests.support.inbox import pull, push, receiving
from wsctl.providers import PROVIDERS

CAPTURES = DATA / "captures"


def key_file(provider):
    return ["--key-file", CAPTURES / "keys" / f"{provider}.key"]


@contextmanager
def sample_receiver(wsctl, provider, tmp_path):
    """The provider's own sample, and the options that sign for it."""
    if provider == "waas":
        files = wsctl.json("keys generate --provider waas --out test")
        with judges.waas_node_sample(tmp_path, Path(files["verifying_key"]).read_text().strip()) as receiver:
            yield ["--to", receiver.url, "--key-file", files["signing_key"]]
        return
    secret = wire.KEYS[provider]
    running = (
        judges.pqpa_express_sample(tmp_path, secret)
        if provider == "pqpa"
        else judges.walletshield_sample(tmp_path, {"key_example_001": secret})
    )
    with running as receiver:
        yield ["--to", receiver.url, *key_file(provider)]


@pytest.mark.parametrize("provider", wire.PROVIDERS)
def test_the_providers_own_code_accepts_old_captures_and_every_scenario(wsctl, provider, tmp_path):
    with sample_receiver(wsctl, provider, tmp_path) as options:
        old = sorted((CAPTURES / "valid").glob(f"{provider}.*"))
        assert [sent["acknowledged"] for sent in wsctl.json("replay", *old, *options)] == [True] * 9
        wsctl("replay --as-is", old[0], *options, status=1)
        for scenario in [*PROVIDERS[provider].fixtures.scenarios(), *PROVIDERS[provider].fixtures.by_type()]:
            rejected = provider == "walletshield" and scenario in ("unknown-type", "conflict")
            wsctl("trigger", scenario, "--provider", provider, *options, status=int(rejected))
        if provider == "walletshield":
            for network in ("tron-nile", "bsc-mainnet"):
                wsctl("trigger wallet.balance.reconciled --provider walletshield --network", network, *options)
                wsctl("trigger reorg --provider walletshield --network", network, *options)


@pytest.mark.parametrize(
    ("scenario", "states"),
    [
        ("deposit", ["final"] * 3),
        ("duplicates", ["final"] * 3),
        ("reorg", ["reverted", "failed", "reverted"]),
        ("reversal-first", ["reverted", "failed", "reverted"]),
        ("failed-withdrawal", ["pending", "failed", "reverted"]),
    ],
)
def test_a_scenario_replays_offline_to_its_state(wsctl, scenario, states):
    for provider, state in zip(wire.PROVIDERS, states, strict=True):
        captures = wsctl("trigger", scenario, "--provider", provider).out
        transfers = wsctl.json("replay - --repeat 3 --shuffle --seed 1", *key_file(provider), stdin=captures)
        assert [(transfer["state"], transfer["hold"]) for transfer in transfers] == [(state, None)]
    assert not wsctl.home.exists()


def test_offline_replay_refuses_what_does_not_verify(wsctl):
    result = wsctl(
        "replay -o json", CAPTURES / "broken" / "signature_mismatch.json", *key_file("walletshield"), status=1
    )
    assert result.json == [] and "signature_mismatch" in result.err


def test_set_edits_fields_and_body_is_exact(wsctl):
    edit = "trigger reorg --provider waas --seed 1 --set data.amountRaw=7 --set data.extra=[1] --set tenantId=null"
    created, _, reversal = (json.loads(capture["body"]) for capture in wsctl(edit).lines)
    assert (created["data"]["amountRaw"], created["data"]["extra"], created["tenantId"]) == ("7", [1], None)
    assert "amountRaw" not in reversal["data"]
    wsctl("trigger deposit --provider waas --set no.such=1", status=2)
    Path("body").write_bytes(b'\xef\xbb\xbf{ "a": 1 }\r\n')
    assert wsctl("trigger --provider pqpa --body body").json["body"].encode() == Path("body").read_bytes()


def test_the_real_key_signs_only_what_is_authentic_harmless_or_meant(wsctl, app):
    receiving(wsctl, "walletshield")
    wsctl("replay", CAPTURES / "valid" / "walletshield.har", "--to", app.url)
    wsctl("trigger test --to", app.url)
    forgeries = [
        ["trigger", "deposit"],
        ["trigger", "unknown-type"],
        ["replay", CAPTURES / "valid" / "walletshield.har", CAPTURES / "broken" / "signature_mismatch.json"],
    ]
    for line in forgeries:
        assert wsctl.error("", *line, "--to", app.url, status=2)["code"] == "live_key_required"
    assert len(app.requests) == 2
    wsctl("trigger deposit --live-key --to", app.url)
    wsctl("keys set webhook-key --key-id key_example_001 --replace", stdin="whsec_the_real_one")
    wsctl("verify -", stdin=wsctl("trigger deposit").out, status=1)


def test_beyond_loopback_needs_yes_and_a_dry_run_sends_nothing(wsctl, app):
    line = ["trigger deposit --provider pqpa", *key_file("pqpa"), "--to"]
    assert wsctl.error(*line, "https://receiver.invalid/", status=2)["code"] == "confirmation_required"
    assert len(wsctl.json(*line, app.url, "--dry-run")) == 3 and app.requests == []
    wsctl(*line, f"http://127.0.0.1:{free_port()}", status=5)


def test_a_public_key_cannot_sign(wsctl, app):
    receiving(wsctl, "waas")
    assert "keys generate" in wsctl.error("trigger test --to", app.url, status=2)["hint"]


@pytest.mark.parametrize(
    ("answer", "acknowledged"), [((204, ""), False), ((200, '{"code":1}'), False), ((200, "bad token"), True)]
)
def test_an_answer_is_judged_by_the_providers_rule(wsctl, app, answer, acknowledged):
    app.handler = lambda request: answer
    result = wsctl(
        "trigger recharge --provider pqpa --repeat 8 --concurrency 4 --to",
        app.url,
        *key_file("pqpa"),
        status=int(not acknowledged),
    )
    assert f"{8 * acknowledged} of 8 acknowledged" in result.err and "p99" in result.err


def test_stored_events_go_to_the_operators_own_receiver(wsctl, tmp_path):
    receiving(wsctl, "walletshield")
    push(wsctl, "walletshield", wire.activity("detected"))
    pull(wsctl, wire.activity("finalized"))
    assert [transfer["state"] for transfer in wsctl.json("replay --event-id evt_detected_1")] == ["pending"]
    with judges.walletshield_sample(tmp_path, {"key_example_001": wire.KEYS["walletshield"]}) as receiver:
        assert len(wsctl.json("replay --stored --to", receiver.url)) == 2
    state = (
        judges.walletshield_sample_module().ReceiverStore(receiver.database).activity_state("sub_example_001", "act_1")
    )
    assert state["chain_status"] == "finalized"
