"""Answering a provider: verify, store, and only then acknowledge."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from wsctl.errors import UsageError
from wsctl.providers.signing import Refusal, Request
from wsctl.receiver.connection import Response
from wsctl.receiver.lane import Lane
from wsctl.receiver.log import Log
from wsctl.receiver.rejected import Rejected

# No refusal is a 200: PQPA takes any 200 with "ok" in it, as in "token", for an acknowledgement.
_TRY_LATER = Response(503, b"cannot store it now", [("retry-after", "5")])
_JSON = [("content-type", "application/json")]
_MENDED_BY_NEW_KEYS = ("unknown_key_id", "signature_mismatch", "key_expired", "wrong_tenant")


class _Refused(NamedTuple):
    """A Refusal without its traceback, which would hold the body until the next collection of cycles."""

    cause: str
    detail: str


class Drills:
    """Failures on purpose, to prove a provider's retries. They never touch real money."""

    def __init__(self, fail_first: int, drop_after_commit: bool) -> None:
        self.failures_left = fail_first
        self.drop = drop_after_commit

    @property
    def armed(self) -> bool:
        return self.drop or self.failures_left > 0


class Webhooks:
    def __init__(self, lanes: Sequence[Lane], log: Log, drills: Drills, rejected: Rejected | None) -> None:
        self._lanes, self._log, self._drills, self._rejected = lanes, log, drills, rejected
        self._acks = {lane: Response(200, lane.scheme.ack_body.encode(), _JSON) for lane in lanes}
        owners: dict[str, str] = {}
        for lane in lanes:
            for path in lane.config.paths:
                if owners.setdefault(_route(path), lane.name) != lane.name:
                    raise UsageError(
                        f"The profiles {owners[_route(path)]} and {lane.name} both have the callback path {path}.",
                        f"Give one another: `{lane.profile.command('profile set --callback-path PATH')}`.",
                    )

    async def __call__(self, request: Request) -> Response | None:
        if request.method != "POST":
            return self._other(request)
        lane = self._lanes[0] if len(self._lanes) == 1 else self._find(request)
        if lane is None:
            self._log.refusal("", 404, "unknown_path", f"No profile has the callback path {_route(request.path)}.")
            return Response(404, b"no profile has this callback path")
        return await self._receive(lane, request, may_repeat=True)

    async def _receive(self, lane: Lane, request: Request, may_repeat: bool) -> Response | None:
        now = time.time()
        refusal, keys_are_current = _refusal(lane, request, now), True
        if refusal and refusal.cause in _MENDED_BY_NEW_KEYS:  # one may have been stored a moment ago
            keys_are_current = await lane.config.reload()
            refusal = _refusal(lane, request, now)
        if refusal:
            return self._refuse(lane, request, refusal, keys_are_current, now)
        is_drill = self._drills.armed and lane.config.reader.read(request.body).rehearsal
        if is_drill and self._drills.failures_left:
            self._drills.failures_left -= 1
            return self._not_stored(lane, request, "failed_on_purpose")
        fate = await lane.store(request, now)
        if fate == "keys_changed" and may_repeat and await lane.config.reload():
            return await self._receive(lane, request, may_repeat=False)
        if fate != "stored":
            return self._not_stored(lane, request, fate)
        if is_drill and self._drills.drop:
            self._drills.drop = False
            self._log.info(lane.name, "Dropped that answer on purpose.")
            return None
        return self._acks[lane]

    def _not_stored(self, lane: Lane, request: Request, why: str) -> Response:
        self._log.events(lane.name, 503, [(why, lane.config.reader.read(request.body))])
        return _TRY_LATER

    def _refuse(self, lane: Lane, request: Request, refusal: _Refused, keys_are_current: bool, now: float) -> Response:
        status = 401 if keys_are_current and refusal.cause not in lane.scheme.passing_causes else 503
        self._log.refusal(lane.name, status, refusal.cause, refusal.detail)
        if self._rejected:
            self._rejected.keep(lane.profile.provider, request, refusal.cause, now)
        return Response(status, b'{"error":"%b"}' % refusal.cause.encode(), _JSON)

    def _find(self, request: Request) -> Lane | None:
        route = _route(request.path)
        return next((lane for lane in self._lanes if any(_route(path) == route for path in lane.config.paths)), None)

    def _other(self, request: Request) -> Response:
        if _route(request.path) != "/healthz":
            return Response(405, b"webhooks are sent with POST", [("allow", "POST")])
        if not all(lane.is_writable for lane in self._lanes):
            return Response(503, b"the store cannot be written")
        if not all(lane.healthy for lane in self._lanes):
            return Response(503, b"the keys cannot be read")
        return Response(200, b"ok")


def _refusal(lane: Lane, request: Request, now: float) -> _Refused | None:
    try:
        lane.scheme.verify(request, lane.config.trust_for(request), now)
    except Refusal as refusal:
        return _Refused(refusal.cause, refusal.detail)
    return None


def _route(path: str | None) -> str:
    return (path or "").partition("?")[0].rstrip("/") or "/"
