"""A throwaway home for commands that run against a sandbox, with a ready profile for each provider."""

import os
from contextlib import closing
from pathlib import Path

from wsctl.files import write_private
from wsctl.inbox.repository import assets, policy
from wsctl.profile.home import Home
from wsctl.profile.lifecycle import add_profile, open_profile
from wsctl.profile.unlock import Unlocker
from wsctl.providers import PROVIDERS
from wsctl.providers.fixtures import EventSpec
from wsctl.providers.provider import Asset, Provider
from wsctl.providers.records import Settings
from wsctl.sandbox.environment import account, recipe_beside, write_env_file
from wsctl.sandbox.settings import SandboxOptions
from wsctl.sandbox.standin import stand_in_class

_ENV_FILE = "sandbox.env"
# Each of these would point a command away from the throwaway home, or clash with its key.
_OF_THE_REAL_HOME = ("WSCTL_PROFILE", "WSCTL_KEY_FILE", "WSCTL_PASSPHRASE", "WSCTL_PASSPHRASE_FILE")


def empty_home(folder: Path, url: str) -> dict[str, str]:
    """The environment for a command that must see only `folder` and the sandbox at `url`."""
    own = {"WSCTL_HOME": str(folder / "home"), "WSCTL_KEY": os.urandom(32).hex(), "WSCTL_SANDBOX_URL": url}
    own |= write_env_file(folder / _ENV_FILE, url, SandboxOptions())
    hidden = {*_OF_THE_REAL_HOME, *(f"{name}_FILE" for name in own)}
    return {name: value for name, value in os.environ.items() if name not in hidden} | own


def ready_home(folder: Path, url: str, active: Provider) -> dict[str, str]:
    """Like `empty_home`, but with a profile for each provider, of which `active` is the active one.

    The SANDBOX_* variables give the example key, for signing webhooks as that provider and for verifying them.
    """
    environment = empty_home(folder, url)
    home, unlocker = Home(Path(environment["WSCTL_HOME"])), Unlocker(key=environment["WSCTL_KEY"])
    for provider in PROVIDERS.values():
        _add(home, unlocker, provider, account(provider.name, url, SandboxOptions(), recipe_beside(folder / _ENV_FILE)))
    home.activate(active.name)
    key, key_file = active.scheme.example_key, folder / "test.key"
    write_private(key_file, key.secret + "\n")
    return environment | {
        "SANDBOX_PROVIDER": active.name,
        "SANDBOX_KEY_FILE": str(key_file),
        "SANDBOX_WEBHOOK_KEY": active.scheme.verifying_secret(key.secret),
        "SANDBOX_WEBHOOK_KEY_ID": key.id,
    }


def _add(home: Home, unlocker: Unlocker, provider: Provider, values: dict[str, str]) -> None:
    add_profile(home, provider.name, provider, Settings(), None, unlocker, "key")
    profile, stand_in = open_profile(home, provider.name, unlocker), stand_in_class(provider.name)
    with closing(profile.db), profile.db.transaction():
        profile.configure({**values, **stand_in.profile_options}, provider.scheme.example_key.id)
        for asset in (*stand_in.assets, *(Asset(*built_in[:2]) for built_in in provider.assets)):
            assets.update(profile.db, asset._replace(trust_provider=True))
        policy.accept_made_up_subscriptions(profile.db, EventSpec.subscription_id)
