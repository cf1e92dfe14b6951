"""Creating, opening and rekeying profiles.

A profile on PostgreSQL is two vaults: the local file seals only the store's address.
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from getpass import getpass
from typing import TYPE_CHECKING

from msgspec import Struct

from wsctl.errors import CredentialError, UsageError
from wsctl.files import private_file
from wsctl.profile import audit
from wsctl.profile.home import Home, provider_of
from wsctl.profile.profile import Profile
from wsctl.profile.unlock import Lock, Method, Unlocker, forget
from wsctl.profile.vault import Vault, lock_of
from wsctl.providers.provider import Provider
from wsctl.providers.records import Settings
from wsctl.store.database import Database
from wsctl.store.schema import migrate
from wsctl.store.sqlite import Sqlite

if TYPE_CHECKING:
    from wsctl.store.postgres import Postgres

Fill = Callable[[Database, Lock, bytes], object]
"""Puts the tables, the vault and their contents into a new, empty store."""


class _Store(Struct):
    address: str
    password: str | None
    schema: str

    def connect(self) -> "Postgres":
        try:
            from wsctl.store.postgres import Postgres
        except ImportError:
            hint = "Install wsctl with its postgres extra: `pip install '.[postgres]'` in its folder."
            raise UsageError("A PostgreSQL store needs psycopg.", hint) from None
        return Postgres(self.address, self.password, self.schema)


def open_profile(home: Home, name: str, unlocker: Unlocker | None = None) -> Profile:
    """In the format that it has. `operations/upgrade.py` brings it to today's."""
    local, *shared = _open_vaults(home, name, unlocker or Unlocker())
    provider = provider_of(local.db)
    if shared:
        local.db.close()
    return Profile(name, provider, shared[0] if shared else local)


def add_profile(
    home: Home,
    name: str,
    provider: Provider,
    settings: Settings,
    store: str | None,
    unlocker: Unlocker,
    method: Method | None,
) -> bool:
    """Returns whether it joined a store that another machine had made."""
    joined = False

    def fill(db: Database, lock: Lock, key: bytes) -> None:
        initialise(db, provider)
        Profile(name, provider, Vault.create(db, lock, key)).settings = settings
        audit.record(db, "profile.add", name)

    def join(db: Database) -> None:
        nonlocal joined
        theirs = Profile(name, provider_of(db), Vault.unlock(db, unlocker))
        ours, stored = settings, theirs.settings
        other_url = ours.base_url not in (None, provider.base_url, stored.base_url)
        if theirs.provider is not provider or other_url or ours.tenant_id not in (None, stored.tenant_id):
            raise UsageError(f"{db.location} belongs to another account.", "Choose another profile name.")
        joined = True

    create(home, name, provider, store, unlocker, method, fill, join)
    return joined


def create(
    home: Home,
    name: str,
    provider: Provider,
    store: str | None,
    unlocker: Unlocker,
    method: Method | None,
    fill: Fill,
    join: Callable[[Database], None],
) -> None:
    """The file gets its name only when it is whole. `join` decides about a store that is already in use."""
    path = home.path(name)
    if name.lower() in map(str.lower, home.names()):  # one file, on macOS and Windows
        raise UsageError(f"The profile {name!r} already exists.", "Change it with `wsctl profile set`.", code="exists")
    remote = _reach(store, name) if store else None
    lock, key = _new_lock(unlocker, method, None, shared=bool(remote))
    home.folder.mkdir(0o700, parents=True, exist_ok=True)
    with private_file(path, replace=False) as draft, closing(Sqlite(draft)) as local:
        with local.transaction():
            if remote:
                initialise(local, provider)
                Vault.create(local, lock, key).put("store", remote)
                local.set_meta("store", "postgresql")
            else:
                fill(local, lock, key)
        local.use_write_ahead_log()
        if remote:
            with closing(remote.connect()) as shared:
                with shared.transaction():
                    shared.create_schema()
                    if not (in_use := shared.has_table("meta")):
                        shared.require_unicode()
                        fill(shared, lock, key)
                if in_use:  # outside the lock, which would stall every receiver while a passphrase is typed
                    join(shared)
    if home.active is None:
        home.activate(name)


def initialise(db: Database, provider: Provider, version: int | None = None) -> None:
    migrate(db, version)
    db.set_meta("provider", provider.name)


def rekey(home: Home, name: str, unlocker: Unlocker, method: Method | None) -> Method:
    """A new data key too, so that the old key and an old copy of the file open nothing newer."""
    vaults = _open_vaults(home, name, unlocker)
    old = lock_of(vaults[0].db)
    lock, key = _new_lock(Unlocker("WSCTL_NEW", "New passphrase"), method, old.method, shared=len(vaults) > 1)
    with vaults[0].db.transaction(), vaults[-1].db.transaction():
        for vault in vaults:
            vault.reseal(vault.db, lock, key)
        audit.record(vaults[-1].db, "profile.rekey", name, detail=lock.method)
    forget(old)
    return lock.method


def _new_lock(unlocker: Unlocker, method: Method | None, otherwise: Method | None, shared: bool) -> tuple[Lock, bytes]:
    if shared and method == "keychain":
        raise UsageError("A shared store cannot be locked by one machine's keychain.", "Use a key or a passphrase.")
    return unlocker.new_lock(method, "passphrase" if shared else otherwise)


def _open_vaults(home: Home, name: str, unlocker: Unlocker) -> list[Vault]:
    vaults = [_unlock(Sqlite(home.existing(name)), unlocker)]
    if store := vaults[0].get("store", _Store):
        try:
            vaults.append(_unlock(store.connect(), unlocker))
        except CredentialError as error:
            if error.code == "wrong_key":
                error.hint = f"It was rekeyed. Run `wsctl profile remove {name}`, and add it again with the new key."
            raise
    return vaults


def _unlock(db: Database, unlocker: Unlocker) -> Vault:
    with ExitStack() as on_failure:
        on_failure.callback(db.close)
        provider_of(db)
        vault = Vault.unlock(db, unlocker)
        on_failure.pop_all()
    return vault


def _reach(address: str, name: str) -> _Store:
    if not address.startswith(("postgresql://", "postgres://")):
        raise UsageError("--store takes a postgresql:// address.")
    store = _Store(address, None, f"wsctl_{name.lower()}")
    try:
        with closing(store.connect()) as db:
            db.query("SELECT 1")
    except CredentialError:
        if not sys.stdin.isatty():
            raise
        store.password = getpass("PostgreSQL password: ")
    return store
