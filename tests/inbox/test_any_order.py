"""Whatever comes, in whatever order: the verdicts are the same, only real money is credited, and the app keeps up."""

import json
from collections import Counter
from contextlib import nullcontext, suppress
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import wire
from tests.support.wire import WALLET, activity, sample, transaction, waas_event
from wsctl.books.totals import totals
from wsctl.errors import CheckFailed, UsageError
from wsctl.forwarding import app, sending
from wsctl.inbox import redecide, restating, rulings
from wsctl.inbox.intake import IncomingEvent, ingest
from wsctl.inbox.policy import address_book, assets
from wsctl.inbox.policy import settings as profile_settings
from wsctl.inbox.repository import ledger, transfers
from wsctl.profile.profile import Profile
from wsctl.providers import PROVIDERS
from wsctl.providers.provider import Asset
from wsctl.providers.records import Settings

SECOND, ONE = "0x" + "ab" * 20, {"amount": "1", "amount_raw": "1000000"}
NO_IDS = {"activity_id": None, "reverts_activity_id": None}
SWEEP = {"from": WALLET, "to": SECOND}
STAGES = ("detected", "finalized", "reverted")
EVENTS = {
    "walletshield": [
        *(activity(stage, subscription_id=name) for stage in STAGES for name in ("sub_1", "sub_2")),
        activity("finalized", subscription_id="sub_1", **ONE),
        activity("finalized", subscription_id="sub_3", **NO_IDS),
        activity("reverted", subscription_id="sub_1", event_id="old", **NO_IDS),
        activity("reverted", subscription_id="sub_1", block_time=None),
        # The same transaction in another block
        *(activity(stage, 2, tx_hash=f"0x{1:064x}", block_number=9) for stage in STAGES[1:]),
        activity("finalized", 3, address=SECOND, subscription_id="sub_4", **SWEEP),
        activity("finalized", 3, direction="out", **SWEEP),
        activity("finalized", 4, address=SECOND, **ONE),
        activity("finalized", 4, address=SECOND.upper(), subscription_id="sub_5", **ONE),
        activity("finalized", 5, token_contract="0x" + "11" * 20),
        activity("finalized", 6, amount="0", amount_raw="0"),
        activity("finalized", 7, network="ethereum-sepolia", is_testnet=True),
    ],
    "waas": [
        *(transaction(s, name, **wire.PAID) for s in ("CONFIRMING", "ODD", "COMPLETED", "REVERSED") for name in "ab"),
        transaction("COMPLETED", "c", amountRaw="6", assetId="USDT"),
        transaction("COMPLETED", "d"),
        transaction("COMPLETED", "e", kind="WITHDRAWAL", **wire.PAID),
        transaction("COMPLETED", "f", id="tx-2", **wire.PAID),
        waas_event("DEPOSIT_REVERSED", depositId="tx-1"),
    ],
    "pqpa": [
        *(sample("pqpa", "recharge", txStatus=status) for status in ("PENDING", "CONFIRMED", "SETTLED", "FAILED")),
        *(sample("pqpa", "withdraw", status=status) for status in ("BROADCASTED", "SUCCESS", "FAILED")),
        sample("pqpa", "recharge", amount="7"),
        sample("pqpa", "recharge", id=2, blockHeight=5),
        sample("pqpa", "recharge", id=3, txHash="0xdef...", address="0xRecipient...", amount="10.5"),
        sample("pqpa", "recharge", id=4, txHash="0x4", amount="0"),
    ],
}
ASSETS = {"walletshield": ("ethereum-mainnet", "USDT"), "waas": ("*", "USDT"), "pqpa": ("chain:11", "token:50")}
IDS = {
    "walletshield": [f"act_{n}" for n in range(1, 6)],
    "waas": ["tx-1", "tx-2"],
    "pqpa": ["recharge:9001", "recharge:2", "recharge:3"],
}
TWINS = {"act_2", "recharge:2"}
"""Further ids for the money of the first. A ruling on that follows to them, unless they are credited by then."""


def no_bar(label, total):
    return nullcontext(lambda steps: None)


class World:
    """A profile, and an app that drops a webhook-id that it has seen and otherwise follows the latest message."""

    def __init__(self, provider):
        self.profile = Profile.scratch(PROVIDERS[provider], Settings())
        self.profile.name = provider  # one with no name keeps no ledger, and asks for no proof
        self.asset({"trust_provider": True, "decimals": 6})
        self.role("deposit", WALLET)  # otherwise it is ours only if it was ever credited, which follows the order
        self.seen, self.credits, self.in_flight = set(), {}, []
        self.has_ruled, self.spared = False, set()
        app.enable(self.profile, "http://127.0.0.1:9/", 0, app.new_secret())

    def file(self, batch):
        arrivals = []
        for event, pulled in batch:
            row = event["data"] if "status" in event.get("data", ()) else wire.pulled(event)
            body = json.dumps(row if pulled else event).encode()
            arrivals.append(IncomingEvent(self.profile.reader().read(body, pulled=pulled), body, "import", 2e9))
        ingest(self.profile, arrivals)

    def asset(self, fields):
        assets.set_asset(self.profile, Asset(*ASSETS[self.profile.provider.name], **fields), None, lambda asset: None)
        redecide.decide_marked(self.profile, no_bar)

    def role(self, role, address=SECOND):
        plan = address_book.plan(self.profile, [address_book.wanted(address, "ethereum-mainnet", None, role)])
        address_book.put(self.profile, plan.added + plan.changed, None)
        redecide.decide_marked(self.profile, no_bar)

    def restate(self, since):
        seqs = restating.chosen(self.profile, [], since)
        restating.restate(self.profile, restating.preview(self.profile, seqs, lambda steps: None), None)

    def rule(self, ruling):
        with suppress(UsageError, CheckFailed):
            credited = {t.id for t in transfers.find(self.profile.db, creditable=True)}
            rulings.rule(self.profile, [rulings.RulingRequest(*ruling, "why")], lambda outcome: True)
            self.has_ruled, self.spared = True, credited & TWINS

    def deliver(self, fate):
        """Reports the attempts under way, and starts the next. The app may get a message whose answer is lost."""
        db = self.profile.db
        for lease in self.in_flight if fate != "refused" else ():
            if lease.id not in self.seen:
                self.seen.add(lease.id)
                self.credits[lease.stream] = json.loads(lease.body)["data"]
        results = [sending.SendResult(lease, None if fate == "taken" else fate) for lease in self.in_flight]
        sending.exchange(db, results, 0, 60)
        db.query("UPDATE outbox SET due_at = 0 WHERE due_at IS NOT NULL")  # skips the backoff
        self.in_flight = sending.exchange(db, [], 99, 60)
        creditable = {t.credit_key for t in transfers.find(db, creditable=True)}
        assert all(lease.stream in creditable for lease in self.in_flight if b'"creditable":true' in lease.body)
        return self.in_flight

    def play(self, steps):
        for action, argument in steps:
            getattr(self, action)(argument)
        return self

    def verdicts(self, without):
        """Leaves out the two things that follow arrival: the side of a conflict shown, and which key has the money."""
        found = Counter()
        for group in transfers.by_payment(self.profile.db):
            if group[0].id in without:
                continue
            lead, codes = group[0], frozenset(hold.code for t in group for hold in t.holds)
            if "reverted_elsewhere" in codes:  # nothing releases it, and suspicions show only on the key with the money
                codes = frozenset({"reverted_elsewhere"})
            amounts = () if "conflict" in codes or lead.state == "reverted" else (lead.amount, lead.amount_raw)
            states = frozenset((t.id, t.subscription_id, t.state, t.provider_status) for t in group)
            found[states, any(t.creditable for t in group), codes, amounts] += 1
        return found


def deliveries(provider):
    delivery = st.tuples(st.sampled_from(EVENTS[provider]), st.booleans())
    return st.tuples(st.just("file"), st.lists(delivery, min_size=1, max_size=4))


ASSET_CHANGES = [{"min_amount": "2"}, {"min_amount": "0"}, {"decimals": 6}, {"decimals": 2}, {"testnet": True}]
changes = st.tuples(st.just("asset"), st.sampled_from([*ASSET_CHANGES, {"testnet": False}])) | st.tuples(
    st.just("role"), st.sampled_from(["deposit", "treasury"])
)


@pytest.mark.parametrize("provider", EVENTS)
@settings(max_examples=100)
@given(data=st.data())
def test_order_and_repetition_do_not_matter(provider, data):
    """A ruling needs its transfer, so those come after the first event. Changes keep their order among themselves."""
    first = ("file", [(EVENTS[provider][0], False)])
    ruled = st.tuples(st.just("rule"), st.tuples(st.sampled_from(["hold", "reject"]), st.just(IDS[provider][0])))
    steps = data.draw(st.lists(deliveries(provider) | deliveries(provider) | changes, max_size=8))
    for ruling in data.draw(st.lists(ruled, max_size=1)):
        steps.insert(data.draw(st.integers(0, len(steps))), ruling)
    delivered = [event for action, batch in steps if action == "file" for event, _ in batch]
    each_once = [("file", [(event, False)]) for event in EVENTS[provider] if event in delivered]
    # A credit stands, so a change reaches those that came before it only when they are restated.
    last = [("restate", 0)] * any(action in ("asset", "role") for action, _ in steps)
    world = World(provider).play([first, *steps, *last])
    # A hold that comes after a reversal is refused, with an error, so the tidy order must not have it either.
    left_out = {"file"} if world.has_ruled else {"file", "rule"}
    # A rejection is of the money that the person has seen by then.
    rejected_at = next((at for at, step in enumerate(steps) if step[0] == "rule" and step[1][0] == "reject"), 0)
    seen = [event for action, batch in steps[:rejected_at] if action == "file" for event, _ in batch]
    early = [step for step in each_once if step[1][0][0] in seen]
    tidy = [first, *early, *(step for step in steps if step[0] not in left_out), *each_once, *last]
    assert world.verdicts(world.spared) == World(provider).play(tidy).verdicts(world.spared)


@pytest.mark.parametrize("provider", EVENTS)
@settings(max_examples=200)
@given(data=st.data())
def test_only_real_money_is_creditable_and_the_app_ends_with_the_inboxs_balance(provider, data):
    ruling = st.tuples(st.sampled_from(["hold", "release", "release", "reject"]), st.sampled_from(IDS[provider]))
    attempt = st.tuples(st.just("deliver"), st.sampled_from(["taken", "taken", "refused", "lost"]))
    step = deliveries(provider) | changes | st.tuples(st.just("rule"), ruling) | attempt | st.just(("restate", 0))
    world = World(provider).play(data.draw(st.lists(step, min_size=4, max_size=25)))
    while world.deliver("taken"):
        pass
    profile = world.profile
    creditable = [*transfers.find(profile.db, creditable=True)]
    for t in creditable:
        assert (t.state, t.direction, t.holds) == ("final", "in", ()) and not (t.testnet or t.rejected)
        assert Decimal(t.amount) > 0 and t.basis
    credited = {key: (d["amount"], d["amount_raw"]) for key, d in world.credits.items() if d.get("creditable")}
    assert credited == {t.credit_key: (t.amount, t.amount_raw) for t in creditable}
    latest = {entry.credit_key: entry for entry in ledger.find(profile.db, None, None, None, None)}
    assert credited == {key: (e.amount, e.amount_raw) for key, e in latest.items() if e.kind == "credit"}
    assert len(credited) == sum(t.count for t in totals([profile], None, None, False) if t.direction == "in")
    assert profile_settings.reprocess(profile, no_bar)["transfers_changed"] == 0  # nothing was left half decided
