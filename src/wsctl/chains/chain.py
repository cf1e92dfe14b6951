"""The known chains, and making the right kind of client for each."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wsctl.money.chain import Chain
from wsctl.providers.walletshield.networks import NETWORKS

if TYPE_CHECKING:
    from collections.abc import Sequence

    from wsctl.chains.rpc.access import NodeAccess
    from wsctl.chains.rpc.group import NodeGroup
    from wsctl.chains.rpc.node import Node, Trace

_TRON_IDS = {"tron-mainnet": 0x2B6653DC, "tron-nile": 0xCD8690DC}


KNOWN = {
    name: Chain(name, "evm", network.chain_id) if network.chain_id else Chain(name, "tron", _TRON_IDS[name])
    for name, network in NETWORKS.items()
}


def connect(
    chain: Chain, accesses: Sequence[NodeAccess], trace: Trace | None = None, patience: float = 45
) -> NodeGroup:
    """Build the clients for a chain's nodes, without making a request.

    `patience` is how many seconds to wait out throttling. The default outlasts TronGrid's ban of 30 s.
    """
    from wsctl.chains.rpc import evm, tron  # These are slow to load.
    from wsctl.chains.rpc.client import NodeClient
    from wsctl.chains.rpc.group import NodeGroup

    def node(access: NodeAccess) -> Node:
        if chain.kind == "tron":
            client = NodeClient(access, trace, tron.THROTTLING, tron.least_interval(access.url))
            return tron.TronNode(client, chain.chain_id)
        return evm.EvmNode(NodeClient(access, trace), chain.chain_id, chain.confirmations)

    return NodeGroup([*map(node, accesses)], patience)
