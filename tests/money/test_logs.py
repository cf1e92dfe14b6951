"""Rule 4: a log is paid once, whoever saw it."""

import pytest
from msgspec.structs import replace

from tests.support.money import (
    AMOUNT_ONLY,
    CUSTOMER,
    LATER,
    NINE,
    OTHER_BLOCK,
    OTHER_OF_OURS,
    OTHER_TX,
    OURS,
    RAW_ONLY,
    RECEIVED,
    TRUSTED,
    UNDESCRIBED,
    USDT,
    Profile,
    claim,
    context,
    contradicted,
    credits,
    decided,
    finding,
    key,
    log,
    other,
    proved,
    ruling,
    transfer,
    verdicts,
    verified,
)
from wsctl.providers.events import fingerprint
from wsctl.providers.records import Watch

TWO_LOGS = log(), log(1)
UNANNOUNCED = "held unannounced"


def sparse(id, at=RECEIVED, logs=(), state="final", **changes):
    """A verified deposit that names no log, as at WaaS and PQPA."""
    told = claim(state, f"evt_{id}", **RAW_ONLY | changes)
    return transfer(told, id=id, first_received_at=at, verdicts=(verified(*logs),))


def owners(profile):
    """Who is paid, by the position of the log."""
    return sorted((int(e.chain_ref.rpartition(":")[2]), e.transfer_id) for e in profile.standing)


@pytest.mark.parametrize(
    ("transfers", "expected", "paid"),
    [
        ([sparse("a"), sparse("b", LATER)], ["creditable", "duplicate"], [(0, "a")]),
        ([sparse("a", LATER), sparse("b")], ["duplicate", "creditable"], [(0, "b")]),
        ([sparse("a"), sparse("b")], ["creditable", "duplicate"], [(0, "a")]),
        ([sparse(id, logs=TWO_LOGS) for id in "ab"], ["creditable"] * 2, [(0, "a"), (1, "b")]),
        ([sparse(id, logs=TWO_LOGS) for id in "abc"], [*["creditable"] * 2, "duplicate"], [(0, "a"), (1, "b")]),
        ([sparse("a", logs=TWO_LOGS, event_index=8)], ["creditable"], [(1, "a")]),
        ([sparse("a", event_index=99)], ["creditable"], [(0, "a")]),
        # A claim that cannot be credited keeps the log from nobody.
        ([sparse("a", state="pending"), sparse("b", LATER)], ["not_final", "creditable"], [(0, "b")]),
        ([sparse("a", state="reverted"), sparse("b", LATER)], ["not_final", "creditable"], [(0, "b")]),
        ([sparse("a", kind="mint"), sparse("b", LATER)], ["not_a_deposit", "creditable"], [(0, "b")]),
        ([sparse("a", decimals=2), sparse("b", LATER)], ["duplicate", "creditable"], [(0, "b")]),
        ([sparse("a", decimals=2), sparse("b", LATER, decimals=2)], ["held wrong_token", "duplicate"], []),
        # Two activity ids
        ([proved(), proved(id="act2")], ["creditable ?mined_twice", "duplicate"], [(0, "act")]),
        ([proved(), other()], ["creditable", "awaiting_chain"], [(0, "act")]),
        ([proved(), other(claim(**OTHER_BLOCK))], ["creditable", "awaiting_chain"], [(0, "act")]),
        # A scan's findings
        ([finding()], [UNANNOUNCED], []),
        ([finding(first_received_at=0), proved()], ["duplicate", "creditable"], [(0, "act")]),
        ([finding(), sparse("a", decimals=2)], ["duplicate", "held wrong_token"], []),
        ([finding(), sparse("a", state="pending")], [UNANNOUNCED, "not_final"], []),
        ([finding(), sparse("a", provisional=True)], [UNANNOUNCED, "not_final"], []),
        ([finding(), sparse("a", kind="mint")], [UNANNOUNCED, "not_a_deposit"], []),
        ([finding(), transfer()], [UNANNOUNCED, "awaiting_chain"], []),
        (
            [finding(0, TWO_LOGS), finding(1, TWO_LOGS), proved()],
            ["duplicate", UNANNOUNCED, "creditable"],
            [(0, "act")],
        ),
    ],
)
def test_each_log_has_one_owner(transfers, expected, paid):
    profile = Profile()
    assert (profile.sees(*transfers), owners(profile)) == (expected, paid)
    assert not any(t.counted for t in profile.shown if t.why_not == "duplicate")


def test_the_owner_keeps_its_log_against_an_earlier_claim():
    profile = Profile()
    profile.sees(sparse("b", LATER))
    assert profile.sees(sparse("a"), sparse("b", LATER)) == ["duplicate", "creditable"]
    assert (profile.shown[0].duplicate_of, profile.lines) == (key("b"), "+5")
    assert (profile.sees(restating=[key("b")]), profile.lines) == (["duplicate", "creditable"], "+5")


def test_a_credit_keeps_the_very_log_that_it_was_made_for():
    profile = Profile()
    both = sparse("a", logs=TWO_LOGS), sparse("b", LATER, logs=TWO_LOGS)
    profile.sees(*both)
    profile.rules("hold", 0)
    assert [t.chain_ref for t in profile.shown] == [log().ref, log(1).ref]
    profile.rules("release", 0)
    assert owners(profile) == [(0, "a"), (1, "b")]


def test_the_owner_keeps_its_log_while_the_provider_reverts_it():
    profile = Profile()
    profile.sees(proved())
    found = profile.sees(proved(claim(), claim("reverted")), proved(id="act2"))
    assert (found, profile.lines) == (["creditable ?conflict", "duplicate"], "+5")


def test_a_credit_that_was_held_comes_before_an_earlier_claim():
    profile = Profile()
    profile.sees(sparse("b", LATER))
    profile.rules("hold")
    assert profile.sees(sparse("b", LATER), sparse("a")) == ["held manual", "duplicate manual"]
    assert (profile.rules("release"), profile.lines) == (["creditable", "duplicate"], "+5, -5, +5")


@pytest.mark.parametrize("late", [proved(), sparse("a"), transfer()])
def test_a_released_finding_is_not_paid_again_by_its_webhook(late):
    profile = Profile(assets=[TRUSTED])
    profile.sees(finding(first_received_at=LATER))
    assert profile.rules("release", reference="alice") == ["creditable"]
    assert (profile.sees(*profile.transfers, late), profile.lines) == (["creditable", "duplicate"], "+5 alice")


def test_a_credit_on_trust_owns_the_log_that_a_scan_finds_later():
    profile = Profile(assets=[TRUSTED])
    profile.sees(transfer())
    assert (profile.sees(transfer(), finding(), assets=[USDT]), profile.lines) == (["creditable", "duplicate"], "+5")


def test_of_two_credits_on_trust_the_later_is_taken_back_when_the_chain_has_one_log():
    profile, both = Profile(assets=[TRUSTED]), [sparse("a"), sparse("b", LATER)]
    assert profile.sees(*(replace(t, verdicts=()) for t in both)) == ["creditable"] * 2
    assert (profile.sees(*both), profile.lines) == (["creditable", "duplicate"], "+5, +5, -5")


@pytest.mark.parametrize(
    ("reverted", "expected"),
    [
        (claim("reverted"), UNANNOUNCED),
        (claim("reverted", block_hash="0xB1"), UNANNOUNCED),
        (claim("reverted", direction="out"), "creditable"),
        (claim("reverted", **RAW_ONLY), UNANNOUNCED),
        (claim("reverted", **OTHER_BLOCK), "creditable"),
    ],
)
def test_a_released_finding_and_a_later_reversal_of_its_money(reverted, expected):
    profile = Profile()
    profile.sees(finding())
    profile.rules("release")
    lifted = context(*profile.rulings, assets=[USDT])
    assert verdicts([finding(), transfer(reverted)], lifted) == [expected, "not_final"]


def test_a_claim_whose_log_is_taken_gets_an_equal_one():
    profile = Profile()
    profile.sees(sparse("a", logs=TWO_LOGS), sparse("b", LATER, TWO_LOGS, event_index=7))
    assert owners(profile) == [(0, "a"), (1, "b")]


def test_a_finding_is_its_own_log_whatever_index_it_has():
    profile, found = Profile(), finding(1, TWO_LOGS)
    profile.sees(replace(found, claims=(replace(found.claims[0], facts=claim().facts),)))
    profile.rules("release")
    assert owners(profile) == [(1, found.id)]


@pytest.mark.parametrize(
    ("claims", "known", "is_rejected", "expected"),
    [
        ([claim()], {}, True, "duplicate"),
        ([claim(), claim(event="x", **NINE)], {}, False, "duplicate"),
        ([claim(), claim(event="x", **NINE)], {}, True, "held unannounced manual"),
        ([claim(direction="other")], {}, False, UNANNOUNCED),
        ([claim(signed=True)], {"subscriptions": {"sub": Watch("sub", "net", OTHER_OF_OURS, 0)}}, False, UNANNOUNCED),
    ],
)
def test_which_claims_explain_a_finding(claims, known, is_rejected, expected):
    profile = Profile(**known)
    profile.rulings += [ruling("reject")] * is_rejected
    assert profile.sees(proved(*claims), finding())[1] == expected


def test_a_provisional_credit_keeps_its_log_when_the_setting_ends():
    profile, credit = Profile(assets=[TRUSTED], credit_confirmed=True), transfer(claim(**RAW_ONLY, provisional=True))
    profile.sees(credit)
    found = profile.sees(credit, sparse("b", LATER), credit_confirmed=False)
    assert (found, profile.lines) == (["creditable", "duplicate"], "+5")


def test_a_disputed_credit_that_is_held_keeps_its_log():
    profile = Profile()
    profile.sees(proved())
    profile.sees(proved(claim(), claim("reverted")), finding())
    profile.rules("hold")
    assert (profile.rules("release"), owners(profile)) == (["creditable ?conflict", "duplicate"], [(0, "act")])


def test_a_credit_that_names_the_log_comes_before_an_earlier_one_that_does_not():
    profile, on_trust = Profile(assets=[TRUSTED]), replace(sparse("a"), verdicts=())
    profile.ledger += [*credits(on_trust), *credits(sparse("b", LATER))]
    assert (profile.sees(on_trust, sparse("b", LATER)), owners(profile)) == (["duplicate", "creditable"], [(0, "b")])


def test_a_credit_that_stands_comes_before_one_that_was_taken_back():
    profile, first, second = Profile(assets=[TRUSTED]), sparse("a"), sparse("b", LATER)
    [old], [standing] = (credits(replace(t, verdicts=())) for t in (first, second))
    profile.ledger += [old, replace(old, kind="reversal"), standing]
    assert (profile.sees(first, second), profile.lines) == (["duplicate", "creditable"], "+5, -5, +5")


def test_the_chain_says_which_of_two_blocks_is_the_true_one():
    profile = Profile(assets=[TRUSTED])
    found = profile.sees(proved(), other(claim(event_index=8, **OTHER_BLOCK)))
    assert (found, owners(profile)) == (["creditable", "duplicate"], [(0, "act")])


def test_a_rejected_claim_leaves_its_log_to_a_later_one():
    profile = Profile()
    profile.rulings.append(ruling("reject", "a"))
    assert profile.sees(sparse("a"), sparse("b", LATER)) == ["rejected", "held manual"]


def test_provisional_deposits_share_a_log_where_the_setting_credits_them():
    profile, both = Profile(credit_confirmed=True), (sparse(id, provisional=True) for id in "ab")
    assert (profile.sees(*both), owners(profile)) == (["creditable", "duplicate"], [(0, "a")])


@pytest.mark.parametrize("given", [RAW_ONLY, AMOUNT_ONLY])
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "duplicate"),
        ({"network": "net2"}, "creditable"),
        ({"asset": "DAI"}, "creditable"),
        ({"tx_hash": OTHER_TX}, "creditable"),
        ({"address": OTHER_OF_OURS}, "creditable"),
        (NINE, "creditable"),
    ],
)
def test_the_providers_words_name_a_credited_log_after_its_asset_is_described_anew(given, changes, expected):
    profile, anew = Profile(), TRUSTED._replace(contract="0xee")
    left_out = {name: None for name in NINE if name in given}
    first, second = proved(claim(**given)), other(claim(event="x", **given | changes | left_out))
    profile.sees(first)
    assets = [anew, anew._replace(network="net2"), anew._replace(asset="DAI")]
    assert profile.sees(first, second, assets=assets) == ["creditable", expected]


@pytest.mark.parametrize("assets", [[], [UNDESCRIBED]])
def test_a_credited_log_is_not_paid_again_once_its_asset_is_removed(assets):
    profile, first = Profile(), proved(claim(**AMOUNT_ONLY))
    profile.sees(first)
    found = profile.sees(first, other(claim(event="x", **AMOUNT_ONLY | {"amount": "5.0"})), assets=assets)
    assert (found, profile.lines) == (["creditable", "duplicate"], "+5")


def test_a_log_of_the_assets_new_contract_is_other_money():
    profile = Profile()
    profile.sees(sparse("a"))
    second = replace(sparse("b", LATER), verdicts=(verified(log(1), contract="0xee"),))
    found = profile.sees(sparse("a"), second, other(claim("pending")), assets=[USDT._replace(contract="0xee")])
    assert found == ["creditable", "creditable", "not_final"]
    assert owners(profile) == [(0, "a"), (1, "b")]


@pytest.mark.parametrize(
    ("deposit", "expected"),
    [
        (transfer(claim(**RAW_ONLY)), [UNANNOUNCED, "duplicate"]),
        (transfer(verdicts=(contradicted(),)), [UNANNOUNCED, "held chain_mismatch"]),
    ],
)
def test_a_claim_that_can_get_no_proof_leaves_the_log_to_a_finding(deposit, expected):
    profile = Profile(nodes={})
    assert profile.sees(finding(first_received_at=LATER), deposit) == expected
    assert (profile.rules("release")[0], profile.lines) == ("creditable", "+5")


def test_a_claim_that_can_get_no_proof_takes_no_free_log():
    profile = Profile(nodes={})
    assert profile.sees(sparse("a", logs=TWO_LOGS), other(claim(**RAW_ONLY)), finding(1, TWO_LOGS))[2] == UNANNOUNCED


def test_two_names_for_one_chain_pay_a_log_once():
    profile = Profile(assets=[USDT, USDT._replace(network="net2", chain="alias")])
    renamed = verified(replace(log(), ref=log().ref.replace("chain", "alias")), chain="alias")
    second = replace(sparse("b", LATER, network="net2"), verdicts=(renamed,))
    profile.sees(sparse("a"))
    assert (profile.sees(sparse("a"), second), profile.lines) == (["creditable", "duplicate"], "+5")
    assert profile.shown[0].chain_ref == log().ref


@pytest.mark.parametrize(
    ("address", "expected"), [(OURS, "duplicate"), (OTHER_OF_OURS, "creditable")], ids=["same", "other"]
)
def test_a_contradicted_credit_that_an_earlier_release_allowed_owns_what_was_really_paid(address, expected):
    profile, untrue = Profile(), transfer(claim(**NINE), verdicts=(contradicted(amount_raw="9000000"),))
    profile.ledger += credits(transfer(claim(**NINE)))
    profile.rulings.append(ruling("release", lifts=(f"contradicted {fingerprint(untrue.verdicts[0].claim)}",)))
    true = other(
        claim(event="x", event_index=8, address=address, recipient=address), verdicts=(verified(address=address),)
    )
    assert profile.sees(untrue, true) == ["creditable", expected]


def test_a_credit_on_trust_for_another_amount_leaves_the_log_alone():
    profile, larger = Profile(assets=[TRUSTED]), transfer(claim(**RAW_ONLY | {"amount_raw": "9000000"}))
    profile.sees(larger)
    assert (profile.sees(larger, sparse("b", LATER)), profile.lines) == (["creditable"] * 2, "+9, +5")


def test_a_rejected_claim_that_does_not_fit_leaves_the_log_to_a_finding():
    profile = Profile(subscriptions={"sub": Watch("sub", "net", OTHER_OF_OURS, 0)})
    profile.rulings.append(ruling("reject"))
    found = profile.sees(proved(claim(signed=True)), proved(sub="sub2"), finding())
    assert found[2] == "held unannounced manual"


@pytest.mark.parametrize(
    ("state", "expected"),
    [("reverted", "creditable ?unannounced"), ("failed", "creditable ?unannounced"), ("pending", "creditable")],
)
def test_the_providers_word_only_disputes_a_credited_finding(state, expected):
    profile = Profile()
    profile.sees(finding())
    profile.rules("release")
    assert (profile.sees(finding(), transfer(claim(state))), profile.lines) == ([expected, "not_final"], "+5")


NO_HASH = RAW_ONLY | {"tx_hash": None}
LOOKALIKE = "held mined_twice"


@pytest.mark.parametrize(
    ("credited", "deposit", "asset", "expected"),
    [
        (finding(), other(claim(**NO_HASH)), TRUSTED, LOOKALIKE),
        (finding(), other(claim(**NO_HASH | {"amount_raw": "9000000"})), TRUSTED, "creditable"),
        (finding(), other(claim(**NO_HASH)), USDT, "awaiting_chain"),
        (finding(), other(claim(**RAW_ONLY, tx_hash=OTHER_TX)), TRUSTED, "creditable"),
        (transfer(claim(**NO_HASH)), other(claim(**NO_HASH)), TRUSTED, "creditable"),
        (transfer(claim(**NO_HASH)), other(verdicts=(verified(at=RECEIVED + 3600),)), USDT, LOOKALIKE),
        (transfer(claim(**NO_HASH)), other(verdicts=(verified(at=RECEIVED + 3601),)), USDT, "creditable"),
    ],
)
def test_a_deposit_is_held_where_no_hash_tells_it_from_a_credit(credited, deposit, asset, expected):
    profile = Profile(assets=[asset], lookalikes=decided([credited], context()))
    assert profile.sees(deposit) == [expected]
    if expected != "creditable":
        assert (profile.rules("release"), profile.lines) == (["creditable"], "+5")


@pytest.mark.parametrize(
    ("paid", "expected"), [("9000000", ["creditable", "duplicate"]), ("7000000", ["duplicate", "creditable"])]
)
def test_a_contradicted_credit_that_stands_owns_one_log_and_prefers_its_own_amount(paid, expected):
    profile, untrue = Profile(), transfer(claim(**NINE), verdicts=(contradicted(amount_raw="9000000"),))
    profile.ledger += credits(transfer(claim(**NINE)))
    profile.rulings.append(ruling("release", lifts=(f"contradicted {fingerprint(untrue.verdicts[0].claim)}",)))
    larger = claim(event="x", event_index=9, amount=paid[0], amount_raw=paid)
    found = profile.sees(
        untrue,
        other(claim(event="y", event_index=8), verdicts=(verified(log(1)),)),
        other(larger, id="act3", verdicts=(verified(log(2), amount_raw=paid),)),
    )
    assert [words.split()[0] for words in found[1:]] == expected


def test_a_deposit_that_has_no_amount_yet_keeps_its_log_from_a_finding():
    profile = Profile(assets=[USDT._replace(decimals=None)])
    assert profile.sees(sparse("a"), finding()) == ["awaiting_chain", "duplicate"]


@pytest.mark.parametrize("state", ["failed", "reverted"])
def test_a_claim_that_another_subscription_denies_leaves_the_log_to_a_finding(state):
    found = Profile().sees(proved(), transfer(claim(state), sub="sub2"), finding())
    assert found[2] == UNANNOUNCED


@pytest.mark.parametrize("count", [1, 2])
def test_claims_that_can_get_no_proof_borrow_nothing_from_a_free_log(count):
    unproved = [replace(sparse(id), verdicts=()) for id in "bc"[:count]]
    found = Profile(nodes={}, ours_since={CUSTOMER: 0}).sees(sparse("a", state="pending"), *unproved)
    assert found[1:] == ["awaiting_chain"] * count
