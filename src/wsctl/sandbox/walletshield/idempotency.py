"""Idempotency keys: for 24 hours, the same request gets the same outcome without happening again."""

import re
from collections import OrderedDict
from collections.abc import Callable
from hashlib import sha256
from typing import NamedTuple

from wsctl.sandbox.clock import Clock
from wsctl.sandbox.web import ApiError, ApiRequest, JsonResponse, invalid

MEMORY = 24 * 3600


class _Outcome(NamedTuple):
    at: float
    digest: bytes
    result: JsonResponse | ApiError


class Idempotency:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._outcomes: OrderedDict[tuple[str, str, str], _Outcome] = OrderedDict()

    def once(self, call: ApiRequest, act: Callable[[ApiRequest], JsonResponse]) -> JsonResponse:
        key = call.headers.get("idempotency-key", "")
        if not re.fullmatch(r"[ -~]{1,128}", key):
            raise invalid("A POST or PATCH needs an Idempotency-Key of 1 to 128 ASCII characters.")
        now = self._clock.now()
        while self._outcomes and next(iter(self._outcomes.values())).at <= now - MEMORY:
            self._outcomes.popitem(last=False)
        scope, digest = (call.method, call.path, key), sha256(call.body).digest()
        if scope not in self._outcomes:
            self._outcomes[scope] = _Outcome(now, digest, _result(call, act))
        outcome = self._outcomes[scope]
        if outcome.digest != digest:
            raise ApiError(409, "idempotency_conflict", "This Idempotency-Key came with another body before.")
        if isinstance(outcome.result, ApiError):
            raise outcome.result.with_traceback(None)
        return outcome.result


def _result(call: ApiRequest, act: Callable[[ApiRequest], JsonResponse]) -> JsonResponse | ApiError:
    try:
        return act(call)
    except ApiError as error:
        if error.status >= 429:  # clients are told to try these again with the same key
            raise
        return error
