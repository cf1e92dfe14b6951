"""Creating, opening and rekeying profiles.

A vault is a store's encrypted values. A profile on PostgreSQL has two: the shared one, and one in a local file, which
holds only the address, password and schema for reaching the database.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing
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
    """Open it in the format that it has. `ingest/upgrade.py` migrates an older one."""
    vaults = _open_vaults(home, name, unlocker or Unlocker())
    provider = provider_of(vaults[0].db)
    if len(vaults) > 1:
        vaults[0].db.close()
    return Profile(name, provider, vaults[-1])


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

    def fill(db: Database, lock: Lock, key: bytes) -> None:
        initialise(db, provider)
        Profile(name, provider, Vault.create(db, lock, key)).settings = settings
        audit.record(db, "profile.add", name)

    def join(db: Database) -> None:
        existing = Profile(name, provider_of(db), Vault.unlock(db, unlocker))
        other_url = settings.base_url not in (None, provider.base_url, existing.settings.base_url)
        other_tenant = settings.tenant_id not in (None, existing.settings.tenant_id)
        if existing.provider is not provider or other_url or other_tenant:
            raise UsageError(f"{db.location} belongs to another account.", "Choose another profile name.")

    return create(home, name, provider, store, unlocker, method, fill, join)


def create(
    home: Home,
    name: str,
    provider: Provider,
    store: str | None,
    unlocker: Unlocker,
    method: Method | None,
    fill: Fill,
    join: Callable[[Database], None],
) -> bool:
    """The file gets its name only when it is complete. Returns True if `join` accepted a store already in use."""
    path, remote, in_use = home.path(name), check_new(home, name, store), False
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
                if in_use:  # Join after the transaction, which would stall every receiver while a passphrase is typed.
                    join(shared)
    if home.active is None:
        home.activate(name)
    return in_use


def check_new(home: Home, name: str, store: str | None, also_taken: Sequence[str] = ()) -> _Store | None:
    """Raises if no profile can be made under that name, or in that store."""
    home.path(name)
    if name.lower() in map(str.lower, [*home.names(), *also_taken]):  # File names ignore case on macOS and Windows.
        raise UsageError(f"The profile {name!r} already exists.", "Change it with `wsctl profile set`.", code="exists")
    return _try_store(store, name) if store else None


def initialise(db: Database, provider: Provider, version: int | None = None) -> None:
    migrate(db, version)
    db.set_meta("provider", provider.name)


def rekey(home: Home, name: str, unlocker: Unlocker, method: Method | None) -> Method:
    """Replaces the data key too, so that the old key and an old copy of the file open nothing newer."""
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
    try:
        provider_of(db)
        return Vault.unlock(db, unlocker)
    except BaseException:
        db.close()
        raise


def _try_store(address: str, name: str) -> _Store:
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
