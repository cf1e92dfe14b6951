"""A made-up chain, which the stand-in providers report on and the stand-in nodes serve.

A block holds at most one transaction. It is final at once, unless that transaction is pending at its provider.
"""

import re
from collections import deque
from hashlib import sha256
from typing import NamedTuple

from wsctl import clock
from wsctl.addresses import plain, tron_address
from wsctl.chains.chain import KNOWN
from wsctl.providers.provider import Asset
from wsctl.providers.walletshield.networks import NETWORKS

BLOCK_SECONDS = 3
_FIRST_BLOCK = 12_000_000
_STRANGER = bytes.fromhex("5a" * 20)


class TransferLog(NamedTuple):
    """One transfer of a token."""

    tx_hash: str
    contract: str
    sender: str
    recipient: str
    raw: int
    log_index: int | None = None
    """Within the block, if a provider has named one. Otherwise the logs count from zero."""


def usdt_on(chain: str, network: str, asset: str) -> Asset:
    """The USDT of this chain. `network` and `asset` are a provider's own names for the chain and the token."""
    return Asset(network, asset, chain, "USDT", NETWORKS[chain].contract, NETWORKS[chain].decimals)


class Blockchain:
    def __init__(self, name: str) -> None:
        self.name, self.facts, self.chain_id = name, NETWORKS[name], KNOWN[name].chain_id
        self.is_tron = self.facts.chain == "TRON"
        self.stranger = tron_address(_STRANGER) if self.is_tron else f"0x{_STRANGER.hex()}"
        """The other party, where an event names none."""
        self.blocks: dict[int, list[TransferLog]] = {}
        """The logs of each block that is not empty."""
        self.heights: dict[str, int] = {}
        """The height of each transaction's block, by the transaction's hash."""
        self._started = clock.monotonic()
        self._mined = 0
        self._pending: deque[int] = deque()
        self._replaced: set[int] = set()

    @property
    def head(self) -> int:
        return _FIRST_BLOCK + self._mined + int((clock.monotonic() - self._started) / BLOCK_SECONDS)

    @property
    def finalized(self) -> int:
        return self._pending[0] - 1 if self._pending else self.head

    def mine(self, blocks: int = 1) -> int:
        self._mined += blocks
        return self.head

    def include(self, height: int, log: TransferLog) -> None:
        """Adds the log to the block at `height`, which must already be mined. The block is not final
        until `finalize`.
        """
        if height not in self.blocks:
            self._pending.append(height)
        self.blocks.setdefault(height, []).append(log)
        self.heights[log.tx_hash] = height

    def finalize(self, height: int) -> None:
        """As on a real chain, every block before a final one is final too."""
        while self._pending and self._pending[0] <= height:
            self._pending.popleft()

    def reorganise(self, height: int) -> None:
        """Replace the block with an empty one, which has another hash."""
        if logs := self.blocks.pop(height, None):
            del self.heights[logs[0].tx_hash]
            self._replaced.add(height)
            if height in self._pending:
                self._pending.remove(height)

    def payment(self, tx_hash: str, recipient: str, raw: int) -> TransferLog | None:
        """USDT from a stranger, for a provider that names no sender. None if no EVM chain can have the address."""
        is_valid = re.fullmatch(r"0x[0-9a-f]{40}", plain(recipient))
        return TransferLog(tx_hash, self.facts.contract, self.stranger, plain(recipient), raw) if is_valid else None

    def block_hash(self, height: int) -> str:
        """On TRON it starts with the height, and that of the first block ends with the chain's id."""
        digest = sha256(f"{self.name} {height} {height in self._replaced}".encode()).hexdigest()
        if not self.is_tron:
            return f"0x{digest}"
        return f"{height:016x}{digest[16:]}" if height else f"{0:016x}{digest[16:-8]}{self.chain_id:08x}"

    def time_of(self, height: int) -> int:
        return max(0, int(clock.now()) - BLOCK_SECONDS * (self.head - height))
