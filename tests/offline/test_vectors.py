import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.offline.made import NOW, PQPA_SECRET, as_edited, example, key_of, pqpa, save, verdicts
from tests.support import DATA

each_provider = pytest.mark.parametrize("provider", ["waas", "pqpa", "walletshield"])


def vector(provider="walletshield"):
    return json.loads((DATA / "vectors" / f"{provider}.json").read_bytes())


def check(wsctl, content, *more, status=0):
    return wsctl.json("verify --vector", save(content), *more, status=status)


@each_provider
def test_the_vectors_pass_without_a_profile(wsctl, provider):
    for data in as_edited((DATA / "vectors" / f"{provider}.json").read_bytes()):
        assert [(v["provider"], v["valid"]) for v in check(wsctl, data)] == [(provider, True)]
    assert not wsctl.home.exists()


@each_provider
@pytest.mark.parametrize("seconds", [-301, -300, 300, 301])
def test_the_window(wsctl, provider, seconds):
    status = int(abs(seconds) > 300)
    check(wsctl, vector(provider) | {"verification_now_unix_seconds": NOW + seconds}, status=status)
    check(wsctl, vector(provider), "--now", NOW + seconds, status=status)
    check(wsctl, vector(provider) | {"allowed_clock_skew_seconds": 301}, "--now", NOW + seconds)


@settings(max_examples=25)
@given(st.sampled_from(["waas", "pqpa", "walletshield"]), st.integers(0, 200))
def test_any_changed_byte_fails(wsctl, provider, at):
    body = vector(provider)["raw_body_utf8"]
    changed = vector(provider) | {"raw_body_utf8": body[:at] + chr(ord(body[at]) ^ 1) + body[at + 1 :]}
    assert check(wsctl, changed, status=1)[0]["cause"] == "signature_mismatch"


@pytest.mark.parametrize("edit", [{"timestamp": NOW + 1}, {"signature": "v1=" + "0" * 64}, {"key_id": "k2"}])
def test_a_top_level_value_must_agree_with_the_headers(wsctl, edit):
    assert f"`{next(iter(edit))}`" in check(wsctl, vector() | edit, status=1)[0]["detail"]


def test_a_vector_may_expect_to_be_refused(wsctl):
    refused = vector() | {"raw_body_utf8": "{}", "expect": "invalid"}
    assert [verdict["valid"] for verdict in check(wsctl, [vector("waas"), refused])] == [True, False]
    (verdict,) = check(wsctl, vector() | {"expect": "INVALID"}, status=1)
    assert "expected to be refused" in verdict["detail"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("{", "truncated"),
        ([], "nothing to verify"),
        ([vector(), 1], "capture#2"),
        (example("waas"), "raw_body_utf8"),
        (vector() | {"signing_secret": None}, "signing_secret"),
        (vector() | {"verification_now_unix_seconds": "nan"}, "verification_now_unix_seconds"),
        (vector() | {"verification_now_unix_seconds": None}, "verification_now_unix_seconds"),
        (vector() | {"headers": {}}, "match no provider"),
        (vector() | {"expect": "maybe"}, "expect"),
        (vector("pqpa") | {"path": None}, "`path`"),
        (vector("waas") | {"public_key": "abc"}, "64 hex digits"),
        (json.dumps(vector())[:-1] + ', "headers": {}}', "twice"),
    ],
)
def test_a_malformed_file_says_what_is_wrong(wsctl, content, words):
    assert words in wsctl.error("verify --vector", save(content), status=2)["message"]


@each_provider
def test_a_saved_vector_passes_and_holds_nothing_real(wsctl, provider):
    capture = example(provider)
    capture["headers"] |= {"Authorization": "Bearer real-token"}
    verdicts(wsctl, capture, "--save-vector", "out.json", provider=provider)
    text = Path("out.json").read_text("utf-8")
    assert json.loads(text)["raw_body_utf8"] == capture["body"]
    for real in (key_of(provider).read_text().strip(), "real-token", "X-Api-Key"):
        assert real not in text
    assert wsctl.json("verify --vector out.json")[0]["valid"]


def test_what_is_not_saved(wsctl):
    verdicts(wsctl, pqpa(signed=b"other"), "--save-vector", "out.json", status=1)
    key = ("--key-file", key_of("pqpa"))
    wsctl("verify", save(pqpa(PQPA_SECRET.encode())), *key, "--save-vector", "out.json", status=2)
    assert not Path("out.json").exists()
    assert "overwrite" in wsctl.error("verify capture --save-vector capture", *key, status=2)["message"]


@pytest.mark.parametrize("line", ["", "a --body b", "a -H x:y", "--vector a --key-file b", "absent"])
def test_wrong_usage(wsctl, line):
    wsctl(f"verify {line}", status=2)
