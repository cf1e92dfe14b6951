"""A transfer's state depends on the set of its events, never on their order, number or way in."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import wire
from tests.support.wire import activity, sample, transaction, waas_event
from wsctl.inbox import queries
from wsctl.inbox.intake import Arrival, take_in
from wsctl.profile.profile import Profile
from wsctl.providers import PROVIDERS
from wsctl.providers.records import Settings

OTHER_AMOUNT = {"amount": "1", "amount_raw": "1000000"}
STAGES = ("detected", "finalized", "reverted")
EVENTS = {
    "walletshield": [
        *(activity(stage, subscription_id=name) for stage in STAGES for name in ("sub_1", "sub_2")),
        activity("finalized", subscription_id="sub_1", **OTHER_AMOUNT),
        activity("finalized", subscription_id="sub_1", activity_id=None),
        activity("reverted", subscription_id="sub_1", event_id="old", activity_id=None, reverts_activity_id=None),
    ],
    "waas": [
        *(transaction(s, name, amountRaw="5") for s in ("CONFIRMING", "ODD", "COMPLETED", "REVERSED") for name in "ab"),
        transaction("COMPLETED", "c", amountRaw="6"),
        waas_event("DEPOSIT_REVERSED", depositId="tx-1"),
    ],
    "pqpa": [
        *(sample("pqpa", "recharge", txStatus=status) for status in ("PENDING", "CONFIRMED", "SETTLED", "FAILED")),
        *(sample("pqpa", "withdraw", status=status) for status in ("BROADCASTED", "CONFIRMING", "SUCCESS", "FAILED")),
        sample("pqpa", "recharge", amount="7"),
    ],
}


def ending(provider, batches):
    profile = Profile.scratch(PROVIDERS[provider], Settings())
    for batch in batches:
        arrivals = []
        for event, pulled in batch:
            row = event["data"] if "status" in event.get("data", ()) else wire.pulled(event)
            body = json.dumps(row if pulled else event).encode()
            arrivals.append(Arrival(profile.reader().read(body, pulled=pulled), body, "import", 1.0))
        take_in(profile.db, provider, arrivals)
    assert queries.count_events(profile.db, "quarantined") == 0
    return {
        (t.id, t.subscription_id): (t.state, t.provider_status, t.creditable)
        # What is in dispute keeps the first event's word, and a hold on reverted money decides nothing.
        + (() if t.state == "reverted" else ("held",) if t.hold else (t.amount, t.amount_raw))
        for t in queries.transfers(profile.db)
    }


@pytest.mark.parametrize("provider", EVENTS)
@settings(max_examples=300)
@given(data=st.data())
def test_any_order_and_repetition_ends_in_one_state(provider, data):
    delivery = st.tuples(st.sampled_from(EVENTS[provider]), st.booleans())
    batches = data.draw(st.lists(st.lists(delivery, min_size=1, max_size=4), min_size=1, max_size=5))
    delivered = [event for batch in batches for event, _ in batch]
    once_in_order = [[(event, False)] for event in EVENTS[provider] if event in delivered]
    assert ending(provider, batches) == ending(provider, once_in_order)
