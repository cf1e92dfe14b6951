"""Captures that are JSON: wsctl's own, HAR, ngrok's, webhook.site's and AWS Lambda's events."""

import binascii
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Raw, Struct

from wsctl import jsontext
from wsctl.offline.captures import json_views, raw_http
from wsctl.offline.captures.json_views import NULL, is_array, is_object, members, read
from wsctl.offline.captures.saved import SavedRequest, UnknownForm, target
from wsctl.providers.signing import Request, fold_headers
from wsctl.times import zoned_time


class _Pair(Struct):
    name: str
    value: str


_Headers = dict[str, str | int | list[str] | None] | list[_Pair | tuple[str, str]] | None


class _Own(Struct):
    headers: _Headers
    body: Raw = NULL
    body_base64: Raw = NULL
    method: str | None = None
    path: str | None = None
    url: str | None = None
    received_at: Any = None
    provider: str | None = None


class _PlainOwn(Struct, forbid_unknown_fields=True, gc=False):
    """The fast path: a line exactly as wsctl writes it can be decoded in one step."""

    headers: dict[str, str]
    body: str
    method: str = "POST"
    path: str | None = None
    received_at: str | float | None = None
    provider: str | None = None


class _HarBody(Struct):
    text: Raw = NULL
    encoding: str | None = None
    params: Raw = NULL


class _HarRequest(Struct, rename="camel"):
    method: str
    url: Raw  # A data: URL can be of any size.
    headers: _Headers = None
    post_data: Raw = NULL


class _Times(Struct, rename="camel"):
    started_date_time: Any = None  # HAR
    start: Any = None  # ngrok


class _NgrokRequest(Struct):
    headers: _Headers = None
    raw: Raw = NULL


class _WebhookSite(Struct):
    headers: _Headers
    content: Raw
    request: Raw = NULL  # The body's fields, if webhook.site parsed it as a form.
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
    body: Raw = NULL
    is_base64_encoded: bool = False
    request_context: Any = None


_BODIES = {"body", "body_base64", "content"}
_LAMBDA = {"httpMethod", "rawPath", "isBase64Encoded"}
_FORM_FIELDS = (*_BODIES, *_LAMBDA, "headers", "token_id", "request", "log", "requests", "data", "raw_body_utf8")
_REQUEST_FIELDS = ("headers", "url", "raw", "postData")
_MAX_LIST_DEPTH = 3
_MAPPING_CAVEAT = (
    "In API Gateway's format 2.0, `rawPath` leaves out the API mapping of a custom domain. "
    "If there is one, pass the whole path as --signed-path."
)

_decode_plain = msgspec.json.Decoder(_PlainOwn).decode


def read_plain_line(line: bytes | bytearray | memoryview) -> SavedRequest | None:
    if len(line) > json_views.MAX_FIELD:
        return None
    try:
        own = _decode_plain(line)
    except ValueError:
        return None
    path = own.path if not own.path or own.path[0] == "/" else target(own.path)
    headers = fold_headers(own.headers.items())
    request = Request(path, headers, own.body.encode(), _moment(own.received_at), own.method)
    return SavedRequest(request, provider=own.provider)


def requests(value: Raw, depth: int = 0) -> Iterator[SavedRequest]:
    """A form is recognised by where its headers and body are, since a tool may add a field of any other name."""
    if is_array(value):
        yield from _requests_in(value, depth + 1)
        return
    fields = members(value, *_FORM_FIELDS)
    if "raw_body_utf8" in fields and not fields.keys() & _BODIES:
        raise UnknownForm("this is a vector, which `wsctl verify --vector FILE` checks")
    if "headers" in fields and fields.keys() & _BODIES:
        yield _flat(value, fields)
    elif (request := members(fields.get("request", NULL), *_REQUEST_FIELDS)).keys() & {"headers", "raw"}:
        is_har = "postData" in request or ("url" in request and "raw" not in request)
        yield (_har if is_har else _ngrok)(fields["request"], read(value, _Times))
    elif "headers" in fields or fields.keys() & _LAMBDA:
        yield _flat(value, fields)
    elif listed := _list_in(fields):
        yield from _requests_in(listed, depth + 1)
    else:
        raise UnknownForm("this JSON is not a saved HTTP request")


def _list_in(fields: dict[str, Raw]) -> Raw | None:
    """The requests of a HAR, or of a page from ngrok or webhook.site."""
    lists = (members(fields.get("log", NULL), "entries").get("entries"), fields.get("requests"), fields.get("data"))
    return next((value for value in lists if value and is_array(value)), None)


def _requests_in(array: Raw, depth: int) -> Iterator[SavedRequest]:
    if depth > _MAX_LIST_DEPTH:  # Each level reads the text below it once more.
        raise UnknownForm(f"lists of requests are nested deeper than {_MAX_LIST_DEPTH} levels")
    for number, item in enumerate(json_views.items(array), 1):
        try:
            yield from requests(item, depth)
        except ValueError as problem:
            kind = UnknownForm if isinstance(problem, UnknownForm) and number == 1 else ValueError
            raise kind(f"in item {number}, {problem}") from None


def _flat(value: Raw, fields: dict[str, Raw]) -> SavedRequest:
    if "content" in fields and ("token_id" in fields or not fields.keys() & {"body", "body_base64"}):
        return _webhook_site(read(value, _WebhookSite))
    if fields.keys() & _LAMBDA and "body_base64" not in fields:
        return _lambda(read(value, _Lambda))
    return _own(read(value, _Own))


def _own(own: _Own) -> SavedRequest:
    encoded = own.body_base64 != NULL
    if encoded and own.body != NULL:
        raise ValueError("it has both `body` and `body_base64`")
    request = _request(own.path or own.url, own.headers, own.received_at, own.method or "POST")
    saved = _with_body(request, own.body_base64 if encoded else own.body, encoded)
    saved.provider = own.provider
    return saved


def _har(value: Raw, times: _Times) -> SavedRequest:
    har = read(value, _HarRequest)
    body = read(har.post_data, _HarBody) if is_object(har.post_data) else _HarBody()
    request = _request(json_views.text(har.url), har.headers, times.started_date_time, har.method)
    return _with_body(request, body.text, body.encoding == "base64", body.params)


def _ngrok(value: Raw, times: _Times) -> SavedRequest:
    ngrok = read(value, _NgrokRequest)
    raw = json_views.text(ngrok.raw)
    saved = next(raw_http.requests(_from_base64(raw or "")), None)
    saved = saved or SavedRequest(Request(None, _fold(ngrok.headers), b""), flaw="it has no `raw` request")
    saved.oversized = raw is None and json_views.is_text(ngrok.raw)
    saved.request.received_at = _moment(times.start)
    return saved


def _webhook_site(site: _WebhookSite) -> SavedRequest:
    request = _request(site.url, site.headers, site.created_at, site.method or "POST")
    return _with_body(request, site.content, encoded=False, form_fields=site.request)


def _lambda(event: _Lambda) -> SavedRequest:
    context = event.request_context if isinstance(event.request_context, dict) else {}
    path = event.raw_path or event.path
    # Format 1.0 drops the stage from `path`. The context keeps what the sender asked for.
    if path and isinstance(asked := context.get("path"), str) and asked.endswith(path):
        path = asked
    if path and (query := event.raw_query_string or _query(event, decoded="elb" not in context)):
        path += "?" + query
    headers = _fold(event.headers) | _fold(event.multi_value_headers)
    received_at = _moment(context.get("requestTimeEpoch") or context.get("timeEpoch"))
    method = str(event.http_method or jsontext.pick(context, "http.method") or "POST")
    request = Request(path, headers, b"", received_at, method)
    saved = _with_body(request, event.body, event.is_base64_encoded)
    saved.path_caveat = _MAPPING_CAVEAT if event.raw_path else None
    return saved


def _query(event: _Lambda, decoded: bool) -> str:
    single = {name: [value] for name, value in (event.query_string_parameters or {}).items()}
    pairs = (event.multi_value_query_string_parameters or single).items()
    spell = (lambda text: quote(text, safe="")) if decoded else str
    return "&".join(f"{spell(name)}={spell(value)}" for name, values in pairs for value in values)


def _request(url: str | None, headers: _Headers, time: object, method: str) -> Request:
    return Request(url and target(url), _fold(headers), b"", _moment(time), method)


def _with_body(request: Request, body: Raw, encoded: bool, form_fields: Raw = NULL) -> SavedRequest:
    text = json_views.text(body)
    if (body == NULL or text == "") and json_views.is_filled_container(form_fields):
        return SavedRequest(request, flaw="the body was saved as the fields of a form, not as the signed text")
    if body == NULL:
        had_none = request.method.upper() == "GET" or request.headers.get("content-length") == "0"
        return SavedRequest(request, flaw=None if had_none else "the body was not saved as text")
    if not json_views.is_text(body):
        return SavedRequest(request, flaw="the body was saved as parsed JSON, not as the signed text")
    if text is not None:
        request.body = _from_base64(text) if encoded else text.encode()
    return SavedRequest(request, oversized=text is None)


def _fold(headers: _Headers) -> dict[str, str]:
    if isinstance(headers, list):
        return fold_headers([(pair.name, pair.value) if isinstance(pair, _Pair) else pair for pair in headers])
    given = [(name, value) for name, value in (headers or {}).items() if value is not None]
    return fold_headers([(name, ", ".join(value) if isinstance(value, list) else str(value)) for name, value in given])


def _from_base64(text: str) -> bytes:
    try:
        return binascii.a2b_base64(text.encode().translate(None, b" \t\r\n"), strict_mode=True)
    except ValueError:
        raise ValueError("its base64 is not valid") from None


def _moment(value: object) -> float | None:
    """Reads Unix seconds, Unix milliseconds, or ISO 8601, which is UTC unless it has a zone."""
    if isinstance(value, str):
        if (moment := zoned_time(value) or zoned_time(value.upper().removesuffix("Z") + "Z")) is not None:
            return moment
        value = float(value) if value.isascii() and value.replace(".", "", 1).isdigit() else value
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 10**14:
        return float(value) if value < 10**11 else float(value) / 1000
    if value is None or value == "":
        return None
    raise ValueError(f"{value!r:.60} is not a time such as 2026-10-17T04:00:00Z")
