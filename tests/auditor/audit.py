"""The four rules, checked against the truth and with none of wsctl's own reasoning."""

from collections import Counter
from decimal import Decimal

_ENTRY = "kind, credit_key, amount, symbol, address, reference, basis, chain_ref, tx_hash, actor"


class Audit:
    def __init__(self, world):
        self._world, self._ledgers, self._stopped, self._ever_stopped = world, {}, set(), set()

    def note_stop(self, account, payment):
        self._stopped.add((account, payment.tx, payment.address, payment.units))
        self._ever_stopped.add(payment.tx)

    def note_release(self, account, payment):
        self._stopped.discard((account, payment.tx, payment.address, payment.units))

    def note_restore(self, account):
        self._ledgers.pop(account, None)
        self._stopped = {stop for stop in self._stopped if stop[0] is not account}

    def check(self, account, is_setting):
        """`is_setting` means that the step only changed an asset, an address or a node."""
        before = self._ledgers.get(account)
        entries = self._ledgers[account] = account.db.query(f"SELECT {_ENTRY} FROM ledger ORDER BY seq")
        assert entries[: len(before or ())] == (before or []), "rule 3: an entry was changed"
        standing = {}
        for place, entry in enumerate(entries):
            kind, key, *_, basis, _, _, actor = entry
            is_new = before is not None and place >= len(before)
            if kind == "credit":
                assert standing.setdefault(key, entry) is entry, f"rule 4: credited twice: {entry}"
                if is_new or before is None:
                    self._check_credit(account, entry)
            else:
                assert standing.pop(key)[1:-1] == entry[1:-1], f"rule 3: the reversal of another credit: {entry}"
                assert not (is_new and is_setting), f"rule 3: a setting took a credit back: {entry}"
                assert basis != "chain" or actor != "wsctl", f"rule 3: a word outweighed the chain: {entry}"
        shown = account.db.query(
            "SELECT credit_key, amount, symbol, address, reference, basis FROM transfers WHERE payable AND counted"
        )
        assert sorted(shown) == sorted(entry[1:7] for entry in standing.values()), "rule 3: the transfers differ"
        self._check_paid_once([(entry[5], entry[3], Decimal(entry[2])) for entry in standing.values()], "the ledger")
        for _, _, amount, _, address, *_, tx_hash, _ in standing.values():
            assert (account, tx_hash[2:], address, Decimal(amount)) not in self._stopped, "rule 3: a ruling was dodged"

    def check_app(self, app):
        credits = app.credits()
        self._check_paid_once([credit[2:] for credit in credits], "the app")
        for log, ids in app.final_ids.items():
            is_ruled_on = any(tx in log for tx in self._ever_stopped)
            assert len(ids) == 1 or is_ruled_on, f"rule 4: {log} was credited under two ids"
        history = {payment.ref for payment in self._world.history}
        assert not history & {log for _, log, *_ in credits}, "rule 2: history was forwarded"

    def check_balances(self, app):
        world = self._world
        due = [p for p in world.payments if world.is_due(p)]
        expected = _balances((p.customer, "USDT" if p.contract else "BNB", p.units) for p in due)
        actual = _balances(credit[2:] for credit in app.credits())
        assert actual == expected, f"the app has {actual - expected} too much, and {expected - actual} too little"

    def _check_credit(self, account, entry):
        _, _, amount, symbol, address, reference, basis, chain_ref, tx_hash, actor = entry
        assert amount is not None and tx_hash, f"rule 1: no amount or transaction: {entry}"
        claimed = tx_hash, address, Decimal(amount)
        paid = [p for p in self._world.payments if (f"0x{p.tx}", p.address, p.units) == claimed]
        assert paid, f"rule 1: nobody paid this: {entry}"
        assert symbol == ("USDT" if paid[0].contract else "BNB"), f"rule 1: another asset was paid: {entry}"
        if basis == "chain":
            assert any(p.ref == chain_ref and self._world.chain.is_final(p) for p in paid), f"rule 1: no log: {entry}"
        else:
            assert (symbol == "BNB") if basis == "provider" else (actor != "wsctl"), f"rule 1: no proof: {entry}"
        assert reference is not None and reference == paid[0].customer, f"rule 2: not theirs: {entry}"

    def _check_paid_once(self, credits, where):
        paid = Counter((p.customer, "USDT" if p.contract else "BNB", p.units) for p in self._world.payments)
        assert not (extra := Counter(credits) - paid), f"rule 4: {where} pays more than was paid: {extra}"


def _balances(credits):
    balances = Counter()
    for customer, symbol, amount in credits:
        balances[customer, symbol] += amount
    return balances
