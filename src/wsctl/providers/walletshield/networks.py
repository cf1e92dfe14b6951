"""The six networks, as WalletShield's document registers them."""

from typing import NamedTuple


class Network(NamedTuple):
    chain: str
    chain_id: int | None
    testnet: bool
    contract: str | None
    """Of its USDT. The document gives none for the two networks that are never reconciled."""
    decimals: int | None


NETWORKS = {
    "ethereum-mainnet": Network("ETH", 1, False, None, None),
    "ethereum-sepolia": Network("ETH", 11155111, True, "0xb464a579e9697694833f544d1b464cbd51405c84", 6),
    "bsc-mainnet": Network("BSC", 56, False, "0x55d398326f99059ff775485246999027b3197955", 18),
    "bsc-testnet": Network("BSC", 97, True, "0x436fc60cef0a8b4054420b50220c834a34bf7b90", 18),
    "tron-mainnet": Network("TRON", None, False, None, None),
    "tron-nile": Network("TRON", None, True, "TXYZopYRdj2D9XRtbG411XZZ3kM5VkAeBf", 6),
}
