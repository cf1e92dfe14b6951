"""Captures that are JSON: wsctl's own, HAR, ngrok's, webhook.site's and AWS Lambda's events."""

import binascii
from collections.abc import Iterator
from decimal import Decimal
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct, convert

from wsctl import jsontext
from wsctl.captures import raw_http
from wsctl.captures.entry import Entry, UnknownForm, target
from wsctl.providers.signing import Request, fold_headers
from wsctl.times import zoned_time


class _Pair(Struct):
    name: str
    value: str


_Headers = dict[str, str | int | list[str] | None] | list[_Pair | tuple[str, str]] | None


class _Own(Struct):
    headers: _Headers
    body: Any = None
    body_base64: str | None = None
    method: str | None = None
    path: str | None = None
    url: str | None = None
    received_at: Any = None
    provider: str | None = None


class _Usual(Struct, forbid_unknown_fields=True, gc=False):
    """wsctl's own form as wsctl writes it, which is decoded in one step."""

    headers: dict[str, str]
    body: str
    method: str = "POST"
    path: str | None = None
    received_at: str | float | None = None
    provider: str | None = None


class _HarBody(Struct):
    text: Any = None
    encoding: str | None = None


class _HarRequest(Struct, rename="camel"):
    method: str
    url: str
    headers: _Headers = None
    post_data: _HarBody | None = None


class _NgrokRequest(Struct):
    headers: _Headers = None
    raw: str | None = None


class _WebhookSite(Struct):
    headers: _Headers
    content: Any
    method: str | None = None
    url: str | None = None
    created_at: Any = None


class _Lambda(Struct, rename="camel"):
    """API Gateway's payload formats 1.0 and 2.0, and the load balancer's."""

    http_method: str | None = None
    path: str | None = None
    raw_path: str | None = None
    raw_query_string: str | None = None
    query_string_parameters: dict[str, str] | None = None
    multi_value_query_string_parameters: dict[str, list[str]] | None = None
    headers: _Headers = None
    multi_value_headers: _Headers = None
    body: Any = None
    is_base64_encoded: bool = False
    request_context: dict[str, Any] | None = None


_decode_usual = msgspec.json.Decoder(_Usual).decode


def usual_entry(line: bytes) -> Entry | None:
    try:
        own = _decode_usual(line)
    except ValueError:
        return None
    path = own.path if not own.path or own.path[0] == "/" else target(own.path)
    headers = fold_headers(own.headers.items())
    request = Request(path, headers, own.body.encode(), _moment(own.received_at), own.method)
    return Entry(request, None, None, own.provider)


def entries(value: Any) -> Iterator[Entry]:
    if isinstance(value, list):
        for number, item in enumerate(value, 1):
            try:
                yield from entries(item)
            except ValueError as problem:
                kind = UnknownForm if isinstance(problem, UnknownForm) and number == 1 else ValueError
                raise kind(f"in item {number}, {problem}") from None
    elif not isinstance(value, dict):
        raise UnknownForm("this JSON is no HTTP request")
    elif "raw_body_utf8" in value:
        raise UnknownForm("this is a vector, which `wsctl verify --vector FILE` checks")
    elif isinstance(value.get("request"), dict):
        yield _har(value) if "url" in value["request"] else _ngrok(value)
    elif value.keys() & {"httpMethod", "rawPath", "requestContext", "isBase64Encoded"}:
        yield _lambda(convert(value, _Lambda))
    elif "headers" in value:
        yield (_webhook_site(convert(value, _WebhookSite)) if "content" in value else _own(convert(value, _Own)))
    else:
        lists = (jsontext.pick(value, path) for path in ("log.entries", "requests", "data"))
        yield from entries(next((items for items in lists if isinstance(items, list)), None))


def _own(own: _Own) -> Entry:
    if own.body is not None and own.body_base64 is not None:
        raise ValueError("it has both `body` and `body_base64`")
    url = own.path or own.url
    request = Request(url and target(url), _fold(own.headers), b"", _moment(own.received_at), own.method or "POST")
    encoded = own.body_base64 is not None
    entry = _with_body(request, own.body_base64 if encoded else own.body, encoded)
    entry.provider = own.provider
    return entry


def _har(entry: dict[str, Any]) -> Entry:
    har = convert(entry["request"], _HarRequest)
    body = har.post_data or _HarBody()
    request = Request(target(har.url), _fold(har.headers), b"", _moment(entry.get("startedDateTime")), har.method)
    return _with_body(request, body.text, body.encoding == "base64")


def _ngrok(item: dict[str, Any]) -> Entry:
    ngrok = convert(item["request"], _NgrokRequest)
    entry = next(raw_http.entries(_from_base64(ngrok.raw or "")), None)
    entry = entry or Entry(Request(None, _fold(ngrok.headers), b""), flaw="it has no `raw` request")
    entry.request.received_at = _moment(item.get("start"))
    return entry


def _webhook_site(site: _WebhookSite) -> Entry:
    request = Request(
        site.url and target(site.url),
        _fold(site.headers),
        b"",
        _moment(site.created_at),
        site.method or "POST",
    )
    return _with_body(request, site.content, False)


def _lambda(event: _Lambda) -> Entry:
    context = event.request_context or {}
    path = event.raw_path or event.path
    # Format 1.0 drops the stage from `path`. The context keeps what the sender asked for.
    if path and isinstance(asked := context.get("path"), str) and asked.endswith(path):
        path = asked
    if path and (query := event.raw_query_string or _query(event, decoded="elb" not in context)):
        path += "?" + query
    request = Request(
        path,
        _fold(event.headers) | _fold(event.multi_value_headers),
        b"",
        _moment(context.get("requestTimeEpoch") or context.get("timeEpoch")),
        str(event.http_method or jsontext.pick(context, "http.method") or "POST"),
    )
    return _with_body(request, event.body, event.is_base64_encoded)


def _query(event: _Lambda, decoded: bool) -> str:
    single = {name: [value] for name, value in (event.query_string_parameters or {}).items()}
    pairs = (event.multi_value_query_string_parameters or single).items()
    spell = (lambda text: quote(text, safe="")) if decoded else str
    return "&".join(f"{spell(name)}={spell(value)}" for name, values in pairs for value in values)


def _with_body(request: Request, body: object, encoded: bool) -> Entry:
    if body is None:
        return Entry(request, flaw="the body was not saved as text")
    if not isinstance(body, str):
        return Entry(request, flaw="the body was saved as parsed JSON, and not as the text that was signed")
    request.body = _from_base64(body) if encoded else body.encode()
    return Entry(request)


def _fold(headers: _Headers) -> dict[str, str]:
    if isinstance(headers, list):
        return fold_headers([(pair.name, pair.value) if isinstance(pair, _Pair) else pair for pair in headers])
    return fold_headers(
        [
            (name, ", ".join(value) if isinstance(value, list) else str(value))
            for name, value in (headers or {}).items()
            if value is not None
        ]
    )


def _from_base64(text: str) -> bytes:
    try:
        return binascii.a2b_base64("".join(text.split()), strict_mode=True)
    except ValueError:
        raise ValueError("what should be base64 is not") from None


def _moment(value: object) -> float | None:
    """A time, which is UTC unless it has a zone, or Unix seconds or milliseconds."""
    if isinstance(value, str):
        if (moment := zoned_time(value) or zoned_time(value.upper().removesuffix("Z") + "Z")) is not None:
            return moment
        value = float(value) if value.isascii() and value.replace(".", "", 1).isdigit() else value
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool) and 0 <= value < 10**14:
        return float(value) if value < 10**11 else float(value) / 1000
    if value is None or value == "":
        return None
    raise ValueError(f"{value!r:.60} is not a time such as 2026-10-17T04:00:00Z")
