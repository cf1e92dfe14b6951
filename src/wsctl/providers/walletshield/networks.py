"""The six networks, and the USDT on each.

WalletShield's document gives the contracts of all but `ethereum-mainnet` and `tron-mainnet`. Those two are Tether's.
"""

from typing import NamedTuple

from wsctl.addresses import checked


class Network(NamedTuple):
    chain: str
    chain_id: int | None
    testnet: bool
    contract: str
    decimals: int
    on_demand: bool = True
    """True if WalletShield scans the network only while it has a subscription. For blocks that it then skips, it
    reports a net change of balance instead of the transfers.
    """


NETWORKS = {
    "ethereum-mainnet": Network("ETH", 1, False, "0xdac17f958d2ee523a2206206994597c13d831ec7", 6, on_demand=False),
    "ethereum-sepolia": Network("ETH", 11155111, True, "0xb464a579e9697694833f544d1b464cbd51405c84", 6),
    "bsc-mainnet": Network("BSC", 56, False, "0x55d398326f99059ff775485246999027b3197955", 18),
    "bsc-testnet": Network("BSC", 97, True, "0x436fc60cef0a8b4054420b50220c834a34bf7b90", 18),
    "tron-mainnet": Network("TRON", None, False, "TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6t", 6, on_demand=False),
    "tron-nile": Network("TRON", None, True, "TXYZopYRdj2D9XRtbG411XZZ3kM5VkAeBf", 6),
}


def canonical_address(network: str, address: str) -> str:
    """The address as WalletShield writes it. Raises ValueError, with the reason, for a mistyped one."""
    return checked(address, like=NETWORKS[network].contract)
