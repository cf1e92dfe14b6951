"""Rule 2: our own records say whose it is."""

import pytest
from msgspec.structs import replace

from tests.support.money import (
    CUSTOMER,
    NINE,
    OTHER_OF_OURS,
    OTHER_TX,
    OURS,
    RAW_ONLY,
    RECEIVED,
    TRUSTED,
    USDT,
    Profile,
    claim,
    context,
    credits,
    entry,
    finding,
    legacy,
    log,
    one,
    other,
    proved,
    ruling,
    transfer,
    verdict,
    verified,
)
from wsctl.money import rules
from wsctl.providers.records import Watch

HELD = "held not_our_address"


def watch(id="sub", **changes):
    return {id: replace(Watch(id, "net", OURS, 0, reference="alice", start_block=10), **changes)}


def webhook(*words, **changes):
    return claim(*words, signed=True, **{"reference": "bob"} | changes)


@pytest.mark.parametrize(
    ("claims", "subscriptions", "expected", "lines"),
    [
        ([webhook()], watch(), "creditable", "+5 alice"),
        ([webhook(address="0xAA")], watch(), "creditable", "+5 alice"),
        ([webhook()], watch(reference=None), "creditable", "+5"),
        ([webhook()], watch(address=OTHER_OF_OURS), HELD, ""),
        ([webhook()], watch(network="net2"), HELD, ""),
        ([webhook()], watch(start_block=11), HELD, ""),
        ([webhook(**RAW_ONLY)], watch(start_block=1), HELD, ""),
        ([webhook()], watch(start_block=None), HELD, ""),
        ([webhook()], {"sub": None}, HELD, ""),
        # The provider's own record needs no such check.
        ([claim()], watch(start_block=11), "creditable", "+5 alice"),
        ([webhook(pulled_too=True)], {"sub": None}, "creditable", "+5 bob"),
        ([webhook(), claim("pending")], watch(start_block=11), "creditable", "+5 alice"),
        # Without the API, the events name the customer.
        ([webhook()], {}, "creditable", "+5 bob"),
        ([webhook("pending"), webhook(reference=None)], {}, "creditable", "+5 bob"),
        ([webhook("pending", reference=None), webhook(reference=None)], {}, "creditable", "+5"),
        ([webhook("pending", reference="carol"), webhook()], {}, "held conflict", ""),
        ([webhook("pending", reference="carol"), webhook()], watch(), "creditable", "+5 alice"),
        ([claim("pending", customer="ann"), claim()], {}, "creditable", "+5 ann"),
    ],
)
def test_a_webhook_must_fit_its_subscription(claims, subscriptions, expected, lines):
    profile = Profile(subscriptions=subscriptions)
    assert (profile.sees(proved(*claims)), profile.lines) == ([expected], lines)


def test_a_pulled_event_vouches_only_for_its_own_version():
    profile = Profile(subscriptions=watch(start_block=11))
    profile.sees(proved(webhook(), claim(event="pulled", **NINE)))
    assert (profile.shown[0].amount, profile.lines) == ("9", "")


def test_the_feed_names_the_customer_better_than_a_later_webhook():
    profile = Profile()
    profile.sees(proved(claim("pending", reference="alice"), webhook()))
    assert (profile.rules("release"), profile.lines) == (["creditable"], "+5 alice")


@pytest.mark.parametrize(("id", "expected"), [("act", "creditable"), ("act2", "creditable ?mined_twice")])
def test_a_claim_under_another_customers_subscription_does_not_take_the_money(id, expected):
    profile = Profile(subscriptions=watch() | watch("bobs", address=OTHER_OF_OURS, reference="bob"))
    stray = proved(webhook(), id=id, sub="bobs", first_received_at=0)
    assert profile.sees(stray) == [HELD]
    assert profile.shown[0].reference is None
    assert profile.sees(stray, proved(webhook()))[1] == expected
    assert (profile.shown[0].why_not, profile.lines) == ("duplicate" if id == "act" else "held", "+5 alice")
    assert profile.ledger[0].chain_ref == log().ref


def test_an_unknown_subscription_holds_until_the_provider_shows_it():
    profile = Profile(subscriptions={"sub": None})
    assert profile.sees(proved(webhook())) == [HELD]
    assert (profile.sees(subscriptions=watch()), profile.lines) == (["creditable"], "+5 alice")


def test_a_subscription_that_becomes_unknown_leaves_a_credit_alone():
    profile = Profile(assets=[TRUSTED])
    profile.sees(transfer(webhook()))
    assert (profile.sees(subscriptions={"sub": None}), profile.lines) == (["creditable"], "+5 bob")


@pytest.mark.parametrize(
    ("changes", "book", "expected", "lines"),
    [
        ({}, entry(reference="alice"), "creditable", "+5 alice"),
        ({"customer": "alice"}, entry(reference="alice"), "creditable", "+5 alice"),
        ({"customer": "bob"}, entry(reference="alice"), HELD, ""),
        ({"customer": "bob"}, entry(), "creditable", "+5 bob"),
        ({"customer": "bob"}, entry(reference="alice", chain="fork"), "creditable", "+5 bob"),
        # The block's time is 50, whatever the event says.
        ({}, entry(reference="carol", reassigned_at=50), "creditable", "+5 carol"),
        ({"occurred_at": 60}, entry(reference="carol", reassigned_at=51), HELD, ""),
        ({"reference": "alice"}, entry(reference="carol", reassigned_at=51), "creditable", "+5 alice"),
    ],
)
def test_the_address_book(changes, book, expected, lines):
    profile = Profile(book=[book])
    assert (profile.sees(proved(claim(**RAW_ONLY, **changes))), profile.lines) == ([expected], lines)
    if expected == HELD:
        assert (profile.rules("release", reference="dan"), profile.lines) == (["creditable"], "+5 dan")


@pytest.mark.parametrize(
    ("occurred_at", "reassigned_at", "expected"),
    [(60, 61, HELD), (60, 60, "creditable"), (None, RECEIVED + 1, HELD), (None, RECEIVED, "creditable")],
)
def test_without_a_block_a_payment_is_dated_by_its_event_or_its_receipt(occurred_at, reassigned_at, expected):
    profile = Profile(assets=[TRUSTED], book=[entry(reference="carol", reassigned_at=reassigned_at)])
    assert profile.sees(transfer(claim(occurred_at=occurred_at))) == [expected]


def made_ours(*transfers, **known):
    return rules.decide(transfers, context(**{"assets": [USDT]} | known)).addresses


def test_a_credit_makes_an_address_ours_and_a_claim_does_not():
    assert made_ours(transfer()) == {}
    assert made_ours(proved(), other(claim(address=OTHER_OF_OURS, tx_hash=OTHER_TX))) == {(OURS, "net"): 50}
    assert made_ours(proved(claim(occurred_at=5))) == {(OURS, "net"): 5}
    assert made_ours(proved(), ledger=credits(transfer())) == {}


def test_a_sweep_that_comes_with_its_deposit_is_held():
    sweep = other(claim(address=OTHER_OF_OURS, recipient=OTHER_OF_OURS, sender=OURS, tx_hash=OTHER_TX))
    assert Profile(assets=[TRUSTED], ours_since={CUSTOMER: RECEIVED + 1}).sees(transfer(), sweep) == [
        "creditable",
        "held own_sender",
    ]


SWEPT = {"ours_since": {CUSTOMER: 0}}
TRUSTING = {"assets": [TRUSTED]}
REVERTED = claim("reverted", event="evt_2")


@pytest.mark.parametrize(
    ("claims", "known", "is_ours"),
    [
        ([claim()], SWEPT | TRUSTING, True),
        ([claim()], SWEPT, False),
        ([claim(), claim(event="evt_2", amount="6")], TRUSTING, True),
        ([claim(contract="0xee")], TRUSTING, True),
        ([claim(), REVERTED], TRUSTING, True),
        ([claim(), REVERTED], {}, False),
        ([claim("pending"), REVERTED], TRUSTING, False),
        ([claim(testnet=True), claim("reverted", event="evt_2", testnet=True)], TRUSTING, False),
        ([webhook(), replace(REVERTED, signed=True)], TRUSTING | {"subscriptions": {"sub": None}}, False),
    ],
)
def test_a_proved_deposit_makes_its_address_ours_even_if_it_is_held_or_reverted(claims, known, is_ours):
    assert bool(made_ours(transfer(*claims), **known)) == is_ours


def test_neither_a_rejected_deposit_nor_a_finding_makes_its_address_ours():
    assert rules.decide([transfer()], context(ruling("reject"))).addresses == {}
    assert made_ours(finding()) == {}


def sweep_of(sender, address, number):
    facts = {"address": address, "recipient": address, "sender": sender, "tx_hash": f"{number:064x}"}
    return transfer(claim(event=f"evt_{number}", **facts), id=f"sweep{number}")


def test_every_hop_of_a_sweep_is_held_whether_they_come_together_or_one_by_one():
    hops = transfer(), sweep_of(OURS, OTHER_OF_OURS, 1), sweep_of(OTHER_OF_OURS, "0xcold", 2)
    together, apart = Profile(**TRUSTING), Profile(**TRUSTING)
    expected = ["creditable", "held own_sender", "held own_sender"]
    assert together.sees(*hops) == [apart.sees(*hops[:count])[-1] for count in (1, 2, 3)] == expected


@pytest.mark.parametrize(
    "doubt",
    [other(claim(event="evt_2", block_number=11, block_hash="0xb2")), transfer(REVERTED, sub="sub2")],
    ids=["mined twice", "reverted elsewhere"],
)
def test_a_sweep_is_held_although_its_deposit_comes_with_a_doubt(doubt):
    deposit, _, sweep = Profile(**TRUSTING).sees(transfer(), doubt, sweep_of(OURS, OTHER_OF_OURS, 1))
    assert (deposit.split()[0], sweep) == ("held", "held own_sender")


def test_a_sweep_is_held_if_its_deposit_shows_that_the_sender_was_ours_before_it_was_put_in_the_book():
    profile = Profile(**TRUSTING, ours_since={OURS: RECEIVED + 1})
    assert profile.sees(transfer(), sweep_of(OURS, OTHER_OF_OURS, 1)) == ["creditable", "held own_sender"]


def test_the_money_goes_under_the_key_whose_subscription_fits():
    profile = Profile(subscriptions=watch() | watch("bobs", address=OTHER_OF_OURS, reference="bob"))
    profile.sees(legacy(webhook(), sub="bobs", first_received_at=0), proved(webhook()))
    assert [(e.transfer_id, e.reference) for e in profile.ledger] == [("act", "alice")]


def test_a_deposit_that_is_released_from_an_unknown_subscription_takes_its_log():
    profile = Profile(subscriptions={"sub": None})
    profile.sees(proved(webhook()))
    profile.rules("release")
    assert [e.chain_ref for e in profile.ledger] == [log().ref]


def test_a_customer_that_a_person_names_outlasts_later_rulings():
    profile = Profile()
    profile.sees(transfer(webhook(contract="0xee")))
    assert profile.rules("release", reference="dan") == ["awaiting_chain"]
    assert (profile.rules("release"), profile.lines) == (["creditable"], "+5 dan")


def test_a_command_with_no_profile_asks_for_no_owner():
    assert verdict(one(claim(**RAW_ONLY | {"address": None}), within=context(takes_word=True))) == "creditable"


@pytest.mark.parametrize(
    ("references", "known", "logs", "expected"),
    [
        (("bob", "alice"), {}, 1, ""),
        (("bob", "bob"), {}, 1, "+5 bob"),
        (("bob", None), {}, 1, "+5 bob"),
        ((None, "alice"), {}, 1, "+5"),
        (("bob", "alice"), {}, 2, "+5 bob, +5 alice"),
        (("bob", "carol"), {"subscriptions": watch(start_block=0)}, 1, "+5 alice"),
        (("bob", "alice"), {"book": [entry(reference="bob")]}, 1, "+5 bob"),
        (("bob", "alice"), {"book": [entry(reference="alice")]}, 1, "+5 alice"),
    ],
)
def test_two_ids_that_give_one_log_to_different_customers(references, known, logs, expected):
    profile, answers = Profile(**known), (verified(*map(log, range(logs))),)
    first, second = (webhook(event=f"evt_{n}", reference=name, **RAW_ONLY) for n, name in enumerate(references))
    profile.sees(transfer(first, verdicts=answers), other(second, verdicts=answers))
    assert profile.lines == expected


@pytest.mark.parametrize(("reference", "expected"), [(None, "+5 bob"), ("dan", "+5 dan")])
def test_a_person_settles_whose_log_it_is(reference, expected):
    profile = Profile()
    profile.sees(proved(webhook(**RAW_ONLY)), proved(webhook(event="x", reference="alice", **RAW_ONLY), id="act2"))
    profile.rules("release", reference=reference)
    assert profile.lines == expected


@pytest.mark.parametrize(
    "rival",
    [
        other(webhook(**RAW_ONLY)),
        other(webhook("pending", **RAW_ONLY), verdicts=(verified(),)),
        other(webhook(**RAW_ONLY | {"kind": "mint"}), verdicts=(verified(),)),
        other(webhook(**RAW_ONLY, direction="other"), verdicts=(verified(),)),
    ],
)
def test_only_a_verified_final_deposit_casts_doubt_on_the_customer(rival):
    profile = Profile()
    profile.sees(proved(webhook(event="x", reference="alice", **RAW_ONLY)), rival)
    assert profile.lines == "+5 alice"


@pytest.mark.parametrize(
    ("claims", "subscriptions", "expected"),
    [
        ([webhook()], {}, ""),
        ([webhook(reference="a-label")], {}, "+5 a-label"),
        ([webhook(), claim("pending")], {}, ""),
        ([webhook(), claim("pending", reference="bob")], {}, "+5 bob"),
        ([webhook()], watch(reference="bob"), "+5 bob"),
    ],
)
def test_only_the_providers_api_may_name_another_of_the_books_customers(claims, subscriptions, expected):
    profile = Profile(book=[entry(reference="alice")], customers={"alice", "bob"}, subscriptions=subscriptions)
    profile.sees(proved(*claims))
    assert profile.lines == expected


@pytest.mark.parametrize("name", ["reference", "customer"])
def test_of_two_customers_a_release_keeps_the_one_that_the_book_has(name):
    profile = Profile(book=[entry(reference="alice")])
    profile.sees(proved(*(webhook(event=who, **{"reference": None, name: who}) for who in ("bob", "alice"))))
    assert (profile.rules("release"), profile.lines) == (["creditable"], "+5 alice")


def test_a_claim_that_fits_and_is_not_final_excuses_no_other():
    profile = Profile(subscriptions=watch(start_block=11))
    assert profile.sees(proved(webhook()), transfer(claim("pending"), sub="sub2")) == [HELD, "not_final"]


def test_an_unknown_subscription_can_be_released_beside_a_pending_claim():
    profile = Profile(subscriptions={"sub": None})
    assert profile.sees(proved(webhook()), transfer(claim("pending"), sub="sub2"))[0] == HELD
    assert (profile.rules("release")[0], profile.lines) == ("creditable", "+5 bob")


def test_a_stray_claim_does_not_block_the_release_of_the_one_that_fits():
    profile = Profile(subscriptions=watch(address=OTHER_OF_OURS))
    profile.sees(transfer(webhook()), transfer(claim(reference="alice"), sub="sub2"))
    assert (profile.rules("release", 1)[1], profile.lines) == ("creditable", "+5 alice")


def test_a_sweep_is_held_in_any_letter_case():
    sweep = other(claim(address=OTHER_OF_OURS, recipient=OTHER_OF_OURS, sender="0xAA", tx_hash=OTHER_TX))
    assert Profile(assets=[TRUSTED]).sees(transfer(claim(address="0xAA")), sweep)[1] == "held own_sender"


def test_the_providers_customer_must_agree_with_the_book_even_from_its_feed():
    profile = Profile(book=[entry(reference="alice")], customers={"bob"})
    assert profile.sees(proved(claim(customer="bob", reference="bob"))) == [HELD]


def test_the_customer_that_a_person_named_last_outweighs_any_claim():
    profile = Profile()
    profile.rulings += [ruling("release", reference="carol"), ruling("release", reference="dan")]
    profile.sees(proved(webhook(**RAW_ONLY)), proved(webhook(event="x", **RAW_ONLY), id="act2"))
    assert profile.lines == "+5 dan"


ALICES_ADDRESS = {"book": [entry(reference="alice")], "customers": {"alice", "bob"}}


@pytest.mark.parametrize(
    ("second", "subscriptions", "expected", "lines"),
    [
        (transfer(webhook(reference="alice"), sub="sub2"), {}, "duplicate", "+5 alice"),
        (transfer(webhook(), sub="sub2"), {}, HELD, ""),
        (transfer(webhook("pending", reference="alice"), sub="sub2"), {}, HELD, ""),
        (transfer(webhook(reference="alice"), sub="sub2"), {"sub2": None}, HELD, ""),
        (legacy(webhook(reference="alice"), sub="sub2"), {}, HELD, ""),
    ],
)
def test_a_claim_that_the_book_doubts_gives_way_to_one_that_it_bears_out(second, subscriptions, expected, lines):
    profile = Profile(subscriptions=subscriptions, **ALICES_ADDRESS)
    assert (profile.sees(proved(webhook()), second)[0], profile.lines) == (expected, lines)


def test_a_credit_is_no_stray_claim_when_the_book_changes():
    profile = Profile()
    profile.sees(proved(webhook()))
    found = profile.sees(proved(webhook()), transfer(webhook(reference="alice"), sub="sub2"), **ALICES_ADDRESS)
    assert (found[0], profile.lines) == ("creditable", "+5 bob")


@pytest.mark.parametrize(("reassigned_at", "lines"), [(50, "+5, -5, +5 carol"), (51, "+5")])
def test_a_missing_reference_is_not_that_of_a_later_customer(reassigned_at, lines):
    profile = Profile()
    profile.sees(proved())
    profile.sees(book=[entry(reference="carol", reassigned_at=reassigned_at)])
    assert profile.lines == lines


def test_a_credit_returns_to_its_customer_in_any_letter_case():
    profile = Profile(book=[entry(reference="alice")])
    profile.sees(proved(claim(address="0xAA")))
    profile.rules("hold")
    profile.sees(book=[entry(reference="carol")])
    profile.rules("release")
    assert profile.lines == "+5 alice, -5 alice, +5 alice"


def test_a_version_need_fit_only_one_of_the_subscriptions():
    profile = Profile(subscriptions=watch(address=OTHER_OF_OURS))
    untrue = webhook(event="x", address=OTHER_OF_OURS, recipient=OTHER_OF_OURS)
    profile.sees(proved(webhook(), untrue), transfer(webhook(reference="carol"), sub="sub2"))
    assert profile.lines == "+5 carol"


def test_an_address_is_ours_from_its_new_credit_and_from_no_other_transfer():
    earlier = other(claim(address=OTHER_OF_OURS, recipient=OTHER_OF_OURS, tx_hash=OTHER_TX))
    pending = transfer(claim("pending"), sub="sub3", first_received_at=0)
    decision = rules.decide([transfer(), pending, earlier], context(ledger=credits(earlier)))
    assert decision.addresses == {(OURS, "net"): RECEIVED}
