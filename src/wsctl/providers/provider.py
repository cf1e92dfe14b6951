"""A provider's fixed facts, and the door to its four parts.

The parts load on first use, so that a command pays only for what it needs.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, cast

from wsctl.errors import UsageError

if TYPE_CHECKING:
    from wsctl.providers.api import Api
    from wsctl.providers.events import Reader
    from wsctl.providers.fixtures import Fixtures
    from wsctl.providers.records import Account
    from wsctl.providers.signing import Scheme
    from wsctl.wire.http import Trace


class Option(NamedTuple):
    """A profile setting that only this provider has."""

    meaning: str
    pattern: str = r".+"
    decides: bool = False
    """It bears on how events are read or transfers are decided. Such a setting is no secret."""


def pairs(setting: str) -> dict[str, str]:
    """The value of a setting that is written NAME=VALUE,NAME=VALUE."""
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

    def is_named(self, network: str, asset: str) -> bool:
        return (self.network.lower(), self.asset.lower()) == (network.lower(), asset.lower())

    def updated(self, other: Asset) -> Asset:
        """With what `other` says, under the same names."""
        changes = {name: value for name, value in other._asdict().items() if value is not None}
        return self._replace(**changes)._replace(network=self.network, asset=self.asset)


class Provider:
    name: str
    title: str
    base_url: str | None = None
    telltales: tuple[str, ...]
    """Lower-cased headers that mark its webhooks."""
    variables: Mapping[str, str]
    """The environment variable for each setting or secret, for use without a profile."""
    needs_to_manage: tuple[str, ...]
    needs_to_receive: tuple[str, ...]
    options: Mapping[str, Option] = {}
    lacks: Mapping[str, str] = {}
    """Commands and flags that it has nothing behind, and where the job is done instead."""
    networks: Collection[str] = ()
    assets: Collection[Asset] = ()
    """Those that are built in."""
    ids_repeat = False
    """Two accounts may have the same record id, so their credit keys need a prefix to tell them apart."""
    pause_warning = ""
    unchecked: Mapping[str, str] = {}
    """What it cannot tell us, for `reconcile` to say so."""

    @property
    def default_path(self) -> str:
        return f"/{self.name}/webhook"

    def deciding(self, options: Mapping[str, str]) -> dict[str, str]:
        """Those of a profile's settings that bear on how events are read and decided."""
        return {name: value for name, value in options.items() if name in self.options and self.options[name].decides}

    def require(self, feature: str) -> None:
        if hint := self.lacking(feature):
            raise UsageError(f"{self.title} has no `{feature}`.", hint, code="unsupported")

    def lacking(self, feature: str) -> str | None:
        return self.lacks.get(feature) or self.lacks.get(feature.partition(" ")[0])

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
    def api(self) -> Callable[[Account, Trace | None], Api]:
        return cast("type[Api]", self._part("api", "API"))

    def _part(self, module: str, name: str) -> object:
        return getattr(import_module(f"wsctl.providers.{self.name}.{module}"), name)
