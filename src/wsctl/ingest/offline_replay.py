"""Running captures through the real intake, into a scratch store for each provider."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from wsctl.errors import InputError
from wsctl.inbox.records import TransferRecord, transfer_record
from wsctl.inbox.repository import addresses, assets, transfers
from wsctl.ingest.imports import Imported, Importer
from wsctl.offline.captures.capture import Capture
from wsctl.profile.profile import Profile
from wsctl.providers.provider import Provider
from wsctl.providers.records import Settings
from wsctl.providers.signing import Trust


@dataclass
class OfflineReplay:
    profile_of: Callable[[Provider], Profile | None]
    """The real profile whose settings, assets and addresses the scratch store decides by."""
    trust_of: Callable[[Provider], Trust | None]
    takes_unsigned: bool
    warn: Callable[[str], None]
    _stores: list[Profile] = field(default_factory=list)

    def run(self, captures: Iterable[Capture]) -> dict[str, Imported]:
        importers: dict[str, Importer] = {}
        for provider, some in groupby(captures, lambda capture: capture.provider):
            if provider.name not in importers:
                store, trust = self._new_store(provider), self.trust_of(provider)
                importers[provider.name] = Importer(store, trust, self.takes_unsigned, self.warn)
            importers[provider.name].take_captures(some)
        if not importers:
            raise InputError("There is no webhook to replay.", code="nothing_to_replay")
        return {name: importer.result for name, importer in importers.items()}

    def transfers(self) -> Iterator[TransferRecord]:
        return (transfer_record(store, transfer) for store in self._stores for transfer in transfers.find(store.db))

    def _new_store(self, provider: Provider) -> Profile:
        real = self.profile_of(provider)
        self._stores.append(store := Profile.scratch(provider, real.settings if real else Settings(), spill=True))
        if real:
            for asset in assets.stored(real.db):
                assets.update(store.db, asset)
            addresses.put_in_book(store.db, addresses.whole_book(real.db))
        return store
