"""The table `transfers`."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from operator import attrgetter

from msgspec import json, msgpack
from msgspec.structs import astuple

from wsctl.addresses import bare_hash, is_fragment, plain
from wsctl.grouping import grouped
from wsctl.inbox.repository import GENERATION, having_fragment, index_key, order_by
from wsctl.money.judging import Verdict
from wsctl.money.model import Claim, Hold, Transfer
from wsctl.providers.amounts import trim
from wsctl.store.database import Database, Row, where
from wsctl.store.listing import listing

MOMENT = "coalesce(occurred_at, first_received_at)"
"""`Transfer.moment`, as its index spells it."""
_NEEDS_A_PERSON = "hold IS NOT NULL AND why_not NOT IN ('testnet', 'dust', 'internal', 'duplicate')"
_UNTOLD = "payable AND told IS NULL"

_PLAIN = Transfer.__struct_fields__[:-5]  # all but holds, disputes, verdicts, claims and seq
_SELECT = f"SELECT {', '.join(_PLAIN)}, holds, disputes, verdict, claims, seq FROM transfers"
_WITHOUT_CLAIMS = f"{', '.join(_PLAIN)}, holds, disputes, NULL, NULL, seq"
# `payable` and `hold` are what the manual's SQL example selects by.
_DECIDED = "holds", "disputes", "verdict", "payable", "hold"
_WRITTEN = (*_PLAIN, *_DECIDED, "claims", "tx_key", "sender_key")
_FACTS = (*_PLAIN[:4], *_PLAIN[_PLAIN.index("direction") : _PLAIN.index("occurred_at")])
_OUTCOME = [name for name in _PLAIN if name not in _FACTS]
_facts, _outcome = attrgetter(*_FACTS, "claims"), attrgetter(*_OUTCOME)

decode_claims = msgpack.Decoder(tuple[Claim, ...]).decode
_decode_holds = json.Decoder(tuple[Hold, ...]).decode
_decode_verdicts = msgpack.Decoder(tuple[Verdict, ...]).decode
_encode = msgpack.Encoder().encode


def _transfer(row: Row) -> Transfer:
    transfer = Transfer(*row)
    holds, disputes, verdicts, claims = row[-5:-1]
    transfer.holds = _decode_holds(holds) if holds else ()
    transfer.disputes = _decode_holds(disputes) if disputes else ()
    transfer.verdicts = _decode_verdicts(verdicts) if verdicts else ()
    transfer.claims = decode_claims(claims) if claims else ()
    return transfer


def _row(transfer: Transfer) -> Row:
    return (
        *astuple(transfer)[:-5],
        *_decided(transfer),
        _encode(transfer.claims),
        index_key(bare_hash(transfer.tx_hash)) if transfer.tx_hash else None,
        index_key(plain(transfer.sender)) if transfer.sender else None,
    )


def _decided(transfer: Transfer) -> Row:
    return (
        json.encode(transfer.holds).decode() if transfer.holds else None,
        json.encode(transfer.disputes).decode() if transfer.disputes else None,
        _encode(transfer.verdicts) if transfer.verdicts else None,
        transfer.creditable,
        transfer.hold,
    )


def insert(db: Database, transfers: Iterable[Transfer]) -> None:
    db.insert("transfers", _WRITTEN, [_row(transfer) for transfer in transfers])


def insert_with_seq(db: Database, transfers: Iterable[Transfer]) -> None:
    db.insert("transfers", (*_WRITTEN, "seq"), [(*_row(transfer), transfer.seq) for transfer in transfers])


def update(db: Database, transfers: Iterable[Transfer], before: Mapping[int, Transfer] | None = None) -> None:
    """`before` has the stored ones by `seq`. If a transfer's facts and claims are unchanged, only its outcome is
    written, which leaves most indexes alone."""
    whole, outcomes = [], []
    for transfer in transfers:
        old = before[transfer.seq or 0] if before else None
        if old and _facts(old) == _facts(transfer):
            outcomes.append((*_outcome(transfer), *_decided(transfer), transfer.seq))
        else:
            whole.append((*_row(transfer)[2:], transfer.seq))
    db.each(_setting(_WRITTEN[2:]), whole)
    db.each(_setting((*_OUTCOME, *_DECIDED)), outcomes)


def _setting(columns: Iterable[str]) -> str:
    return f"UPDATE transfers SET {', '.join(f'{name} = ?' for name in columns)} WHERE seq = ?"


def give_up_logs(db: Database, seqs: Collection[int]) -> None:
    """The unique index is checked row by row, so a log's old owner must let go before the new one is written."""
    db.each("UPDATE transfers SET chain_ref = NULL WHERE seq = ?", [(seq,) for seq in seqs])


def with_ids(db: Database, ids: Collection[str]) -> list[Transfer]:
    return [*map(_transfer, db.query(f"{_SELECT} WHERE id IN ?", [*ids]))] if ids else []


def with_seqs(db: Database, seqs: Collection[int]) -> list[Transfer]:
    return [*map(_transfer, db.query(f"{_SELECT} WHERE seq IN ? ORDER BY seq", [*seqs]))] if seqs else []


def without_claims(db: Database, seqs: Collection[int]) -> list[Transfer]:
    sql = f"SELECT {_WITHOUT_CLAIMS} FROM transfers WHERE seq IN ? ORDER BY seq"
    return [*map(_transfer, db.query(sql, [*seqs]))] if seqs else []


def seqs_related_to(db: Database, ids: Iterable[str], hashes: Iterable[str]) -> set[int]:
    """Hashes must be normalised by `bare_hash`."""
    sql = """SELECT seq FROM transfers WHERE id IN ? UNION ALL SELECT seq FROM transfers WHERE tx_key IN ?
        UNION ALL SELECT seq FROM ruled_transactions WHERE tx_key IN ?"""
    keys = [*map(index_key, hashes)]
    return set(db.column(sql, [*ids], keys, keys))


def named(db: Database, name: str) -> list[Transfer]:
    """The transfers that have this id or credit key."""
    sql = f"{_SELECT} WHERE id IN ? AND (id = ? OR credit_key = ?) ORDER BY seq"
    return [*map(_transfer, db.query(sql, _possible_ids(name), name, name))]


def _possible_ids(credit_key: str) -> list[str]:
    """A credit key ends with its transfer's id, so a search by these ids needs no index on credit keys."""
    parts = credit_key.split(":")
    return [":".join(parts[start:]) for start in range(len(parts))]


def find(
    db: Database,
    *,
    tx_hash: str | None = None,
    address: str | None = None,
    reference: str | None = None,
    state: str | None = None,
    creditable: bool = False,
    why_not: str | None = None,
    amount: str | None = None,
    held: bool = False,
    hold: str | None = None,
    disputed: bool = False,
    needs_a_person: bool = False,
    untold: bool = False,
    since: float | None = None,
    until: float | None = None,
    newest_first: bool = False,
) -> Iterator[Transfer]:
    """The transfers come without their claims and verdicts. `tx_hash` and `address` may be fragments."""
    parts = {name: text for name, text in (("tx_hash", tx_hash), ("address", address)) if text and is_fragment(text)}
    tx_hash, address = None if "tx_hash" in parts else tx_hash, None if "address" in parts else address
    tx_hash = tx_hash and bare_hash(tx_hash)
    by_generation = tx_hash is None and (address is not None or reference is not None)
    held = held or needs_a_person or hold is not None or why_not == "held"
    selective = by_generation or tx_hash is not None or held or disputed or bool(parts or amount)
    unusual = state not in (None, "final")
    clause, params = where(
        ("tx_key = ?", None if tx_hash is None else index_key(tx_hash)),
        ("lower(tx_hash) IN ?", None if tx_hash is None else [tx_hash, f"0x{tx_hash}"]),
        (f"seq / {GENERATION} IN ?", _generations(db) if by_generation else None),
        *_at_address(address),
        *(having_fragment(column, fragment) for column, fragment in parts.items()),
        ("(amount = ? OR rtrim(rtrim(amount, '0'), '.') = ? AND amount LIKE '%.%')", amount and trim(amount)),
        ("reference = ?", reference),
        ("state || '' = ?" if selective else "state = ?", state),  # index hiding
        ("state <> 'final'", unusual and not selective),  # partial index
        ("payable", creditable),
        ("why_not = ?", why_not),
        ("hold IS NOT NULL", held),
        ("holds LIKE ?", hold and f'%{{"code":"{hold}"%'),
        ("disputes IS NOT NULL", disputed),
        (_NEEDS_A_PERSON, needs_a_person),
        (_UNTOLD, untold),
        (f"{MOMENT} >= ?", since),
        (f"{MOMENT} < ?", until),
    )
    order = order_by(MOMENT, newest_first, selective or unusual)
    return map(_transfer, listing(db, "transfers", _WITHOUT_CLAIMS, clause, params, order))


def _at_address(address: str | None) -> list[tuple[str, object]]:
    if address is None:
        return []
    return [
        # The index holds only the last six characters of an address.
        ("lower(substr(address, length(address) - 5)) = ?", address.lower()[-6:] if len(address) >= 6 else None),
        ("lower(address) = ?", address.lower()),
        ("address = ?", None if plain(address).startswith("0x") else address),
    ]


def _generations(db: Database) -> list[int]:
    return list(range(count(db) // GENERATION + 2))


def disputed(db: Database) -> list[Transfer]:
    sql = f"SELECT {_WITHOUT_CLAIMS} FROM transfers WHERE disputes IS NOT NULL AND counted ORDER BY seq"
    return [*map(_transfer, db.query(sql))]


def count_disputed(db: Database) -> int:
    return int(db.value("SELECT count(*) FROM transfers WHERE disputes IS NOT NULL AND counted"))


def at_address(db: Database, address: str | None) -> Iterator[Transfer]:
    """The credits at exactly this address, even if it is so short that `find` would take it for a fragment."""
    found = find(db, address=address, creditable=True)
    return (transfer for transfer in found if not address or plain(transfer.address or "") == plain(address))


def credited_at(db: Database, address: str | None) -> Iterator[Transfer]:
    """The credits at this address, and those that name none. Without an address, all credits."""
    yield from at_address(db, address)
    if address:
        sql = f"""SELECT {_WITHOUT_CLAIMS} FROM transfers WHERE seq / {GENERATION} IN ?
            AND lower(substr(address, length(address) - 5)) IS NULL AND payable"""
        yield from map(_transfer, db.query(sql, _generations(db)))


def address_condition(db: Database, address: str) -> tuple[str, list[object]]:
    """SQL for the transfers at this address, which finds them by its index."""
    clause, params = where((f"seq / {GENERATION} IN ?", _generations(db)), *_at_address(address))
    return clause.removeprefix("WHERE "), params


def credited_findings(db: Database) -> list[Transfer]:
    sql = f"SELECT {_WITHOUT_CLAIMS} FROM transfers WHERE subscription_id = 'chain scan' AND payable"  # partial index
    return [*map(_transfer, db.query(sql))]


def credited_without_hash(db: Database, addresses: Iterable[str]) -> list[Transfer]:
    rows = "FROM transfers WHERE tx_hash IS NULL AND address IS NOT NULL AND payable"  # partial index
    if not db.query(f"SELECT 1 {rows} LIMIT 1"):
        return []
    sql = f"SELECT {_WITHOUT_CLAIMS} {rows} AND lower(address) IN ?"
    return [*map(_transfer, db.query(sql, [address.lower() for address in addresses]))]


def last_credited_moment(db: Database, received_before: float) -> float | None:
    moment = db.value(f"SELECT max({MOMENT}) FROM transfers WHERE payable AND first_received_at < ?", received_before)
    return None if moment is None else float(moment)


def credits_after(db: Database, seq: int, limit: int) -> list[Transfer]:
    """One transfer for each credit, in the table's own order, without its claims."""
    sql = f"""SELECT {", ".join(_PLAIN)}, NULL, NULL, verdict, NULL, seq FROM transfers
        WHERE seq > ? AND payable AND counted ORDER BY seq LIMIT ?"""
    return [*map(_transfer, db.query(sql, seq, limit))]


def credited_seqs(db: Database, since: float) -> list[int]:
    return db.column(f"SELECT seq FROM transfers WHERE {MOMENT} >= ? AND payable AND counted ORDER BY seq", since)


def counted(db: Database, since: float | None, until: float | None) -> Iterator[Transfer]:
    """One transfer for each movement of money, without its claims, in the table's own order."""
    clause, params = where(("counted", True), (f"{MOMENT} >= ?", since), (f"{MOMENT} < ?", until))
    return map(_transfer, db.stream(f"SELECT {_WITHOUT_CLAIMS} FROM transfers {clause}", *params))


def by_payment(db: Database) -> Iterator[list[Transfer]]:
    """The transfers of each movement of money. Most are alone, and those are read in the table's own order."""
    with db.snapshot():
        others = grouped(map(_transfer, db.stream(f"{_SELECT} WHERE NOT counted")), _owner)
        for transfer in map(_transfer, db.stream(f"{_SELECT} WHERE counted")):
            yield [transfer, *others.pop(_owner(transfer), ())]
        yield from others.values()


def _owner(transfer: Transfer) -> str:
    return transfer.duplicate_of or transfer.credit_key


def incoming(db: Database, since: float) -> Iterator[Row]:
    """The columns needed to match orders, for each deposit that is or may become creditable."""
    sql = f"""SELECT id, amount, {MOMENT}, chain, network, reference, payable, address, symbol, asset, chain_ref
        FROM transfers WHERE {MOMENT} + 0 >= ? AND counted AND direction = 'in' AND state IN ('pending', 'final')
        AND testnet IS NOT TRUE AND coalesce(why_not, '') IN ('', 'not_final', 'held', 'awaiting_chain')"""
    return db.stream(sql, max(0, since))


def payments(db: Database, since: float) -> Iterator[Row]:
    """The id, transaction, address, amounts, log and credit key of each creditable deposit that has a transaction."""
    sql = f"""SELECT id, tx_hash, address, amount, amount_raw, chain_ref, credit_key FROM transfers
        WHERE {MOMENT} + 0 >= ? AND payable AND counted AND tx_hash IS NOT NULL"""
    return db.stream(sql, since)


def logs(db: Database) -> Iterator[tuple[str, bool]]:
    """The log of each counted transfer that has one, and whether it is credited."""
    return db.stream("SELECT chain_ref, payable FROM transfers WHERE chain_ref IS NOT NULL AND counted")


def shared_tx_keys(db: Database) -> set[int]:
    """The `index_key` of each transaction that has several transfers."""
    return set(db.column("SELECT tx_key FROM transfers WHERE tx_key IS NOT NULL GROUP BY tx_key HAVING count(*) > 1"))


def count(db: Database) -> int:
    """An estimate, which needs no scan."""
    return int(db.value("SELECT max(seq) FROM transfers") or 0)


def has_real_money(db: Database) -> bool:
    return bool(db.query("SELECT 1 FROM transfers WHERE testnet IS NOT TRUE LIMIT 1"))


def unsettled_ids(db: Database) -> list[str]:
    """The transfers that the provider may know more about: pending ones, and deposits without an amount."""
    sql = """SELECT id FROM transfers WHERE state = 'pending' AND state <> 'final' AND NOT rejected UNION
        SELECT id FROM transfers WHERE hold IS NOT NULL AND (asset IS NULL OR coalesce(amount, amount_raw) IS NULL)"""
    return db.column(sql)


def uncreditable_ids(db: Database, since: float | None) -> list[str]:
    """Final incoming transfers of real money that the provider does not call a definite deposit."""
    sql = f"""SELECT id FROM transfers WHERE {MOMENT} >= ? AND state = 'final' AND direction = 'in' AND counted
        AND testnet IS NOT TRUE AND why_not IN ('not_final', 'not_a_deposit')"""
    return db.column(sql, since or 0)


def untold_ids(db: Database, received_since: float | None) -> list[str]:
    """The creditable deposits that the app has never been told of."""
    sql = f"SELECT id FROM transfers WHERE {_UNTOLD} AND counted AND first_received_at >= ? ORDER BY first_received_at"
    return db.column(sql, received_since or 0)


def told_seqs(db: Database, since: float) -> dict[str, int]:
    """A transfer for each credit key that the app has been told of, and that occurred since then."""
    return dict(db.query(f"SELECT credit_key, seq FROM transfers WHERE told IS NOT NULL AND {MOMENT} >= ?", since))


def seqs_of_keys(db: Database, credit_keys: Collection[str]) -> dict[str, int]:
    ids = [ending for key in credit_keys for ending in _possible_ids(key)]
    sql = "SELECT credit_key, seq FROM transfers WHERE id IN ? AND credit_key IN ?"
    return dict(db.query(sql, ids, [*credit_keys]))


def held_seqs(db: Database) -> list[int]:
    return db.column("SELECT seq FROM transfers WHERE hold IS NOT NULL")


def held_seqs_of(db: Database, subscription_ids: Collection[str]) -> list[int]:
    return db.column("SELECT seq FROM transfers WHERE hold IS NOT NULL AND subscription_id IN ?", [*subscription_ids])


def unknown_subscriptions(db: Database) -> set[str]:
    """The subscriptions of held transfers that the provider has not shown as started."""
    return set(
        db.column("""SELECT subscription_id FROM transfers WHERE hold IS NOT NULL AND holds LIKE '%not_our_address%'
            AND subscription_id NOT IN ('', 'chain scan')
            AND subscription_id NOT IN (SELECT id FROM subscriptions WHERE start_block IS NOT NULL)""")
    )


def count_needing_a_person(db: Database) -> int:
    return int(db.value(f"SELECT count(*) FROM transfers WHERE {_NEEDS_A_PERSON}"))


def contracts(db: Database) -> list[tuple[str, str, int]]:
    """How many transfers each network has in each token contract, leaving out what nobody would credit."""
    return db.query("""SELECT network, contract, count(*) FROM transfers
        WHERE contract IS NOT NULL AND NOT rejected AND coalesce(why_not, '') <> 'dust' GROUP BY 1, 2""")
