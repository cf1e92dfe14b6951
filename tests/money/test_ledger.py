"""Rule 3: a credit stands."""

import pytest
from msgspec.structs import replace

from tests.support.money import (
    AMOUNT_ONLY,
    CUSTOMER,
    DEPOSIT,
    NINE,
    OTHER_TX,
    OURS,
    OUTGOING,
    RAW_ONLY,
    TOKEN,
    TRUSTED,
    TX,
    UNDESCRIBED,
    USDT,
    Profile,
    claim,
    context,
    contradicted,
    credits,
    decided,
    entry,
    key,
    legacy,
    log,
    other,
    proved,
    question,
    ruling,
    transfer,
    verdicts,
    verified,
)
from wsctl.money.model import AUTOMATIC, NOT_AT_PROVIDER, Entry
from wsctl.providers.events import fingerprint

ALICES = [entry(reference="alice")]
CAROLS = [entry(reference="carol", reassigned_at=500)]
STANDS, REVERSED = "+5 alice", "+5 alice, -5 alice"
BASES = ["chain", "provider", "person"]


def credited(basis, *claims):
    profile = Profile(assets=[TRUSTED if basis == "provider" else USDT], book=ALICES)
    profile.sees((proved if basis == "chain" else transfer)(*claims))
    if basis == "person":
        profile.rules("release")
    assert (profile.lines, profile.ledger[0].basis) == (STANDS, basis)
    return profile


def with_more(profile, *claims, verdicts=()):
    """The profile's first transfer, with further evidence."""
    old = profile.transfers[0]
    return transfer(*old.claims, *claims, verdicts=(*verdicts, *old.verdicts))


def test_what_an_entry_records():
    profile = Profile(book=ALICES)
    profile.sees(proved(claim(**RAW_ONLY, occurred_at=40)))
    worth = "5", "5000000", 6, "USDT", "net", "chain", "USDT", TOKEN
    place = OURS, "alice", DEPOSIT.tx_hash, 10, None, 40
    credit = Entry(1000, "credit", key(), "act", *worth, *place, "chain", log().ref, None, AUTOMATIC)
    assert profile.ledger == [credit]
    profile.rulings.append(ruling("reject"))
    profile.sees(now=2000, actor="ann", reason="refunded", book=CAROLS, assets=[])
    assert profile.ledger == [credit, replace(credit, at=2000, kind="reversal", actor="ann", reason="refunded")]


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("given", [{}, RAW_ONLY, AMOUNT_ONLY])
@pytest.mark.parametrize(
    "change",
    [
        {"assets": []},
        {"assets": [TRUSTED._replace(decimals=2)]},
        {"assets": [USDT._replace(min_amount="6")]},
        {"assets": [USDT._replace(testnet=True)]},
        {"assets": [USDT._replace(chain="fork", symbol="X", contract="0xee")]},
        {"nodes": {}},
        {"book": CAROLS},
        {"book": []},
        {"ours_since": {CUSTOMER: 0}},
        {"ours_since": {CUSTOMER: 0}, "book": [entry("treasury")]},
    ],
)
def test_no_setting_changes_a_credit(basis, given, change):
    def shown():
        names = "amount amount_raw decimals chain symbol reference basis chain_ref testnet"
        return [getattr(profile.shown[0], name) for name in names.split()]

    profile = credited(basis, claim(**given))
    before = shown()
    assert (profile.sees(**change), profile.lines, shown()) == (["creditable"], STANDS, before)


def test_a_provisional_credit_outlasts_the_setting_that_allowed_it():
    profile = Profile(assets=[TRUSTED], credit_confirmed=True)
    profile.sees(transfer(claim(provisional=True)))
    assert (profile.sees(credit_confirmed=False), profile.lines) == (["creditable"], "+5")


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize(
    ("claims", "others", "known", "dispute", "otherwise"),
    [
        ([claim("reverted")], [], {}, "conflict", "not_final"),
        ([claim("failed")], [], {}, "conflict", "not_final conflict"),
        ([claim(event="x", **NINE)], [], {}, "conflict", "held conflict"),
        ([claim(event="x", tx_hash=OTHER_TX)], [], {}, "conflict", "held conflict"),
        ([claim(event="x", direction="out")], [], {}, "conflict", "held conflict"),
        ([claim("pending", subscription="stopped")], [], {}, "subscription_stopped", "held subscription_stopped"),
        ([], [transfer(claim("reverted"), sub="sub2")], {}, "conflict", "held reverted_elsewhere"),
        ([], [other(claim(**OUTGOING))], {}, "own_sender", "held own_sender"),
        ([], [], {"reverted_events": {("evt_final", "sub")}}, "conflict", "not_final"),
        ([], [], {"reused_events": {("evt_final", "sub"): "ab"}}, "conflict", "held conflict"),
        ([], [], {"unreadable_reversals": {TX: [("q", "1")]}}, "unreadable_reversal", "held unreadable_reversal"),
    ],
)
def test_the_providers_word_only_disputes_what_the_chain_backs(basis, claims, others, known, dispute, otherwise):
    profile = credited(basis)
    found = profile.sees(with_more(profile, *claims), *others, **known)[0]
    if basis != "chain":
        assert (found, profile.lines) == (otherwise, REVERSED)
        return
    assert (found, profile.lines) == (f"creditable ?{dispute}", STANDS)
    assert (profile.shown[0].state, profile.shown[0].check_at) == ("final", 0)
    assert (profile.rules("release")[0], profile.lines) == ("creditable", STANDS)


@pytest.mark.parametrize(
    ("basis", "expected", "lines"),
    [("chain", "creditable ?not_at_provider", STANDS), ("provider", "held not_at_provider", REVERSED)],
)
def test_a_credit_that_the_provider_lacks(basis, expected, lines):
    profile = credited(basis)
    profile.rulings.append(ruling("hold", actor=AUTOMATIC, reason=NOT_AT_PROVIDER))
    assert (profile.sees(), profile.lines) == ([expected], lines)


@pytest.mark.parametrize("basis", BASES)
def test_a_subscription_in_doubt_after_a_restore_takes_nothing_back(basis):
    profile = credited(basis)
    assert profile.sees(with_more(profile, claim("pending", subscription="unknown"))) == ["creditable"]


def test_a_credit_on_trust_is_backed_once_the_chain_has_verified_it():
    profile = credited("provider")
    assert profile.sees(with_more(profile, verdicts=[verified()])) == ["creditable"]
    assert (profile.sees(with_more(profile, claim("reverted"))), profile.lines) == (["creditable ?conflict"], STANDS)
    assert (profile.sees(restating=[key()]), profile.standing[0].amount) == (["creditable ?conflict"], "5")


@pytest.mark.parametrize("basis", BASES)
def test_the_chain_takes_any_credit_back(basis):
    profile = credited(basis)
    assert profile.sees(with_more(profile, verdicts=[contradicted()])) == ["held chain_mismatch"]
    assert (profile.lines, profile.ledger[1].reason) == (REVERSED, "chain_mismatch: it is not there")


def test_a_contradiction_that_an_earlier_release_let_a_person_lift_keeps_its_credit_and_makes_no_new_one():
    lift = ruling("release", lifts=(f"contradicted {fingerprint(question())}",))
    transfers = [transfer(verdicts=(contradicted(),))]
    assert verdicts(transfers, context(lift, ledger=credits(transfer()))) == ["creditable"]
    assert verdicts(transfers, context(lift)) == ["held chain_mismatch"]


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize(("action", "expected"), [("hold", "held manual"), ("reject", "rejected")])
def test_a_person_takes_any_credit_back(basis, action, expected):
    profile = credited(basis)
    assert (profile.rules(action), profile.lines) == ([expected], REVERSED)


@pytest.mark.parametrize("basis", BASES)
def test_a_credit_that_was_held_returns_to_the_same_customer(basis):
    profile = credited(basis)
    profile.rules("hold")
    assert profile.sees(book=CAROLS) == ["held manual"]
    assert (profile.rules("release"), profile.lines) == (["creditable"], f"{REVERSED}, +5 alice")


@pytest.mark.parametrize(("basis", "refuted"), [("provider", []), *((basis, [contradicted()]) for basis in BASES)])
def test_a_credit_that_is_taken_back_gives_way_at_once_to_the_version_that_the_chain_verifies(basis, refuted):
    profile = credited(basis)
    answers = verified(amount_raw="9000000"), *refuted
    assert profile.sees(with_more(profile, claim(event="x", **NINE), verdicts=answers)) == ["creditable ?conflict"]
    assert profile.lines == f"{REVERSED}, +9 alice"


@pytest.mark.parametrize("step", [1, -1])
def test_a_second_true_version_does_not_replace_the_credited_one(step):
    profile = credited("chain")
    claims, answers = [claim(), claim(event="x", **NINE)][::step], (verified(log(1), amount_raw="9000000"), verified())
    assert (profile.sees(transfer(*claims, verdicts=answers)), profile.lines) == (["creditable ?conflict"], STANDS)
    profile.rules("hold")
    assert (profile.rules("release"), profile.lines) == (["creditable"], f"{REVERSED}, +5 alice")


def test_an_event_that_links_two_credits_takes_neither_back():
    profile = Profile()
    second = other(claim(event="second", event_index=8), sub="sub", verdicts=(verified(log(), log(1)),))
    assert profile.sees(proved(), second) == ["creditable"] * 2
    profile.sees(proved(claim(), claim("pending", "act2")), second)
    assert profile.lines == "+5, +5"


def test_a_missing_reference_is_filled_in_once():
    profile = Profile()
    profile.sees(proved())
    profile.sees(book=ALICES)
    profile.sees(book=CAROLS)
    assert (profile.lines, profile.ledger[-1].reason) == ("+5, -5, +5 alice", "its reference is known now")


def test_an_amount_that_an_earlier_release_left_out_is_filled_in():
    profile, deposit = Profile(assets=[]), transfer(claim(**RAW_ONLY))
    profile.ledger += [replace(credits(deposit)[0], amount=None, decimals=None, chain=None, contract=None)]
    assert (profile.sees(deposit), profile.lines) == (["creditable"], "+None")
    assert (profile.sees(assets=[USDT]), profile.lines) == (["creditable"], "+None, -None, +5")
    assert (profile.ledger[-1].chain, profile.ledger[-1].contract) == ("chain", TOKEN)


@pytest.mark.parametrize(
    ("basis", "change", "expected", "lines"),
    [
        *((basis, {}, "creditable", STANDS) for basis in BASES),
        *((basis, {"book": CAROLS}, "creditable", f"{REVERSED}, +5 carol") for basis in BASES),
        *((basis, {"assets": [USDT._replace(decimals=5)]}, "creditable", f"{REVERSED}, +50 alice") for basis in BASES),
        *((basis, {"assets": [USDT._replace(min_amount="6")]}, "dust", REVERSED) for basis in BASES),
        *((basis, {"assets": []}, "awaiting_chain", REVERSED) for basis in BASES),
        ("provider", {"assets": [USDT]}, "creditable", STANDS),
        ("provider", {"assets": [USDT._replace(symbol="X")]}, "creditable", f"{REVERSED}, +5 alice"),
        ("chain", {"assets": [USDT._replace(contract="0xee")]}, "awaiting_chain", REVERSED),
        ("chain", {"ours_since": {CUSTOMER: 0}}, "held own_sender", REVERSED),
    ],
)
def test_restating_applies_todays_settings(basis, change, expected, lines):
    profile = credited(basis, claim(**RAW_ONLY))
    assert (profile.sees(restating=["another key"], **change), profile.lines) == (["creditable"], STANDS)
    assert (profile.sees(restating=[key()]), profile.lines) == ([expected], lines)


def test_a_credit_that_was_taken_back_lends_no_basis():
    profile = credited("provider")
    profile.rules("hold")
    profile.sees(assets=[USDT])
    assert profile.rules("release") == profile.sees(restating=[key()]) == ["awaiting_chain"]


def test_describing_an_asset_adds_no_entry_to_its_credits():
    profile = Profile(assets=[UNDESCRIBED])
    profile.sees(transfer(claim(**AMOUNT_ONLY)))
    assert (profile.sees(assets=[USDT]), profile.lines) == (["creditable"], "+5")


@pytest.mark.parametrize(("chain", "check_at"), [("chain", 0), ("fork", None)])
def test_a_credit_is_never_checked_against_the_contract_of_another_chain(chain, check_at):
    profile = Profile(assets=[TRUSTED._replace(contract=None)])
    profile.sees(transfer())
    profile.sees(assets=[USDT._replace(chain=chain)])
    assert (profile.shown[0].check_at, profile.ledger[0].block_number) == (check_at, 10)


def test_a_credit_without_a_hash_is_checked_by_the_one_that_comes_later():
    profile = credited("provider", claim(**RAW_ONLY, tx_hash=None))
    refuted = contradicted(block_number=None, block_hash=None)
    assert profile.sees(with_more(profile, claim(event="x", **RAW_ONLY), verdicts=[refuted])) == ["held chain_mismatch"]
    assert profile.lines == REVERSED


def test_a_credit_is_at_once_known_to_every_transfer_under_its_key():
    profile = Profile()
    profile.sees(proved(), transfer(claim("pending"), sub="sub2"))
    assert profile.shown == decided(profile.shown, profile.context())


@pytest.mark.parametrize(("given", "larger"), [(AMOUNT_ONLY, {"amount": "9"}), ({}, NINE)])
def test_a_conflict_shows_the_version_that_was_credited(given, larger):
    profile = Profile(assets=[UNDESCRIBED])
    profile.sees(transfer(claim(**given)))
    assert profile.sees(transfer(claim(event="x", **given | larger), claim(**given))) == ["held conflict"]
    assert (profile.rules("release"), profile.lines) == (["creditable"], "+5, -5, +5")


def test_a_credit_keeps_its_time():
    profile = credited("chain", claim(occurred_at=40))
    profile.sees(with_more(profile, claim("pending", occurred_at=1)))
    assert profile.shown[0].occurred_at == 40


@pytest.mark.parametrize("step", [1, -1])
def test_a_credit_stands_beside_one_that_was_taken_back_under_another_key(step):
    profile, both = Profile(assets=[TRUSTED]), [transfer(), legacy(claim(), sub="sub2")][::step]
    [standing], [old] = map(credits, both)
    profile.ledger += [old, replace(old, kind="reversal"), standing]
    assert (profile.sees(*both), profile.lines) == (["creditable", "duplicate"], "+5, -5, +5")


def test_a_credit_stands_while_another_subscription_has_it_as_pending():
    profile = credited("provider")
    found = profile.sees(transfer(), transfer(claim("pending"), sub="sub2"), assets=[])
    assert (found, profile.lines) == (["creditable", "not_final"], STANDS)


def test_a_credit_is_checked_at_the_place_where_it_was_made():
    profile = credited("chain", claim(**RAW_ONLY))
    profile.sees(with_more(profile, claim(event="x", **RAW_ONLY | {"block_number": 11})))
    assert (profile.shown[0].block_number, profile.lines) == (10, STANDS)


@pytest.mark.parametrize("change", [{"chain": "fork"}, {"contract": "0xee"}, {"decimals": 7}])
def test_restating_records_another_token_of_the_same_worth(change):
    profile = credited("provider", claim(**AMOUNT_ONLY, reference="alice"))
    profile.sees(restating=[key()], assets=[TRUSTED._replace(**change)])
    assert profile.lines == f"{REVERSED}, +5 alice"


def test_a_credit_on_trust_that_the_chain_has_verified_is_still_backed_after_a_hold():
    profile = credited("provider")
    profile.sees(with_more(profile, verdicts=[verified()]))
    profile.sees(with_more(profile, claim("reverted")))
    profile.rules("hold")
    profile.rules("release")
    assert profile.lines == f"{REVERSED}, +5 alice"


@pytest.mark.parametrize(
    "earlier", [[], [ruling("release")], [ruling("hold", actor=AUTOMATIC, reason=NOT_AT_PROVIDER)]]
)
def test_a_credit_that_the_provider_took_back_does_not_return_by_the_chain_alone(earlier):
    profile = credited("provider")
    profile.rulings += earlier
    profile.sees(with_more(profile, claim("reverted")))
    assert (profile.sees(with_more(profile, verdicts=[verified()])), profile.lines) == (["not_final"], REVERSED)


def test_a_credit_that_returns_at_another_address_goes_to_the_customer_there():
    profile, true = credited("provider"), claim(event="x", address="0xee", recipient="0xee")
    answers = verified(address="0xee"), contradicted()
    profile.sees(with_more(profile, true, verdicts=answers), book=[*ALICES, entry(reference="bob", address="0xee")])
    assert profile.lines == f"{REVERSED}, +5 bob"


def test_a_credit_on_trust_does_not_give_way_to_a_version_that_the_provider_reverts():
    profile, claims = credited("provider"), (claim(event="x", **NINE), claim("reverted", **NINE))
    profile.sees(with_more(profile, *claims, verdicts=[verified(amount_raw="9000000")]))
    assert profile.lines == REVERSED


def test_a_credit_that_the_chain_took_back_returns_by_the_chain_alone():
    profile = credited("chain")
    profile.sees(with_more(profile, claim("reverted"), verdicts=[contradicted()]))
    profile.sees(with_more(profile, verdicts=[verified()]))
    assert profile.lines == f"{REVERSED}, +5 alice"


@pytest.mark.parametrize(
    ("basis", "node_since", "check_at"), [("provider", 1000, 0), ("provider", 1001, None), ("person", 1001, 0)]
)
def test_which_credits_a_new_node_checks(basis, node_since, check_at):
    profile = credited(basis)
    profile.sees(nodes={"chain": node_since})
    assert profile.shown[0].check_at == check_at


def test_a_credit_on_trust_names_no_log():
    profile = Profile(assets=[TRUSTED])
    profile.sees(transfer(claim(**RAW_ONLY)), other(claim("pending"), verdicts=(verified(),)))
    assert [e.chain_ref for e in profile.ledger] == [None]
