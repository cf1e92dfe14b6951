"""The transfers that one transaction works on: load them with all that bears on them, decide, and save."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from wsctl import clock
from wsctl.addresses import bare_hash, plain
from wsctl.grouping import grouped
from wsctl.inbox.announcing import News, announce
from wsctl.inbox.model import Inbox
from wsctl.inbox.repository import addresses, assets, events, ledger, nodes, policy, rulings, transfers
from wsctl.inbox.repository.addresses import NetworkAddress
from wsctl.inbox.repository.events import EventSummary
from wsctl.money import rules
from wsctl.money.assets import Assets
from wsctl.money.chain import ScannedTransfer
from wsctl.money.model import AUTOMATIC, CHAIN_SCAN, Context, Transfer
from wsctl.money.payments import Payment, payments_in
from wsctl.money.rules import Decision
from wsctl.providers.events import Facts
from wsctl.providers.provider import CREDIT_CONFIRMED, CREDIT_PREFIX, Asset, Provider
from wsctl.providers.records import Watch


def assets_of(inbox: Inbox) -> Assets:
    return _assets(inbox.provider, tuple(assets.stored(inbox.db)))


@lru_cache(maxsize=8)
def _assets(provider: Provider, stored: tuple[Asset, ...]) -> Assets:
    """Cached between batches, since `Assets` remembers its lookups."""
    return Assets(provider.assets, stored)


class Batch:
    """Reads and writes in bulk, so any number of transfers costs only a handful of statements.

    Never change a loaded transfer in place: put a new one in `transfers`.
    """

    def __init__(self, inbox: Inbox) -> None:
        self.inbox, self._db = inbox, inbox.db
        self.policy = policy.load(inbox.db)
        self.transfers: dict[tuple[str, str], Transfer] = {}
        """Keyed by transfer id and subscription id."""
        self.summaries: dict[str, list[EventSummary]] = {}
        """The stored events under each id that has been asked for."""
        self.news: dict[str, News] = {}
        """The credit keys to forward even if the app has never heard of them."""
        self.takes_word = inbox.name is None
        self.restating: frozenset[str] = frozenset()
        self.actor: str = AUTOMATIC
        self.reason: str | None = None
        """`takes_word`, `restating`, `actor` and `reason` go to the rules, as the `Context` fields of
        the same names."""
        self.queued = 0
        self._reversals: dict[str, list[EventSummary]] = {}
        self._stored: dict[int, Transfer] = {}
        self._watched: dict[NetworkAddress, float] = {}
        self._asked_addresses: set[str] = set()

    @property
    def credit_prefix(self) -> str:
        return f"{prefix}:" if (prefix := self.policy.options.get(CREDIT_PREFIX)) else ""

    def load_events(self, event_ids: Iterable[str]) -> None:
        if wanted := {name for name in event_ids if name not in self.summaries}:
            self.summaries |= {name: [] for name in wanted}
            for event in events.summaries(self._db, wanted):
                self.summaries[event.event_id].append(event)
            for event in events.reversals_of(self._db, wanted):
                self._reversals.setdefault(event.reverts or "", []).append(event)

    def note_event(self, event: EventSummary) -> None:
        """Add an event that this transaction is about to store."""
        self.summaries[event.event_id].append(event)
        if event.reverts:
            self._reversals.setdefault(event.reverts, []).append(event)

    def load(
        self,
        *,
        seqs: Iterable[int] = (),
        ids: Iterable[str] = (),
        event_ids: Iterable[str] = (),
        hashes: Iterable[str] = (),
    ) -> None:
        """Load these transfers, and all that are linked to them by an id, an event or a transaction."""
        seqs, ids, event_ids, hashes = {*seqs}, {*ids}, {*event_ids}, {*map(bare_hash, hashes)}
        asked_ids, asked_events, asked_hashes = set[str](), set[str](), set[str]()
        while seqs or ids or event_ids or hashes:
            self.load_events(event_ids)
            for name in event_ids:
                related = (*self.summaries[name], *self._reversals.get(name, ()))
                ids.update(event.transfer_id for event in related if event.transfer_id)
            ids -= asked_ids
            if ids or hashes:
                seqs |= transfers.seqs_related_to(self._db, ids, hashes)
            asked_ids, asked_events, asked_hashes = asked_ids | ids, asked_events | event_ids, asked_hashes | hashes
            found = transfers.with_seqs(self._db, seqs - self._stored.keys())
            for transfer in found:
                self._stored[transfer.seq or 0] = self.transfers[transfer.id, transfer.subscription_id] = transfer
            claims = [claim for transfer in found for claim in transfer.claims]
            seqs, ids = set(), {transfer.id for transfer in found}
            event_ids = {name for claim in claims for name in (claim.event_id, claim.reverts) if name} - asked_events
            named = {*(claim.facts.tx_hash for claim in claims), *(transfer.tx_hash for transfer in found)}
            hashes = {bare_hash(tx_hash) for tx_hash in named if tx_hash} - asked_hashes

    def note_news(self, credit_key: str, at: float) -> None:
        self.news[credit_key] = max(News(at), self.news.get(credit_key, News(0)))

    def note_addresses(self, places: Mapping[NetworkAddress, float]) -> None:
        """Record since when these addresses are ours."""
        self._load_watched({address for address, _ in places})
        new = {place: since for place, since in places.items() if place not in self._watched}
        earlier = {place: since for place, since in places.items() if since < self._watched.get(place, since)}
        addresses.add_watched(self._db, new)
        addresses.backdate_watched(self._db, earlier)
        self._watched |= new | earlier

    def context(self) -> Context:
        loaded, stored = self.transfers.values(), self._stored.values()
        facts = [claim.facts for transfer in loaded for claim in transfer.claims]
        senders = {plain(one.sender) for one in facts if one.sender}
        senders.update(log.sender for transfer in loaded for verdict in transfer.verdicts for log in verdict.matches)
        parties = senders | {plain(one.address) for one in facts if one.address}
        self._load_watched(parties)
        book = addresses.book_entries(self._db, parties) if addresses.has_book(self._db) else []
        ours_since: dict[str, float] = {}
        for (address, _), since in (*self._watched.items(), *(((e.address, e.chain), e.since) for e in book)):
            ours_since[address] = min(since, ours_since.get(address, since))
        references = (claim.reference for transfer in loaded for claim in transfer.claims if claim.reference)
        keys, credited = {t.credit_key for t in stored}, {t.credit_key for t in stored if t.claimed}
        return Context(
            assets=assets_of(self.inbox),
            ledger=grouped(ledger.under(self._db, credited), lambda entry: entry.credit_key),
            rulings=grouped(rulings.under(self._db, keys) if keys else (), lambda ruling: ruling.credit_key),
            nodes=nodes.added_at(self._db),
            credit_confirmed=self.policy.options.get(CREDIT_CONFIRMED) == "true",
            takes_word=self.takes_word,
            ours_since=ours_since,
            book=grouped(book, lambda entry: entry.address),
            customers=addresses.customers_among(self._db, references) if book else frozenset(),
            subscriptions=self._subscriptions(),
            lookalikes=self._lookalikes(facts),
            reverted_events={(name, event.scope) for name, found in self._reversals.items() for event in found},
            reused_events=self._reused_events(),
            unreadable_reversals=self._unreadable_reversals(),
            restating=self.restating,
            now=clock.now(),
            actor=self.actor,
            reason=self.reason,
        )

    def payments(self) -> list[Payment]:
        return payments_in([*self.transfers.values()], self.context())

    def decide(self) -> Decision:
        if not self.transfers:
            return Decision([], [], {})
        decision = rules.decide([*self.transfers.values()], self.context())
        for transfer in decision.transfers:
            if transfer.seq:
                _carry_over(self.transfers[transfer.id, transfer.subscription_id], transfer)
        return decision

    def save(self, decision: Decision | None = None) -> list[Transfer]:
        """Store the decision, with the messages that it calls for. Returns the stored transfers that changed."""
        decided, entries, newly_ours = decision = decision or self.decide()
        if self.policy.forward_since is not None:
            self.queued += announce(self.inbox, self.policy, decision, self._stored, self.news)
        changed = [transfer for transfer in decided if transfer.seq and transfer != self._stored[transfer.seq]]
        lost_log = [old for new in changed if (old := self._stored[new.seq or 0]).chain_ref and _gives_up(old, new)]
        transfers.give_up_logs(self._db, [transfer.seq or 0 for transfer in lost_log if transfer.creditable])
        transfers.update(self._db, changed, self._stored)
        transfers.insert(self._db, [transfer for transfer in decided if transfer.seq is None])
        if not self.takes_word:
            ledger.append(self._db, entries)
        self.note_addresses(newly_ours)
        self._scan_again(lost_log, {transfer.chain_ref for transfer in decided})
        return changed

    def _scan_again(self, former_owners: list[Transfer], owned: set[str | None]) -> None:
        """Queue for the chain scan each log that these transfers have lost and that no other transfer has taken. The
        scan skipped it because a transfer accounted for it, so otherwise nobody would hear of that money."""
        for transfer in former_owners:
            for verdict in transfer.verdicts if transfer.chain_ref not in owned else ():
                if any(log.ref == transfer.chain_ref for log in verdict.matches):
                    chain, tx_hash, *payment = verdict.claim.money
                    block = verdict.block_number or transfer.block_number or 0
                    nodes.postpone(self._db, chain, [ScannedTransfer(tx_hash, block, *payment)], 0)

    def _subscriptions(self) -> dict[str, Watch | None]:
        if self.takes_word or not (names := {subscription for _, subscription in self.transfers} - {"", CHAIN_SCAN}):
            return {}
        unknown = {name: None for name in names if self.policy.looks_up(name)}
        return {**unknown, **{watch.id: watch for watch in addresses.watches_named(self._db, names)}}

    def _lookalikes(self, facts: list[Facts]) -> list[Transfer]:
        findings = transfers.credited_findings(self._db) if any(not one.tx_hash for one in facts) else []
        return findings + transfers.credited_without_hash(self._db, {one.address for one in facts if one.address})

    def _load_watched(self, wanted: set[str]) -> None:
        if wanted := wanted - self._asked_addresses:
            self._asked_addresses |= wanted
            self._watched = addresses.watched_since(self._db, wanted) | self._watched

    def _reused_events(self) -> dict[tuple[str, str], list[str]]:
        reused = {}
        for name, found in self.summaries.items():
            if len(found) > 1:
                for scope, rivals in grouped(found, lambda event: event.scope).items():
                    if len({(event.transfer_id, event.type) for event in rivals}) > 1:
                        reused[name, scope] = [event.digest for event in rivals]
        return reused

    def _unreadable_reversals(self) -> dict[str, list[tuple[str, str]]]:
        if not events.has_unreadable_reversals(self._db):
            return {}
        names = set()
        for transfer in self.transfers.values():
            for claim in transfer.claims:
                names |= {transfer.id, claim.event_id, bare_hash(claim.facts.tx_hash or "")}
        found = grouped(events.unreadable_reversals(self._db, names), lambda row: row[0])
        return {name: [(event_id, digest) for _, event_id, digest in rows] for name, rows in found.items()}


def _carry_over(loaded: Transfer, decided: Transfer) -> None:
    """Keep what the rules know nothing of: what the app has been told, and how the wait for the chain is going."""
    decided.told, decided.withheld = loaded.told, loaded.withheld
    decided.claimed = decided.claimed or bool(loaded.claimed)  # an earlier release may have taken a credit back
    decided.releases, decided.updates, decided.checked_at = loaded.releases, loaded.updates, loaded.checked_at
    if None not in (loaded.check_at, decided.check_at) and _question(loaded) == _question(decided):
        decided.check_at, decided.check_block = loaded.check_at, loaded.check_block
        decided.chain_detail = loaded.chain_detail


def _question(transfer: Transfer) -> tuple[object, ...]:
    """If any of this changes, the chain is asked again at once."""
    place = transfer.chain, transfer.tx_hash, transfer.block_number, transfer.block_hash
    return *place, transfer.address, transfer.amount_raw, transfer.chain_status, transfer.holds, transfer.disputes


def _gives_up(old: Transfer, new: Transfer) -> bool:
    """Whether a transfer that had a log has lost it, or is no longer the one that is paid by it."""
    return (old.chain_ref, old.creditable, old.counted) != (new.chain_ref, new.creditable, new.counted)
