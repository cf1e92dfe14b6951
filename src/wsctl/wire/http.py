"""Requests to a provider's API: signing, tracing, safe retries, and turning failures into errors."""

import random
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

import httpx

from wsctl import clock, jsontext
from wsctl.errors import CredentialError, Error, OutcomeUnknown, ProviderError, Throttled, Unavailable, UsageError
from wsctl.redaction import MASK
from wsctl.times import seconds_from_environment
from wsctl.urls import check_url
from wsctl.wire.exchange import AnswerTooLarge, NoAnswer, Origin, Response, build_request
from wsctl.wire.headers import http_date, retry_after

Trace = Callable[[str], None]
Params = Mapping[str, str | int | None]

_TRIES = 4
_TRIES_WHEN_THROTTLED = 10
_LONGEST_WAIT = 120
_NETWORK_HINT = "Check the base URL, the network, HTTPS_PROXY and, for a private CA, SSL_CERT_FILE."
_SHOWN_HEADERS = {
    *("host", "user-agent", "accept", "accept-encoding", "connection", "content-type", "content-length"),
    *("date", "server", "idempotency-key", "x-request-id", "retry-after", "cf-ray"),
}


class Reply:
    def __init__(self, response: Response) -> None:
        self.status, self.headers, self.body = response
        self.request_id: str | None = response.headers.get("x-request-id")

    def json(self) -> Any:
        try:
            return jsontext.decode(self.body) if self.body else None
        except ValueError as problem:
            raise self.unexpected(f"it is not JSON: {problem}") from None

    def fields(self) -> dict[str, Any]:
        document = jsontext.decode_or_text(self.body)
        return document if isinstance(document, dict) else {}

    def error(self, message: object, code: object = None, hint: str | None = None) -> Error:
        kind: type[Error] = ProviderError
        if self.status in (401, 403):
            kind, hint = CredentialError, hint or "Check the profile's credentials and base URL."
        elif self.status == 429:
            kind = Throttled
        elif self.status >= 500 or self.status == 408:
            kind = Unavailable
        elif 300 <= self.status < 400:
            hint = "wsctl never sends credentials after a redirect. Check the base URL."
        text = f"HTTP {self.status}: {str(message)[:500]}" if message else f"HTTP {self.status}."
        return kind(text, hint, code=str(code or f"http_{self.status}"), request_id=self.request_id)

    def unexpected(self, problem: object) -> Error:
        message = f"The answer is not what the provider documents: {problem}."
        return OutcomeUnknown(message, "Add --debug to see it.", code="unexpected_answer", request_id=self.request_id)


class ApiClient:
    """`sign` adds credentials to each attempt. `judge` turns a reply into the provider's error, if it is one."""

    def __init__(
        self,
        base_url: str,
        sign: Callable[[httpx.Request], httpx.Request],
        judge: Callable[[Reply], Error | None],
        trace: Trace | None,
    ) -> None:
        self.base_url = check_url(base_url, "The base URL", private=True)
        self.clock_skew: float | None = None
        """How far this machine is ahead of the provider, by the last answer's Date."""
        self._sign, self._judge, self._trace = sign, judge, trace
        timeout = seconds_from_environment("WSCTL_TIMEOUT", 30)
        self._origin = Origin(self.base_url, 2 * timeout, silence=timeout)

    def request(
        self,
        method: str,
        path: str,
        *,
        params: Params | None = None,
        body: object = None,
        idempotency_key: str | None = None,
        repeatable: bool | None = None,
        signed: bool = True,
    ) -> Reply:
        """A request is sent again only if that cannot do its work twice: it never arrived, it was
        throttled, it is `repeatable` (by default, a read), or it has an `idempotency_key`."""
        writes = method != "GET" or repeatable is False
        repeatable = bool(idempotency_key) or (method in ("GET", "DELETE") if repeatable is None else repeatable)
        may_have_acted = False
        for attempt in range(1, _TRIES_WHEN_THROTTLED + 1):
            wait = random.uniform(0.1, 0.25 * 2 ** min(attempt, 6))
            try:
                reply = self._send(self._build(method, path, params, body, idempotency_key), signed)
                if (error := self._judge(reply)) is None:
                    return reply
                wait = retry_after(reply.headers.get("retry-after")) or wait
                arrived = True
            except AnswerTooLarge as failure:
                may_have_acted |= writes
                error = Unavailable(f"Stopped reading from {self.base_url}: {failure}.", code="answer_too_large")
                break
            except NoAnswer as failure:
                arrived = failure.sent
                error = Unavailable(f"No answer from {self.base_url}: {failure}.", _NETWORK_HINT)
            unavailable = isinstance(error, Unavailable)
            may_have_acted |= writes and arrived and unavailable
            again = isinstance(error, Throttled) or (unavailable and attempt < _TRIES and (repeatable or not arrived))
            if not again or wait > _LONGEST_WAIT or attempt == _TRIES_WHEN_THROTTLED:
                break
            self._show(f"* {error.message} Trying again in {wait:.1f} s.")
            clock.sleep(wait)
        assert error
        if may_have_acted and not error.final:
            message = f"{error.message.rstrip('.')} ({error.code}). The request may have taken effect."
            hint = "Run the same command again: it is safe." if repeatable else "Check that before you retry."
            raise OutcomeUnknown(message, f"{error.hint or ''} {hint}".strip(), request_id=error.request_id)
        raise error

    def close(self) -> None:
        self._origin.close()

    def _build(
        self, method: str, path: str, params: Params | None, body: object, idempotency_key: str | None
    ) -> httpx.Request:
        content = body if body is None or isinstance(body, bytes) else jsontext.encode(body)
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else None
        request = build_request(method, self.base_url + path, content, headers)
        if given := {name: value for name, value in (params or {}).items() if value is not None}:
            request.url = request.url.copy_merge_params(given)
        return request

    def _send(self, request: httpx.Request, signed: bool) -> Reply:
        started = clock.monotonic()
        request = self._sign(request) if signed else request
        self._show(f"> {request.method} {request.url}", request.headers, request.content)
        reply = Reply(self._origin.exchange(request))
        self._show(f"< {reply.status} in {clock.monotonic() - started:.3f} s", reply.headers, reply.body)
        if date := http_date(reply.headers.get("date")):
            self.clock_skew = clock.now() - date
        return reply

    def _show(self, line: str, headers: httpx.Headers | None = None, body: bytes = b"") -> None:
        if not self._trace:
            return
        self._trace(line)
        for name, value in (headers or {}).items():
            # Any header may hold a credential, so only known headers are shown.
            self._trace(f"{line[0]} {name}: {value if name in _SHOWN_HEADERS else MASK}")
        if isinstance(document := jsontext.decode_or_text(body), dict | list):
            self._trace(f"{line[0]} {jsontext.encode(document).decode()}")
        elif body:  # Secrets are masked by their JSON field's name, so other text is not safe to show.
            self._trace(f"{line[0]} ({len(body)} bytes that are not JSON)")


def segment(value: str) -> str:
    """Quotes an id for use in a path."""
    if not value.strip("."):
        raise UsageError(f"{value!r} is not an id.")
    return quote(value, safe="")
