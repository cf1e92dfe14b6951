"""Bringing profiles into line with the file.

Every step is first rehearsed on a copy of the profile's settings in memory. That finds each error before anything has
changed, and what the rehearsal writes to the copy's audit log is the plan.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from wsctl.chains import adding, nodes
from wsctl.chains.rpc.access import parse_access
from wsctl.chains.rpc.node import Trace
from wsctl.errors import CredentialError, UsageError
from wsctl.forwarding import app
from wsctl.inbox.policy.assets import set_asset
from wsctl.inbox.policy.settings import change_settings
from wsctl.inbox.repository import assets as stored_assets
from wsctl.inbox.repository import nodes as stored_nodes
from wsctl.inbox.repository import policy
from wsctl.manage.register import active_endpoint, register
from wsctl.manage.setup.file import DECLARED, AssetEntry, NodeEntry, Place, Setting, SetupFile, Source, described
from wsctl.manage.subscriptions import Subscriber
from wsctl.money.chain import Head
from wsctl.profile import audit
from wsctl.profile.keys import CREDENTIALS, parse_key_file
from wsctl.profile.profile import Profile
from wsctl.profile.settings import by_name, setting_name
from wsctl.progress import silent
from wsctl.providers import PROVIDERS
from wsctl.providers.api import Api
from wsctl.providers.capabilities import EndpointsApi
from wsctl.providers.provider import Asset
from wsctl.providers.records import Settings
from wsctl.urls import check_url


class Change(Struct):
    profile: str
    action: str
    target: str
    detail: str | None


class Tools(NamedTuple):
    api_of: Callable[[Profile], Api]
    hide: Callable[[list[str]], None]
    warn: Callable[[str], None]
    trace: Trace | None


class _Step(NamedTuple):
    place: Place
    take: Callable[[Profile], object]


class ProfilePlan:
    """The changes that one profile needs. Building the plan validates the profile's part of the file, and queries its
    nodes and its provider. Nothing changes until `carry_out`."""

    def __init__(self, file: SetupFile, name: str, existing: Profile | None, forward_secret: str, tools: Tools) -> None:
        self.name, self.existing, self.entry = name, existing, file.profiles[name]
        self._file, self._forward_secret, self._tools = file, forward_secret, tools
        self.changes: list[Change] = []
        self._to_take: list[_Step] = []
        with self._at("provider"):
            if (provider := PROVIDERS.get(self.entry.provider.lower())) is None:
                raise UsageError(f"The provider is one of: {', '.join(PROVIDERS)}.")
            if existing and existing.provider is not provider:
                raise UsageError(f"The profile {name} exists, and is for {existing.provider.title}.")
        self.provider = provider
        with self._at("store"):
            self.store = self.entry.store and self._value(self.entry.store, is_stored=bool(existing))
            if existing and self.store and not existing.db.location.startswith(f"{self.store} "):
                hint = "Move it with `wsctl profile export` and `import`."
                raise UsageError(f"The profile {name} exists in another store.", hint)
        if not existing:
            self._note("profile.add", name, provider.title)
        copy = _copy_of(existing) if existing else Profile.scratch(provider, Settings(provider.base_url))
        with closing(copy.db):
            self._rehearse(copy)
            self._plan_at_the_provider(copy)

    def carry_out(self, profile: Profile) -> None:
        for place, take in self._to_take:
            with self._at(*place):
                take(profile)
        with profile.db.transaction():
            profile.vault.put(DECLARED, self.entry)

    def _rehearse(self, copy: Profile) -> None:
        for step in self._steps():
            before = audit.last_seq(copy.db)
            with self._at(*step.place):
                step.take(copy)
            for action, target, detail in (written := audit.after(copy.db, before)):
                self._note(action, target, detail)
            self._to_take += [step] * bool(written)

    def _steps(self) -> Iterator[_Step]:
        """Nodes come before assets, since adding a node turns off `trust_provider` for its chain's tokens, which would
        undo that setting if the file gives it."""
        entry = self.entry
        for name, value in entry.settings.items():
            yield _Step(("settings", name), partial(self._set, setting_name(name), value))
        for name, source in entry.secrets.items():
            yield _Step(("secrets", name), partial(self._store_secret, setting_name(name), source))
        for index, node in enumerate(entry.nodes):
            position = sum(other.chain.lower() == node.chain.lower() for other in entry.nodes[:index])
            yield _Step(("nodes", index), partial(self._add_node, node, position))
        for index, asset in enumerate(entry.assets):
            if any(Asset(*astuple(other)).is_named(asset.network, asset.asset) for other in entry.assets[:index]):
                with self._at("assets", index):
                    raise UsageError(f"{asset.asset} on {asset.network} is described twice.")
            yield _Step(("assets", index), partial(self._set_asset, asset))
        if entry.app_url:
            yield _Step(("app-url",), partial(self._forward, entry.app_url))

    def _set(self, name: str, value: Setting, profile: Profile) -> None:
        if isinstance(value, list):
            if name != "callback-path" or not value:
                raise UsageError("Only callback-path takes a list, of one path or more.")
            change_settings(profile, {}, value, silent)
            return
        text: str | None
        is_file = name in profile.provider.options and profile.provider.options[name].placeholder == "FILE"
        if isinstance(value, bool | int):
            text = str(value).lower()
        elif is_file and (path := value if isinstance(value, str) else value.file):
            text = str(self._file.beside(path))
        else:
            text = self._value(value, is_stored=name in by_name(profile.settings, profile.provider))
        if text is not None:
            change_settings(profile, {name: text}, (), silent)

    def _store_secret(self, name: str, source: Source, profile: Profile) -> None:
        if name not in (*CREDENTIALS, "webhook-key"):
            raise UsageError(f"A secret is one of: {', '.join(CREDENTIALS)}, webhook-key.")
        if (secret := self._value(source, is_stored=not profile.missing([name]))) is None:
            return
        self._tools.hide([secret])
        if name == "webhook-key":
            profile.keys.add(*parse_key_file(secret, "The webhook-key"))
        else:
            profile.keys.set_credential(name, app.check_forward_secret(secret) if "forward" in name else secret)

    def _add_node(self, node: NodeEntry, position: int, profile: Profile) -> None:
        """It replaces the chain's node in that position, and leaves any others."""
        chain = nodes.described(profile.db, node.chain, node.kind, node.chain_id, node.confirmations)
        present = nodes.accesses_of(profile, chain.name)
        text = self._value(node.url, is_stored=position < len(present))
        access = parse_access(text) if text else present[position]
        wanted = present if access in present else [*present[:position], access, *present[position + 1 :]]
        if nodes.accesses(profile).get(chain) != wanted:
            added = adding.add(profile, chain, access, wanted, None, self._tools.trace)
            for call, problem in added.refused.items() if profile.name else ():
                self._tools.warn(f"The node of {chain.name} refuses {call}, so that depends on another: {problem}.")

    def _set_asset(self, entry: AssetEntry, profile: Profile) -> None:
        given = Asset(*astuple(entry))._replace(
            min_amount=None if entry.min_amount is None else f"{entry.min_amount:f}"
        )
        if not any(old.is_named(*given[:2]) and old.updated(given) == old for old in stored_assets.stored(profile.db)):
            set_asset(profile, given, None, lambda asset: nodes.decimals_of(profile, asset, self._tools.trace))

    def _forward(self, app_url: str | Source, profile: Profile) -> None:
        if url := self._value(app_url, is_stored=app.destination(profile) is not None):
            app.enable(profile, url, None, self._forward_secret)

    def _plan_at_the_provider(self, copy: Profile) -> None:
        """These steps cannot be rehearsed, so the provider is asked what it has."""
        entry, warn = self.entry, self._tools.warn
        with self._at("subscriptions" if entry.subscriptions and not entry.webhook_url else "webhook-url"):
            if entry.subscriptions and not entry.webhook_url:
                raise UsageError("Subscriptions need a webhook-url.")
            if not entry.webhook_url:
                return
            self.provider.require("endpoints", "webhook-url")
            url = check_url(self._value(entry.webhook_url, is_stored=False) or "", "The webhook-url")
            copy.require(self.provider.needs_to_manage)
            api = self._tools.api_of(copy).require(EndpointsApi)
            endpoint = active_endpoint(api, url)
            for other in api.endpoints() if endpoint is None else ():
                if other.status == "active":
                    pause = f"wsctl webhooks pause {other.id} -p {self.name}"
                    warn(f"In {self.name}, an endpoint with another URL stays active. To end it: `{pause}`")
            lacks_key = any(key.id not in copy.keys.webhook_keys() for key in api.platform_keys())
        if endpoint is None or lacks_key:
            self._note("webhooks.register", url, "to fetch its key" if endpoint else None)
            self._to_take.append(
                _Step(("webhook-url",), lambda profile: register(profile, api, url, None, None, False))
            )
        if not entry.subscriptions:
            return
        rows = [astuple(subscription) for subscription in entry.subscriptions]
        with self._at("subscriptions"):
            subscriber = Subscriber.of(copy, api, warn)
        for request in subscriber.missing(rows, endpoint.id if endpoint else None, partial(self._at, "subscriptions")):
            self._note("subscriptions.create", f"{request.network} {request.address}", request.reference)

        def subscribe(profile: Profile) -> None:
            found = active_endpoint(api, url)
            Subscriber.of(profile, api, warn).create_missing(rows, found.id if found else "")

        self._to_take.append(_Step(("subscriptions",), subscribe))

    def _value(self, value: str | Source, *, is_stored: bool) -> str | None:
        """A value that the profile has already need not be at hand, so that a plan can be made without the secrets."""
        text = self._file.text_of(value)
        if text is None and isinstance(value, Source):
            if not is_stored:
                raise CredentialError(f"A value is missing: {described(value)}.")
            self._tools.warn(f"In {self.name}, the stored value is kept unchecked, since {described(value)}.")
        return text

    def _note(self, action: str, target: str, detail: str | None) -> None:
        self.changes.append(Change(self.name, action, target, detail))

    def _at(self, *place: str | int) -> AbstractContextManager[None]:
        return self._file.at("profiles", self.name, *place)


def _copy_of(profile: Profile) -> Profile:
    copy = Profile.scratch(profile.provider, profile.settings)
    for name, secret in profile.keys.credentials().items():
        copy.keys.set_credential(name, secret)
    if not profile.keys.signs_with_api_secret:
        copy.keys.add(*profile.keys.webhook_keys().values())
    for asset in stored_assets.stored(profile.db):
        stored_assets.update(copy.db, asset)
    for state in stored_nodes.states(profile.db).values():
        if found := nodes.accesses_of(profile, state.name):
            nodes.store(copy, state.chain, found, Head(state.final_block, int(state.final_block_at)))
    if target := app.destination(profile):
        app.enable(copy, target.url, policy.load(profile.db).forward_since, "")
    return copy
