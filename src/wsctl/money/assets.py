"""What a provider's names for a network and an asset really stand for."""

from collections.abc import Iterable

from wsctl.addresses import plain
from wsctl.providers import PROVIDERS
from wsctl.providers.provider import Asset

ANY_NETWORK = "*"
"""The network of the entry for events that name none."""
KNOWN_TOKENS = [asset for provider in PROVIDERS.values() for asset in provider.assets]


def known_token(asset: Asset) -> Asset | None:
    """The built-in description of this token: by its contract, or else by its chain and symbol."""
    chain = asset.chain or asset.network.lower()
    for known in KNOWN_TOKENS:
        if asset.contract:
            if plain(asset.contract) == known.contract and asset.chain in (None, known.chain):
                return known
        elif (chain, (asset.symbol or asset.asset).upper()) == (known.chain, known.symbol):
            return known
    return None


class Assets:
    """The known assets. Where the operator has described a built-in asset, each field that they set wins."""

    def __init__(self, built_in: Iterable[Asset] = (), stored: Iterable[Asset] = ()) -> None:
        self._entries = [*built_in, *stored]
        self._found: dict[tuple[str | None, str | None], Asset] = {}

    def listed(self) -> list[Asset]:
        """Every entry, with the fields that it inherits filled in."""
        names = {(entry.network.lower(), entry.asset.lower()): entry for entry in reversed(self._entries)}
        return [self.find(entry.network, entry.asset) for _, entry in sorted(names.items())]

    def find(self, network: str | None, asset: str | None) -> Asset:
        """An asset that nothing describes has no fields but its names, and perhaps its chain."""
        if (found := self._found.get((network, asset))) is None:
            found = Asset(network or ANY_NETWORK, asset or "")
            for entry in self._entries:
                if entry.is_named(found.network, found.asset):
                    found = found.updated(entry)
            if found.chain is None:
                found = found._replace(chain=self._chain_of(network))
            if found.contract and (known := known_token(found)):
                found = found._replace(decimals=known.decimals)  # an earlier release stored them unchecked
            self._found[network, asset] = found
        return found

    def on_any_network(self, asset: str | None) -> Asset:
        """The asset of an event that names no network. It is the entry for `*` if there is one. Otherwise, if the asset
        has the same symbol, decimals and testnet flag on every network, it has the fields that all those entries share.
        """
        entries = [entry for entry in self.listed() if entry.asset.lower() == (asset or "").lower()]
        units = {(entry.symbol, entry.decimals, bool(entry.testnet)) for entry in entries}
        if len(units) != 1 or any(entry.network == ANY_NETWORK for entry in entries):
            return self.find(None, asset)
        agreed = Asset._make(values[0] if len({*values}) == 1 else None for values in zip(*entries, strict=True))
        return agreed._replace(network=ANY_NETWORK, asset=entries[0].asset)

    def _chain_of(self, network: str | None) -> str | None:
        """The chain of the network's other assets."""
        chains = {e.chain for e in self._entries if e.chain and network and e.network.lower() == network.lower()}
        return chains.pop() if len(chains) == 1 else None
