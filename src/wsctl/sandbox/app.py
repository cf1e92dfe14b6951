"""The stand-ins and their nodes behind one port, and the control API that steers them."""

from collections.abc import Awaitable
from typing import Any, cast

from wsctl.errors import UsageError
from wsctl.providers import PROVIDERS
from wsctl.providers.signing import Request
from wsctl.providers.walletshield.networks import NETWORKS
from wsctl.receiver.connection import Response
from wsctl.sandbox import nodes
from wsctl.sandbox.clock import Clock
from wsctl.sandbox.commands import Advance, Callback, Emit, Fault, ProviderQuery
from wsctl.sandbox.pqpa.standin import PqpaStandIn
from wsctl.sandbox.settings import SandboxOptions
from wsctl.sandbox.standin import stand_in_class
from wsctl.sandbox.walletshield.chains import CollectedChain
from wsctl.sandbox.web import ApiError, ApiRequest, JsonResponse, Routes, invalid, respond


class App:
    def __init__(self, settings: SandboxOptions) -> None:
        self._clock = clock = Clock(settings.speed)
        self._chains = {name: CollectedChain(name) for name in NETWORKS}
        try:
            self.stand_ins = {name: stand_in_class(name)(settings, clock, self._chains) for name in PROVIDERS}
        except ApiError as error:
            raise UsageError(error.message) from None
        self._control: Routes[Awaitable[Any]] = Routes(
            {
                "POST /emit": self._emit,
                "POST /fault": self._fault,
                "POST /advance": self._advance,
                "POST /pqpa-callback": self._callback,
                "GET /requests": self._requests,
                "GET /totals": self._totals,
                "GET /health": self._health,
            }
        )

    async def handle(self, request: Request) -> Response | None:
        call = ApiRequest(request)
        if stand_in := self.stand_ins.get(call.prefix):
            return await stand_in.handle(call)
        try:
            if call.prefix == "nodes":
                return respond(JsonResponse(200, nodes.answer(self._chains, call)))
            if call.prefix != "sandbox":
                prefixes = ", ".join(f"/{name}" for name in self.stand_ins)
                raise ApiError(404, "resource_not_found", f"The base URLs end in {prefixes}.")
            try:
                return respond(JsonResponse(200, await self._control(call)))
            except UsageError as problem:
                raise invalid(problem.with_hint) from None
        except ApiError as error:
            return respond(JsonResponse(error.status, {"error": {"code": error.code, "message": error.message}}))

    async def _emit(self, call: ApiRequest) -> object:
        command = call.json(Emit)
        command.scenario = command.scenario.lower()
        return await self.stand_ins[command.provider].emit(command)

    async def _fault(self, call: ApiRequest) -> object:
        command = call.json(Fault)
        command.kind = command.kind.lower()
        self.stand_ins[command.provider].fault(command)
        return {"provider": command.provider, "fault": command.kind}

    async def _advance(self, call: ApiRequest) -> object:
        seconds = call.json(Advance).seconds
        self._clock.advance(seconds)
        for stand_in in self.stand_ins.values():
            stand_in.catch_up()
        return {"advanced_seconds": seconds}

    async def _callback(self, call: ApiRequest) -> object:
        command = call.json(Callback)
        cast(PqpaStandIn, self.stand_ins["pqpa"]).set_callback(command.url, command.event)
        return command

    async def _requests(self, call: ApiRequest) -> object:
        return list(self.stand_ins[call.query(ProviderQuery).provider].requests)

    async def _totals(self, call: ApiRequest) -> object:
        stand_in = self.stand_ins[call.query(ProviderQuery).provider]
        return stand_in.ledger.totals(stand_in.units)

    async def _health(self, call: ApiRequest) -> object:
        return {"providers": list(self.stand_ins), "speed": self._clock.speed}
