import base64
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.offline.made import (
    BODY,
    CAPTURES,
    NOW,
    PQPA_SECRET,
    SECRET,
    example,
    key_of,
    pqpa,
    refusal,
    save,
    verdicts,
)
from tests.support import DATA, wire

VALUE = {"b": "<a href='/x?y=1&z'>é+😀\"\\\u2028\x1f", "a": [{"d": None, "c": []}, 1], "e": {}}


def compact(value, **settings):
    return json.dumps(value, separators=(",", ":"), **{"ensure_ascii": False} | settings)


WRITTEN = {
    "JavaScript": compact(VALUE),
    "Python": json.dumps(VALUE),
    "sorted": json.dumps(VALUE, sort_keys=True, indent=4),
    "jq": json.dumps(VALUE, indent=2, ensure_ascii=False) + "\n",
    "tabs": json.dumps(VALUE, indent="\t"),
    "Windows": json.dumps(VALUE, indent=2).replace("\n", "\r\n"),
    "PHP": compact(VALUE, ensure_ascii=True).replace("/", "\\/"),
    "upper": re.sub(r"(?<=\\u)\w{4}", lambda m: m[0].upper(), compact(VALUE, ensure_ascii=True)),
    "Go": re.sub("[<>&\u2028]", lambda m: f"\\u{ord(m[0]):04x}", compact(VALUE, sort_keys=True)) + "\n",
    "Gson": re.sub("[<>&='\u2028]", lambda m: f"\\u{ord(m[0]):04x}", compact(VALUE)),
    ".NET": r'{"b":"\u003Ca href=\u0027/x?y=1\u0026z\u0027\u003E'
    r'\u00E9\u002B\uD83D\uDE00\u0022\\\u2028\u001F",'
    '"a":[{"d":null,"c":[]},1],"e":{}}',
    "Jackson": f'{{\n  "b" : {compact(VALUE["b"])},\n  "a" : [ {{\n'
    '    "d" : null,\n    "c" : [ ]\n  }, 1 ],\n  "e" : { }\n}',
}


@pytest.mark.parametrize("path", sorted((CAPTURES / "broken").iterdir()), ids=lambda path: path.stem)
def test_each_broken_example_gets_the_cause_it_is_named_after(wsctl, path):
    provider = json.loads(path.read_bytes())["path"].split("/")[1]
    assert refusal(wsctl, path.read_bytes(), provider=provider)["cause"] == path.stem


@pytest.mark.parametrize("signer", WRITTEN)
def test_one_serialiser_signed_and_another_rewrote(wsctl, signer):
    # Sorting loses the order of keys that no provider documents.
    rewriters = [name for name in WRITTEN if name not in (signer, "sorted", "Go")]
    captures = [pqpa(WRITTEN[name].encode(), signed=WRITTEN[signer].encode()) for name in rewriters]
    assert {verdict["cause"] for verdict in verdicts(wsctl, captures, status=1)} == {"body_reserialized"}


@pytest.mark.parametrize("provider", wire.PROVIDERS)
def test_sorted_keys_are_put_back_in_the_documented_order(wsctl, provider):
    samples = [json.loads(path.read_bytes()) for path in sorted((DATA / "samples" / provider).glob("*.json"))]
    events = [sample for sample in samples if sample.keys() & {"event", "event_type", "tenantId"}]
    captures = [wire.sign(provider, e, body=compact(e)) | {"body": json.dumps(e, sort_keys=True)} for e in events]
    found = verdicts(wsctl, captures, status=1, provider=provider)
    assert {verdict["cause"] for verdict in found} == {"body_reserialized"}


@settings(max_examples=30)
@given(
    st.dictionaries(
        st.text(max_size=4),
        st.recursive(st.text() | st.integers() | st.none(), st.lists, max_leaves=5),
        min_size=1,
        max_size=3,
    ),
    st.booleans(),
)
def test_any_value_is_followed_through_a_rewriting(wsctl, value, in_ascii):
    signed = compact(value, ensure_ascii=in_ascii).encode()
    rewritten = json.dumps(value, indent=2, ensure_ascii=not in_ascii).encode()
    assert refusal(wsctl, pqpa(rewritten, signed=signed))["cause"] == "body_reserialized"


@pytest.mark.parametrize(
    ("signed", "body", "cause", "words"),
    [
        (
            b'{"a":[1.10,1e+2,-0,1%b],"b":"+"}' % (b"0" * 30),
            b'{"a": [1.10, 1e+2, -0, 1%b], "b": "\\u002b"}' % (b"0" * 30),
            "body_reserialized",
            "no spaces",
        ),
        (BODY, json.dumps(BODY.decode()).encode(), "body_reserialized", "written again"),
        (BODY, BODY + b"\r\n", "body_whitespace", "gained a final newline"),
        (BODY + b"\n", BODY, "body_whitespace", "lost a final newline"),
        (BODY, b"\xef\xbb\xbf" + BODY, "body_whitespace", "gained a BOM"),
        (b"\xef\xbb\xbf" + BODY, BODY, "body_whitespace", "lost a BOM"),
        (b"{\n}\n", b"{\r\n}\r\n", "body_whitespace", "gained CRLF"),
        (b"{\r\n}", b"{\n}", "body_whitespace", "lost CRLF"),
        (BODY * 9, base64.encodebytes(BODY * 9), "body_base64", "Decode"),
        (b"{}????>", base64.urlsafe_b64encode(b"{}????>").rstrip(b"="), "body_base64", "Decode"),
        (b'{"a":1.0}', b'{"a": 1}', "signature_mismatch", "POST\\n/hook\\n1792209600000\\nn1\\n"),
        (b"\xff", "\ufffd".encode(), "signature_mismatch", "cannot hold the exact bytes"),
    ],
)
def test_changes_to_the_body(wsctl, signed, body, cause, words):
    verdict = refusal(wsctl, pqpa(body, signed=signed))
    assert verdict["cause"] == cause
    assert words in verdict["detail"]


@pytest.mark.parametrize(
    ("name", "provider", "cause", "words"),
    [
        ("mojibake.json", "walletshield", "body_encoding", "read as ISO-8859-1"),
        ("empty-body.json", "walletshield", "body_lost", "a parser has already consumed it"),
        ("redirected-get.http", "walletshield", "body_lost", "turns a POST into a GET"),
        ("aws-v2-mapping.json", "pqpa", "signature_mismatch", "`rawPath` leaves out the API mapping"),
        ("json-twice.txt", "walletshield", None, "The signature matches"),
        ("firefox-pipe.txt", "walletshield", "signature_mismatch", "wrote the command may have changed the body"),
        ("site-curl-escape.txt", "walletshield", "signature_mismatch", "wrote the command may have changed the body"),
    ],
)
def test_faults_that_are_not_the_keys(wsctl, name, provider, cause, words):
    data = (CAPTURES / "faults" / name).read_bytes()
    (verdict,) = verdicts(wsctl, data, "--now", NOW, provider=provider, status=int(bool(cause)))
    assert verdict["cause"] == cause
    assert words in verdict["detail"]


def test_utf8_that_went_through_another_charset(wsctl):
    def changed(text, change):
        signed = f'{{"note":"{text}"}}'.encode()
        return pqpa(signed) | {"body": None, "body_base64": base64.b64encode(change(signed)).decode()}

    misread = {"latin-1": "€😀", "cp1252": "€é", "cp1251": "да", "cp437": "é", "mac-roman": "é", "gbk": "入金"}
    converted = {"cp1252": "€é", "gbk": "充值", "shift_jis": "入金", "utf-16": "a", "utf-16-le": "é"}
    captures = [
        *(changed(text, lambda body, name=name: body.decode(name).encode()) for name, text in misread.items()),
        *(changed(text, lambda body, name=name: body.decode().encode(name)) for name, text in converted.items()),
        pqpa("â€\x9d".encode(), signed="”".encode()),  # Windows-1252 leaves the last byte undefined.
    ]
    assert {verdict["cause"] for verdict in verdicts(wsctl, captures, status=1)} == {"body_encoding"}


def test_what_is_left_of_a_parsed_body(wsctl):
    left = ["", "{}\n", "[]", "null", "undefined", "[object Object]", "{ id: 1 }", "{'id': 1}", str(BODY), "Array"]
    left += ['{"id"=>1}', "{id=1}", "[B@1b6d3586", "map[id:1]", "System.Byte[]", '{"type":"Buffer","data":[123]}']
    found = verdicts(wsctl, [pqpa(body.encode(), signed=BODY) for body in left], status=1)
    assert {verdict["cause"] for verdict in found} == {"body_lost"}
    assert refusal(wsctl, pqpa(b"{}", path="/hook/"))["cause"] == "path_mismatch"


def test_a_redirected_request_in_a_form_that_saves_no_empty_body(wsctl):
    headers = pqpa()["headers"]
    har = {"request": {"method": "GET", "url": "https://x.test/hook", "headers": headers}}
    event = {"httpMethod": "GET", "path": "/hook", "headers": headers, "body": None}
    command = "curl x.test/hook" + "".join(f" -H '{name}: {value}'" for name, value in headers.items())
    found = verdicts(wsctl, [har, event], save(command, "command"), status=1)
    assert [(verdict["cause"], "redirect" in verdict["detail"]) for verdict in found] == [("body_lost", True)] * 3


def test_no_cause_is_named_without_proof(wsctl):
    looks_rewritten = pqpa(b'{"event": "recharge", "id": 2}\n', signed=BODY, path="/hook/")
    assert refusal(wsctl, looks_rewritten)["cause"] == "signature_mismatch"


@pytest.mark.parametrize(
    ("stored", "used"),
    [
        ("whsec_c2VjcmV0/zAx", b"c2VjcmV0/zAx"),
        ("whsec_c2VjcmV0/zAx", b"secret\xff01"),
        ("c2VjcmV0_zAxMg", b"secret\xff012"),
        ("00ff00ff00ff", b"\0\xff" * 3),
        ("whsec_00ff00ff00ff", b"\0\xff" * 3),
        ("a-long-secret", b"a-long-secret\n"),
        ("a-long-secret", b" a-long-secret"),
        ('"a-long-secret"', b"a-long-secret"),
        ("a-long-secret", b"pqpa_a-long-secret"),
    ],
)
def test_key_encodings(wsctl, stored, used):
    result = wsctl("verify -o json", save(pqpa(secret=used)), "--key-file", save(stored, "key"), status=1)
    assert result.json[0]["cause"] == "key_encoding"
    assert stored not in result.out + result.err


@pytest.mark.parametrize(
    ("signed", "seen", "headers"),
    [
        ("/hook/", "/hook", {}),
        ("/hook", "/internal/v2/hook/", {}),
        ("/hook", "/hook/index.php", {}),
        ("/prod/hook", "/hook", {}),
        ("/api/hook", "/internal/hook", {}),
        ("/hook?t=1", "/hook?t=1", {}),
        ("/a/hook", "//a//hook", {}),
        ("/a%20b", "/a b", {}),
        ("/shop7/hook", "/hook", {"X-Forwarded-Prefix": "/shop7/"}),
        ("/anything", "/", {"X-Original-URI": "/anything?x=1"}),
        ("https://x.test/hook", "/hook", {"Host": "x.test"}),
    ],
)
def test_paths_that_a_proxy_changed(wsctl, signed, seen, headers):
    capture = pqpa(path=seen, signed_path=signed)
    capture["headers"] |= headers
    verdict = refusal(wsctl, capture)
    assert verdict["cause"] == "path_mismatch"
    assert f"--signed-path '{signed}'" in verdict["detail"]
    assert verdicts(wsctl, capture, "--signed-path", signed)


def test_timestamps(wsctl):
    assert refusal(wsctl, pqpa(stamp=NOW))["cause"] == "timestamp_unit"
    converted = pqpa()
    converted["headers"]["X-Timestamp"] = str(NOW)
    assert refusal(wsctl, converted)["cause"] == "timestamp_unit"
    assert "301 s old" in refusal(wsctl, pqpa(), "--now", NOW + 301)["detail"]
    assert verdicts(wsctl, pqpa() | {"received_at": NOW + 999}, "--now", NOW + 300)
    assert "Freshness was not judged" in verdicts(wsctl, pqpa() | {"received_at": None})[0]["detail"]
    assert "Freshness" not in verdicts(wsctl, pqpa() | {"received_at": "2026-10-17T12:00:00+08:00"})[0]["detail"]


@pytest.mark.parametrize(
    ("keyring", "cause"),
    [
        ({"key_example_001": {"secret": "whsec_other"}, "old": {"secret": SECRET}}, "wrong_key"),
        ({"old": {"secret": SECRET}}, "unknown_key_id"),
        ({"key_example_001": {"secret": SECRET, "expires_at": NOW}}, "key_expired"),
    ],
)
def test_keyrings(wsctl, keyring, cause):
    found = wsctl.json("verify", save(example("walletshield")), "--key-file", save(keyring, "keys"), status=1)
    assert found[0]["cause"] == cause


def test_the_tenant(wsctl):
    capture = example("waas")
    tenant = json.loads(capture["body"])["tenantId"]
    assert "tenant was not checked" in verdicts(wsctl, capture, provider="waas")[0]["detail"]
    assert "tenant" not in verdicts(wsctl, capture, "--tenant-id", tenant, provider="waas")[0]["detail"]
    assert refusal(wsctl, capture, "--tenant-id", "other", provider="waas")["cause"] == "wrong_tenant"


def test_each_provider_is_checked_against_its_own_profile(wsctl):
    files = [save(example(provider), provider) for provider in ("waas", "pqpa")]
    assert "--key-file" in wsctl.error("verify", *files, status=4)["hint"]
    wsctl("profile add w --provider waas --tenant-id other")
    wsctl("profile add p --provider pqpa --callback-path /elsewhere")
    wsctl("verify", *files, status=4)
    wsctl("keys set webhook-key --key-id v1 -p w", stdin=key_of("waas").read_text())
    wsctl("keys set api-secret -p p", stdin=PQPA_SECRET)
    for choice in ("", "-p p -p w"):
        first, second = wsctl.json(f"verify {choice}", *files, status=1)
        assert (first["cause"], second["valid"]) == ("wrong_tenant", True)
        assert "`listen` would refuse it" in second["detail"]
    assert wsctl.json("verify", save(pqpa(signed_path="/elsewhere")))[0]["valid"]
    wsctl("verify -p p", *files, status=4)
    wsctl("verify pqpa --provider pqpa", env={"PQPA_SECRET": PQPA_SECRET})
