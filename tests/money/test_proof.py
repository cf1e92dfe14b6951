"""Rule 1: no proof, no credit."""

import pytest

from tests.support.money import (
    AMOUNT_ONLY,
    CUSTOMER,
    DEPOSIT,
    NINE,
    OTHER_BLOCK,
    OTHER_OF_OURS,
    OTHER_TX,
    OURS,
    RAW_ONLY,
    TRUSTED,
    UNDESCRIBED,
    USDT,
    ZERO,
    Profile,
    claim,
    contradicted,
    credits,
    decided,
    entry,
    log,
    proved,
    question,
    transfer,
    verified,
)
from wsctl.money.assets import KNOWN_TOKENS, Assets, known_token
from wsctl.money.proof import question_of
from wsctl.money.rules import NOT_ASKED_YET
from wsctl.providers.provider import Asset

NO_NODE = {"nodes": {}}
TRUSTING = {"assets": [TRUSTED]}
NO_BLOCK = {"block_number": None, "block_hash": None}
MANUAL_CREDIT = RAW_ONLY | {"network": None, "address": None, "tx_hash": None, "customer": "ann"}


@pytest.mark.parametrize(
    ("deposit", "known", "expected", "basis"),
    [
        (transfer(), {}, "awaiting_chain", None),
        (transfer(), NO_NODE, "awaiting_chain", None),
        (transfer(), {"assets": []}, "awaiting_chain", None),
        (transfer(), TRUSTING, "creditable", "provider"),
        (transfer(claim(network="net2")), TRUSTING, "awaiting_chain", None),
        (transfer(), {"assets": [TRUSTED._replace(network="*")]}, "awaiting_chain", None),
        (transfer(), {"takes_word": True, "assets": []}, "creditable", "provider"),
        (proved(), {}, "creditable", "chain"),
        (proved(), TRUSTING, "creditable", "chain"),
        (proved(), NO_NODE, "creditable", "chain"),
        (proved(claim(**RAW_ONLY)), {}, "creditable", "chain"),
        (proved(claim(**AMOUNT_ONLY)), {}, "creditable", "chain"),
        (proved(claim(address="0xAA")), {"assets": [USDT._replace(contract="0xDD")]}, "creditable", "chain"),
        (proved(claim("pending")), {}, "not_final", None),
        (proved(claim(provisional=True)), {}, "not_final", None),
        (proved(claim(), claim("reverted")), {}, "not_final", None),
        (proved(claim(**RAW_ONLY)), {"assets": [USDT._replace(decimals=None)]}, "awaiting_chain", None),
        # A verdict proves only what was asked.
        (proved(claim(**NINE)), {}, "awaiting_chain", None),
        (proved(claim(**NINE)), NO_NODE, "awaiting_chain", None),
        (proved(claim(tx_hash=OTHER_TX)), {}, "awaiting_chain", None),
        (proved(claim(block_hash="0xb2")), {}, "awaiting_chain", None),
        (proved(claim(block_number=11)), {}, "awaiting_chain", None),
        (proved(claim(address=OTHER_OF_OURS, recipient=OTHER_OF_OURS)), {}, "awaiting_chain", None),
        (proved(), {"assets": [USDT._replace(chain="fork")]}, "awaiting_chain", None),
        (proved(claim(**RAW_ONLY | {"block_number": 11})), {}, "creditable", "chain"),
        # Neither trust nor the loss of the node or of the asset gets round a contradiction.
        *(
            (transfer(verdicts=(contradicted(),)), known, "held chain_mismatch", None)
            for known in ({}, TRUSTING, TRUSTING | NO_NODE, {"assets": [UNDESCRIBED]})
        ),
        (transfer(claim(**NINE), verdicts=(contradicted(),)), TRUSTING, "awaiting_chain", None),
        (transfer(verdicts=(contradicted(tx_hash="02" * 32),)), NO_NODE, "awaiting_chain", None),
        (transfer(verdicts=(contradicted(address=OTHER_OF_OURS),)), NO_NODE, "awaiting_chain", None),
        # The newest verdict counts.
        (transfer(verdicts=(contradicted(), verified())), {}, "held chain_mismatch", None),
        (transfer(verdicts=(verified(), contradicted())), {}, "creditable", "chain"),
        # Money that is in no transaction
        (transfer(claim(**MANUAL_CREDIT)), {}, "awaiting_chain", None),
        (transfer(claim(**MANUAL_CREDIT)), TRUSTING, "creditable", "provider"),
        *(
            (transfer(claim(**MANUAL_CREDIT | {name: getattr(DEPOSIT, name)})), TRUSTING, "awaiting_chain", None)
            for name in ("address", "tx_hash")
        ),
        (transfer(claim(**MANUAL_CREDIT | {"network": "net2"})), TRUSTING, "awaiting_chain", None),
    ],
)
def test_what_a_credit_rests_on(deposit, known, expected, basis):
    profile = Profile(**known)
    assert profile.sees(deposit) == [expected]
    assert profile.shown[0].basis == basis
    assert [(e.amount, e.amount_raw, e.basis) for e in profile.ledger] == [("5", "5000000", basis)] * bool(basis)


@pytest.mark.parametrize(
    ("changes", "known", "cure"),
    [
        ({}, NO_NODE, "chain add chain"),
        ({}, {"assets": []}, "assets set net USDT --chain CHAIN --contract ADDRESS --decimals N"),
        ({}, {"assets": [USDT._replace(contract=None)]}, "assets set net USDT --contract ADDRESS --decimals N"),
        (RAW_ONLY, {"assets": [UNDESCRIBED]}, "assets set net USDT --decimals N"),
        (AMOUNT_ONLY, {"assets": [USDT._replace(decimals=None)]}, "assets set net USDT --decimals N"),
        (RAW_ONLY | {"tx_hash": None}, {}, "transfers release ID"),
        (RAW_ONLY | {"address": None, "customer": "ann"}, {}, "transfers release ID"),
        ({"tx_hash": "0x01"}, {}, "transfers release ID"),
        (MANUAL_CREDIT, {}, "assets set '*' USDT --trust-provider"),
        (MANUAL_CREDIT, {"assets": []}, "assets set '*' USDT --trust-provider --decimals N"),
    ],
)
def test_a_wait_that_no_node_can_end_names_its_cure(changes, known, cure):
    profile = Profile(**known)
    assert profile.sees(transfer(claim(**changes))) == ["awaiting_chain"]
    [shown] = profile.shown
    assert (shown.chain_status, shown.check_at) == ("waiting", None)
    assert shown.chain_detail.endswith(f"`wsctl {cure}`")


@pytest.mark.parametrize(("state", "check_at"), [("pending", None), ("final", 0)])
def test_the_node_is_asked_once_the_provider_calls_it_final(state, check_at):
    [shown] = decided([transfer(claim(state))], Profile().context())
    assert (shown.chain_status, shown.check_at) == ("waiting", check_at)


@pytest.mark.parametrize("answer", [verified, contradicted])
@pytest.mark.parametrize("given", [RAW_ONLY, {"contract": "0xee"}])
def test_the_chain_is_asked_again_when_the_assets_contract_changes(answer, given):
    profile, asked = Profile(assets=[USDT._replace(contract="0xee")]), NO_BLOCK if given is RAW_ONLY else {}
    assert profile.sees(transfer(claim(**given), verdicts=(answer(**asked),))) == ["awaiting_chain"]
    [shown] = profile.shown
    assert (shown.chain_status, shown.chain_detail, shown.check_at) == ("waiting", NOT_ASKED_YET, 0)
    answers = verified(contract="0xee", **asked), answer(**asked)
    assert profile.sees(transfer(claim(**given), verdicts=answers)) == ["creditable"]
    assert [e.contract for e in profile.ledger] == ["0xee"]


@pytest.mark.parametrize("given", [{}, RAW_ONLY])
@pytest.mark.parametrize(
    ("sender", "role", "expected"),
    [
        (OTHER_OF_OURS, "deposit", "held own_sender"),
        (OTHER_OF_OURS, "treasury", "internal"),
        (OURS, "deposit", "held inconsistent"),
        ("0xff", "deposit", "creditable"),
    ],
)
def test_the_sender_is_the_one_that_the_chain_shows(given, sender, role, expected):
    profile = Profile(ours_since={OTHER_OF_OURS: 0, CUSTOMER: 0}, book=[entry(role)])
    assert profile.sees(transfer(claim(**given), verdicts=(verified(log(sender=sender)),))) == [expected]
    assert profile.shown[0].sender == sender


@pytest.mark.parametrize(
    ("untrue", "asked"),
    [
        (NINE, {"amount_raw": "9000000"}),
        ({"tx_hash": OTHER_TX}, {"tx_hash": "02" * 32}),
        (OTHER_BLOCK, {"block_number": 11, "block_hash": "b2"}),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_the_chain_picks_the_version(untrue, asked, step):
    claims = [claim(event="untrue", **untrue), claim()][::step]
    assert Profile().sees(transfer(*claims)) == ["held conflict"]
    for answers in ((verified(),), (contradicted(**asked), verified())):
        profile = Profile()
        assert profile.sees(transfer(*claims, verdicts=answers)) == ["creditable ?conflict"]
        assert [(e.amount, e.tx_hash, e.block_hash) for e in profile.ledger] == [("5", DEPOSIT.tx_hash, "0xb1")]


@pytest.mark.parametrize(
    ("claims", "answers", "expected"),
    [
        ([claim(**NINE), claim(event="x")], [contradicted(amount_raw="9000000")], "held conflict"),
        ([claim(network="net2"), claim(event="x")], [], "held conflict"),
        ([claim(), claim(event="x", **NINE)], [verified(), verified(log(1), amount_raw="9000000")], "held conflict"),
        ([claim(**RAW_ONLY, customer="a"), claim(event="x", **RAW_ONLY, customer="b")], [verified()], "held conflict"),
        ([claim(), claim("failed")], [verified()], "not_final conflict"),
        ([claim(subscription="stopped")], [verified()], "held subscription_stopped"),
        ([claim(**ZERO), claim(event="x")], [verified()], "creditable ?conflict"),
    ],
)
def test_what_the_chain_leaves_open(claims, answers, expected):
    profile = Profile()
    assert profile.sees(transfer(*claims, verdicts=tuple(answers))) == [expected]
    assert (profile.shown[0].amount, profile.shown[0].network) == ("5", "net")


def test_a_verified_amount_is_worked_out_with_the_assets_decimals():
    profile = Profile()
    assert profile.sees(proved(claim(amount="50000", decimals=2))) == ["held wrong_token"]
    assert profile.rules("release") == ["creditable"]
    assert [(e.amount, e.decimals) for e in profile.ledger] == [("5", 6)]


class TestAssets:
    def test_the_operators_entry_overrides_a_built_in_one_field_by_field(self):
        assets = Assets([USDT], [Asset("NET", "usdt", contract="0xee")])
        assert assets.find("net", "USDT") == USDT._replace(contract="0xee")
        assert assets.find("net", "USDC") == Asset("net", "USDC", "chain")
        assert assets.find("other", "USDC") == Asset("other", "USDC")

    def test_the_entry_for_any_network_serves_only_events_that_name_none(self):
        anywhere = Asset("*", "USDT", decimals=2, min_amount="1")
        assets = Assets([USDT], [anywhere])
        assert assets.find(None, "USDT") == assets.on_any_network("USDT") == anywhere
        assert assets.find("net", "USDT") == USDT
        assert assets.find("other", "USDT") == Asset("other", "USDT")

    def test_the_entry_for_any_network_comes_before_what_others_agree_on(self):
        anywhere = TRUSTED._replace(network="*", chain=None)
        assert Assets([USDT], [anywhere]).on_any_network("USDT") == anywhere

    def test_a_network_with_two_chains_lends_neither(self):
        assert Assets([USDT, Asset("net", "DAI", "fork")]).find("net", "USDC").chain is None
        assert Assets([USDT, Asset("net", "DAI", "fork")]).find("net", "DAI").chain == "fork"

    @pytest.mark.parametrize(
        ("second", "decimals", "trusted"),
        [
            ({}, 6, True),
            ({"trust_provider": None}, 6, None),
            ({"decimals": 18}, None, None),
            ({"symbol": "USDC"}, None, None),
            ({"testnet": True}, None, None),
            ({"asset": "DAI", "decimals": 18}, 6, True),
        ],
    )
    def test_money_in_no_transaction_takes_what_all_entries_agree_on(self, second, decimals, trusted):
        found = Assets([TRUSTED, TRUSTED._replace(network="net2", **second)]).on_any_network("usdt")
        assert (found.network, found.decimals, found.trust_provider) == ("*", decimals, trusted)

    @pytest.mark.parametrize("known", [token for token in KNOWN_TOKENS if token.contract])
    def test_a_known_token_has_its_own_decimals(self, known):
        stored = Asset("net", "T", known.chain, "T", known.contract, 2)
        assert Assets([], [stored]).find("net", "T").decimals == known.decimals
        assert Assets([], [stored._replace(chain="fork")]).find("net", "T").decimals == 2
        assert known_token(stored._replace(chain=None)).contract == known.contract
        assert known_token(Asset(known.chain, known.symbol.lower())).contract == known.contract
        assert known_token(stored._replace(contract=None, symbol=known.symbol)).contract == known.contract
        assert known_token(Asset(known.chain, "T")) is None
        assert Assets([], [stored._replace(contract=None, symbol=known.symbol)]).find("net", "T").decimals == 2


@pytest.mark.parametrize("untrue", [{"kind": "mint"}, {"direction": "out"}])
def test_of_two_versions_that_the_chain_verifies_the_deposit_is_shown(untrue):
    profile = Profile()
    assert profile.sees(proved(claim(event="x", **untrue), claim())) == ["held conflict"]
    assert (profile.rules("release"), profile.lines) == (["creditable"], "+5")


@pytest.mark.parametrize(
    ("times", "expected"),
    [([0], 10_000), ([6399], 10_000), ([6400], 6400), ([13_600], 13_600), ([13_601], 10_000), ([0, 9000, 9500], 9000)],
)
def test_a_time_far_from_the_blocks_gives_way_to_it(times, expected):
    claims = (claim(event=f"evt_{time}", occurred_at=time) for time in times)
    assert [e.occurred_at for e in credits(transfer(*claims, verdicts=(verified(at=10_000),)))] == [expected]


@pytest.mark.parametrize(
    ("amounts", "lines"), [([6] * 20, "+5"), ([6, 7] * 10, "+5"), (range(6, 14), "+5"), (range(6, 15), "")]
)
def test_the_chain_picks_among_the_first_nine_versions_however_often_each_is_told(amounts, lines):
    profile = Profile()
    untrue = (claim(event=f"evt_{n}", amount=f"{a}", amount_raw=f"{a}000000") for n, a in enumerate(amounts))
    profile.sees(proved(*untrue, claim()))
    assert profile.lines == lines


def test_a_verified_mint_outweighs_a_deposit_that_is_not_verified():
    assert Profile().sees(proved(claim(**NINE), claim(event="x", kind="mint")))[0].startswith("not_a_deposit")


def test_a_final_event_with_no_hash_replaces_no_hash():
    claims = (
        claim(**RAW_ONLY, tx_hash=None),
        claim(event="x", **RAW_ONLY),
        claim("pending", **RAW_ONLY, tx_hash=OTHER_TX),
    )
    assert [e.tx_hash for e in credits(transfer(*claims))] == [DEPOSIT.tx_hash]


def test_a_decided_transfer_gives_the_question_of_its_version():
    known = Profile().context()
    assert question_of(*decided([transfer(claim(address="0xAA"))], known), known) == question()


def test_a_known_token_has_its_own_decimals_in_any_letter_case():
    known = next(token for token in KNOWN_TOKENS if token.contract.startswith("0x"))
    stored = Asset("net", "T", known.chain, "T", f"0x{known.contract[2:].upper()}", 2)
    assert Assets([], [stored]).find("net", "T").decimals == known.decimals


@pytest.mark.parametrize("step", [1, -1])
def test_the_chain_is_asked_about_the_height_of_the_latest_stage(step):
    claims = [claim("pending", **RAW_ONLY | {"block_number": 3}), claim(**RAW_ONLY | {"block_number": 10})]
    assert decided([transfer(*claims[::step])], Profile().context())[0].block_number == 10
