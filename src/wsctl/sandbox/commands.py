"""What the control API can be asked to do."""

from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from wsctl.providers import PROVIDERS
from wsctl.sandbox.web import Input

if TYPE_CHECKING:
    ProviderName = str
else:
    ProviderName = Literal[*PROVIDERS]
_Text = Annotated[str, Meta(min_length=1, max_length=128)]
_Seconds = Annotated[float, Meta(ge=0, le=1e9)]


class Emit(Input):
    provider: ProviderName
    scenario: _Text
    count: Annotated[int, Meta(ge=1, le=1_000_000)] = 1
    amount: _Text | None = None
    network: _Text | None = None
    address: _Text | None = None
    reference: _Text | None = None
    deliver: bool = True
    dead: bool = False
    pending_for: _Seconds = 0
    reversed_after: _Seconds = 0


class Fault(Input):
    provider: ProviderName
    kind: _Text
    count: Annotated[int, Meta(ge=1)] = 1
    skip: Annotated[int, Meta(ge=0)] = 0
    match: str = ""
    network: _Text | None = None


class Advance(Input):
    seconds: _Seconds


class Callback(Input):
    url: str
    event: Literal["recharge", "withdraw", "collect", "chain_event"] | None = None


class ProviderQuery(Input):
    provider: ProviderName
