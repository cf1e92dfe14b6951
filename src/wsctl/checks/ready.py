"""Whether a profile is ready for money: the steps of setting it up that no other row covers."""

from collections.abc import Collection, Iterator

from wsctl.check_rows import Check
from wsctl.forwarding.app import destination, has_taken_a_message
from wsctl.inbox.batch import assets_of
from wsctl.inbox.repository import addresses, assets, events, ledger, nodes, queue
from wsctl.money.assets import ANY_NETWORK
from wsctl.money.proof import lack
from wsctl.profile.profile import Profile
from wsctl.providers.capabilities import CoverageApi
from wsctl.providers.provider import Asset
from wsctl.words import counted

STEPS = (
    *("credentials", "signing key", "endpoints", "watched addresses", "assets", "listen"),
    *("first webhook", "app", "first credit"),
)


def steps(profile: Profile, is_asked_for: bool) -> Iterator[Check]:
    """The rows about setting up. `is_asked_for` means that --ready was given, which adds those about the first webhook,
    the app and the first credit."""
    yield from _signing_key(profile)
    if has_subscriptions := issubclass(profile.provider.api, CoverageApi):
        yield _watched_addresses(profile)
    yield from _assets(profile, has_subscriptions)
    if is_asked_for:
        yield _first_webhook(profile)
        yield _app(profile)
        if ledger.has_any(profile.db):
            yield Check("first credit", "pass", "A deposit has been credited.")
        else:
            yield Check("first credit", "skip", "None so far.", "Make a small deposit, and see `wsctl ledger list`.")


def _signing_key(profile: Profile) -> Iterator[Check]:
    missing = profile.missing(profile.provider.needs_to_receive)
    for need, command in missing.items():
        yield Check("signing key", "fail", f"No webhook can be verified without the {need}.", command, cause=need)
    if not missing:
        yield Check("signing key", "pass", "Webhooks can be verified.")


def _watched_addresses(profile: Profile) -> Check:
    if count := sum(addresses.live_watches_by_network(profile.db).values()):
        return Check("watched addresses", "pass", f"{counted(count, 'subscription')} known and active.")
    create = f"wsctl {profile.provider.name} subscriptions create --endpoint ID --network N --address A --wait"
    fix = f"`{create}`, or `wsctl events sync` if there are some already."
    return Check("watched addresses", "fail", "No active subscription is known, so no deposit is announced.", fix)


def _assets(profile: Profile, has_subscriptions: bool) -> Iterator[Check]:
    """The assets that money can come in: those on a watched network, or else all that are described."""
    db, known = profile.db, assets_of(profile).listed()
    watched = addresses.live_watches_by_network(db)
    if has_subscriptions:
        known = [a for a in known if a.network in watched or any(s.is_named(*a[:2]) for s in assets.stored(db))]
    if not known:
        if has_subscriptions and not nodes.names(db):
            yield Check("assets", "fail", "No chain has a node to check deposits on.", "wsctl chain add CHAIN")
        elif not has_subscriptions:
            fix = "wsctl assets set NETWORK ASSET --chain CHAIN --symbol SYMBOL --contract ADDRESS"
            yield Check("assets", "fail", "No asset is described, so no deposit can be credited.", fix)
        return
    if not (real := [asset for asset in known if not asset.testnet]):
        yield Check("assets", "warn", "There is only test money, which is never credited.", "wsctl assets list")
        return
    rows = [row for asset in real if (row := _unprovable(asset, nodes.names(db)))]
    yield from rows or [Check("assets", "pass", f"{counted(len(real), 'asset')} can be credited.")]


def _unprovable(asset: Asset, with_a_node: Collection[str]) -> Check | None:
    is_on_chain = asset.network != ANY_NETWORK
    if asset.trust_provider or (asset.contract and asset.decimals is not None and asset.chain in with_a_node):
        return None
    problem, command = lack(asset, None, "0" * 64 if is_on_chain else None, "an address" if is_on_chain else None)
    name = f"{asset.asset} on {asset.network}"
    return Check("assets", "fail", f"{name} cannot be credited: {problem}.", f"wsctl {command}", cause=name)


def _first_webhook(profile: Profile) -> Check:
    """Only a webhook proves the way from the provider, through the URL and any proxy, to `listen`."""
    if events.last_webhook_at(profile.db):
        return Check("first webhook", "pass", "A webhook has arrived.")
    if "endpoints" in profile.provider.lacks:
        return Check("first webhook", "skip", "None so far. The provider sends no test.", "Make a small deposit.")
    return Check("first webhook", "fail", "None has arrived, so the URL is not proved.", "wsctl smoke --send-test")


def _app(profile: Profile) -> Check:
    if destination(profile) is None:
        return Check("app", "fail", "Forwarding is off, so no app hears of a credit.", "wsctl forwards enable URL")
    if not has_taken_a_message(profile):
        return Check("app", "fail", "Your app has not yet accepted a message or a test.", "wsctl forwards test")
    if failing := queue.backlog(profile.db).failing:
        detail = f"Your app has refused {counted(failing, 'message')}."
        return Check("app", "fail", detail, "wsctl forwards list --state failing")
    return Check("app", "pass", "Your app has taken a message.")
