"""A stand-in for PQPA. Its document gives the callbacks and one route. The routes for tasks, which is PQPA's word for
deliveries, are invented.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Annotated

from msgspec import Meta

from wsctl import jsontext
from wsctl.providers.amounts import from_raw, to_raw
from wsctl.providers.fixtures import EventSpec, Payload
from wsctl.providers.pqpa import PROVIDER
from wsctl.providers.pqpa.fixtures import collect
from wsctl.providers.pqpa.recipe import request_recipe
from wsctl.sandbox.blockchain import Blockchain, usdt_on
from wsctl.sandbox.clock import Clock
from wsctl.sandbox.commands import Emit
from wsctl.sandbox.dispatcher import Delivery, Dispatcher, Endpoint, callback_url
from wsctl.sandbox.settings import SandboxOptions
from wsctl.sandbox.signed import SignedRequests
from wsctl.sandbox.standin import StandIn
from wsctl.sandbox.story import State, Story
from wsctl.sandbox.web import ApiError, ApiRequest, Input, JsonResponse, Routes, found, invalid
from wsctl.times import rfc3339
from wsctl.urls import is_loopback
from wsctl.wire.sender import Answer

DECIMALS = 18
RETRIES = 10
_KINDS = ("recharge", "withdraw", "collect", "chain_event")
_ENDS: dict[str, State] = {"SETTLED": "final", "SUCCESS": "final", "FAILED": "reverted"}


class _Page(Input):
    page: Annotated[int, Meta(ge=1, le=10**9)] = 1
    size: Annotated[int, Meta(ge=1, le=1000)] = 100


class _Recharge(Input):
    id: int


class PqpaDispatcher(Dispatcher):
    scheme = PROVIDER.scheme
    budget = RETRIES + 1

    def retry_delay(self, delivery: Delivery, answer: Answer) -> float | None:
        retries = len(delivery.round) - 1
        return 60 * 2.0**retries if retries < RETRIES else None


class PqpaStandIn(StandIn):
    provider = PROVIDER
    units = ("amount",)
    assets = [usdt_on("bsc-mainnet", "chain:11", "token:50")]
    profile_options = {
        "tasks-route": "GET /sandbox-only/tasks?page={page}",
        "tasks-items": "data.list",
        "tasks-fields": "id=id,status=status,retries=retryTimes,event_id=bizId,http_status=httpStatus,"
        "error=lastError,created_at=createdAt,last_attempt_at=lastAttemptAt,next_attempt_at=nextRetryTime",
        "tasks-delivered": "SUCCESS",
        "attempts-route": "GET /sandbox-only/tasks/{id}/attempts",
        "attempts-items": "data.list",
        "resend-route": "POST /sandbox-only/tasks/{id}/resend",
        "recharge-object": "data",
    }

    def __init__(self, settings: SandboxOptions, clock: Clock, chains: Mapping[str, Blockchain]) -> None:
        super().__init__(settings, clock, chains)
        self._chain = chains["bsc-mainnet"]
        self.dispatcher = PqpaDispatcher(clock, settings.allow_remote_delivery)
        self._signed = SignedRequests(request_recipe(sign_query=False), *self.account(settings).values())
        self._recharges: dict[int, Payload] = {}
        self._uncollected: dict[str, list[int]] = {}
        key = PROVIDER.scheme.example_key
        self._callbacks = {kind: Endpoint(kind, "", key, active=False) for kind in _KINDS}
        self._routes: Routes[Payload] = Routes(
            {
                "GET /api/v1/wallet/recharge/get": self._recharge,
                # PQPA does not publish these routes. The word "sandbox" keeps them from passing for real ones.
                "GET /sandbox-only/tasks": self._tasks,
                "GET /sandbox-only/tasks/{id}/attempts": self._attempts,
                "POST /sandbox-only/tasks/{id}/resend": self._resend,
            }
        )
        if settings.pqpa_callback:
            self.set_callback(settings.pqpa_callback)

    @classmethod
    def account(cls, settings: SandboxOptions) -> dict[str, str]:
        return {"api-key": "pqpa_example_key", "api-secret": PROVIDER.scheme.example_key.secret}

    def set_callback(self, url: str, kind: str | None = None) -> None:
        """What PQPA's console does: one URL for a kind of event, or for all."""
        callback_url(url, "invalid_callback_url")
        if not (self.settings.allow_remote_delivery or is_loopback(url)):
            raise invalid("A callback URL beyond loopback needs `sandbox serve --allow-remote-delivery`.")
        for name in [kind] if kind else _KINDS:
            self._callbacks[name].url = url
            self.dispatcher.set_active(self._callbacks[name], True)

    def authenticate(self, call: ApiRequest) -> None:
        self._signed.check(call)

    def answer(self, call: ApiRequest, request_id: str) -> JsonResponse:
        return JsonResponse(200, {"code": 0, "msg": "success", "data": self._routes(call)})

    def error_response(self, error: ApiError, request_id: str) -> JsonResponse:
        return JsonResponse(error.status, {"code": error.status, "msg": error.message, "data": None})

    def spec(self, command: Emit) -> EventSpec:
        if command.network:
            raise invalid("The sandbox's PQPA has one chain. Leave the network out.")
        if command.reference and command.count > 1:
            raise invalid("At PQPA the reference is the order number of one withdrawal. Leave the count out.")
        return EventSpec(self.rng, decimals=DECIMALS, address=command.address, reference=command.reference)

    def events_of(self, story: Story) -> list[Payload]:
        """A collect names the settled recharges at one address that no earlier collect has named."""
        scenario, spec = story.command.scenario, story.spec
        addresses = [spec.address] if spec.address in self._uncollected else []
        if scenario == "collect":
            addresses = addresses if spec.address else [*islice(self._uncollected, 1)]
            return [self._collect(story, address) for address in addresses] or [collect(spec, [])]
        if scenario == "sweep" and (addresses := addresses if spec.address else [*self._uncollected]):
            return [self._collect(story, address) for address in addresses]
        return super().events_of(story)

    def _collect(self, story: Story, address: str) -> Payload:
        if story.command.amount:
            raise invalid("A collect moves the recharges that are waiting, so it takes no --amount.")
        ids = self._uncollected.pop(address)
        raw = sum(to_raw(self._recharges[number]["amount"], DECIMALS) for number in ids)
        return collect(replace(story.spec, address=address, amount=from_raw(raw, DECIMALS)), ids)

    def state_of(self, event: Payload) -> State | None:
        if event["event"] not in ("recharge", "withdraw"):
            return None
        return _ENDS.get(event.get("txStatus") or event["status"], "pending")

    def record(self, story: Story, event: Payload) -> None:
        if event["event"] != "recharge":
            return
        number, state = event["id"], _ENDS.get(event["txStatus"], "pending")
        raw = to_raw(event["amount"], DECIMALS)
        log = self._chain.payment(event["txHash"], event["address"], raw)
        event["blockHeight"] = story.mine(number, state, self._chain, log).height
        # The `conflict` scenario repeats SETTLED with another amount. That goes out as a webhook, but PQPA's record and
        # the totals keep the first amount.
        if story.is_on_record and (state != "final" or story.sign(number, state)):
            self._recharges[number] = event
            if state == "final":
                self.ledger.add(f"chain:{event['chainId']}", f"token:{event['chainTokenId']}", raw, DECIMALS)
                if story.command.scenario != "sweep":
                    self._uncollected.setdefault(event["address"], []).append(number)

    def publish(self, story: Story, events: list[Payload]) -> list[list[Delivery]]:
        return [[*map(self._delivery, events)]]

    def _delivery(self, event: Payload) -> Delivery:
        endpoint = self._callbacks.get(event["event"], self._callbacks["chain_event"])
        return Delivery(endpoint, str(event["id"]), event["event"], jsontext.encode(event))

    def _recharge(self, call: ApiRequest) -> Payload:
        recharge = found(self._recharges.get(call.query(_Recharge).id), "recharge")
        fields = {name: value for name, value in recharge.items() if name != "event"}
        return fields | {"chainCode": "BSC", "tokenSymbol": "USDT"}

    def _tasks(self, call: ApiRequest) -> Payload:
        query, tasks = call.query(_Page), self.dispatcher.deliveries
        page = tasks[(query.page - 1) * query.size : query.page * query.size]
        return {"list": [self._view(task) for task in page], "total": len(tasks)}

    def _attempts(self, call: ApiRequest, task_id: str) -> Payload:
        task = found(self.dispatcher.numbered(task_id), "task")
        attempts = [
            {
                "attemptNo": number,
                "httpStatus": attempt.answer.status,
                "responseBody": attempt.answer.body.decode(errors="replace"),
                "error": attempt.error,
                "durationMs": round(attempt.answer.seconds * 1000),
                "createdAt": rfc3339(attempt.at),
            }
            for number, attempt in enumerate(task.attempts, 1)
        ]
        return {"list": attempts, "total": len(attempts)}

    def _resend(self, call: ApiRequest, task_id: str) -> Payload:
        task = found(self.dispatcher.numbered(task_id), "task")
        self.dispatcher.requeue(task)
        return self._view(task)

    def _view(self, task: Delivery) -> Payload:
        last, tries = task.last, task.round
        failed = tries and not tries[-1].acknowledged  # between retries too
        return {
            "id": task.number,
            "bizType": task.event_type.upper(),
            "bizId": int(task.event_id),
            "url": task.endpoint.url or None,
            "status": "SUCCESS" if task.state == "delivered" else "FAILED" if failed else "PENDING",
            "retryTimes": max(0, len(tries) - 1),
            "httpStatus": last and last.answer.status,
            "lastError": last and last.error,
            "createdAt": rfc3339(task.created_at),
            "lastAttemptAt": last and rfc3339(last.at),
            "nextRetryTime": rfc3339(self.dispatcher.next_attempt_at(task)),
        }


STAND_IN = PqpaStandIn
