"""Creating, opening, rekeying and removing profiles.

A profile on PostgreSQL is two vaults: the local file seals only the store's address.
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from getpass import getpass
from typing import TYPE_CHECKING

from msgspec import Struct

from wsctl.errors import CredentialError, UsageError
from wsctl.files import private_file
from wsctl.profile.home import Home, provider_of
from wsctl.profile.profile import Profile
from wsctl.profile.unlock import Lock, Method, Unlocker, forget
from wsctl.profile.vault import Vault, lock_of
from wsctl.providers.provider import Provider
from wsctl.providers.records import Settings
from wsctl.store.database import Database
from wsctl.store.schema import TABLES, migrate
from wsctl.store.sqlite import Sqlite

if TYPE_CHECKING:
    from wsctl.store.postgres import Postgres

Fill = Callable[[Database, Lock, bytes], object]
"""Puts the vault and its contents into a new, empty store."""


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
    local, *shared = _open_vaults(home, name, unlocker or Unlocker())
    provider = provider_of(local.db)
    if shared:
        local.db.close()
    return Profile(name, provider, shared[0] if shared else local)


def add_profile(
    home: Home, name: str, provider: Provider, settings: Settings, store: str | None, method: Method | None
) -> tuple[Profile, bool]:
    """The profile, and whether it joined a store that another machine had made."""
    unlocker, joined = Unlocker(), False

    def fill(db: Database, lock: Lock, key: bytes) -> None:
        Vault.create(db, lock, key).put("settings", settings)

    def join(db: Database) -> None:
        nonlocal joined
        theirs = Profile(name, provider_of(db), Vault.unlock(db, unlocker))
        ours, stored = settings, theirs.settings
        other_url = ours.base_url not in (None, provider.base_url, stored.base_url)
        if theirs.provider is not provider or other_url or ours.tenant_id not in (None, stored.tenant_id):
            raise UsageError(f"{db.location} belongs to another account.", "Choose another profile name.")
        joined = True

    create(home, name, provider, store, unlocker, method, fill, join)
    return open_profile(home, name, unlocker), joined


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
    if (path := home.path(name)).exists():
        raise UsageError(f"The profile {name!r} already exists.", "Change it with `wsctl profile set`.", code="exists")
    remote = _reach(store, name) if store else None
    lock, key = unlocker.new_lock(method)
    home.folder.mkdir(0o700, parents=True, exist_ok=True)
    with private_file(path, replace=False) as draft, closing(Sqlite(draft)) as local:
        with local.transaction():
            initialise(local, provider)
            if remote:
                Vault.create(local, lock, key).put("store", remote)
                local.set_meta("store", "postgresql")
            else:
                fill(local, lock, key)
        local.use_write_ahead_log()
        if remote:
            with closing(remote.connect()) as shared, shared.transaction():
                shared.create_schema()
                if shared.has_table("meta"):
                    join(shared)
                else:
                    initialise(shared, provider)
                    fill(shared, lock, key)
    if home.active is None:
        home.activate(name)


def initialise(db: Database, provider: Provider) -> None:
    migrate(db)
    db.set_meta("provider", provider.name)


def rekey(home: Home, name: str, method: Method | None) -> Method:
    """A new data key too, so that the old key and an old copy of the file open nothing newer."""
    vaults = _open_vaults(home, name, Unlocker())
    old = lock_of(vaults[0].db)
    lock, key = Unlocker("WSCTL_NEW", "New passphrase").new_lock(method, otherwise=old.method)
    with vaults[0].db.transaction():
        for vault in vaults:
            vault.rekeyed(vault.db, lock, key)
    forget(old)
    return lock.method


def stored_events(home: Home, name: str, delete_events: bool) -> int:
    """How many events `remove_profile` would destroy. Refuses to lose any unasked."""
    with closing(_store_to_erase(home, name, delete_events)) as db:
        return _count_doomed(db, delete_events)


def remove_profile(home: Home, name: str, delete_events: bool) -> None:
    path, lock = home.existing(name), None
    with closing(_store_to_erase(home, name, delete_events)) as db, db.transaction():
        _count_doomed(db, delete_events)
        shared = not isinstance(db, Sqlite)
        with suppress(CredentialError):
            lock = lock_of(db)
        # A running `listen` must fail from now on, not acknowledge into a file that has no name.
        for table in TABLES if shared else ("events",):
            db.query(f"DROP TABLE IF EXISTS {table}")
    for suffix in ("", "-wal", "-shm"):
        path.with_name(path.name + suffix).unlink(missing_ok=True)
    if lock and not shared:
        forget(lock)


def _store_to_erase(home: Home, name: str, delete_events: bool) -> Database:
    """A shared store outlives one machine's profile, unless its events are to go too."""
    local = Sqlite(home.existing(name))
    provider_of(local)
    if delete_events and local.meta("store"):
        local.close()
        return open_profile(home, name).db
    return local


def _count_doomed(db: Database, delete_events: bool) -> int:
    count: int = db.value("SELECT count(*) FROM events") if db.has_table("events") else 0
    if count and not delete_events:
        hint = "Save them with `wsctl profile export`, then pass --delete-events."
        raise UsageError(f"The inbox holds {count} events.", hint, code="inbox_not_empty")
    return count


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
        migrate(db)
        on_failure.pop_all()
    return vault


def _reach(address: str, name: str) -> _Store:
    if not address.startswith(("postgresql://", "postgres://")):
        raise UsageError("--store takes a postgresql:// address.")
    store = _Store(address, None, f"wsctl_{name}")
    try:
        with closing(store.connect()) as db:
            db.query("SELECT 1")
    except CredentialError:
        if not sys.stdin.isatty():
            raise
        store.password = getpass("PostgreSQL password: ")
    return store
