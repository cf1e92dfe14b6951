"""Made-up events, for `trigger`, `smoke` and the sandbox."""

import random
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from wsctl.errors import UsageError
from wsctl.providers.key_orders import documented
from wsctl.times import rfc3339

Payload = dict[str, Any]
EXAMPLE_TENANT = "0191f0aa-1b2c-7d3e-8f40-5a6b7c8d9e0f"
SCENARIOS = (
    "deposit",
    "reorg",
    "reversal-first",
    "duplicates",
    "withdrawal",
    "failed-withdrawal",
    "unknown-type",
    "test",
)


@dataclass
class Sketch:
    """What the caller decides about an event. The rest is drawn from `rng`."""

    rng: random.Random = field(default_factory=random.Random)
    now: float = field(default_factory=time.time)
    amount: str = "12.5"
    tenant_id: str = EXAMPLE_TENANT
    network: str | None = None
    address: str | None = None
    subscription_id: str = "sub_example_001"
    reference: str | None = None

    def hex(self, digits: int) -> str:
        return f"{self.rng.getrandbits(4 * digits):0{digits}x}"

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    @property
    def time(self) -> str:
        return rfc3339(int(self.now))


class Fixtures(ABC):
    """Each story is a list of events in the order in which they happen."""

    @abstractmethod
    def deposit(self, sketch: Sketch) -> list[Payload]: ...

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

    def scenario(self, name: str, sketch: Sketch) -> list[Payload]:
        """The events of one of SCENARIOS, or one event of the named type, with keys in the documented order."""
        return [{key: event[key] for key in documented(event)} for event in self._story(name, sketch)]

    def _story(self, name: str, sketch: Sketch) -> list[Payload]:
        match name.lower():
            case "deposit":
                return self.deposit(sketch)
            case "reorg":
                return self.reorg(sketch)
            case "reversal-first":
                return self.reorg(sketch)[::-1]
            case "duplicates":
                return self.deposit(sketch) * 2
            case "withdrawal":
                return self.withdrawal(sketch)
            case "failed-withdrawal":
                return self.failed_withdrawal(sketch)
            case "unknown-type":
                return [self.unknown_type(sketch)]
            case "test":
                return [self.test(sketch)]
        for event_type, make in self.by_type().items():
            if event_type.lower() == name.lower():
                return [make(sketch)]
        known = ", ".join([*SCENARIOS, *self.by_type()])
        raise UsageError(f"There is no scenario or event type {name!r}.", f"Choose one of: {known}.")
