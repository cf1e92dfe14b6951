"""The known chains, and making the right kind of client for each."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

from wsctl.providers.walletshield.networks import NETWORKS

if TYPE_CHECKING:
    from wsctl.chains.access import NodeAccess
    from wsctl.chains.node import Node, Trace

Kind = Literal["evm", "tron"]
_TRON_IDS = {"tron-mainnet": 0x2B6653DC, "tron-nile": 0xCD8690DC}


class Chain(NamedTuple):
    name: str
    kind: Kind
    chain_id: int
    confirmations: int | None = None
    """For a chain with no finality of its own: how many blocks must follow one before it counts as final."""

    @property
    def address_prefix(self) -> str:
        return "T" if self.kind == "tron" else "0x"


KNOWN = {
    name: Chain(name, "evm", network.chain_id) if network.chain_id else Chain(name, "tron", _TRON_IDS[name])
    for name, network in NETWORKS.items()
}


def connect(chain: Chain, access: NodeAccess, trace: Trace | None = None) -> Node:
    """Makes no request. The clients are imported late, since they are slow to load."""
    from wsctl.chains import evm, tron
    from wsctl.chains.client import NodeClient

    if chain.kind == "tron":
        return tron.TronNode(NodeClient(access, trace, tron.THROTTLING), chain.chain_id)
    return evm.EvmNode(NodeClient(access, trace), chain.chain_id, chain.confirmations)
