"""Comparing the operator's credits with the deposits in the inbox, in one pass over each."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from wsctl.addresses import bare_hash
from wsctl.books.credits import Credit, Credits, RowId, damage_to, format_id, parse_id
from wsctl.books.sheets.words import may_stand_for
from wsctl.check_rows import Sample
from wsctl.inbox.overlap import SharedLogs
from wsctl.inbox.repository import index_key, transfers
from wsctl.money.model import Transfer
from wsctl.money.rules import lead
from wsctl.profile.profile import Profile
from wsctl.progress import Progress, tracked
from wsctl.providers import PROVIDERS
from wsctl.providers.amounts import readable, trim
from wsctl.times import within

_HASH_LENGTHS = (64, 66)
_LEAST_SERIOUS_FIRST = ("not incoming", "harmless", "extra", "reverted", "doubled")


class Comparison:
    """`found` collects the differences by kind. `books/against.py` turns them into the rows of the report."""

    def __init__(
        self, credits: Credits, since: float, until: float | None, testnets: bool, incomplete: Sequence[Profile]
    ) -> None:
        """The inboxes of the `incomplete` profiles may lack true deposits."""
        self.incomplete = incomplete
        self.found: defaultdict[str, Sample] = defaultdict(Sample)
        self.amounts_compared = self.unknown_rows = 0
        self._credits, self._since, self._until, self._testnets = credits, since, until, testnets
        self._problems: dict[RowId, tuple[str, str]] = {}
        """By id, the kind of problem and its detail. It is reported if a row with that id is left
        unmatched at the end.
        """

    def run(self, profiles: Sequence[Profile], progress: Progress) -> None:
        stores = [profile.db for profile in profiles]
        accounts = {*PROVIDERS, *(profile.name for profile in profiles)}
        # Test money counts only if asked for, or if there is no other.
        self._testnets = self._testnets or not any(map(transfers.has_real_money, stores))
        deferred: list[tuple[Transfer, RowId]] = []
        logs, in_several = SharedLogs(stores), dict[str | None, list[Transfer]]()
        for db in stores:
            shared = transfers.shared_tx_keys(db)
            for group in tracked(transfers.by_payment(db), progress, "Comparing", transfers.count(db)):
                if (log := lead(group).chain_ref) in logs:
                    in_several.setdefault(log, []).extend(group)
                else:
                    deferred += self._compare(group, shared, len(stores) > 1)
        for group in in_several.values():
            deferred += self._compare(group, set(), many_stores=True)
        for deposit, tx in deferred:
            if not (tx in self._credits and self._take_by_hash(deposit, tx, must_agree=False)):
                self._note_missing(deposit)
        for name, (line, _, provider, _) in self._credits.remaining():
            if name in self._problems:
                kind, detail = self._problems[name]
            elif damage := damage_to(name):
                kind, detail = "unreadable rows", damage
            else:
                named = provider.lower(), str(name).partition(":")[0]
                account = next((word for word in named if word in accounts), None)
                may_be_true = any(_could_be_of(profile, name, account) for profile in self.incomplete)
                kind, detail = "unknown" if may_be_true else "extra", "unknown"
                self.unknown_rows += 1
            if kind != "harmless":
                where = f"line {line}" if name == "" else f"line {line}: {format_id(name)}"
                self.found[kind].add(f"{where} ({detail})")

    def _compare(self, group: list[Transfer], shared: set[int], many_stores: bool) -> Iterator[tuple[Transfer, RowId]]:
        """Matches one payment, given as its transfers, with the rows of the operator's sheet.

        A row that names only a transaction hash and has another amount may belong to another deposit in that
        transaction. The deposit is then yielded with its hash, to be matched after all the others.
        """
        transfer, credits = lead(group), self._credits
        event_ids: set[str] = set()
        exact: list[RowId] = []
        if not credits.has_only_hashes or len(transfer.id) in _HASH_LENGTHS:
            event_ids = {name.lower() for t in group for name in t.event_ids}
            exact = [name for name in _ids(group, event_ids) if name in credits]
        tx = parse_id(transfer.tx_hash) if transfer.tx_hash else None
        if not _is_deposit(transfer, self._testnets):
            for name in [*exact, tx] if tx and tx in credits else exact:
                self._note_problem(name, *_problem(transfer, name in event_ids))
            return
        stages = set()
        for name in exact:
            for credit in credits.take(name):
                # The sheet may be a log of webhooks, with a row for each event of one deposit. Such rows are not double
                # credits, unless they repeat an event id or have amounts.
                stage = name if name in event_ids and not credit.amount else "a credit"
                if stage in stages:
                    self.found["doubled"].add(f"line {credit.line}: {format_id(name)}")
                stages.add(stage)
                self._check_amount(transfer, credit)
        if tx is not None and tx in credits:
            is_alone = not many_stores and not (shared and index_key(bare_hash(transfer.tx_hash or "")) in shared)
            if not exact and not self._take_by_hash(transfer, tx, must_agree=not is_alone):
                yield transfer, tx
            if tx in credits:
                self._problems[tx] = "doubled", f"as {transfer.id}"
        elif not exact:
            self._note_missing(transfer)

    def _take_by_hash(self, deposit: Transfer, tx: RowId, must_agree: bool) -> bool:
        rows = self._credits.take(tx)
        if must_agree or len(rows) > 1:
            fitting = ("", self._amount_of(deposit))
            rows.sort(key=lambda row: row.amount not in fitting)
            if must_agree and rows[0].amount not in fitting:
                self._credits.put_back(tx, rows)
                return False
            self._credits.put_back(tx, rows[1:])
        self._check_amount(deposit, rows[0])
        return True

    def _amount_of(self, deposit: Transfer) -> str | None:
        return deposit.amount_raw if self._credits.has_raw_amounts else deposit.amount and trim(deposit.amount)

    def _check_amount(self, deposit: Transfer, credit: Credit) -> None:
        where = f"line {credit.line}: {deposit.id}"
        others = [name for name in credit.assets if not _is_in(deposit, name)]
        if others and deposit.symbol:
            self.found["amounts"].add(f"{where} is {deposit.symbol}, and not {others[0].upper():.40}")
        elif others or not credit.amount or (amount := self._amount_of(deposit)) is None:
            self.found["amounts unknown"].add(where)
        else:
            self.amounts_compared += 1
            if credit.amount != amount:
                self.found["amounts"].add(f"{where} is {amount}, and not {credit.amount}")

    def _note_missing(self, deposit: Transfer) -> None:
        if within(deposit.moment, self._since, self._until):
            amount = readable(deposit.amount, deposit.amount_raw) or "an unknown amount"
            self.found["missing"].add(f"{deposit.id} ({amount} of {deposit.asset}, {deposit.tx_hash})")

    def _note_problem(self, name: RowId, kind: str, detail: str) -> None:
        """A transaction may have several transfers, and the most serious problem counts."""
        rank = _LEAST_SERIOUS_FIRST.index
        if name not in self._problems or rank(kind) >= rank(self._problems[name][0]):
            self._problems[name] = kind, detail


def _is_in(deposit: Transfer, name: str) -> bool:
    """A sheet may name an asset by its symbol, by the provider's id for it, or by its contract. In epusdt's sheets, the
    column `token` has the address that was paid."""
    if deposit.symbol and may_stand_for(deposit.symbol, name):
        return True
    return name.lower() in [(other or "").lower() for other in (deposit.asset, deposit.contract, deposit.address)]


def _could_be_of(profile: Profile, name: RowId, account: str | None) -> bool:
    """Whether a row's id could be that of a deposit at this profile.

    It must fit the provider's `id_pattern`, or contain a transaction hash, which could be any provider's. If the row
    names a provider or a profile, that is `account`, and it must be this one.
    """
    if account and account not in (profile.name, profile.provider.name):
        return False
    return isinstance(name, int) or bool(re.search(rf"[0-9a-f]{{64}}|{profile.provider.id_pattern}", name))


def _ids(group: list[Transfer], event_ids: set[str]) -> set[RowId]:
    """Everything but the hash that the operator may have noted for this money."""
    names = {name.lower() for transfer in group for name in (transfer.id, transfer.credit_key)} | event_ids
    # A deposit that a chain scan found first has a key made from its place on the chain. A profile restored from a
    # backup may know it only by the provider's key, while the app still has the scan's.
    names.update(f"{prefix}{t.chain_ref.lower()}" for t in group if t.chain_ref for prefix in ("", "chain:"))
    if group[0].direction == "in" and group[0].id.count(":") == 1:
        names.add(group[0].id.partition(":")[2].lower())  # PQPA's recharge:9001 may be written as 9001.
    return {parse_id(name) if len(name) in _HASH_LENGTHS else name for name in names if name}


def _problem(transfer: Transfer, is_named_by_event: bool) -> tuple[str, str]:
    if transfer.state == "reverted":
        return "reverted", transfer.provider_status
    if transfer.direction != "in":
        return "not incoming", str(transfer.direction)
    if transfer.state == "pending" and is_named_by_event:
        return "harmless", ""  # The row only logs an early event, so it is not a credit.
    return "extra", transfer.provider_status if transfer.why_not == "not_final" else str(transfer.why_not)


def _is_deposit(transfer: Transfer, testnets: bool) -> bool:
    if not transfer.testnet:
        return transfer.creditable
    is_sound = not (transfer.hold or transfer.rejected or transfer.duplicate_of)
    return testnets and transfer.direction == "in" and transfer.state == "final" and is_sound
