"""Made-up events. Each scenario is written once, for `trigger`, `smoke` and the sandbox."""

import random
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, NamedTuple

from wsctl.errors import UsageError
from wsctl.providers.amounts import EXACT
from wsctl.providers.key_orders import documented
from wsctl.times import rfc3339

Payload = dict[str, Any]
EXAMPLE_TENANT = "0191f0aa-1b2c-7d3e-8f40-5a6b7c8d9e0f"


@dataclass
class Sketch:
    """What the caller decides about an event. The rest is drawn from `rng`."""

    rng: random.Random = field(default_factory=random.Random)
    now: float = field(default_factory=time.time)
    amount: str = "12.5"
    decimals: int = 6
    """Of the token, unless the provider documents them for the network."""
    tenant_id: str = EXAMPLE_TENANT
    network: str | None = None
    address: str | None = None
    counterparty: str | None = None
    """Who pays the address, or is paid by it."""
    subscription_id: str = "sub_example_001"
    reference: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    """The profile's settings, which may rename fields."""
    tx_hash: str | None = None
    """Without 0x."""
    blocks_later: int = 0
    """How much later than at first the transaction is mined."""
    log: int = 0
    """The transfer's position within the transaction."""

    def hex(self, digits: int) -> str:
        return f"{self.rng.getrandbits(4 * digits):0{digits}x}"

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def evm_address(self) -> str:
        return f"0x{self.hex(40)}"

    def evm_hash(self) -> str:
        return f"0x{self.tx_hash or self.hex(64)}"

    @property
    def time(self) -> str:
        return rfc3339(int(self.now))


Scenario = Callable[[Sketch], list[Payload]]


class Terms(NamedTuple):
    """A provider's own field names and values, for advice to the author of a receiver."""

    key: str
    """The field that identifies a deposit across its events."""
    final: str
    incoming: str
    reversal: str


class Fixtures(ABC):
    """A scenario is a list of events, in the order in which they are sent."""

    terms: Terms
    reverses_final_deposits = True

    @abstractmethod
    def deposit(self, sketch: Sketch) -> list[Payload]:
        """Its pending stages, and last the final one."""

    @abstractmethod
    def reorg(self, sketch: Sketch) -> list[Payload]:
        """A deposit that the chain takes back."""

    @abstractmethod
    def withdrawal(self, sketch: Sketch) -> list[Payload]: ...

    @abstractmethod
    def failed_withdrawal(self, sketch: Sketch) -> list[Payload]: ...

    @abstractmethod
    def test(self, sketch: Sketch) -> Payload:
        """An event that no receiver could credit. It carries the sketch's reference as free text."""

    @abstractmethod
    def unknown_type(self, sketch: Sketch) -> Payload: ...

    @abstractmethod
    def by_type(self) -> Mapping[str, Callable[[Sketch], Payload]]:
        """A maker for each of the provider's event types."""

    def new_address(self, sketch: Sketch) -> str:
        return sketch.evm_address()

    def real_money(self, sketch: Sketch) -> Sketch:
        """With a mainnet, if the provider's default network is a testnet and the sketch names none."""
        return sketch

    def token_decimals(self, sketch: Sketch) -> int:
        return sketch.decimals

    def testnet_beside(self, sketch: Sketch) -> str | None:
        """The testnet of the sketch's chain, if the provider marks test money and the sketch is on a mainnet."""
        return None

    def scenarios(self) -> dict[str, Scenario]:
        """A provider adds those that only its events can express."""
        return {
            "deposit": self.deposit,
            "pending-only": lambda sketch: self.deposit(sketch)[:-1],
            "final-only": lambda sketch: self.deposit(sketch)[-1:],
            "late-pending": lambda sketch: self.deposit(sketch)[::-1],
            "duplicates": lambda sketch: self.deposit(sketch) * 2,
            "conflict": self._conflict,
            "two-in-one": self._two_in_one,
            "dust": lambda sketch: self.deposit(replace(sketch, amount="0")),
            "reorg": self.reorg,
            "reversal-first": lambda sketch: self.reorg(sketch)[::-1],
            "remined": self._remined,
            "withdrawal": self.withdrawal,
            "failed-withdrawal": self.failed_withdrawal,
            "unknown-type": lambda sketch: [self.unknown_type(sketch)],
            "test": lambda sketch: [self.test(sketch)],
        }

    def scenario(self, name: str, sketch: Sketch) -> list[Payload]:
        """The events of a scenario, or one event of the named type, with keys in the documented order."""
        return [{key: event[key] for key in documented(event)} for event in self._events(name, sketch)]

    def _events(self, name: str, sketch: Sketch) -> list[Payload]:
        if scenario := self.scenarios().get(name.lower()):
            return scenario(sketch)
        for event_type, make in self.by_type().items():
            if event_type.lower() == name.lower():
                return [make(sketch)]
        known = ", ".join([*self.scenarios(), *self.by_type()])
        raise UsageError(f"This provider has no scenario or event type {name!r}.", f"Choose one of: {known}.")

    def _conflict(self, sketch: Sketch) -> list[Payload]:
        """The final event comes again with twice the amount. A copy of the generator draws the same ids."""
        doubled = replace(sketch, rng=copy(sketch.rng), amount=f"{EXACT.multiply(Decimal(sketch.amount), 2):f}")
        return [*self.deposit(sketch), self.deposit(doubled)[-1]]

    def _two_in_one(self, sketch: Sketch) -> list[Payload]:
        first = self._one_transaction(sketch)
        stages = zip(self.deposit(first), self.deposit(replace(first, log=1)), strict=True)
        return [event for stage in stages for event in stage]

    def _remined(self, sketch: Sketch) -> list[Payload]:
        first = self._one_transaction(sketch)
        return [*self.reorg(first), *self.deposit(replace(first, blocks_later=1))]

    def _one_transaction(self, sketch: Sketch) -> Sketch:
        """Draws the hash and the parties now, so that several deposits share them."""
        address = sketch.address or self.new_address(sketch)
        return replace(sketch, tx_hash=sketch.hex(64), address=address, counterparty=self.new_address(sketch))
