"""Checking an asset's decimals. Each one too few would make every credit ten times too large."""

from typing import TYPE_CHECKING

from wsctl.errors import UsageError
from wsctl.money.assets import known_token
from wsctl.providers.provider import Asset

if TYPE_CHECKING:
    from wsctl.chains.rpc.group import NodeGroup


def true_decimals(asset: Asset, node: "NodeGroup | None") -> int | None:
    """The token's decimals, from the built-in table or else from its contract. None if neither can say.

    Raises if `asset` is configured with a different number.
    """
    if known := known_token(asset):
        found, source = known.decimals, f"{known.symbol} on {known.chain} has"
    elif node and asset.contract:
        found, source = node.decimals(asset.contract), f"The contract {asset.contract} says that it has"
    else:
        return None
    if None not in (found, asset.decimals) and found != asset.decimals:
        raise UsageError(
            f"{source} {found} decimals, and {asset.asset} on {asset.network} would have {asset.decimals}.",
            f"Nothing was changed. Give it `--decimals {found}` with `wsctl assets set`, or check its contract.",
            code="wrong_decimals",
        )
    return found
