"""Evidence for the pure rules, and a ledger to keep between decisions. No store, provider or node is involved."""

from itertools import permutations

from msgspec.structs import replace

from wsctl.grouping import grouped
from wsctl.money import rules, rulings
from wsctl.money.assets import Assets
from wsctl.money.judging import Match, PaymentClaim, Verdict
from wsctl.money.model import CHAIN_SCAN, BookEntry, Claim, Context, Ruling, Transfer
from wsctl.providers.events import Facts
from wsctl.providers.provider import Asset

OURS, OTHER_OF_OURS, CUSTOMER, TOKEN = "0xaa", "0xbb", "0xcc", "0xdd"
TX, OTHER_TX = "01" * 32, "0x" + "02" * 32
USDT = Asset("net", "USDT", "chain", "USDT", TOKEN, 6)
TRUSTED = USDT._replace(trust_provider=True)
# Trusted, and otherwise unknown: a name on the first network, and on a second one.
UNDESCRIBED = Asset("net", "USDT", trust_provider=True)
ELSEWHERE = UNDESCRIBED._replace(network="net2")
DEPOSIT = Facts(
    "in", "transfer", "5", "5000000", 6, "USDT", "net", False, TOKEN, OURS, CUSTOMER, OURS, f"0x{TX}", 10, "0xb1", 0, 7
)
ZERO = {"amount": "0", "amount_raw": "0"}
NINE = {"amount": "9", "amount_raw": "9000000"}
OTHER_BLOCK = {"block_number": 11, "block_hash": "0xb2"}
OUTGOING = {"direction": "out", "address": CUSTOMER}
# What WaaS and PQPA give: no log, no token contract, and one of the two forms of the amount.
SPARSE = dict.fromkeys(("kind", "decimals", "testnet", "contract", "sender", "recipient", "block_number", "block_hash"))
SPARSE |= {"transaction_index": None, "event_index": None}
RAW_ONLY, AMOUNT_ONLY = SPARSE | {"amount": None}, SPARSE | {"amount_raw": None}
RECEIVED, LATER = 100, 200


def claim(state="final", event=None, **changes):
    facts = replace(DEPOSIT, **{name: changes.pop(name) for name in Facts.__struct_fields__ if name in changes})
    return replace(Claim(event or f"evt_{state}", "", repr(facts), state, state, 0, False, facts), **changes)


def key(id="act", address=OURS, network="net"):
    return f"{network}:{address}:{id}"


def transfer(*claims, id="act", sub="sub", **fields):
    claims = [replace(claim, scope=sub) for claim in claims or [claim()]]
    credit_key = key(id, claims[0].facts.address, claims[0].facts.network)
    return replace(Transfer(id, sub, credit_key, RECEIVED, claims=(*claims,)), **fields)


def other(*claims, **fields):
    return transfer(*claims, **{"id": "act2", "sub": "sub2"} | fields)


def legacy(*claims, **fields):
    """Without an activity id, a transfer is named after its event."""
    return transfer(*claims, **{"id": claims[0].reverts or claims[0].event_id, "first_received_at": LATER} | fields)


def log(position=0, sender=CUSTOMER):
    """The first is the one that `DEPOSIT` names."""
    return Match(f"chain:0x{TX}:{position}", 7 + position, sender)


def question(**changes):
    return replace(PaymentClaim("chain", TX, TOKEN, OURS, "5000000", 10, "b1"), **changes)


def verified(*logs, at=50, **asked):
    return Verdict(question(**asked), "verified", "it is final", logs or (log(),), 10, at)


def contradicted(**asked):
    return Verdict(question(**asked), "contradicted", "it is not there")


def proved(*claims, **fields):
    """A transfer for which the chain has verified `DEPOSIT`, whatever its own claims say."""
    return transfer(*claims, **{"verdicts": (verified(),)} | fields)


def finding(position=0, logs=(), **fields):
    """A log that a scan has found."""
    found = log(position)
    seen = claim(event=found.ref, event_index=found.index, transaction_index=None)
    return transfer(seen, id=found.ref, sub=CHAIN_SCAN, **{"verdicts": (verified(*logs),)} | fields)


def context(*rulings, assets=(TRUSTED, ELSEWHERE), book=(), ledger=(), **fields):
    numbered = [replace(ruling, seq=seq) for seq, ruling in enumerate(rulings)]
    return Context(
        assets=Assets(assets),
        rulings=grouped(numbered[::-1], lambda ruling: ruling.credit_key),
        book=grouped(book, lambda entry: entry.address),
        ledger=grouped(ledger, lambda entry: entry.credit_key),
        **fields,
    )


def ruling(action, id="act", at=0, actor="ann", reason="why", **fields):
    return Ruling(key(id), action, at, actor, reason, **fields)


def entry(role="deposit", reference=None, chain="chain", address=OURS, reassigned_at=None):
    return BookEntry(address, chain, reference, role, 0, reassigned_at)


def decided(transfers, context):
    found = {(t.id, t.subscription_id): t for t in rules.decide(transfers, context).transfers}
    return [found[t.id, t.subscription_id] for t in transfers]


def one(*claims, within=None):
    return decided([transfer(*claims)], within or context())[0]


def verdict(transfer):
    """Such as `creditable`, `dust`, `held conflict manual`, or with a dispute `creditable ?conflict`."""
    codes = *(hold.code for hold in transfer.holds), *(f"?{hold.code}" for hold in transfer.disputes)
    return " ".join([transfer.why_not or "creditable", *codes])


def verdicts(transfers, context):
    """They are the same in any order of the transfers and of their claims."""
    results = set()
    for order in permutations(range(len(transfers))):
        for step in (1, -1):
            shuffled = [replace(transfers[place], claims=transfers[place].claims[::step]) for place in order]
            by_place = dict(zip(order, map(verdict, decided(shuffled, context)), strict=True))
            results.add(tuple(by_place[place] for place in range(len(transfers))))
    [result] = results
    return [*result]


def release(transfers, within, id="act", **fields):
    holds = [hold for t in decided(transfers, within) if t.id == id for hold in t.holds]
    return ruling("release", id, lifts=tuple(cause for hold in holds for cause in hold.causes), **fields)


def credits(*transfers, **known):
    """The entries that these transfers get in an empty ledger."""
    return rules.decide(transfers, context(**known)).entries


# Whatever a stored transfer may say of an earlier decision.
_STALE = {
    **dict.fromkeys(Transfer.__struct_fields__[4:-3], "stale"),
    **dict.fromkeys(("decimals", "block_number", "event_index", "occurred_at", "check_at", "releases", "updates"), 3),
    **dict.fromkeys(("rejected", "counted", "claimed", "testnet", "withheld"), True),
    "state": "final",
    "why_not": None,
    "basis": "chain",
    "chain_status": "verified",
    "amount": "777",
}


class Profile:
    """Keeps the ledger, the rulings and the settings from one decision to the next, as a store does.

    By default it has a node and trusts nothing. Every decision is also checked for what must hold of any: it does not
    depend on the order of the transfers or on what they say of earlier decisions, and making it again adds no entry.
    """

    def __init__(self, **known):
        self.known = {"assets": [USDT], "nodes": {"chain": 0}, "now": 1000} | known
        self.ledger, self.rulings, self.transfers, self.shown = [], [], [], []

    def context(self, **changes):
        return context(*self.rulings, ledger=self.ledger, **self.known | changes)

    def sees(self, *transfers, restating=(), **known):
        """Decides these transfers, or else the same as before, under changed settings. Returns their verdicts."""
        self.known |= known
        self.transfers = [replace(t, seq=seq) for seq, t in enumerate(transfers, 1)] or self.transfers
        within = self.context(restating=frozenset(restating))
        decision, self.shown = rules.decide(self.transfers, within), decided(self.transfers, within)
        assert rules.decide([replace(t, **_STALE) for t in self.transfers], within) == decision
        assert rules.decide(self.shown, within) == decision
        assert decided(self.transfers[::-1], within)[::-1] == self.shown

        self.ledger += decision.entries
        ours = self.known["ours_since"] = dict(self.known.get("ours_since", {}))
        for (address, _), since in decision.addresses.items():
            ours[address] = min(since, ours.get(address, since))
        again = rules.decide(self.shown, self.context())
        assert again.entries == []
        paid = {(t.credit_key, t.amount, t.reference) for t in again.transfers if t.creditable and t.counted}
        assert paid == {(e.credit_key, e.amount, e.reference) for e in self.standing}
        return [*map(verdict, self.shown)]

    def rules(self, action, place=0, use=None, reference=None):
        """A person's ruling on one of the transfers. `use` is the place of one of its claims."""
        meant = self.transfers[place]
        request = rulings.RulingRequest(action, meant.id, "why", use=use, reference=reference)
        chosen = None if use is None else meant.claims[use]
        effect = effect_of(request, {meant.seq}, chosen, self.transfers, self.context(actor="ann"))
        self.rulings += effect.rulings
        found = self.sees(restating=effect.restating)
        assert verdict(effect.after) in found
        return found

    @property
    def standing(self):
        return [e for e in {e.credit_key: e for e in self.ledger}.values() if e.kind == "credit"]

    @property
    def lines(self):
        """The ledger, such as `+5 alice, -5 alice`."""
        signs = {"credit": "+", "reversal": "-"}
        return ", ".join(f"{signs[e.kind]}{e.amount} {e.reference or ''}".strip() for e in self.ledger)


def effect_of(request, seqs, chosen, transfers, known):
    """Of one ruling. Raises if it is refused."""
    effects, refused = rulings.effects_of([rulings.Meant(request, seqs, chosen)], transfers, known)
    for refusal in refused.values():
        raise refusal
    return effects[0]
