"""A chain in memory."""

from dataclasses import dataclass, field

CHAIN, USDT, DECIMALS = "bsc-mainnet", "0x55d398326f99059ff775485246999027b3197955", 18
FAKE_USDT = "0x" + "fa" * 20


@dataclass(eq=False)
class Payment:
    """One log. `customer` is whose balance it belongs in, or None if it belongs in nobody's."""

    number: int
    sender: str
    address: str
    units: int
    customer: str | None
    contract: str | None = USDT
    """None for the chain's own coin, which leaves no log."""
    tx: str = ""
    position: int = 0
    block: "MinedBlock | None" = None
    index: int = 0
    times_mined: int = 0

    @property
    def raw(self):
        return str(self.units * 10**DECIMALS)

    @property
    def ref(self):
        return f"{CHAIN}:0x{self.tx}:{self.position}"


@dataclass(eq=False)
class MinedBlock:
    number: int
    hash: str
    time: int
    payments: list = field(default_factory=list)
    has_slipped: bool = False
    """A search for its transfers has missed it once already."""


class Chain:
    def __init__(self, rng, clock):
        self._rng, self._clock = rng, clock
        self.blocks, self.final = [], 0
        self.mine([])

    def fresh_hash(self):
        return f"{self._rng.getrandbits(256):064x}"

    def mine(self, payments):
        """A block with one transaction, which makes these payments."""
        block = MinedBlock(len(self.blocks), self.fresh_hash(), int(self._clock.now), payments)
        tx, first_index = (payments and payments[0].tx) or self.fresh_hash(), self._rng.randrange(3)
        for position, payment in enumerate(payments):
            payment.tx, payment.position, payment.block, payment.index = tx, position, block, first_index + position
            payment.times_mined += 1
        self.blocks.append(block)

    def finalize(self):
        """Returns the payments that have just become final."""
        newly, self.final = self.blocks[self.final + 1 :], len(self.blocks) - 1
        return [payment for block in newly for payment in block.payments]

    def undo(self):
        """Drop the blocks that are not final, and return the payments of each."""
        undone, self.blocks = self.blocks[self.final + 1 :], self.blocks[: self.final + 1]
        return [block.payments for block in undone if block.payments]

    def is_final(self, payment):
        return payment.block is not None and payment.block.number <= self.final
