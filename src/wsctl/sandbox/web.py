"""Routing, typed input and JSON answers, for the stand-ins and the control API."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import parse_qsl, unquote

import msgspec

from wsctl import jsontext
from wsctl.providers.signing import Request
from wsctl.receiver.connection import Response

T = TypeVar("T")


class Input(msgspec.Struct, forbid_unknown_fields=True):
    """A query or a body. An unknown name is refused, so that a misspelt filter cannot pass a test."""


class JsonResponse(NamedTuple):
    status: int
    body: Any = None


class ApiError(Exception):
    """An error answer, which each provider words in its own way."""

    def __init__(
        self, status: int, code: str, message: str, *, retry_after: int | None = None, **details: object
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.details = status, code, message, details
        self.headers = [] if retry_after is None else [("retry-after", str(retry_after))]


def invalid(message: str) -> ApiError:
    return ApiError(400, "invalid_request", message)


def found(thing: T | None, name: str) -> T:
    if thing is None:
        raise ApiError(404, "resource_not_found", f"{name} not found")
    return thing


class ApiRequest:
    """A request under one of the prefixes. `path` is what follows the prefix."""

    def __init__(self, request: Request) -> None:
        self.method, self.headers, self.body = request.method, request.headers, request.body
        self.target = request.path or "/"
        whole_path, _, self.query_text = self.target.partition("?")
        self.prefix, _, rest = whole_path[1:].partition("/")
        self.path = f"/{rest}"

    def query(self, shape: type[T]) -> T:
        pairs = parse_qsl(self.query_text, keep_blank_values=True)
        if len(dict(pairs)) < len(pairs):
            raise invalid("A query parameter is repeated.")
        try:
            return msgspec.convert(dict(pairs), shape, strict=False)
        except msgspec.ValidationError as problem:
            raise invalid(f"The query is not valid: {problem}.") from None

    def json(self, shape: type[T]) -> T:
        if not self.headers.get("content-type", "").lower().startswith("application/json"):
            raise invalid("The Content-Type must be application/json.")
        try:
            return msgspec.json.decode(self.body, type=shape)
        except (msgspec.DecodeError, ValueError, RecursionError) as problem:
            raise invalid(f"The body is not valid: {problem}.") from None


class Routes(Generic[T]):
    """Handlers by "METHOD /path". Each `{name}` in the path becomes an argument after the call."""

    def __init__(self, table: Mapping[str, Callable[..., T]]) -> None:
        self._routes = []
        for route, handler in table.items():
            method, path = route.split()
            self._routes.append((method, re.compile(re.sub(r"\{\w+\}", "([^/]+)", path)), handler))

    def __call__(self, call: ApiRequest) -> T:
        allowed = []
        for method, pattern, handler in self._routes:
            if match := pattern.fullmatch(call.path):
                if method == call.method:
                    return handler(call, *map(unquote, match.groups()))
                allowed.append(method)
        if allowed:
            raise ApiError(405, "method_not_allowed", f"{call.path} takes {' or '.join(allowed)}.")
        raise ApiError(404, "resource_not_found", f"There is no route {call.path}.")


def respond(reply: JsonResponse, *headers: tuple[str, str]) -> Response:
    if reply.body is None:
        return Response(reply.status, b"", list(headers))
    return Response(reply.status, jsontext.encode(reply.body), [("content-type", "application/json"), *headers])
