"""Telling the profile what the provider's assets really are."""

import re
from collections.abc import Callable, Iterable

from msgspec import Struct

from wsctl import addresses
from wsctl.errors import UsageError
from wsctl.inbox.batch import assets_of
from wsctl.inbox.repository import assets, undecided
from wsctl.money.assets import ANY_NETWORK, KNOWN_TOKENS, Assets
from wsctl.profile import audit
from wsctl.profile.profile import Profile
from wsctl.providers.amounts import trim
from wsctl.providers.provider import Asset


class AssetRecord(Struct):
    network: str
    asset: str
    chain: str | None
    symbol: str | None
    contract: str | None
    decimals: int | None
    min_amount: str | None
    testnet: bool | None
    built_in: bool
    trust_provider: bool


def listed(profile: Profile) -> list[AssetRecord]:
    return [_record(profile, entry) for entry in assets_of(profile).listed()]


def _record(profile: Profile, entry: Asset) -> AssetRecord:
    is_built_in = any(known.is_named(entry.network, entry.asset) for known in profile.provider.assets)
    return AssetRecord(*entry[:-1], is_built_in, bool(entry.trust_provider))


def set_asset(
    profile: Profile, given: Asset, reason: str | None, check_decimals: Callable[[Asset], int | None]
) -> AssetRecord:
    """Changes only the fields that are given. `check_decimals` returns the token's true decimals, or raises."""
    given = _checked(profile, given)
    whole = Assets(profile.provider.assets, [*assets.stored(profile.db), given]).find(given.network, given.asset)
    if whole.contract and whole.chain:
        _check_address(whole.contract, whole.chain, "--contract")
    if (given.chain, given.symbol, given.contract, given.decimals) != (None,) * 4:
        stated = whole._replace(decimals=whole.decimals if given.decimals is None else given.decimals)
        if (decimals := check_decimals(stated)) is not None and stated.decimals is None:
            given = given._replace(decimals=decimals)
    with profile.db.transaction():
        change_asset(profile, given, reason)
    return _record(profile, assets_of(profile).find(given.network, given.asset))


def change_asset(profile: Profile, change: Asset, reason: str | None) -> None:
    """Marks the asset's transfers to be decided again."""
    stored = next((old for old in assets.stored(profile.db) if old.is_named(*change[:2])), None)
    if stored and stored.updated(change) == stored:
        return
    before = assets_of(profile).find(change.network, change.asset)
    assets.update(profile.db, change)
    undecided.mark_asset(profile.db, change.asset)
    audit.record(profile.db, "assets.set", f"{change.network} {change.asset}", reason, described_change(change, before))


def described_change(change: Asset, before: Asset | None = None) -> str:
    fields = [(name, value) for name, value in [*change._asdict().items()][2:] if value is not None]
    return ", ".join(f"{name}={audit.change(value, getattr(before, name, None))}" for name, value in fields)


def stored_entry(profile: Profile, network: str, asset: str) -> Asset:
    for entry in assets.stored(profile.db):
        if entry.is_named(network, asset):
            return entry
    raise UsageError(f"You have set nothing for {asset} on {network}.", "See `wsctl assets list`.", code="not_found")


def remove_asset(profile: Profile, entry: Asset, reason: str | None) -> None:
    with profile.db.transaction():
        assets.delete(profile.db, entry)
        undecided.mark_asset(profile.db, entry.asset)
        audit.record(profile.db, "assets.remove", f"{entry.network} {entry.asset}", reason, described_change(entry))


def unknown_chains(profile: Profile, chains: Iterable[str]) -> list[str]:
    """The chains that no asset is on. Empty if no asset has a chain yet."""
    known = listed(profile)
    names = {name.lower() for entry in known for name in (entry.chain, entry.network) if name}
    return sorted({*chains} - names) if any(entry.chain for entry in known) else []


def checked_chain(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9:_.-]{0,63}", name := name.strip().lower()):
        raise ValueError(f"{name!r:.80} is not a chain's name, such as bsc-mainnet")
    return name


def address_on(chain: str | None, address: str) -> str:
    """Raises ValueError, with the reason, for an address that is mistyped or belongs to another kind of chain."""
    like = next((asset.contract for asset in KNOWN_TOKENS if asset.chain == chain), None)
    try:
        return addresses.checked(address.strip(), like)
    except ValueError as problem:
        raise ValueError(f"{address!r:.80} is not an address{f' on {chain}' if chain else ''}: {problem}") from None


def _check_address(address: str, chain: str | None, option: str) -> str:
    try:
        return address_on(chain, address)
    except ValueError as problem:
        raise UsageError(f"{option}: {problem}.") from None


def _checked(profile: Profile, given: Asset) -> Asset:
    network, asset, networks = given.network.strip(), given.asset.strip(), profile.provider.networks
    if all(value is None for value in given[2:]):
        raise UsageError("Nothing to set.", "Give one of the options in `wsctl assets set --help`.")
    if any(len(text or "") > 128 or not (text or "").isprintable() for text in (network, asset, given.symbol)):
        raise UsageError("A network, an asset and a symbol are each one line of at most 128 characters.")
    if networks and network.lower() not in networks:
        hint = f"Each of its events names one of these: {', '.join(networks)}."
        raise UsageError(f"{profile.provider.title} has no network {network!r}.", hint)
    if (names := {known.asset for known in profile.provider.assets}) and asset.upper() not in map(str.upper, names):
        raise UsageError(f"{profile.provider.title} has no asset {asset!r}.", f"It has: {', '.join(sorted(names))}.")
    if asset == ANY_NETWORK:
        raise UsageError("Only the network can be *.", "Name the asset as `wsctl transfers list` shows it.")
    if given.min_amount and not re.fullmatch(r"(0|[1-9][0-9]{0,77})(\.[0-9]{1,78})?", given.min_amount):
        raise UsageError("--min-amount is in whole tokens, with a point and no separators, such as 0.5.")
    try:
        chain = given.chain and checked_chain(given.chain)
    except ValueError as problem:
        raise UsageError(f"--chain: {problem}.") from None
    return given._replace(
        network=network,
        asset=asset,
        chain=chain,
        symbol=given.symbol and given.symbol.strip(),
        contract=given.contract and _check_address(given.contract, chain, "--contract"),
        min_amount=given.min_amount and trim(given.min_amount),
    )
