"""The transfers that one transaction works on: load them with all that bears on them, decide, and save."""

import time
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from wsctl.addresses import bare_hash, plain
from wsctl.chains.node import ScannedTransfer
from wsctl.grouping import grouped
from wsctl.inbox import messages, outbox, rules
from wsctl.inbox.model import Assets, Context, Inbox, Transfer
from wsctl.inbox.repository import addresses, assets, events, nodes, policy, transfers
from wsctl.inbox.repository.addresses import NetworkAddress
from wsctl.inbox.repository.events import EventSummary
from wsctl.providers.events import Facts
from wsctl.providers.provider import CREDIT_CONFIRMED, CREDIT_PREFIX, Asset, Provider

_ONE_DAY = 86400


def watched_address(facts: Facts) -> NetworkAddress | None:
    """The address of ours that an event shows: where money came in, or the watched one that it left."""
    if facts.address and (facts.direction == "in" or facts.recipient is not None):
        return plain(facts.address), facts.network or ""
    return None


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
        self.news: dict[str, float] = {}
        """The credit keys to forward even if the app has never heard of them, each with its message's time."""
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
        senders: Collection[str] = (),
    ) -> None:
        """Load these transfers, and all that are linked to them by an id, an event or a transaction."""
        seqs, ids, event_ids, hashes = {*seqs}, {*ids}, {*event_ids}, {*map(bare_hash, hashes)}
        asked_ids, asked_events, asked_hashes = set[str](), set[str](), set[str]()
        while seqs or ids or event_ids or hashes or senders:
            self.load_events(event_ids)
            for name in event_ids:
                related = (*self.summaries[name], *self._reversals.get(name, ()))
                ids.update(event.transfer_id for event in related if event.transfer_id)
            ids -= asked_ids
            if ids or hashes or senders:
                seqs |= transfers.seqs_related_to(self._db, ids, hashes, senders)
            asked_ids, asked_events, asked_hashes = asked_ids | ids, asked_events | event_ids, asked_hashes | hashes
            found = transfers.with_seqs(self._db, seqs - self._stored.keys())
            for transfer in found:
                self._stored[transfer.seq or 0] = self.transfers[transfer.id, transfer.subscription_id] = transfer
            claims = [claim for transfer in found for claim in transfer.claims]
            seqs, senders, ids = set(), (), {transfer.id for transfer in found}
            event_ids = {name for claim in claims for name in (claim.event_id, claim.reverts) if name} - asked_events
            hashes = {bare_hash(claim.facts.tx_hash) for claim in claims if claim.facts.tx_hash} - asked_hashes

    def watch(self, places: Mapping[NetworkAddress, float], senders: Iterable[str] = ()) -> set[str]:
        """Record since when these addresses are ours, and return the ones that are new or now have an earlier date.

        `senders` are looked up in the same statement, since `decide` will ask about them.
        """
        self._load_watched({*senders, *(address for address, _ in places)})
        new = {place: since for place, since in places.items() if place not in self._watched}
        earlier = {place: since for place, since in places.items() if since < self._watched.get(place, since)}
        addresses.add_watched(self._db, new)
        addresses.backdate_watched(self._db, earlier)
        self._watched |= new | earlier
        return {address for address, _ in (*new, *earlier)}

    def context(self) -> Context:
        claims = [claim for transfer in self.transfers.values() for claim in transfer.claims]
        senders = {plain(claim.facts.sender) for claim in claims if claim.facts.sender}
        senders.update(log.sender for t in self.transfers.values() if t.verdict for log in t.verdict.matches)
        self._load_watched(senders)
        book = []
        if addresses.has_book(self._db):
            book = addresses.book_entries(self._db, senders | {plain(claim.facts.address or "") for claim in claims})
        ours_since: dict[str, float] = {}
        for (address, _), since in (*self._watched.items(), *(((e.address, e.chain), e.since) for e in book)):
            ours_since[address] = min(since, ours_since.get(address, since))
        keys = {transfer.credit_key for transfer in self._stored.values()}
        return Context(
            assets=assets_of(self.inbox),
            credit_confirmed=self.policy.options.get(CREDIT_CONFIRMED) == "true",
            nodes=nodes.names(self._db),
            ours_since=ours_since,
            book=grouped(book, lambda entry: entry.address),
            rulings=grouped(transfers.rulings_on(self._db, keys) if keys else (), lambda ruling: ruling.credit_key),
            reverted_events={(name, event.scope) for name, found in self._reversals.items() for event in found},
            reused_events=self._reused_events(),
            unreadable_reversals=self._unreadable_reversals(),
        )

    def decide(self) -> list[Transfer]:
        return rules.decide([*self.transfers.values()], self.context()) if self.transfers else []

    def save(self, decided: list[Transfer] | None = None) -> list[Transfer]:
        """Store the decisions, with the messages that they call for. Returns the stored transfers that changed."""
        decided = self.decide() if decided is None else decided
        if self.policy.forward_since is not None:
            self._announce(decided)
        changed = [transfer for transfer in decided if transfer.seq and transfer != self._stored[transfer.seq]]
        transfers.insert(self._db, [transfer for transfer in decided if transfer.seq is None])
        transfers.update(self._db, changed)
        self._rescan_reversals(changed)
        return changed

    def _rescan_reversals(self, changed: list[Transfer]) -> None:
        """When a provider takes back a verified deposit, scan it again: if the chain still has it, a person decides."""
        for transfer in changed:
            was_verified = self._stored[transfer.seq or 0].chain_ref
            if was_verified and transfer.verdict and transfer.state in ("reverted", "failed"):
                chain, tx_hash, *payment = transfer.verdict.claim.money
                nodes.postpone(self._db, chain, [ScannedTransfer(tx_hash, transfer.block_number or 0, *payment)], 0)

    def _announce(self, decided: list[Transfer]) -> None:
        queue, outdated, now = [], [], time.time()
        # If the app has heard of a duplicate, it must hear of the key that owns the money too. The exception is a
        # second claim on a log: it may be forged, and must not announce a deposit credited before forwarding began.
        credited = {transfer.credit_key for transfer in self._stored.values() if transfer.claimed}
        heard_of = {t.duplicate_of for t in decided if t.told and not (t.chain_status and t.duplicate_of in credited)}
        for key, group in grouped(decided, lambda transfer: transfer.credit_key).items():
            lead, last_told = rules.lead(group), max(group, key=lambda t: (t.told is not None, t.updates))
            told = last_told.told
            is_news = key in self.news or key in heard_of or any(transfer.withheld for transfer in group)
            is_news = is_news or (told is None and self._had_to_wait(lead, now))
            if messages.must_wait(lead, told) or not (told or lead.counted or lead.rejected):
                lead.withheld = is_news and lead.chain_status is not None
                continue
            if told is None and not is_news:
                continue
            lead.told, lead.releases, lead.updates = told, last_told.releases, last_told.updates
            if found := messages.announce(self.inbox, lead, self.news.get(key, now), self.policy.restored_at):
                queue += found
                if told is not None:
                    outdated.append(key)
            for transfer in group:
                transfer.told, transfer.releases, transfer.updates = lead.told, lead.releases, lead.updates
                transfer.withheld = False
        self.queued += outbox.enqueue(self._db, queue, outdated)

    def _had_to_wait(self, transfer: Transfer, now: float) -> bool:
        """A deposit that was still awaiting the chain when forwarding began is forwarded: nobody has credited it."""
        before = self._stored.get(transfer.seq or 0)
        if before is None or before.why_not != "awaiting_chain" or before.claimed:
            return False
        return now - before.first_received_at < _ONE_DAY and any(claim.signed for claim in before.claims)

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
