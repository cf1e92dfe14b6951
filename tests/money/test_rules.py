"""What the providers' claims come to, as tables. The asset is trusted, so the chain has no say here."""

from itertools import permutations

import pytest
from msgspec.structs import replace

from tests.support.money import (
    AMOUNT_ONLY,
    CUSTOMER,
    DEPOSIT,
    LATER,
    NINE,
    OTHER_BLOCK,
    OTHER_OF_OURS,
    OTHER_TX,
    OURS,
    OUTGOING,
    RAW_ONLY,
    RECEIVED,
    TRUSTED,
    TX,
    UNDESCRIBED,
    USDT,
    ZERO,
    claim,
    context,
    credits,
    decided,
    entry,
    legacy,
    one,
    other,
    release,
    ruling,
    transfer,
    verdict,
    verdicts,
)
from wsctl.money import holds
from wsctl.money.claims import adds_nothing, contradiction, merged, overruled_by, says_the_same
from wsctl.money.neighbours import neighbours_of
from wsctl.money.payments import payments_in
from wsctl.providers.events import Facts


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        ("pending", "pending"),
        ("pending final", "final"),
        ("pending failed", "failed"),
        ("final failed", "failed"),
        ("pending reverted", "reverted"),
        ("final reverted", "reverted"),
        ("failed reverted", "reverted"),
    ],
)
def test_the_highest_state_wins(states, expected):
    for order in permutations(states.split()):
        # Neither the provider's own word nor its step may decide between two states.
        claims = [claim(state, provider_status=str(9 - n), step=9 - n) for n, state in enumerate(order)]
        assert one(*claims).state == expected
        assert one(*claims).provider_status == str(9 - order.index(expected))


TREASURY = {"book": [entry("treasury")]}
MINIMUM = {"assets": [TRUSTED._replace(min_amount="5")]}


@pytest.mark.parametrize(
    ("claims", "known", "expected"),
    [
        ([claim()], {}, "creditable"),
        ([claim("pending"), claim()], {}, "creditable"),
        ([claim(**RAW_ONLY)], {}, "creditable"),
        ([claim(**RAW_ONLY)], {"assets": [UNDESCRIBED]}, "awaiting_chain"),
        ([claim(**AMOUNT_ONLY)], {"assets": [UNDESCRIBED]}, "creditable"),
        ([claim(**AMOUNT_ONLY)], {}, "creditable"),
        ([claim()], {"assets": [UNDESCRIBED]}, "creditable"),
        ([claim()], {"assets": []}, "awaiting_chain"),
        *(([claim(state)], {}, "not_final") for state in ("pending", "failed", "reverted")),
        ([claim(provisional=True)], {}, "not_final"),
        ([claim(provisional=True)], {"credit_confirmed": True}, "creditable"),
        ([claim(provisional=True, provider_status="z"), claim(event="later", step=1)], {}, "creditable"),
        ([claim()], {"reverted_events": {("evt_final", "sub")}}, "not_final"),
        ([claim()], {"reverted_events": {("evt_final", "other")}}, "creditable"),
        *(([claim(direction=way)], {}, "not_a_deposit") for way in ("out", "other", None)),
        ([claim(kind="mint")], {}, "not_a_deposit"),
        ([claim(testnet=True)], {}, "testnet"),
        ([claim()], {"assets": [TRUSTED._replace(testnet=True)]}, "testnet"),
        ([claim(testnet=True)], {"assets": [TRUSTED._replace(testnet=False)]}, "testnet"),
        ([claim(**ZERO)], {}, "dust"),
        ([claim(**AMOUNT_ONLY | {"amount": "0.00"})], {"assets": []}, "dust"),
        ([claim(**RAW_ONLY | {"amount_raw": "0"})], {"assets": []}, "dust"),
        ([claim(amount="10", amount_raw="10000000")], MINIMUM, "creditable"),
        ([claim()], MINIMUM, "creditable"),
        ([claim(amount="4.999999", amount_raw="4999999")], MINIMUM, "dust"),
        ([claim(**RAW_ONLY | {"amount_raw": "4999999"})], MINIMUM, "dust"),
        ([claim()], TREASURY, "creditable"),
        ([claim()], TREASURY | {"ours_since": {CUSTOMER: RECEIVED + 1}}, "internal"),
        ([claim()], {"book": [entry("treasury", chain="net")], "ours_since": {CUSTOMER: 0}}, "internal"),
        ([claim()], {"book": [entry("treasury", chain="other")], "ours_since": {CUSTOMER: 0}}, "held own_sender"),
        ([claim()], {"book": [entry()], "ours_since": {CUSTOMER: 0}}, "held own_sender"),
        # The first reason that applies is given.
        ([claim("pending", direction="out")], {}, "not_final"),
        ([claim(direction="out", testnet=True)], {}, "not_a_deposit"),
        ([claim(testnet=True, **ZERO)], {}, "testnet"),
        ([claim(**ZERO)], TREASURY | {"ours_since": {CUSTOMER: 0}}, "dust"),
        # Suspicions
        ([claim(contract="0xee")], {}, "held wrong_token"),
        ([claim(contract="0xDD")], {}, "creditable"),
        ([claim(contract="Tdd")], {"assets": [TRUSTED._replace(contract="TDD")]}, "held wrong_token"),
        ([claim()], {"assets": [TRUSTED._replace(contract="0xDD")]}, "creditable"),
        ([claim(**RAW_ONLY, address="Taa"), claim("pending", **RAW_ONLY, address="TAA")], {}, "held conflict"),
        (
            [claim(**RAW_ONLY, network=None)],
            {"book": [entry()], "assets": [TRUSTED._replace(network="*")]},
            "creditable",
        ),
        (
            [claim()],
            {"assets": [], "book": [entry("treasury", chain="x"), entry(chain="y")], "ours_since": {CUSTOMER: 0}},
            "held own_sender",
        ),
        ([claim(decimals=18)], {}, "held wrong_token"),
        ([claim(decimals=0)], {}, "held wrong_token"),
        ([claim(**AMOUNT_ONLY | {"amount": "5.0000001"})], {}, "held wrong_token"),
        ([claim(**AMOUNT_ONLY | {"amount": "5.00000100"})], {}, "creditable"),
        ([claim(recipient="0xee")], {}, "held inconsistent"),
        ([claim(recipient="0xAA")], {}, "creditable"),
        ([claim(address="0xAA")], {}, "creditable"),
        ([claim(recipient="")], {}, "held inconsistent"),
        ([claim(sender=None)], {}, "held inconsistent"),
        ([claim(sender="0xAA")], {"ours_since": {OURS: 0}}, "held inconsistent"),
        ([claim(**RAW_ONLY | {"sender": OURS})], {}, "held inconsistent"),
        ([claim(**RAW_ONLY | {"address": None})], {}, "held not_our_address"),
        ([claim(**RAW_ONLY | {"address": None}, customer="ann")], {}, "creditable"),
        ([claim(**RAW_ONLY | {"amount_raw": None})], {}, "held unknown_amount"),
        ([claim(**RAW_ONLY | {"asset": None})], {}, "held unknown_amount"),
        ([claim(**RAW_ONLY)], {"assets": [UNDESCRIBED._replace(min_amount="1")]}, "awaiting_chain"),
        ([claim(sender="0xCC")], {"ours_since": {CUSTOMER: RECEIVED}}, "held own_sender"),
        ([claim()], {"ours_since": {CUSTOMER: RECEIVED + 1}}, "creditable"),
        ([claim(contract="0xee", recipient="0xee")], {}, "held wrong_token inconsistent"),
        # They wake nobody for what could not be credited anyway.
        ([claim("pending", contract="0xee")], {}, "not_final"),
        ([claim(contract="0xee", **ZERO)], {}, "dust"),
        # Doubts about the claims themselves hold any transfer that is not reverted.
        ([claim(), claim("failed")], {}, "not_final conflict"),
        ([claim("pending"), claim("pending", "other", **NINE)], {}, "not_final conflict"),
        ([claim(), claim("reverted", **NINE)], {}, "not_final"),
        ([claim(subscription="stopped"), claim("pending")], {}, "held subscription_stopped"),
        ([claim(subscription="unknown")], {}, "held subscription_stopped"),
        ([claim()], {"reused_events": {("evt_final", "sub"): ["a", "b"]}}, "held conflict"),
        ([claim()], {"reused_events": {("evt_final", "other"): ["a", "b"]}}, "creditable"),
        *(
            ([claim()], {"unreadable_reversals": {name: [("evt_q", "d")]}}, "held unreadable_reversal")
            for name in ("act", "evt_final", TX)
        ),
        ([claim()], {"unreadable_reversals": {"other": [("evt_q", "d")]}}, "creditable"),
        (
            [claim(subscription="stopped", contract="0xee"), claim("pending")],
            {"unreadable_reversals": {"act": [("evt_q", "d")]}},
            "held conflict subscription_stopped unreadable_reversal wrong_token",
        ),
        # In a conflict, a disqualification needs every version, and a suspicion only one.
        ([claim(), claim(event="other", direction="out")], {}, "held conflict"),
        ([claim(), claim(event="other", **ZERO)], {}, "held conflict"),
        ([claim(direction="out"), claim(event="other", direction="out", **NINE)], {}, "not_a_deposit conflict"),
        # Stages that complete each other
        ([claim("pending", **RAW_ONLY | {"block_number": 3}), claim()], {}, "creditable"),
        ([claim("pending", **RAW_ONLY), claim(**RAW_ONLY | {"amount_raw": None, "asset": None})], {}, "creditable"),
        (
            [claim("pending", **RAW_ONLY), claim(**RAW_ONLY | {"tx_hash": OTHER_TX, "block_number": 3})],
            {},
            "creditable",
        ),
        ([claim(**RAW_ONLY), claim(event="other", **RAW_ONLY, tx_hash=OTHER_TX)], {}, "held conflict"),
        ([claim("pending", amount="5.0", address="0xAA", tx_hash=TX, block_hash="0xB1"), claim()], {}, "creditable"),
        (
            [
                claim(**RAW_ONLY),
                claim("pending", **RAW_ONLY | {"amount_raw": "9", "asset": None}),
                claim("pending", "other", **RAW_ONLY | {"amount_raw": None}),
            ],
            {},
            "held conflict",
        ),
    ],
)
def test_one_transfer(claims, known, expected):
    assert verdicts([transfer(*claims)], context(**known)) == [expected]


@pytest.mark.parametrize("name", sorted({*Facts.__struct_fields__} - {"testnet"}))
def test_any_other_fact_is_a_conflict(name):
    value = getattr(DEPOSIT, name)
    other = claim("pending", **{name: value + 1 if isinstance(value, int) else f"{value}1"})
    assert one(claim(**{name: "x" if value is None else value}), other).holds[0].code == "conflict"


BOTH = ["creditable", "creditable"]
TWICE = ["held mined_twice", "held mined_twice"]


@pytest.mark.parametrize(
    ("transfers", "expected", "counted"),
    [
        # One deposit that two subscriptions see
        ([transfer(), transfer(sub="sub2")], BOTH, 1),
        ([transfer(), transfer(claim("pending"), sub="sub2")], ["creditable", "not_final"], 1),
        ([transfer(), transfer(claim("reverted"), sub="sub2")], ["held reverted_elsewhere", "not_final"], 1),
        ([transfer(), transfer(claim(**NINE), sub="sub2")], ["held conflict"] * 2, 1),
        (
            [transfer(), transfer(claim(subscription="stopped"), sub="sub2")],
            ["creditable", "held subscription_stopped"],
            1,
        ),
        # ... under two credit keys
        (
            [transfer(), transfer(claim(address="0xAA"), sub="sub2", first_received_at=0)],
            ["duplicate", "creditable"],
            1,
        ),
        ([transfer(), legacy(claim(), sub="sub2")], ["creditable", "duplicate"], 1),
        ([transfer(), legacy(claim(event="own", tx_hash=TX), sub="sub2")], ["creditable", "duplicate"], 1),
        ([transfer(claim("pending")), legacy(claim(), sub="sub2")], ["not_final", "creditable"], 1),
        (
            [transfer(claim(subscription="stopped")), legacy(claim(), sub="sub2")],
            ["duplicate subscription_stopped", "creditable"],
            1,
        ),
        (
            [legacy(claim(event="a"), first_received_at=0), legacy(claim(event="b"), sub="sub2")],
            ["creditable", "duplicate"],
            1,
        ),
        ([transfer(), legacy(claim(**NINE | OTHER_BLOCK), sub="sub2")], ["held conflict", "duplicate conflict"], 1),
        ([transfer(), legacy(claim("reverted", reverts="evt_final"))], ["not_final"] * 2, 1),
        (
            [transfer(), legacy(claim("reverted", reverts="evt_final"), sub="sub2")],
            ["held reverted_elsewhere", "not_final"],
            1,
        ),
        ([legacy(claim()), transfer(claim("reverted", reverts="evt_final", **OTHER_BLOCK))], ["not_final"] * 2, 1),
        (
            [transfer(), legacy(claim("reverted", reverts="unknown"), sub="sub2")],
            ["held reverted_elsewhere", "not_final"],
            1,
        ),
        ([transfer(), other(claim("reverted", reverts="evt_final"), sub="sub")], ["not_final"] * 2, 1),
        (
            [transfer(claim(), claim("pending", subscription="stopped")), legacy(claim(), sub="sub2")],
            ["duplicate subscription_stopped", "creditable"],
            1,
        ),
        # A log that was reverted under another id
        ([transfer(claim("reverted")), legacy(claim(event="own"))], ["not_final", "held conflict"], 2),
        ([transfer(), legacy(claim("reverted", reverts="unknown"))], ["held conflict", "not_final"], 2),
        ([transfer(claim("reverted", **OTHER_BLOCK)), legacy(claim(event="own"))], ["not_final", "creditable"], 2),
        ([legacy(claim("reverted", "a", **RAW_ONLY)), transfer(claim(**RAW_ONLY))], ["not_final", "creditable"], 2),
        (
            [transfer(), legacy(claim(), sub="sub2"), other(claim("reverted"), sub="sub3")],
            ["creditable", "duplicate", "not_final"],
            2,
        ),
        (
            [transfer(), legacy(claim(), sub="sub2"), legacy(claim(event="own"), sub="sub3")],
            ["creditable", "duplicate", "duplicate"],
            1,
        ),
        # Two payments
        ([transfer(), legacy(claim(event="own", network="net2"), sub="sub2")], BOTH, 2),
        ([transfer(), legacy(claim(event="own", **OUTGOING), sub="sub2")], ["held own_sender", "not_a_deposit"], 2),
        (
            [
                transfer(),
                other(claim(tx_hash=OTHER_TX)),
                other(claim("pending", tx_hash=OTHER_TX, network="net2"), id="act", sub="sub3"),
            ],
            [*BOTH, "not_final"],
            3,
        ),
        (
            [transfer(claim(**RAW_ONLY)), other(claim(**RAW_ONLY, direction="out", network="net2"))],
            ["creditable", "not_a_deposit"],
            2,
        ),
        (
            [
                transfer(claim(**RAW_ONLY)),
                other(claim(**RAW_ONLY, direction="out", tx_hash=OTHER_TX, address=CUSTOMER), id="act"),
                other(claim(**RAW_ONLY, direction="out", tx_hash=OTHER_TX)),
            ],
            ["creditable", *["not_a_deposit"] * 2],
            3,
        ),
        ([transfer(claim(**RAW_ONLY)), other(claim(direction="out"))], ["creditable", "not_a_deposit"], 2),
        (
            [
                transfer(claim(**RAW_ONLY, tx_hash=None, address=None, customer="ann")),
                other(claim(**RAW_ONLY, tx_hash=None), id="act"),
            ],
            BOTH,
            2,
        ),
        ([transfer(), other(claim(tx_hash=OTHER_TX, **OTHER_BLOCK))], BOTH, 2),
        ([transfer(), other(claim(event_index=8))], BOTH, 2),
        ([transfer(), legacy(claim(event="own", event_index=8), sub="sub2")], BOTH, 2),
        ([transfer(), other(claim(network="net2", **OTHER_BLOCK))], BOTH, 2),
        ([transfer(), other(claim(network="net2"), id="act")], BOTH, 2),
        ([transfer(claim(**AMOUNT_ONLY)), other(claim(**AMOUNT_ONLY))], BOTH, 2),
        ([legacy(claim(event="a", **AMOUNT_ONLY)), legacy(claim(event="b", **AMOUNT_ONLY), sub="sub2")], BOTH, 2),
        ([transfer(claim(**AMOUNT_ONLY)), other(claim(**AMOUNT_ONLY | {"block_number": 3}))], BOTH, 2),
        (
            [transfer(claim(**AMOUNT_ONLY | {"tx_hash": None, "block_number": n})) for n in [1]]
            + [other(claim(**AMOUNT_ONLY | {"tx_hash": None, "block_number": 2}))],
            BOTH,
            2,
        ),
        # Mined twice
        ([transfer(), other(claim(event_index=8, **OTHER_BLOCK))], TWICE, 2),
        ([transfer(), other(claim(event_index=8, block_hash="0xb2"))], TWICE, 2),
        ([transfer(), other(claim(event_index=8, block_hash="0xB1"))], BOTH, 2),
        ([transfer(), other(claim(tx_hash=TX))], TWICE, 2),
        ([transfer(), legacy(claim(event="own"))], TWICE, 2),
        ([transfer(), other(claim(address=OTHER_OF_OURS, recipient=OTHER_OF_OURS), id="act")], TWICE, 2),
        # ... but another transaction is other money, whatever its id
        (
            [transfer(), other(claim(address=OTHER_OF_OURS, recipient=OTHER_OF_OURS, tx_hash=OTHER_TX), id="act")],
            BOTH,
            2,
        ),
        (
            [transfer(claim(**AMOUNT_ONLY | {"block_number": 4})), other(claim(**AMOUNT_ONLY | {"block_number": 3}))],
            TWICE,
            2,
        ),
        ([transfer(), other(claim("reverted", **OTHER_BLOCK))], ["creditable", "not_final"], 2),
        ([transfer(), other(claim("pending", **OTHER_BLOCK))], ["creditable", "not_final"], 2),
        ([transfer(), other(claim(), claim("reverted"))], ["creditable", "not_final"], 2),
        (
            [
                transfer(),
                other(claim(event="x", **OTHER_BLOCK)),
                legacy(claim("reverted", reverts="x", **OTHER_BLOCK), sub="sub3"),
            ],
            ["creditable", "held reverted_elsewhere mined_twice", "not_final"],
            2,
        ),
        (
            [transfer(), other(claim(event_index=8, **OTHER_BLOCK, **OUTGOING))],
            ["held mined_twice", "not_a_deposit"],
            2,
        ),
        ([transfer(), other(), legacy(claim(event="own"), sub="sub3")], ["held mined_twice"] * 3, 3),
        (
            [transfer(claim(), claim(event="x", **OTHER_BLOCK)), other(claim("pending"))],
            ["held conflict", "not_final"],
            2,
        ),
        # Sweeps
        ([transfer(), other(claim(**OUTGOING))], ["held own_sender", "not_a_deposit"], 2),
        ([transfer(), other(claim("pending", **OUTGOING))], ["held own_sender", "not_final"], 2),
        ([transfer(), other(claim("failed", **OUTGOING))], ["creditable", "not_final"], 2),
        ([transfer(), other(claim(event_index=8, **OUTGOING))], ["creditable", "not_a_deposit"], 2),
        ([transfer(), other(claim(direction="other", address=CUSTOMER))], ["creditable", "not_a_deposit"], 2),
        (
            [transfer(claim(**RAW_ONLY)), other(claim(direction="out", **RAW_ONLY, address="0xAA"))],
            ["held own_sender", "not_a_deposit"],
            2,
        ),
        ([transfer(claim(**RAW_ONLY)), other(claim(**RAW_ONLY, **OUTGOING))], ["creditable", "not_a_deposit"], 2),
    ],
)
def test_transfers_that_bear_on_each_other(transfers, expected, counted):
    assert verdicts(transfers, context()) == expected
    assert sum(transfer.counted for transfer in decided(transfers, context())) == counted


@pytest.mark.parametrize("second", [transfer(claim(address="0xAA"), sub="sub2"), legacy(claim(), sub="sub2")])
def test_of_two_keys_the_money_goes_under_the_one_that_the_ledger_has(second):
    both = [transfer(), second]
    for credited, expected in zip(both, (["creditable", "duplicate"], ["duplicate", "creditable"]), strict=True):
        known = context(ledger=credits(credited))
        assert verdicts(both, known) == expected
        assert [t.counted for t in decided(both, known)] == [t is credited for t in both]


def test_a_transfer_that_another_reverts_is_no_rival():
    known = context(reverted_events={("evt_final", "sub2")})
    assert verdicts([transfer(), other(claim(**OTHER_BLOCK))], known) == ["creditable", "not_final"]


def test_a_disputed_payment_is_joined_by_the_log_that_it_shows():
    disputed = [transfer(claim(), claim(event="x", event_index=8)), transfer(claim(event_index=9), sub="sub2")]
    found = decided([*disputed, legacy(claim(event="own"), sub="sub3")], context())
    assert verdict(found[2]) == "duplicate conflict"


def test_a_payment_is_not_in_conflict_with_its_own_reversal():
    transfers = [legacy(claim()), legacy(claim("reverted", reverts="evt_final"), sub="sub2"), other(claim("pending"))]
    assert verdicts(transfers, context())[0] == "held reverted_elsewhere"


def test_a_sweep_to_the_treasury_is_internal_by_its_outgoing_side_alone():
    assert verdicts([transfer(), other(claim(**OUTGOING))], context(**TREASURY))[0] == "internal"


def test_every_version_of_a_conflict_may_be_a_sweep():
    outgoing = other(claim(event_index=8), claim(event="x", **OUTGOING))
    assert verdict(decided([transfer(), outgoing], context())[0]) == "held own_sender"
    disputed = transfer(claim(event_index=8), claim(event="x"))
    assert verdicts([disputed, other(claim(**OUTGOING))], context())[0] == "held conflict own_sender"


def test_an_outgoing_transfer_needs_no_proof_to_show_another_block():
    outgoing = other(claim(event_index=8, asset="DAI", **OTHER_BLOCK, **OUTGOING))
    assert verdicts([transfer(), outgoing], context())[0] == "held mined_twice"


def test_the_sender_is_judged_by_the_first_subscription_to_see_the_money():
    transfers = [transfer(), transfer(sub="a", first_received_at=RECEIVED + 2)]
    assert verdicts(transfers, context(ours_since={CUSTOMER: RECEIVED + 1})) == BOTH


@pytest.mark.parametrize(
    ("transfers", "expected"),
    [
        ([transfer(), transfer(claim("reverted"), sub="sub2")], 1),
        ([transfer(claim(subscription="stopped")), transfer(sub="sub2")], 1),
        ([transfer(claim("pending")), transfer(claim("pending", subscription="stopped"), sub="sub2")], 1),
        ([transfer(claim("pending")), transfer(claim(testnet=True), sub="sub2")], 1),
        ([legacy(claim(**ZERO), sub="sub2"), transfer(claim(**ZERO))], 1),
    ],
)
def test_the_transfer_that_counts_in_totals(transfers, expected):
    assert [t.counted for t in decided(transfers, context())] == [place == expected for place in range(2)]


@pytest.mark.parametrize(
    ("new", "difference", "is_repeat"),
    [
        (claim(occurred_at=5, reference="r"), None, True),
        (claim("pending", "again", **RAW_ONLY), None, True),
        (claim(step=1), None, False),
        (claim(customer="c"), None, False),
        (claim(reference="other"), None, False),
        (claim(occurred_at=4), None, False),
        (claim("failed"), "its events say that it is both final and failed", False),
        (claim("reverted", **NINE), "its events disagree on amount: 5 and 9", False),
    ],
)
def test_what_a_new_claim_brings(new, difference, is_repeat):
    overruled = claim(event="overruled", reference="r", **NINE)
    known = [claim("pending", reference="r"), overruled, claim(occurred_at=5, reference="r")]
    assert contradiction(known, new) == difference
    assert adds_nothing(known, new) == is_repeat


@pytest.mark.parametrize(
    ("changes", "reference", "is_repeat"),
    [
        ({}, "r", True),
        ({"amount": "5.0", "sender": None}, "r", True),
        ({}, "other", False),
        ({"customer": "ann"}, "r", False),
        ({"tx_hash": OTHER_TX}, "r", False),
    ],
)
def test_which_copies_of_an_event_are_repeats(changes, reference, is_repeat):
    assert says_the_same(claim(reference="r"), claim(**changes).facts, reference) == is_repeat


class TestRulings:
    @pytest.mark.parametrize(
        ("second", "is_rival"),
        [(claim(), True), (claim(event_index=8, **NINE | OTHER_BLOCK), True), (claim(event_index=8), False)],
    )
    def test_only_one_side_of_what_is_mined_twice_may_be_released(self, second, is_rival):
        transfers = [transfer(), other(second), other(claim(event_index=9, block_number=12), id="act3")]
        for rulings, released in (
            ([], False),
            ([ruling("release", lifts=("sender",))], False),
            ([release(transfers, context())], True),
        ):
            first, asked, _ = found = payments_in(transfers, context(*rulings))
            [beside] = neighbours_of(found).values()
            assert holds.released_rival(asked, beside) is (first if released and is_rival else None)
            assert holds.released_rival(first, beside) is None

    def test_a_released_log_has_a_rival_too(self):
        transfers = [transfer(), other()]
        first, second = payments_in(transfers, context(release(transfers, context())))
        assert holds.released_rival(second, neighbours_of([first, second])[TX]) is first

    def test_a_ruling_that_overrules_every_claim_settles_nothing(self):
        claims = transfer(claim(), claim("pending", **NINE)).claims
        everything = context(ruling("release", overrules=tuple(claim.key for claim in claims)))
        assert verdict(one(*claims, within=everything)) == "held conflict"

    def test_a_released_token_is_that_token_alone(self):
        lift = release([transfer(claim(contract="0xee"))], context())
        for contract, expected in (("0xEE", "creditable"), ("0xff", "held wrong_token")):
            assert verdict(one(claim(contract=contract), within=context(lift))) == expected

    def test_a_rejection_ends_every_hold_and_frees_the_other_side(self):
        transfers = [transfer(claim(subscription="stopped")), other()]
        rejected, freed = decided(transfers, context(replace(release(transfers, context(), at=LATER), action="reject")))
        assert (verdict(rejected), rejected.rejected, rejected.counted) == ("rejected", True, False)
        assert (verdict(freed), freed.rejected) == ("creditable", False)
        assert verdict(one(claim(**ZERO), within=context(ruling("reject")))) == "dust"

    def test_a_ruling_follows_the_money_to_its_other_keys(self):
        transfers = [transfer(), legacy(claim(), sub="sub2")]
        ledger = credits(transfers[1])
        assert verdicts(transfers, context(ruling("reject"), ledger=ledger)) == ["rejected"] * 2
        assert verdicts(transfers, context(ruling("hold"), ledger=ledger)) == ["duplicate manual", "held manual"]

    def test_a_manual_hold_lasts_until_it_is_released(self):
        hold = ruling("hold")
        assert verdict(one(claim("pending"), within=context(hold))) == "not_final manual"
        lift = release([transfer()], context(hold))
        assert verdict(one(within=context(hold, lift))) == "creditable"
        assert verdict(one(within=context(hold, lift, hold))) == "held manual"

    @pytest.mark.parametrize(
        ("before", "known", "later", "known_later"),
        [
            (
                [transfer(claim(subscription="stopped"))],
                {},
                [transfer(claim(subscription="stopped"), claim("pending", subscription="stopped"))],
                {},
            ),
            (
                [transfer()],
                {"unreadable_reversals": {"act": [("q", "1")]}},
                None,
                {"unreadable_reversals": {"act": [("q", "1"), ("q", "2")]}},
            ),
            (
                [transfer()],
                {"reused_events": {("evt_final", "sub"): "ab"}},
                None,
                {"reused_events": {("evt_final", "sub"): "abc"}},
            ),
            ([transfer(claim(contract="0xee"))], {}, None, {"assets": [TRUSTED._replace(decimals=2)]}),
            ([transfer(claim(contract="0xee"))], {}, None, {"ours_since": {CUSTOMER: 0}}),
            ([transfer()], {"ours_since": {CUSTOMER: 0}}, [transfer(claim(recipient="0xee"))], {}),
            ([transfer(claim(recipient="0xee"))], {}, None, {"ours_since": {CUSTOMER: 0}}),
            ([transfer(), other()], {}, [transfer(), other(), other(id="act3")], {}),
            (
                [transfer(), other(claim(event_index=8, **OTHER_BLOCK))],
                {},
                [transfer(), other(claim(event_index=8, block_number=12))],
                {},
            ),
        ],
    )
    def test_a_release_lifts_what_it_showed_and_no_later_hold(self, before, known, later, known_later):
        assert verdicts(before, context(**known))[0].startswith("held")
        lift = release(before, context(**known))
        assert verdicts(before, context(lift, **known))[0] == "creditable"
        assert verdicts(later or before, context(lift, **known_later))[0].startswith("held")

    @pytest.mark.parametrize(
        "transfers",
        [
            [transfer(claim(**RAW_ONLY | {"amount_raw": None}))],
            [transfer(claim(**RAW_ONLY | {"asset": None}))],
            [transfer(), transfer(claim("reverted"), sub="sub2")],
            [transfer(claim(), claim("pending", **NINE))],
        ],
    )
    def test_some_holds_are_not_lifted_by_a_release_alone(self, transfers):
        assert verdicts(transfers, context(release(transfers, context())))[0].startswith("held")

    @pytest.mark.parametrize(
        ("claims", "right", "expected"),
        [
            ([claim("pending"), claim(**NINE)], 0, ("creditable", "5")),
            ([claim("pending"), claim(**NINE)], 1, ("creditable", "9")),
            ([claim(direction="out"), claim(event="other")], 0, ("not_a_deposit", "5")),
            ([claim(direction="out"), claim(event="other")], 1, ("creditable", "5")),
            ([claim(), claim("failed")], 0, ("creditable", "5")),
            ([claim(), claim("failed")], 1, ("not_final", "5")),
            ([claim("pending"), claim("failed", **NINE), claim(**NINE)], 0, ("not_final", "5")),
            ([claim(), claim("reverted", **NINE)], 0, ("not_final", "5")),
        ],
    )
    def test_a_conflict_ends_as_the_person_says(self, claims, right, expected):
        claims = transfer(*claims).claims
        wrong = overruled_by(claims[right].facts, claims[right].state, claims)
        earlier = ruling("release", overrules=(claims[right].key,))
        settled = one(*claims, within=context(earlier, ruling("release", overrules=wrong), ruling("release")))
        assert (verdict(settled), settled.amount) == expected

    @pytest.mark.parametrize(
        ("later", "expected"),
        [
            (claim(event="later"), "creditable"),
            (claim(event="later", **NINE), "held conflict"),
            (claim("failed", "later"), "not_final conflict"),
        ],
    )
    def test_a_later_event_may_dispute_a_settled_conflict(self, later, expected):
        claims = transfer(claim(), claim("pending", **NINE)).claims
        settled = context(ruling("release", overrules=(claims[1].key,)))
        assert verdict(one(*claims, later, within=settled)) == expected


class TestWhatIsShown:
    def test_the_facts_of_a_deposit(self):
        shown = one(claim("pending", occurred_at=2), claim(occurred_at=1, reference="new"))
        fields = "direction amount amount_raw decimals asset network testnet contract address sender tx_hash"
        for name in [*fields.split(), "block_number", "block_hash", "event_index"]:
            assert getattr(shown, name) == getattr(DEPOSIT, name), name
        assert (shown.chain, shown.symbol, shown.occurred_at, shown.reference) == ("chain", "USDT", 1, "new")
        assert (shown.claimed, shown.duplicate_of) == (True, None)

    def test_two_references_are_a_conflict_that_shows_the_later(self):
        shown = one(claim("pending", reference="old"), claim(reference="new"))
        assert (verdict(shown), shown.reference) == ("held conflict", "new")

    def test_a_transfer_occurred_at_its_earliest_time(self):
        assert {
            one(*order).occurred_at for order in permutations([claim(occurred_at=1), claim("pending", occurred_at=2)])
        } == {1}

    def test_equal_stages_give_one_answer_in_any_order(self):
        claims = [
            claim("pending", **RAW_ONLY, tx_hash=OTHER_TX, provider_status="b"),
            claim("pending", **RAW_ONLY, tx_hash="0x03", provider_status="b"),
            claim("pending", **RAW_ONLY, provider_status="a"),
        ]
        assert {(one(*order).tx_hash, one(*order).provider_status) for order in permutations(claims)} == {("0x03", "b")}

    def test_a_transfer_that_another_reverts(self):
        shown = one(within=context(reverted_events={("evt_final", "sub")}))
        assert (shown.state, shown.provider_status) == ("reverted", "reverted")

    def test_a_conflict_between_transactions_bears_only_on_the_one_that_is_shown(self):
        disputed = transfer(claim(), claim(event="x", tx_hash=OTHER_TX, event_index=8, **OTHER_BLOCK))
        shown, neighbour = decided([disputed, other(claim(event_index=8))], context())
        assert (shown.tx_hash, verdict(neighbour)) == (f"0x{TX}", "creditable")

    def test_of_transfers_that_came_at_one_moment_the_first_stored_is_first(self):
        rows = [transfer(claim(**NINE), sub="new"), transfer(claim(**ZERO), sub="b", seq=2), transfer(seq=1)]
        assert {decided(order, context())[0].amount for order in permutations(rows)} == {"5"}

    def test_the_providers_customer_is_the_reference(self):
        assert one(claim(customer="ann"), within=context(book=[entry(reference="a")])).reference == "ann"

    def test_a_release_completes_its_facts_from_the_claims_that_agree(self):
        assert merged(Facts("in", amount="5"), [claim(), claim(**NINE)]) == DEPOSIT

    def test_a_key_stays_claimed(self):
        transfers = [transfer(claim("reverted")), other(claim("pending"))]
        assert [t.claimed for t in decided(transfers, context(ledger=credits(transfer())))] == [True, False]

    def test_a_conflict_shows_the_first_events_word(self):
        assert one(claim("pending"), claim(**NINE)).amount == "5"
        assert one(claim(**NINE), claim("pending")).hold == "its events disagree on amount: 5 and 9"
        earlier = transfer(claim(**NINE), sub="z", first_received_at=RECEIVED - 1)
        assert decided([transfer(), earlier], context())[0].amount == "9"

    @pytest.mark.parametrize("step", [1, -1])
    def test_the_latest_stage_knows_the_transaction_best(self, step):
        claims = [claim("pending", **RAW_ONLY | {"tx_hash": "0x09"}, reference="r", occurred_at=3), claim(**RAW_ONLY)]
        shown = one(*claims[::step])
        assert (shown.tx_hash, shown.reference, shown.occurred_at) == (f"0x{TX}", "r", 3)

    @pytest.mark.parametrize("given", [RAW_ONLY, AMOUNT_ONLY])
    def test_the_assets_decimals_complete_the_amount(self, given):
        shown = one(claim(**given))
        assert (shown.amount, shown.amount_raw, shown.decimals) == ("5", "5000000", 6)

    def test_the_assets_decimals_never_replace_the_providers(self):
        shown = one(claim(), within=context(assets=[TRUSTED._replace(decimals=2, testnet=True)]))
        assert (shown.amount, shown.amount_raw, shown.decimals, shown.testnet) == ("5", "5000000", 6, True)

    @pytest.mark.parametrize(
        ("given", "assets", "book", "expected"),
        [
            ("own", [USDT], [entry(reference="a")], "own"),
            (None, [USDT], [entry(reference="b", chain="x"), entry(reference="a")], "a"),
            (None, [USDT], [entry(reference="a", chain="x")], None),
            (None, [], [entry(reference="a", chain="x"), entry(reference="a", chain="y")], "a"),
            (None, [], [entry(reference="a", chain="x")], "a"),
            (None, [], [entry(reference="a", chain="x"), entry(reference="b", chain="y")], None),
        ],
    )
    def test_the_book_supplies_a_reference(self, given, assets, book, expected):
        assert one(claim(reference=given), within=context(assets=assets, book=book)).reference == expected


def test_a_sweep_that_two_checks_notice_is_held_once():
    sweep = [transfer(), other(claim(**OUTGOING))]
    assert verdicts(sweep, context(ours_since={CUSTOMER: 0}))[0] == "held own_sender"
