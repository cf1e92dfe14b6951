"""Answering a provider: verify, store, and only then acknowledge."""

from collections.abc import Sequence
from typing import NamedTuple

from wsctl import clock
from wsctl.errors import UsageError
from wsctl.inbox.backlog import outcome_of
from wsctl.providers.signing import Refusal, Request
from wsctl.receiver.connection import Response
from wsctl.receiver.log import Log
from wsctl.receiver.rejected import Rejected
from wsctl.receiver.service import ProfileService

# A refusal must never have status 200. PQPA takes any 200 whose body contains "ok" as an acknowledgement, even if that
# is only part of a word such as "token".
_TRY_LATER = Response(503, b"cannot store it now", [("retry-after", "5")])
_JSON = [("content-type", "application/json")]
_FIXED_BY_NEW_KEYS = ("unknown_key_id", "signature_mismatch", "key_expired", "wrong_tenant")


class _Refused(NamedTuple):
    """A Refusal without its traceback, which would hold the body until the next collection of cycles."""

    cause: str
    detail: str


class FailureDrills:
    """Failures on purpose, to prove a provider's retries. They never touch real money."""

    def __init__(self, fail_first: int, drop_after_commit: bool) -> None:
        self.failures_left = fail_first
        self.drop = drop_after_commit

    @property
    def armed(self) -> bool:
        return self.drop or self.failures_left > 0


class Webhooks:
    def __init__(
        self, services: Sequence[ProfileService], log: Log, drills: FailureDrills, rejected: Rejected | None
    ) -> None:
        self._services, self._log, self._drills, self._rejected = services, log, drills, rejected
        self._acks = {service: Response(200, service.scheme.ack_body.encode(), _JSON) for service in services}
        owners: dict[str, str] = {}
        for service in services:
            for path in service.config.paths:
                if owners.setdefault(_route(path), service.name) != service.name:
                    raise UsageError(
                        f"The profiles {owners[_route(path)]} and {service.name} both have the callback path {path}.",
                        f"Change one with `{service.profile.command('profile set --callback-path PATH')}`.",
                    )

    async def __call__(self, request: Request) -> Response | None:
        if request.method != "POST":
            return self._answer_non_post(request)
        service = self._services[0] if len(self._services) == 1 else self._find(request)
        if service is None:
            self._log.refusal("", 404, "unknown_path", f"No profile has the callback path {_route(request.path)}.")
            return Response(404, b"no profile has this callback path")
        return await self._receive(service, request, may_repeat=True)

    async def _receive(self, service: ProfileService, request: Request, may_repeat: bool) -> Response | None:
        now = clock.now()
        refusal, keys_are_current = _refusal(service, request, now), True
        if refusal and refusal.cause in _FIXED_BY_NEW_KEYS:  # a key may have been stored a moment ago
            keys_are_current = await service.config.reload()
            refusal = _refusal(service, request, now)
        if refusal:
            return self._refuse(service, request, refusal, keys_are_current, now)
        is_drill = self._drills.armed and service.config.reader.read(request.body).is_test
        if is_drill and self._drills.failures_left:
            self._drills.failures_left -= 1
            return self._not_stored(service, request, "failed_on_purpose")
        result = await service.store(request, now)
        if result == "keys_changed" and may_repeat and await service.config.reload():
            return await self._receive(service, request, may_repeat=False)
        if result != "stored":
            return self._not_stored(service, request, result)
        if is_drill and self._drills.drop:
            self._drills.drop = False
            self._log.info(service.name, "Dropped the answer on purpose, for --drop-after-commit.")
            return None
        return self._acks[service]

    def _not_stored(self, service: ProfileService, request: Request, why: str) -> Response:
        self._log.outcomes(service.name, 503, [outcome_of(service.config.reader.read(request.body), why, clock.now())])
        return _TRY_LATER

    def _refuse(
        self, service: ProfileService, request: Request, refusal: _Refused, keys_are_current: bool, now: float
    ) -> Response:
        status = 401 if keys_are_current and refusal.cause not in service.scheme.temporary_causes else 503
        self._log.refusal(service.name, status, refusal.cause, refusal.detail)
        if self._rejected:
            self._rejected.keep(service.profile.provider, request, refusal.cause, now)
        return Response(status, b'{"error":"%b"}' % refusal.cause.encode(), _JSON)

    def _find(self, request: Request) -> ProfileService | None:
        route = _route(request.path)
        return next((service for service in self._services if route in map(_route, service.config.paths)), None)

    def _answer_non_post(self, request: Request) -> Response:
        if _route(request.path) != "/healthz":
            return Response(405, b"webhooks are sent with POST", [("allow", "POST")])
        if not all(service.is_writable for service in self._services):
            return Response(503, b"the store cannot be written")
        if any(service.is_full for service in self._services):
            return Response(503, b"the backlog is full")
        if not all(service.healthy for service in self._services):
            return Response(503, b"the keys cannot be read")
        return Response(200, b"ok")


def _refusal(service: ProfileService, request: Request, now: float) -> _Refused | None:
    try:
        service.scheme.verify(request, service.config.trust_for(request), now)
    except Refusal as refusal:
        return _Refused(refusal.cause, refusal.detail)
    return None


def _route(path: str | None) -> str:
    return (path or "").partition("?")[0].rstrip("/") or "/"
