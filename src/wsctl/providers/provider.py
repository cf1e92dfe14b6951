"""What a provider declares about itself.

Its four modules, `signature`, `events`, `fixtures` and `api`, are imported on first use, to keep start-up short.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

from wsctl.errors import Unsupported

if TYPE_CHECKING:
    from wsctl.providers.api import Api
    from wsctl.providers.events import Reader
    from wsctl.providers.fixtures import Fixtures
    from wsctl.providers.signing import Scheme


Feature = Literal[
    "endpoints", "secret_rotation", "deliveries", "coverage_gaps", "endpoint_filter", "event_filter", "test_options"
]
CREDIT_PREFIX, CREDIT_CONFIRMED = "credit-prefix", "credit-confirmed"
"""Settings that the inbox understands. A provider that needs one lists it among its options."""


class Option(NamedTuple):
    meaning: str
    pattern: str = r".+"
    decides: bool = False
    """Whether it affects how events are read or transfers are decided. Such a setting is also stored unencrypted, so
    that the inbox can be decided without the profile's key.
    """
    field: str | None = None
    """The field of `Settings` that stores it, if it has one of its own."""
    placeholder: str = "VALUE"
    load: Callable[[str], str] = str
    """Turns the typed value into the stored one, such as a file's name into its text."""


def pairs(setting: str) -> dict[str, str]:
    """Parse NAME=VALUE,NAME=VALUE."""
    return dict(pair.strip().split("=") for pair in setting.split(",") if pair)


class Asset(NamedTuple):
    """What one of a provider's assets really is. `network` and `asset` are the provider's own words."""

    network: str
    asset: str
    chain: str | None = None
    symbol: str | None = None
    contract: str | None = None
    decimals: int | None = None
    min_amount: str | None = None
    testnet: bool | None = None
    trust_provider: bool | None = None
    """Deposits are credited on the provider's word, without the chain."""

    def is_named(self, network: str, asset: str) -> bool:
        return (self.network.lower(), self.asset.lower()) == (network.lower(), asset.lower())

    def updated(self, other: Asset) -> Asset:
        """A copy with the fields that `other` sets, under the same names."""
        changes = {name: value for name, value in other._asdict().items() if value is not None}
        return self._replace(**changes)._replace(network=self.network, asset=self.asset)


class Provider:
    name: str
    title: str
    base_url: str | None = None
    marker_headers: tuple[str, ...]
    """Lower-cased headers by which its webhooks are recognised. The first carries the signature."""
    variables: Mapping[str, str]
    """The environment variable for each setting or secret, for use without a profile."""
    needs_to_manage: tuple[str, ...]
    needs_to_receive: tuple[str, ...]
    options: Mapping[str, Option] = {}
    lacks: Mapping[Feature, str] = {}
    """The features that the provider does not have, each with what to do instead."""
    networks: Collection[str] = ()
    assets: Collection[Asset] = ()
    ids_repeat = False
    """Two accounts may have the same record id, so their credit keys need a prefix to tell them apart."""
    id_pattern = ""
    """A regular expression that is found in each of its transfer ids, event ids and credit keys. Empty if they may be
    anything.
    """
    pause_warning = ""
    unchecked: Mapping[str, str] = {}
    """The checks that the provider makes impossible, each with the reason that `reconcile` shows."""

    @property
    def default_path(self) -> str:
        return f"/{self.name}/webhook"

    def deciding(self, options: Mapping[str, str]) -> dict[str, str]:
        """The settings that affect how events are read and decided."""
        return {name: value for name, value in options.items() if name in self.options and self.options[name].decides}

    def signs_query(self, options: Mapping[str, str]) -> bool:
        """Whether a signed path includes the query, under a profile's settings."""
        return False

    def require(self, feature: Feature, asked_for: str) -> None:
        if advice := self.lacks.get(feature):
            raise Unsupported(f"{self.title} has no `{asked_for}`.", advice)

    @cached_property
    def scheme(self) -> Scheme:
        return cast("Scheme", self._part("signature", "SCHEME"))

    @cached_property
    def reader(self) -> type[Reader]:
        return cast("type[Reader]", self._part("events", "READER"))

    @cached_property
    def fixtures(self) -> Fixtures:
        return cast("Fixtures", self._part("fixtures", "FIXTURES"))

    @cached_property
    def api(self) -> type[Api]:
        return cast("type[Api]", self._part("api", "API"))

    def _part(self, module: str, name: str) -> object:
        return getattr(import_module(f"wsctl.providers.{self.name}.{module}"), name)
