"""The three stand-ins and their nodes behind one port, and the control API that steers them."""

from collections.abc import Awaitable
from typing import Any

from wsctl.errors import UsageError
from wsctl.providers.signing import Request
from wsctl.receiver.connection import Response
from wsctl.sandbox import nodes
from wsctl.sandbox.clock import Clock
from wsctl.sandbox.orders import About, Advance, Callback, Emit, Fault
from wsctl.sandbox.pqpa import Pqpa
from wsctl.sandbox.settings import Settings
from wsctl.sandbox.standin import StandIn
from wsctl.sandbox.waas.standin import Waas
from wsctl.sandbox.walletshield.standin import WalletShield
from wsctl.sandbox.web import Call, Refused, Reply, Routes, invalid, respond


class App:
    def __init__(self, settings: Settings) -> None:
        self._clock = clock = Clock(settings.speed)
        walletshield = WalletShield(settings, clock)
        self._chains = walletshield.chains
        try:
            self._pqpa = Pqpa(settings, clock, self._chains["bsc-mainnet"])
        except Refused as refused:
            raise UsageError(refused.message) from None
        stand_ins = (Waas(settings, clock, self._chains["ethereum-mainnet"]), self._pqpa, walletshield)
        self.stand_ins: dict[str, StandIn] = {stand_in.provider.name: stand_in for stand_in in stand_ins}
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
        call = Call(request)
        if stand_in := self.stand_ins.get(call.prefix):
            return await stand_in.handle(call)
        try:
            if call.prefix == "nodes":
                return respond(Reply(200, nodes.answer(self._chains, call)))
            if call.prefix != "sandbox":
                prefixes = ", ".join(f"/{name}" for name in self.stand_ins)
                raise Refused(404, "resource_not_found", f"The base URLs end in {prefixes}.")
            try:
                return respond(Reply(200, await self._control(call)))
            except UsageError as problem:
                raise invalid(problem.with_hint) from None
        except Refused as refused:
            return respond(Reply(refused.status, {"error": {"code": refused.code, "message": refused.message}}))

    async def _emit(self, call: Call) -> object:
        order = call.json(Emit)
        order.scenario = order.scenario.lower()
        return await self.stand_ins[order.provider].emit(order)

    async def _fault(self, call: Call) -> object:
        order = call.json(Fault)
        order.kind = order.kind.lower()
        self.stand_ins[order.provider].fault(order)
        return {"provider": order.provider, "fault": order.kind}

    async def _advance(self, call: Call) -> object:
        seconds = call.json(Advance).seconds
        self._clock.advance(seconds)
        for stand_in in self.stand_ins.values():
            stand_in.catch_up()
        return {"advanced_seconds": seconds}

    async def _callback(self, call: Call) -> object:
        order = call.json(Callback)
        self._pqpa.set_callback(order.url, order.event)
        return order

    async def _requests(self, call: Call) -> object:
        return list(self.stand_ins[call.query(About).provider].requests)

    async def _totals(self, call: Call) -> object:
        stand_in = self.stand_ins[call.query(About).provider]
        return stand_in.ledger.totals(stand_in.units)

    async def _health(self, call: Call) -> object:
        return {"providers": list(self.stand_ins), "speed": self._clock.speed}
