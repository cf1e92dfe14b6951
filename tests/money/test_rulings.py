"""What a person may rule, and what it does to the ledger."""

import pytest
from msgspec.structs import replace

from tests.support.money import (
    AMOUNT_ONLY,
    ELSEWHERE,
    LATER,
    NINE,
    OTHER_BLOCK,
    OTHER_OF_OURS,
    OTHER_TX,
    OUTGOING,
    RAW_ONLY,
    RECEIVED,
    SPARSE,
    TRUSTED,
    TX,
    UNDESCRIBED,
    USDT,
    Profile,
    claim,
    context,
    contradicted,
    effect_of,
    entry,
    finding,
    key,
    legacy,
    log,
    one,
    other,
    proved,
    ruling,
    transfer,
    verdict,
    verdicts,
    verified,
)
from wsctl.errors import UsageError
from wsctl.money.claims import is_other_money
from wsctl.money.logs import may_be_one
from wsctl.money.model import AUTOMATIC, CHAIN_SCAN, NOT_AT_PROVIDER
from wsctl.money.rulings import RulingRequest
from wsctl.providers.records import Watch

TRUSTING = {"assets": [TRUSTED], "nodes": {}}
TWO_AMOUNTS = claim(**NINE), claim(event="x")
STRANGERS = {"subscriptions": {"sub": Watch("sub", "net", OTHER_OF_OURS, 0, start_block=0)}}
NOBODYS = transfer(claim(**RAW_ONLY | {"address": None}))


@pytest.mark.parametrize(
    ("transfers", "known", "action", "options", "refusal"),
    [
        ([proved()], {}, "release", {}, "is not on hold"),
        ([proved()], {}, "release", {"use": 0}, "is not on hold"),
        ([transfer(claim("pending"))], {}, "release", {}, "is not on hold"),
        ([transfer(claim("reverted"))], {}, "hold", {}, "was reverted"),
        ([transfer(verdicts=(contradicted(),))], {}, "release", {}, "The chain contradicts it"),
        ([transfer(*TWO_AMOUNTS, verdicts=(contradicted(),))], {}, "release", {"use": 1}, "The chain contradicts it"),
        ([transfer(*TWO_AMOUNTS)], {}, "release", {}, "the chain has not yet said"),
        ([proved(*TWO_AMOUNTS)], {}, "release", {"use": 0}, "has verified another"),
        ([transfer(claim(**RAW_ONLY))], {"assets": []}, "release", {}, "amount is not known"),
        ([transfer(claim(**SPARSE, amount=None, amount_raw=None))], {}, "release", {}, "amount is not known"),
        ([transfer(), transfer(claim("reverted"), sub="sub2")], TRUSTING, "release", {}, "reversal cannot be released"),
        ([proved(claim(signed=True))], STRANGERS, "release", {"reference": "bob"}, "whose money"),
        ([NOBODYS], TRUSTING, "release", {}, "whose money"),
        *(
            (
                [proved(claim(**RAW_ONLY), first_received_at=LATER), proved(claim(**RAW_ONLY), id="b")],
                {},
                action,
                {},
                "is a duplicate",
            )
            for action in ("hold", "reject")
        ),
    ],
)
def test_what_is_refused(transfers, known, action, options, refusal):
    profile = Profile(**known)
    profile.sees(*transfers)
    with pytest.raises(UsageError, match=refusal):
        profile.rules(action, **options)


@pytest.mark.parametrize("action", ["hold", "release", "reject"])
def test_a_rejection_is_final(action):
    profile = Profile()
    profile.sees(proved())
    profile.rules("reject")
    with pytest.raises(UsageError, match="that is final"):
        profile.rules(action)


@pytest.mark.parametrize(
    ("deposit", "known", "options", "expected", "lines"),
    [
        (transfer(), {}, {}, "creditable", "+5"),
        (transfer(claim(contract="0xee")), {}, {}, "awaiting_chain", ""),
        (proved(claim(contract="0xee")), {}, {}, "creditable", "+5"),
        (proved(claim(signed=True, reference="bob")), {"subscriptions": {"sub": None}}, {}, "creditable", "+5 bob"),
        (NOBODYS, TRUSTING, {"reference": "bob"}, "creditable", "+5 bob"),
        (transfer(*TWO_AMOUNTS), TRUSTING, {}, "creditable", "+9"),
        (transfer(*TWO_AMOUNTS), TRUSTING, {"use": 1}, "creditable", "+5"),
        (transfer(*TWO_AMOUNTS), {}, {"use": 1}, "awaiting_chain", ""),
        (proved(*TWO_AMOUNTS), {}, {}, "creditable", "+5"),
        (proved(*TWO_AMOUNTS), {}, {"use": 1}, "creditable", "+5"),
        (transfer(claim(), claim("failed")), TRUSTING, {}, "not_final", ""),
        (transfer(claim(), claim("failed")), TRUSTING, {"use": 0}, "creditable", "+5"),
        (transfer(claim("pending"), claim(), claim("failed")), TRUSTING, {"use": 0}, "not_final", ""),
        (transfer(claim(reference="a"), claim(event="x", reference="b")), TRUSTING, {"use": 0}, "creditable", "+5 a"),
    ],
)
def test_what_a_release_does(deposit, known, options, expected, lines):
    profile = Profile(**known)
    profile.sees(deposit)
    assert (profile.rules("release", **options), profile.lines) == ([expected], lines)


def test_a_release_ends_the_wait_only_for_the_money_that_it_showed():
    profile = Profile()
    profile.sees(transfer())
    profile.rules("release")
    for changes in (NINE, {"tx_hash": OTHER_TX}):
        assert verdict(one(claim(**changes), within=context(*profile.rulings, assets=[USDT]))) == "awaiting_chain"


def test_choosing_again_corrects_the_credit():
    profile = Profile(**TRUSTING)
    profile.sees(transfer(*TWO_AMOUNTS))
    profile.rules("release", use=0)
    profile.rules("release", use=1)
    assert profile.lines == "+9, -9, +5"


def test_a_release_without_a_choice_restates_nothing():
    profile = Profile()
    profile.sees(proved(claim(**RAW_ONLY)))
    profile.sees(assets=[USDT._replace(decimals=2)])
    profile.rules("release", reference="a")
    assert profile.lines == "+5, -5, +5 a"


@pytest.mark.parametrize("action", ["hold", "reject"])
@pytest.mark.parametrize("first", [transfer(), proved(), transfer(claim("pending")), finding()])
@pytest.mark.parametrize("given", [{}, RAW_ONLY])
def test_a_ruling_follows_the_money_to_a_later_id(action, first, given):
    profile = Profile()
    profile.sees(first)
    profile.rules(action)
    found = profile.sees(first, proved(claim(event="x", **given), id="new", first_received_at=2000))
    assert "manual" in found[1].split()
    assert profile.standing == []


def test_a_ruling_leaves_other_money_and_other_credits_alone():
    profile, answers = Profile(), (verified(log(), log(1)), verified(log(2), amount_raw="9000000"))
    equal = other(claim(event_index=8), verdicts=answers)
    profile.sees(proved(), equal)
    profile.rules("reject")
    larger = other(claim(event_index=9, **NINE), id="act3", verdicts=answers)
    assert profile.sees(proved(), equal, larger) == ["rejected", "creditable", "creditable"]


def test_an_inherited_rejection_can_be_released():
    profile = Profile()
    profile.sees(transfer())
    profile.rules("reject")
    profile.sees(transfer(), proved(id="new"))
    assert (profile.rules("release", 1)[1], profile.lines) == ("creditable", "+5")


@pytest.mark.parametrize("second", [other(), other(claim(event_index=8, **OTHER_BLOCK))])
class TestMinedTwice:
    def test_only_one_side_is_released(self, second):
        profile = Profile(**TRUSTING)
        profile.sees(transfer(), second)
        assert profile.rules("release") == ["creditable", "held mined_twice"]
        with pytest.raises(UsageError, match="both cannot be on the chain"):
            profile.rules("release", 1)

    def test_rejecting_one_side_chooses_the_other_and_no_later_id(self, second):
        profile = Profile(**TRUSTING)
        profile.sees(transfer(), second)
        assert profile.rules("reject") == ["rejected", "creditable"]
        assert "manual" in profile.sees(transfer(), second, other(id="act3", first_received_at=1001))[2]


def test_an_id_at_two_addresses_names_the_deposit_or_is_refused():
    def ruled(second):
        transfers = [transfer(seq=1), transfer(second, sub="sub2", seq=2)]
        return effect_of(RulingRequest("reject", "act", "why"), {1, 2}, None, transfers[::-1], context())

    assert [made.credit_key for made in ruled(claim(**OUTGOING)).rulings] == [key()]
    with pytest.raises(UsageError, match="several addresses"):
        ruled(claim(address=OTHER_OF_OURS))


@pytest.mark.parametrize(
    ("released", "credited", "expected"),
    [
        ({}, {}, True),
        ({"credit_key": key()}, {}, False),
        ({"chain_ref": "a"}, {"chain_ref": "b"}, False),
        ({"chain_ref": "a"}, {"tx_hash": None}, True),
        ({"tx_hash": None}, {"tx_hash": None, "event_index": 8}, True),
        ({"tx_hash": OTHER_TX}, {}, False),
        ({"tx_hash": OTHER_TX, "subscription_id": CHAIN_SCAN}, {}, True),
        ({"event_index": 8}, {}, False),
        ({"event_index": None}, {}, True),
        ({"amount": "5.0", "address": "0xAA", "tx_hash": TX}, {}, True),
        ({"address": None, "symbol": None}, {}, True),
        ({"amount": "9"}, {}, False),
        ({"address": OTHER_OF_OURS}, {}, False),
        ({"symbol": "DAI"}, {}, False),
    ],
)
def test_money_that_may_be_credited_under_another_key(released, credited, expected):
    pair = replace(one(), **{"credit_key": "another"} | released), replace(one(), **credited)
    assert may_be_one(*pair) == may_be_one(*pair[::-1]) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({"amount": "5.0"}, "held manual"), ({"amount": "9"}, "creditable"), ({"network": "net2"}, "creditable")],
)
def test_the_providers_words_tell_money_apart_where_its_asset_is_not_described(changes, expected):
    profile, first = Profile(assets=[UNDESCRIBED, ELSEWHERE]), transfer(claim(**AMOUNT_ONLY))
    profile.sees(first)
    profile.rules("reject")
    assert profile.sees(first, other(claim(**AMOUNT_ONLY | changes)))[1] == expected


@pytest.mark.parametrize("changes", [{"tx_hash": OTHER_TX}, {"block_hash": "0xb2"}, {"address": OTHER_OF_OURS}])
def test_choosing_another_place_corrects_the_credit(changes):
    profile, [(name, value)] = Profile(**TRUSTING), changes.items()
    profile.sees(transfer(claim(recipient=None), claim(event="x", recipient=None, **changes)))
    profile.rules("release", use=0)
    profile.rules("release", use=1)
    assert (profile.lines, getattr(profile.ledger[-1], name)) == ("+5, -5, +5", value)


@pytest.mark.parametrize("action", ["hold", "reject"])
def test_only_a_release_lifts_a_hold_or_chooses_between_ids(action):
    profile = Profile()
    profile.sees(transfer(claim(contract="0xee")), other(claim(contract="0xee")))
    profile.rules(action)
    assert [made.lifts for made in profile.rulings] == [()]
    assert "manual" in verdict(profile.shown[1])


def test_holding_one_side_of_what_is_mined_twice_frees_neither():
    profile = Profile(**TRUSTING)
    profile.sees(transfer(), other())
    assert profile.rules("hold") == ["held mined_twice manual"] * 2


def test_a_release_for_one_subscription_lifts_only_its_holds():
    late = claim(subscription="stopped")
    transfers = [transfer(late, seq=1), transfer(late, sub="sub2", seq=2)]
    effect = effect_of(RulingRequest("release", "act", None, "sub2"), {2}, None, transfers, context())
    assert effect.after.subscription_id == "sub2"
    assert verdicts(transfers, context(*effect.rulings)) == ["held subscription_stopped", "creditable"]


@pytest.mark.parametrize(
    "second", [transfer(claim(contract="0xee")), transfer(), proved(claim(), claim(event="x", **NINE))]
)
def test_a_release_of_an_id_at_two_addresses_means_the_one_that_needs_it(second):
    elsewhere = transfer(claim("pending", address=OTHER_OF_OURS, tx_hash=OTHER_TX), sub="sub2", seq=1)
    request, known = RulingRequest("release", "act", None), Profile().context()
    effect = effect_of(request, {1, 2}, None, [elsewhere, replace(second, seq=2)], known)
    assert [made.credit_key for made in effect.rulings] == [key()]


def test_rejecting_a_duplicate_settles_the_dispute_that_it_raised():
    profile = Profile()
    assert profile.sees(proved(), proved(id="act2")) == ["creditable ?mined_twice", "duplicate"]
    assert (profile.rules("reject", 1), profile.lines) == (["creditable", "rejected"], "+5")


def test_reverted_money_can_be_rejected():
    profile = Profile()
    profile.sees(transfer(claim("reverted")))
    profile.rules("reject")
    assert profile.shown[0].rejected


def test_an_event_of_another_transfer_cannot_be_chosen():
    with pytest.raises(UsageError, match="not one of this transfer's"):
        request = RulingRequest("release", "act", None, use=9)
        effect_of(request, {1}, claim(event="y"), [transfer(*TWO_AMOUNTS, seq=1)], context())


@pytest.mark.parametrize("earlier", [ruling("release"), ruling("hold", actor=AUTOMATIC, reason=NOT_AT_PROVIDER)])
def test_neither_a_release_nor_an_automatic_hold_follows_the_money(earlier):
    assert verdicts([transfer(), other(claim(event_index=8))], context(earlier))[1] == "creditable"


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (claim(event="x"), "rejected"),
        (claim(event="x", **OTHER_BLOCK), "rejected"),
        (claim("pending", **NINE), "rejected"),
        (claim(event="x", **NINE), "held reused_id"),
        (claim(event="x", tx_hash=OTHER_TX), "held reused_id"),
    ],
)
def test_a_rejection_covers_only_the_money_that_the_person_saw(later, expected):
    profile = Profile(**TRUSTING)
    profile.sees(transfer(claim(subscription="stopped", reference="a")))
    profile.rules("reject")
    [found] = profile.sees(transfer(*profile.transfers[0].claims, later))
    assert (found.replace(" subscription_stopped", ""), profile.lines) == (expected, "")
    if expected != "rejected":
        assert profile.rules("release") == ["creditable"]
        assert [(e.amount, e.tx_hash) for e in profile.ledger] == [(later.facts.amount, later.facts.tx_hash)]
        assert profile.rules("reject") == ["rejected"]


def test_a_rejection_of_two_versions_covers_both():
    profile = Profile(**TRUSTING)
    profile.sees(transfer(*TWO_AMOUNTS))
    profile.rules("reject")
    assert profile.sees(transfer(*TWO_AMOUNTS, claim(event="y"))) == ["rejected"]


@pytest.mark.parametrize("action", ["hold", "reject"])
@pytest.mark.parametrize("shown", [NINE, {"tx_hash": OTHER_TX}])
def test_a_ruling_follows_each_version_to_a_later_id(action, shown):
    profile, first = Profile(), transfer(claim(**shown), claim(event="x"))
    profile.sees(first)
    profile.rules(action)
    assert (profile.sees(first, proved(claim(event="y"), id="new"))[1], profile.lines) == ("held manual", "")


@pytest.mark.parametrize(("changes", "expected"), [({}, "held manual"), (NINE, "creditable")])
def test_a_rejection_that_its_id_has_outlived_follows_only_the_rejected_money(changes, expected):
    profile, told = Profile(**TRUSTING), (claim(**AMOUNT_ONLY), claim(event="x", **AMOUNT_ONLY | NINE))
    profile.sees(transfer(told[0]))
    profile.rules("reject")
    profile.sees(transfer(*told))
    profile.rules("release")
    assert profile.sees(transfer(*told), other(claim(event="y", **AMOUNT_ONLY | changes)))[1] == expected


def test_a_release_gives_no_credit_to_another_customer_until_it_is_held():
    profile = Profile()
    profile.sees(proved(claim(reference="alice")))
    with pytest.raises(UsageError, match="is not on hold"):
        profile.rules("release", reference="bob")
    profile.rules("hold")
    profile.rules("release", reference="bob")
    assert profile.lines == "+5 alice, -5 alice, +5 bob"


def test_a_release_before_a_deposit_is_final_lifts_no_inherited_rejection():
    profile = Profile(**TRUSTING)
    profile.sees(transfer(), other(claim("pending")))
    profile.rules("reject")
    with pytest.raises(UsageError, match="is not on hold"):
        profile.rules("release", 1)


def test_a_hold_of_an_id_at_two_addresses_is_refused_though_only_one_waits():
    transfers = [proved(seq=1), transfer(claim(address=OTHER_OF_OURS, tx_hash=OTHER_TX), sub="sub2", seq=2)]
    with pytest.raises(UsageError, match="several addresses"):
        effect_of(RulingRequest("hold", "act", "why"), {1, 2}, None, transfers, Profile().context())


@pytest.mark.parametrize("action", ["hold", "reject"])
@pytest.mark.parametrize(
    "deposit", [transfer(verdicts=(contradicted(),)), transfer(*TWO_AMOUNTS), transfer(claim(**OUTGOING))]
)
def test_what_cannot_be_released_can_be_held_or_rejected(deposit, action):
    profile = Profile()
    profile.sees(deposit)
    profile.rules(action)
    assert [made.action for made in profile.rulings] == [action]


def test_a_release_is_judged_by_its_own_payment_alone():
    profile, refuted = Profile(), other(claim(event_index=8, **NINE), verdicts=(contradicted(amount_raw="9000000"),))
    profile.sees(transfer(), refuted)
    assert (profile.rules("release"), profile.lines) == (["creditable", "held chain_mismatch"], "+5")


def test_a_failure_under_another_subscription_can_be_overruled():
    profile = Profile(**TRUSTING)
    profile.sees(transfer(), transfer(claim("failed"), sub="sub2"))
    assert (profile.rules("release", use=0), profile.lines) == (["creditable", "not_final"], "+5")


def test_a_release_that_settles_no_conflict_keeps_an_earlier_choice():
    profile = Profile(**TRUSTING)
    profile.sees(transfer(*TWO_AMOUNTS))
    profile.rules("release", use=1)
    profile.rules("hold")
    profile.rules("release")
    assert profile.lines == "+5, -5, +5"


def test_a_log_that_was_reverted_under_another_id_can_be_released():
    profile = Profile(**TRUSTING)
    assert profile.sees(transfer(claim("reverted")), legacy(claim(event="own"))) == ["not_final", "held conflict"]
    assert (profile.rules("release", 1)[1], profile.lines) == ("creditable", "+5")


@pytest.mark.parametrize(("later", "expected"), [({"tx_hash": OTHER_TX}, "creditable"), (NINE, "awaiting_chain")])
def test_a_reused_id_is_trusted_unless_the_chain_contradicted_its_transaction(later, expected):
    profile, refuted = Profile(assets=[TRUSTED]), (contradicted(),)
    profile.sees(transfer(verdicts=refuted))
    profile.rules("reject")
    profile.sees(transfer(claim(), claim(event="x", **later), verdicts=refuted))
    with pytest.raises(UsageError, match="That event was rejected"):
        profile.rules("release", use=0)
    assert profile.rules("release") == [expected]


def test_a_contradiction_of_another_transaction_under_the_id_ends_the_trust_in_it():
    assert Profile(assets=[TRUSTED]).sees(transfer(verdicts=(contradicted(tx_hash="02" * 32),))) == ["awaiting_chain"]


@pytest.mark.parametrize("given", [RAW_ONLY, AMOUNT_ONLY])
def test_an_amount_is_other_money_than_no_amount(given):
    with_amount, without = claim(**given).facts, claim(**SPARSE, amount=None, amount_raw=None).facts
    assert is_other_money(with_amount, without)
    for pair in ((without, with_amount), (without, without), (with_amount, with_amount)):
        assert not is_other_money(*pair)


def test_the_version_that_a_release_overruled_is_not_held_under_another_id():
    profile, first = (
        Profile(**TRUSTING),
        transfer(claim(**AMOUNT_ONLY | {"amount": "9"}), claim(event="x", **AMOUNT_ONLY)),
    )
    profile.sees(first)
    profile.rules("release")
    assert profile.sees(first, other(claim(event="y", **AMOUNT_ONLY))) == ["creditable"] * 2


def test_a_rejection_of_one_side_frees_an_id_that_came_at_that_moment():
    profile = Profile(now=RECEIVED, **TRUSTING)
    profile.sees(transfer(), other())
    assert profile.rules("reject") == ["rejected", "creditable"]


def test_a_rejection_follows_the_money_to_another_name_for_its_network():
    profile = Profile(assets=[TRUSTED, TRUSTED._replace(network="net2", contract="0xDD")])
    profile.sees(transfer())
    profile.rules("reject")
    assert profile.sees(transfer(), other(claim(network="net2")))[1] == "held manual"


def test_a_release_of_a_later_hold_keeps_an_earlier_choice():
    profile, late = Profile(**TRUSTING), claim("pending", subscription="stopped")
    profile.sees(transfer(*TWO_AMOUNTS))
    profile.rules("release", use=1)
    profile.sees(transfer(*TWO_AMOUNTS, late))
    assert (profile.rules("release"), profile.lines) == (["creditable"], "+5, -5, +5")


def test_a_conflict_between_outcomes_can_be_settled_before_the_chain_has_spoken():
    profile = Profile()
    profile.sees(transfer(claim(), claim("failed")))
    assert profile.rules("release") == ["not_final"]


def test_a_customer_can_be_named_before_a_verified_deposit_is_final():
    profile = Profile()
    profile.sees(proved(claim("pending", direction="out")))
    profile.rules("release", reference="dan")
    assert [made.reference for made in profile.rulings] == ["dan"]


def test_a_release_that_uncovers_another_hold_is_not_refused():
    profile, nobodys = Profile(**TRUSTING), RAW_ONLY | {"address": None}
    profile.sees(transfer(claim(**nobodys), claim("failed", **nobodys)))
    assert profile.rules("release", use=0) == ["held not_our_address"]


def test_the_second_side_of_what_is_mined_twice_is_refused_whatever_else_holds_it():
    profile = Profile(**TRUSTING)
    profile.sees(transfer(), other(claim(contract="0xee")))
    profile.rules("release")
    with pytest.raises(UsageError, match="both cannot be on the chain"):
        profile.rules("release", 1)


def test_of_two_verified_versions_a_person_may_choose_the_one_that_is_no_deposit():
    profile = Profile()
    profile.sees(proved(claim(), claim(event="x", kind="mint")))
    assert (profile.rules("release", use=1), profile.lines) == (["not_a_deposit"], "")


@pytest.mark.parametrize(("first", "second"), [({"direction": "out"}, {}), ({"customer": "bob"}, {"customer": "ann"})])
def test_without_the_chain_a_release_keeps_the_first_version(first, second):
    profile = Profile(book=[entry(reference="ann")], **TRUSTING)
    profile.sees(transfer(claim(**first), claim(event="x", **second)))
    profile.rules("release")
    assert all(getattr(profile.shown[0], {"customer": "reference"}.get(name, name)) == first[name] for name in first)


def test_a_chosen_customer_outlasts_the_release_that_ends_the_wait():
    profile = Profile()
    profile.sees(transfer(claim(reference="a"), claim(event="x", reference="b")))
    assert profile.rules("release", use=0) == ["awaiting_chain"]
    assert (profile.rules("release"), profile.lines) == (["creditable"], "+5 a")


def test_a_further_reversal_of_a_released_log_holds_it_again():
    profile, both = Profile(**TRUSTING), [transfer(claim("reverted")), legacy(claim(event="own"))]
    profile.sees(*both)
    profile.rules("release", 1)
    assert verdicts([*both, other(claim("reverted", "x"), sub="sub")], profile.context())[1] == "held conflict"
