"""Made-up events. Each scenario is written once, for `trigger`, `smoke` and the sandbox."""

import random
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from wsctl import clock
from wsctl.errors import UsageError
from wsctl.providers.amounts import EXACT
from wsctl.times import rfc3339

Payload = dict[str, Any]
EXAMPLE_TENANT = "0191f0aa-1b2c-7d3e-8f40-5a6b7c8d9e0f"


@dataclass
class EventSpec:
    """What the caller decides about an event. The rest is drawn from `rng`."""

    rng: random.Random = field(default_factory=random.Random)
    now: float = field(default_factory=clock.now)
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


Scenario = Callable[[EventSpec], list[Payload]]


class Vocabulary(NamedTuple):
    """A provider's own field names and values, for advice to the author of a receiver."""

    key: str
    """The field that identifies a deposit across its events."""
    final: str
    incoming: str
    reversal: str


class Fixtures(ABC):
    """A scenario is a list of events, in the order in which they are sent."""

    vocabulary: Vocabulary
    key_orders: tuple[str, ...] = ()
    """The keys of each JSON object in the provider's document, in the order that it prints them."""
    reverses_final_deposits = True

    @abstractmethod
    def deposit(self, spec: EventSpec) -> list[Payload]:
        """Its pending stages, and last the final one."""

    @abstractmethod
    def reorg(self, spec: EventSpec) -> list[Payload]:
        """A deposit that the chain takes back."""

    @abstractmethod
    def withdrawal(self, spec: EventSpec) -> list[Payload]: ...

    @abstractmethod
    def failed_withdrawal(self, spec: EventSpec) -> list[Payload]: ...

    @abstractmethod
    def test(self, spec: EventSpec) -> Payload:
        """An event that no receiver could credit. It carries the spec's reference as free text."""

    @abstractmethod
    def unknown_type(self, spec: EventSpec) -> Payload: ...

    @abstractmethod
    def by_type(self) -> Mapping[str, Callable[[EventSpec], Payload]]:
        """A maker for each of the provider's event types."""

    def new_address(self, spec: EventSpec) -> str:
        return spec.evm_address()

    def real_money(self, spec: EventSpec) -> EventSpec:
        """The spec, moved to a mainnet if it names no network and the provider's default is a testnet."""
        return spec

    def token_decimals(self, spec: EventSpec) -> int:
        return spec.decimals

    def testnet_beside(self, spec: EventSpec) -> str | None:
        """The testnet of the spec's chain, if the provider marks test money and the spec is on a mainnet."""
        return None

    def scenarios(self) -> dict[str, Scenario]:
        """The scenarios that all providers share, by name. A subclass adds those that only its events can express."""
        scenarios: dict[str, Scenario] = {
            "deposit": self.deposit,
            "pending-only": lambda spec: self.deposit(spec)[:-1],
            "final-only": lambda spec: self.deposit(spec)[-1:],
            "late-pending": lambda spec: self.deposit(spec)[::-1],
            "duplicates": lambda spec: self.deposit(spec) * 2,
            "conflict": self._conflict,
            "two-in-one": self._two_in_one,
            "dust": lambda spec: self.deposit(replace(spec, amount="0")),
            "reorg": self.reorg,
            "reversal-first": lambda spec: self.reorg(spec)[::-1],
            "remined": self._remined,
            "withdrawal": self.withdrawal,
            "failed-withdrawal": self.failed_withdrawal,
            "unknown-type": lambda spec: [self.unknown_type(spec)],
            "test": lambda spec: [self.test(spec)],
        }
        if self.reverses_final_deposits:
            scenarios["retry-after-reorg"] = self._retry_after_reorg
        return scenarios

    def occurs(self, name: str, spec: EventSpec) -> bool:
        """Whether the provider has this scenario or event type, on the spec's network."""
        return name in self.scenarios() or name in self.by_type()

    def scenario(self, name: str, spec: EventSpec) -> list[Payload]:
        """The events of a scenario, or one event of the named type, with keys in the documented order."""
        return [{key: event[key] for key in self.in_documented_order(event)} for event in self._events(name, spec)]

    def in_documented_order(self, keys: Collection[str]) -> list[str]:
        """Sorts the keys as in the entry of `key_orders` that shares the most of them. Keys that it lacks go last."""
        order = max(self._places, key=lambda order: (sum(key in order for key in keys), -len(order)))
        return sorted(keys, key=lambda key: order.get(key, len(order)))

    @cached_property
    def _places(self) -> list[dict[str, int]]:
        return [{key: place for place, key in enumerate(order.split())} for order in self.key_orders] or [{}]

    def _events(self, name: str, spec: EventSpec) -> list[Payload]:
        if scenario := self.scenarios().get(name.lower()):
            return scenario(spec)
        for event_type, make in self.by_type().items():
            if event_type.lower() == name.lower():
                return [make(spec)]
        known = ", ".join([*self.scenarios(), *self.by_type()])
        raise UsageError(f"This provider has no scenario or event type {name!r}.", f"Choose one of: {known}.")

    def _conflict(self, spec: EventSpec) -> list[Payload]:
        """The final event comes again with twice the amount. A copy of the generator draws the same ids."""
        doubled = replace(spec, rng=copy(spec.rng), amount=f"{EXACT.multiply(Decimal(spec.amount), 2):f}")
        return [*self.deposit(spec), self.deposit(doubled)[-1]]

    def _two_in_one(self, spec: EventSpec) -> list[Payload]:
        first = self._one_transaction(spec)
        stages = zip(self.deposit(first), self.deposit(replace(first, log=1)), strict=True)
        return [event for stage in stages for event in stage]

    def _retry_after_reorg(self, spec: EventSpec) -> list[Payload]:
        """The final event, its reversal, and the final event again, as when the receiver's first answer was lost.

        The pending stage is left out. WalletShield reverses each stage separately, and a second reversal could hide
        that the receiver had wrongly credited the repeat.
        """
        events, stages = self.reorg(spec), len(self.deposit(spec))
        final, reversal = events[stages - 1], events[-1]
        return [final, reversal, final]

    def _remined(self, spec: EventSpec) -> list[Payload]:
        first = self._one_transaction(spec)
        return [*self.reorg(first), *self.deposit(replace(first, blocks_later=1))]

    def _one_transaction(self, spec: EventSpec) -> EventSpec:
        """Draws the hash and the parties now, so that several deposits share them."""
        address = spec.address or self.new_address(spec)
        return replace(spec, tx_hash=spec.hex(64), address=address, counterparty=self.new_address(spec))
