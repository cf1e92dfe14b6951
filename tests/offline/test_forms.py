import json
import re
import shlex
from base64 import b64encode
from pathlib import Path

import pytest
from hypothesis import example as case
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.offline.made import (
    BODY,
    CAPTURES,
    NOW,
    as_edited,
    error,
    key_of,
    pqpa,
    pqpa_headers,
    refusal,
    save,
    verdicts,
)
from wsctl.offline.captures.capture import capture_line
from wsctl.offline.captures.reading import CaptureReader
from wsctl.providers import PROVIDERS
from wsctl.providers.signing import Request

PRETTY = '{\n  "a": "é\'s $5 ^ %PATH% 😀!",\n  "b": "\\"\\\\"\n}\n'.encode()
# From U+00C0 up, since Firefox's \xc3\xa9 for "Ã©" cannot be told from a shell's for "é".
TEXT = st.text(st.sampled_from("'\"\\$`!^%&;#@{} \tax0") | st.characters(codec="utf-8", min_codepoint=0xC0))


def raw(body, framing=None, payload=None):
    lines = [f"{name}: {value}" for name, value in pqpa_headers(body).items()]
    lines += [f"Content-Length: {len(body)}"] if framing is None else framing
    return "\r\n".join(["POST /hook HTTP/1.1", *lines, "", ""]).encode() + (payload or body)


def chunked(body, size):
    chunks = [body[at : at + size] for at in range(0, len(body), size)]
    payload = b"".join(b"%X;x=1\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks) + b"0\r\n\r\n"
    return raw(body, ["Transfer-Encoding: chunked"], payload)


def curl(body, quote=shlex.quote, join=" \\\n  ", data="--data-raw"):
    headers = [f"-H {quote(f'{name}: {value}')}" for name, value in pqpa_headers(body).items()]
    return join.join([f"curl {quote('https://x.test/hook')}", *headers, f"{data} {quote(body.decode())}"])


def chrome(text):
    return "$'" + re.sub(r"[\0-\x1f\x7f-\x9f!'\\]", lambda m: f"\\u{ord(m[0]):04x}", text) + "'"


def firefox(text):
    def escape(match):
        if match[0] in "\\'":
            return "\\" + match[0]
        if ord(match[0]) < 256:
            return "\\041" if match[0] == "!" else f"\\x{ord(match[0]):02x}"
        return json.dumps(match[0])[1:-1]

    return "$'" + re.sub(r"[^ -~]|[!'\\]", escape, text) + "'"


def postman_double(text):
    return '"' + re.sub(r'[\\"$`!]', r"\\\g<0>", text) + '"'


def cmd(text):
    text = re.sub(r"[^\w\s:/.,'-]", r"^\g<0>", re.sub(r'[\\"]', r"\\\g<0>", text), flags=re.ASCII)
    return '^"' + re.sub(r"%(?=\w)", "%^", text).replace("\n", "^\n\n") + '^"'


@pytest.mark.parametrize("provider", PROVIDERS)
def test_every_example_verifies_however_an_editor_saved_it(wsctl, provider):
    Path("all").mkdir()
    for path in (CAPTURES / "valid").glob(f"{provider}.*"):
        for number, data in enumerate(as_edited(path.read_bytes())):
            save(data, f"all/{path.name}.{number}")
    found = wsctl.json("verify all --key-file", key_of(provider))
    assert [(verdict["provider"], verdict["valid"]) for verdict in found] == [(provider, True)] * 36


@pytest.mark.parametrize(
    "write",
    [
        lambda items: json.dumps(items),
        lambda items: json.dumps(items, indent=2),
        lambda items: "\n\n".join(map(json.dumps, items)),
        lambda items: "\n".join(json.dumps(item, indent=2) for item in items),
        lambda items: f"```json\n{json.dumps(items)}\n```",
    ],
)
def test_several_of_the_own_form(wsctl, write):
    for data in as_edited(write([pqpa(PRETTY), pqpa(b"{}\r\n")]).encode()):
        assert len(verdicts(wsctl, data)) == 2


@pytest.mark.parametrize(
    "data",
    [
        raw(PRETTY),
        chunked(PRETTY, 1000),
        raw(PRETTY.strip(), []),
        raw(BODY, ["Transfer-Encoding: chunked"]),
        b"Listening on 8080\n" + raw(BODY, ["X-Folded: a", "\tb", "Content-Length: 27"]),
        raw(BODY).replace(b"/hook", b"https://x.test:8443/hook?a=1"),
        curl(PRETTY).encode(),
        curl(PRETTY, cmd, " ^\n  ").encode(),
        b"$ " + curl(BODY, postman_double, " ^\n", "--location --max-time 5 -sSd").encode() + b" | jq .",
    ],
)
def test_text_forms_survive_an_editor(wsctl, data):
    for edited in as_edited(data):
        assert len(verdicts(wsctl, edited)) == 1


def test_a_crlf_body_survives_a_change_to_lf(wsctl):
    assert verdicts(wsctl, raw(PRETTY.replace(b"\n", b"\r\n")).replace(b"\r\n", b"\n"))


def test_a_dump_of_requests_and_responses(wsctl):
    answer = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok\n"
    dump = raw(BODY) + raw(PRETTY) + answer + b"GET / HTTP/1.1\r\nHost: x\r\n\r\n" + chunked(BODY, 5) + answer
    result = wsctl("verify -o json", save(dump), "--key-file", key_of("pqpa"))
    assert [verdict["source"] for verdict in result.json] == ["capture#1", "capture#2", "capture#4"]
    assert "not webhooks: 1." in result.err


@settings(max_examples=40)
@given(st.binary(min_size=1), st.integers(1, 9))
@case(b"a\r\n\r\n0\r\n\r\nPOST / HTTP/1.1\r\n\r", 2)
def test_any_bytes_are_kept_exactly(wsctl, body, size):
    line = capture_line(PROVIDERS["pqpa"], Request("/hook", pqpa_headers(body), body, NOW))
    ngrok = {"request": {"raw": b64encode(chunked(body, size)).decode()}}
    files = [save(data, f"f{n}") for n, data in enumerate([raw(body), chunked(body, size), line, ngrok])]
    assert len(wsctl.json("verify", *files, "--key-file", key_of("pqpa"))) == 4


@settings(max_examples=50)
@given(TEXT)
def test_any_text_is_kept_through_each_way_of_quoting(wsctl, text):
    body = json.dumps({"a": text}, ensure_ascii=False).encode()
    bash = " ;\n".join(curl(body, quote) for quote in (shlex.quote, chrome, firefox, postman_double))
    windows = " &\r\n".join([curl(body, cmd, " ^\n  ")] * 2)
    assert len(verdicts(wsctl, bash, save(windows, "windows"))) == 6


def test_quotes_doubled_for_cmd(wsctl):
    assert verdicts(wsctl, curl(BODY, lambda text: '"' + text.replace('"', '""') + '"', " "))


def test_a_command_is_never_run_and_opens_no_file(wsctl):
    save(BODY, "body.json")
    command = curl(BODY).partition("--data-raw")[0]
    assert "never opens" in error(wsctl, command + "--data-binary @body.json")["message"]
    assert "never expands" in error(wsctl, command + '-d "$(touch ran)"')["message"]
    assert not Path("ran").exists()


def har_entry(headers, **post):
    pairs = [{"name": name, "value": value} for name, value in headers.items()]
    return {"request": {"method": "POST", "url": "https://x.test/hook", "headers": pairs, "postData": post}}


EXTRAS = ["x", None, [], {"a": "1"}, {"url": "/other", "method": "GET", "headers": {}}, [{"a": "1"}]]


@pytest.mark.parametrize(
    "form", ["capture.json", "webhook-site.json", "aws-v1.json", "aws-v2.json", "ngrok.json", "har"]
)
def test_a_tools_own_fields_hide_no_webhook(wsctl, form):
    item = json.loads((CAPTURES / "valid" / f"pqpa.{form}").read_bytes())
    item = (item.get("log", {}).get("entries") or item.get("requests") or item.get("data") or [item])[0]
    names = ["content", "request", "requestContext", "response", "data", "requests", "log", "id"]
    items = [{name: extra} | item for name in names for extra in EXTRAS]
    items.append(item | {"extra": json.loads("[" * 62 + "]" * 62)})
    assert len(verdicts(wsctl, items)) == len(items)


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "multipart/form-data; boundary=x", "text/plain"])
def test_the_content_type_hides_no_webhook(wsctl, kind):
    headers, text = pqpa_headers(BODY) | {"Content-Type": kind}, BODY.decode()
    site = {"url": "https://x.test/hook", "headers": headers, "content": text, "request": {text: None}}
    har = har_entry(headers, mimeType=kind, text=text, params=[{"name": text, "value": ""}])
    dump = save(raw(BODY, [f"Content-Type: {kind}", "Content-Length: 27"]), "dump")
    assert len(verdicts(wsctl, [site, har, pqpa() | {"headers": headers}], dump)) == 4


def test_other_requests_in_a_har_are_counted_and_skipped(wsctl):
    webhook = har_entry(pqpa_headers(BODY), text=b64encode(BODY).decode(), encoding="base64")
    har = {"log": {"entries": [har_entry({"Host": "x"}, params=[]), webhook]}}
    assert [verdict["source"] for verdict in verdicts(wsctl, har)] == ["capture#2"]
    assert error(wsctl, {"log": {"entries": [har_entry({})]}})["code"] == "nothing_to_verify"


@pytest.mark.parametrize(
    ("context", "query", "path"),
    [
        ({"path": "/prod/hook", "stage": "prod"}, None, "/prod/hook"),
        ({"path": "/{proxy+}"}, {"a": "b c"}, "/hook?a=b%20c"),
        ({"elb": {}}, {"a": "b%20c"}, "/hook?a=b%20c"),
    ],
)
def test_the_path_of_a_lambda_event_is_what_the_sender_called(wsctl, context, query, path):
    event = pqpa() | {"httpMethod": "POST", "requestContext": context, "queryStringParameters": query}
    (capture,) = CaptureReader([Path(save(event))])
    assert capture.request.path == path


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (pqpa() | {"body": {"id": 1}}, "parsed JSON"),
        (har_entry(pqpa_headers(BODY), params=[]), "not saved as text"),
        (har_entry(pqpa_headers(BODY), text="", params=[{"name": "{", "value": ""}]), "fields of a form"),
        ({"headers": pqpa_headers(BODY), "content": "", "request": {"a": "1"}}, "fields of a form"),
        (raw(BODY)[:-5], "22 of the 27 bytes"),
        (raw(BODY)[:-5] + b"\n" + raw(BODY), "cut short"),
        (chunked(BODY, 10)[:-12], "chunk 3"),
        ({"request": {"headers": pqpa_headers(BODY)}}, "no `raw`"),
        (curl(BODY, data="--data-urlencode"), "--data-urlencode"),
    ],
)
def test_a_form_without_the_exact_bytes_says_so(wsctl, content, words):
    message = error(wsctl, content)["message"]
    assert "cannot hold the exact bytes" in message
    assert words in message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "nothing to verify"),
        ("[]", "nothing to verify"),
        (BODY, "not a saved HTTP request"),
        ("hello", "neither JSON nor"),
        ({"raw_body_utf8": ""}, "--vector"),
        (json.dumps(pqpa()).encode("utf-16"), "not UTF-8"),
        (json.dumps(pqpa()) + "\n{oops\n", "capture:2"),
        (pqpa() | {"received_at": "01/02/2026"}, "01/02/2026"),
        (pqpa() | {"body_base64": "e30="}, "both"),
        (pqpa() | {"path": None}, "has no path"),
        ("curl 'https://x.test", "never closed"),
        ("* Connected\n> POST /hook HTTP/1.1\r\n> X-Nonce: n\r\n>\r\n} [27 bytes data]\n", "Save the curl command"),
        ("=> Send header, 99 bytes (0x63)\n0000: POST /hook HTTP/1.1\n", "Save the curl command"),
        ('curl ^"https://x.test^" -H "X-Nonce: %NONCE%"', "never expands"),
        pytest.param("curl" + " -s" * 10_001, "limit of 10,000 words", id="many words"),
        pytest.param("curl " + "x" * 2**23, "limit of 8 MiB", id="long command"),
        pytest.param(pqpa() | {"extra": json.loads("[" * 64 + "]" * 64)}, "deeper than 64", id="65 levels"),
        ([[[[pqpa()]]]], "deeper than 3"),
        pytest.param("[" * 1_000_000, "deeper than 64", id="deep"),
        pytest.param(pqpa(b"x" * (2**20 + 1)), "limit of 1 MiB", id="long body"),
        pytest.param(raw(BODY, ["X: " + "x" * 70_000]), "limit of 64 KiB", id="long head"),
    ],
)
def test_unreadable_input_names_its_cause(wsctl, content, words):
    assert words in error(wsctl, content)["message"]


def test_an_oversized_file_is_refused(wsctl):
    with open("huge", "wb") as file:
        file.truncate(65 << 20)
    assert "limit of 64 MiB" in wsctl.error("verify huge", status=2)["message"]


def test_a_folder_may_hold_other_files(wsctl):
    Path("in/deeper").mkdir(parents=True)
    save(pqpa(), "in/deeper/a.json")
    save("notes", "in/README")
    save(b"\0", "in/.DS_Store")
    result = wsctl("verify in -o json --key-file", key_of("pqpa"))
    assert [Path(verdict["source"]) for verdict in result.json] == [Path("in/deeper/a.json")]
    assert "README is not a capture" in result.err


def test_stdin_and_a_bare_body(wsctl):
    key = ("--key-file", key_of("pqpa"))
    assert wsctl.json("verify -", *key, stdin=raw(BODY))[0]["source"] == "stdin"
    headers = [f"-H{name}: {value}" for name, value in pqpa_headers(BODY).items()]
    bare = ("verify --signed-path /hook --body", "body", *headers, *key)
    save(BODY, "body")
    assert wsctl.json(*bare)[0]["valid"]
    save(BODY + b"\n", "body")
    assert wsctl.json(*bare, status=1)[0]["cause"] == "body_whitespace"


def test_the_provider_field_names_only_an_unsigned_capture(wsctl):
    pulled = capture_line(PROVIDERS["walletshield"], Request(None, {}, BODY))
    verdict = refusal(wsctl, pulled)
    assert (verdict["provider"], verdict["cause"]) == ("walletshield", "header_missing")
    assert verdicts(wsctl, pqpa() | {"provider": "waas"})[0]["provider"] == "pqpa"
