"""A throwaway home for commands that run against a sandbox, with a ready profile for each provider."""

import os
from contextlib import closing
from pathlib import Path

from wsctl.files import write_private
from wsctl.inbox.repository import assets
from wsctl.profile.home import Home
from wsctl.profile.lifecycle import add_profile, open_profile
from wsctl.profile.unlock import Unlocker
from wsctl.providers import PROVIDERS
from wsctl.providers.provider import Asset, Provider
from wsctl.providers.records import Settings
from wsctl.providers.walletshield.networks import NETWORKS
from wsctl.sandbox import accounts
from wsctl.sandbox.environment import write_env_file


def _usdt(network: str, asset: str, chain: str) -> Asset:
    return Asset(network, asset, chain, "USDT", NETWORKS[chain].contract, NETWORKS[chain].decimals)


_ASSETS = {"waas": _usdt("ethereum", "USDT", "ethereum-mainnet"), "pqpa": _usdt("chain:11", "token:50", "bsc-mainnet")}
# Each of these would point a command away from the throwaway home, or clash with its key.
_OF_THE_REAL_HOME = ("WSCTL_PROFILE", "WSCTL_KEY_FILE", "WSCTL_PASSPHRASE", "WSCTL_PASSPHRASE_FILE")


def empty_home(folder: Path, url: str) -> dict[str, str]:
    """The environment for a command that must see only `folder` and the sandbox at `url`."""
    own = {"WSCTL_HOME": str(folder / "home"), "WSCTL_KEY": os.urandom(32).hex(), "WSCTL_SANDBOX_URL": url}
    own |= write_env_file(folder / "sandbox.env", url, accounts.WAAS_RECIPE)
    hidden = {*_OF_THE_REAL_HOME, *(f"{name}_FILE" for name in own)}
    return {name: value for name, value in os.environ.items() if name not in hidden} | own


def ready_home(folder: Path, url: str, active: Provider) -> dict[str, str]:
    """The same, with the profiles made, and with the keys that it takes to play `active` against a receiver."""
    environment = empty_home(folder, url)
    home, unlocker = Home(Path(environment["WSCTL_HOME"])), Unlocker(key=environment["WSCTL_KEY"])
    for provider in PROVIDERS.values():
        _add(home, unlocker, provider, url)
    home.activate(active.name)
    key, key_file = active.scheme.example_key, folder / "test.key"
    write_private(key_file, key.secret + "\n")
    return environment | {
        "SANDBOX_PROVIDER": active.name,
        "SANDBOX_KEY_FILE": str(key_file),
        "SANDBOX_WEBHOOK_KEY": active.scheme.verifying_secret(key.secret),
        "SANDBOX_WEBHOOK_KEY_ID": key.id,
    }


def _add(home: Home, unlocker: Unlocker, provider: Provider, url: str) -> None:
    name = provider.name
    settings = {
        "waas": Settings(f"{url}/{name}", tenant_id=accounts.TENANT_ID, auth_recipe=accounts.WAAS_RECIPE),
        "pqpa": Settings(f"{url}/{name}", options=accounts.PQPA_OPTIONS),
    }.get(name, Settings(f"{url}/{name}"))
    add_profile(home, name, provider, settings, None, unlocker, "key")
    profile = open_profile(home, name, unlocker)
    with closing(profile.db), profile.db.transaction():
        profile.keys.set_credential("api-key", accounts.API_KEYS[name])
        if secret := accounts.API_SECRETS.get(name):
            profile.keys.set_credential("api-secret", secret)
        if not profile.keys.signs_with_api_secret:
            profile.keys.add(provider.scheme.example_key)
        if asset := _ASSETS.get(name):
            assets.put(profile.db, asset)
