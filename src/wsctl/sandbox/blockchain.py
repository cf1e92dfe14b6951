"""A made-up chain, which the stand-in providers report on and the stand-in nodes serve. Each block is final at once."""

import re
import time
from hashlib import sha256
from typing import NamedTuple

from wsctl.addresses import plain, tron_address
from wsctl.chains.chain import KNOWN
from wsctl.providers.walletshield.networks import NETWORKS

BLOCK_SECONDS = 3
_FIRST_BLOCK = 12_000_000
_STRANGER = bytes.fromhex("5a" * 20)


class Movement(NamedTuple):
    """A transaction with one transfer of the chain's USDT."""

    tx_hash: str
    sender: str
    recipient: str
    raw: int
    log_index: int = 0


class Blockchain:
    def __init__(self, name: str) -> None:
        self.name, self.facts, self.chain_id = name, NETWORKS[name], KNOWN[name].chain_id
        self.is_tron = self.facts.chain == "TRON"
        self.stranger = tron_address(_STRANGER) if self.is_tron else f"0x{_STRANGER.hex()}"
        """The other party, where an event names none."""
        self.blocks: dict[int, Movement] = {}
        """Those that are not empty."""
        self.heights: dict[str, int] = {}
        """By transaction."""
        self._started = time.monotonic()
        self._mined = 0

    @property
    def head(self) -> int:
        return _FIRST_BLOCK + self._mined + int((time.monotonic() - self._started) / BLOCK_SECONDS)

    def mine(self, blocks: int = 1) -> int:
        self._mined += blocks
        return self.head

    def include(self, height: int, movement: Movement) -> None:
        """In a block that has just been mined, and that no node has shown yet."""
        self.blocks[height], self.heights[movement.tx_hash] = movement, height

    def pay(self, height: int, tx_hash: str, recipient: str, raw: int) -> None:
        """For a provider that names no sender. An address that this chain cannot have is paid nothing."""
        if not self.is_tron and re.fullmatch(r"0x[0-9a-f]{40}", plain(recipient)):
            self.include(height, Movement(tx_hash, self.stranger, plain(recipient), raw))

    def block_hash(self, height: int, *, orphaned: bool = False) -> str:
        """On TRON it starts with the height, and that of the first block ends with the chain's id."""
        digest = sha256(f"{self.name} {height}{' orphaned' * orphaned}".encode()).hexdigest()
        if not self.is_tron:
            return f"0x{digest}"
        return f"{height:016x}{digest[16:]}" if height else f"{0:016x}{digest[16:-8]}{self.chain_id:08x}"

    def time_of(self, height: int) -> int:
        return max(0, int(time.time()) - BLOCK_SECONDS * (self.head - height))
