"""What is known of a chain, apart from its receipts."""

from typing import Literal, NamedTuple

from msgspec import Struct

Kind = Literal["evm", "tron"]


class Chain(NamedTuple):
    name: str
    kind: Kind
    chain_id: int
    confirmations: int | None = None
    """For a chain with no finality of its own: how many blocks must follow one before it counts as final."""

    @property
    def address_prefix(self) -> str:
        return "T" if self.kind == "tron" else "0x"


class Head(NamedTuple):
    """The newest final block."""

    number: int
    time: int


class ScannedTransfer(Struct, frozen=True, gc=False):
    """A token transfer in a final block, as a scan sees it. Only the receipt gives its position."""

    tx_hash: str
    block_number: int
    contract: str
    recipient: str
    amount_raw: str
