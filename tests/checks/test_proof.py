"""`smoke --balance-cmd`, against receivers that are right and receivers with one flaw each."""

import json
import shlex
import sys
from decimal import Decimal
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.sandbox.clients import TRON_WALLET
from tests.support import judges, wire
from tests.support.inbox import receiving
from tests.support.till import Till
from wsctl.checks import trials
from wsctl.providers import PROVIDERS

COMMON = {"credits once", "duplicates", "concurrent duplicates", "pending only", "late pending", "reorg"}
COMMON |= {"reversal first", "remined", "withdrawal", "two in one transaction", "exact amount"}
ROWS = {
    "pqpa": COMMON | {"collect", "chain event"},
    "waas": COMMON | {"late snapshot", "failed deposit", "retry after reorg"},
    "walletshield": COMMON | {"testnet", "wrong token", "retry after reorg"},
}
ROWS["walletshield"] |= {"dropped", "two subscriptions", "balance reconciled"}
ALL, REVERSING = wire.PROVIDERS, ("waas", "walletshield")


@pytest.fixture
def prove(wsctl, app):
    def prove(provider, flaw=None, *options, delay=None, status=0, settle="0.01", run=wsctl.json):
        scheme = PROVIDERS[provider].scheme
        Path("test.key").write_text(scheme.example_key.secret)
        app.handler = Till(provider, scheme.verifying_secret(scheme.example_key.secret), flaw, delay)
        given = [f"--balance-cmd=curl -fsS {app.url}", f"--address={wire.WALLET}", *options]
        line = f"smoke --provider {provider} --receiver {app.url}/hook --key-file test.key --settle {settle}"
        return run(line, *given, status=status)

    return prove


def having(status, rows):
    return {row["check"]: row for row in rows if row["status"] == status}


@pytest.mark.parametrize("provider", ALL)
def test_a_right_receiver_passes_the_rows_that_its_provider_can_tell(prove, provider):
    rows = prove(provider, None, "--junit", "smoke.xml", "--strict")
    assert {*having("pass", rows)} & set.union(*ROWS.values()) == ROWS[provider]
    cases = {
        case.get("name") for case in ElementTree.parse("smoke.xml").iter("testcase") if case.find("failure") is None
    }
    assert cases == {row["check"] for row in rows} > ROWS[provider] | {"tampered"}


MORE_COPIES = {"late snapshot", "two subscriptions"}
FLAWS = [
    (ALL, "no deduplication", {"duplicates": "+12, and saw +24", "concurrent duplicates": "+112"}, MORE_COPIES),
    (ALL, "race", {"concurrent duplicates": "unique constraint"}, set()),
    (ALL, "pending", {"pending only": "of 0, and saw +174. A pending deposit"}, {"failed deposit"}),
    (ALL, "last event wins", {"late pending": "+3110, and saw 0. Webhooks arrive in any order"}, set()),
    (REVERSING, "no reversals", {"reorg": "of 0, and saw +40", "remined": "+252, and saw +504"}, {"retry after reorg"}),
    (["walletshield"], "each reversal", {"reorg": "saw -40", "remined": "saw 0"}, set()),
    (["pqpa"], "any end", {"reorg": "txStatus is SETTLED", "reversal first": "saw +20", "remined": "+504"}, set()),
    (REVERSING, "no tombstones", {"reversal first": "even if you have not seen it yet"}, {"retry after reorg"}),
    (["walletshield"], "unknown deposit", {"reversal first": "wallet.activity.reverted: HTTP 404"}, set()),
    (ALL, "tombstone by hash", {"remined": "not by transaction hash"}, set()),
    (ALL, "direction", {"withdrawal": "saw +192"}, set()),
    (["walletshield"], "testnet", {"testnet": "is_testnet"}, set()),
    (["walletshield"], "crashes on testnets", {"testnet": "HTTP 500"}, set()),
    (["walletshield"], "contract", {"wrong token": "token_contract"}, set()),
    (ALL, "by hash", {"two in one transaction": "+5808, and saw +2904"}, {"remined"}),
    (["waas"], "by event", {"late snapshot": "Credit each data.id once"}, set()),
    (["waas"], "any update", {"failed deposit": "data.status is COMPLETED"}, set()),
    (["pqpa"], "collect", {"collect": "event is recharge"}, set()),
    (["pqpa"], "chain_event", {"chain event": "event is recharge"}, set()),
    (["walletshield"], "blind debit", {"dropped": "saw -18. Take back only what you have credited"}, set()),
    (["walletshield"], "by subscription", {"two subscriptions": "+230, and saw +460"}, set()),
    (["walletshield"], "wallet.balance.reconciled", {"balance reconciled": "saw +3512"}, set()),
    (REVERSING, "deletes the credit", {"retry after reorg": "saw +3512. Keep a reversed credit"}, set()),
    (ALL, "floats", {"exact amount": "no floats"}, set()),
    (ALL, "cents", {"exact amount": "no rounding"}, set()),
]


@pytest.mark.parametrize(
    ("provider", "flaw", "failing", "perhaps"),
    [pytest.param(p, flaw, *rest, id=f"{p}-{flaw}") for some, flaw, *rest in FLAWS for p in some],
)
def test_a_flaw_fails_its_own_rows_and_no_other(prove, provider, flaw, failing, perhaps):
    failed = having("fail", prove(provider, flaw, status=1))
    assert {*failed} - perhaps == {*failing}
    assert all(words in failed[name]["detail"] for name, words in failing.items()), failed


@pytest.mark.parametrize("provider", ALL)
def test_raw_amounts_fail_the_first_row_and_pass_none_that_credits(prove, provider):
    rows = prove(provider, "raw", status=1)
    assert "+26, and saw +26000000" in having("fail", rows)["credits once"]["detail"]
    assert not {*having("pass", rows)} & {"duplicates", "late pending", "remined", "exact amount"}


def test_crediting_every_event_fails_every_row_that_has_more_than_one_or_is_worth_nothing(prove):
    failed = having("fail", prove("walletshield", "every event", status=1))
    assert {*failed} == ROWS["walletshield"] - {"withdrawal", "testnet", "wrong token", "balance reconciled"}
    assert "Fix `credits once` first" in failed["duplicates"]["detail"]


@pytest.mark.parametrize(("flaw", "row"), [("race", "concurrent duplicates"), ("testnet", "testnet")])
def test_the_trigger_command_of_a_failure_repeats_it(wsctl, prove, app, flaw, row):
    options = ["--reference", "a b", "--set", "subscription_id=sub_'1"]
    fix = having("fail", prove("walletshield", flaw, *options, status=1))[row]["fix"]
    before, words = app.handler.balance, shlex.split(fix)
    wsctl(*words[1:])
    assert app.handler.balance - before >= Decimal(words[4]) * (2 if flaw == "race" else 1)
    event = json.loads(app.requests[-1].body)
    assert (event["address"], event["client_reference"], event["subscription_id"]) == (wire.WALLET, "a b", "sub_'1")


def test_a_refusal_that_the_provider_would_retry_is_retried(prove):
    assert not having("warn", prove("walletshield", "asks again"))


@pytest.mark.parametrize(
    ("provider", "flaw", "row"), [("walletshield", "refuses testnets", "testnet"), ("pqpa", "limit", "exact amount")]
)
def test_what_a_receiver_turns_away_is_no_pass(prove, provider, flaw, row):
    assert [*having("warn", prove(provider, flaw))] == [row]


@pytest.mark.parametrize(("flaw", "failing"), [(None, set()), ("pending", {"pending only"})])
def test_a_background_queue_is_waited_for(prove, flaw, failing):
    rows = prove("walletshield", flaw, delay=0.1, settle="0.4", status=len(failing))  # a round takes longer
    assert {*having("fail", rows)} == failing


def test_a_worker_that_dies_is_no_pass(wsctl, prove):
    result = prove("waas", "worker dies", "-o", "json", delay=0.1, settle="0.3", status=2, run=wsctl)
    assert [*having("pass", result.json)] == ["credits once"] and "stopped crediting" in result.error["message"]


@pytest.mark.parametrize(
    ("options", "left_out"),
    [(["--address", TRON_WALLET], {"balance reconciled"}), (["--network", "bsc-testnet"], {"testnet"})],
)
def test_other_networks(prove, app, options, left_out):
    rows = prove("walletshield", "testnet" if "testnet" in left_out else None, *options)
    assert ROWS["walletshield"] - {*having("pass", rows)} == left_out


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("echo 5; echo no such table >&2; exit 3", "exited with 3. Its output was: 5 no such table"),
        ("echo waiting; sleep 60 & sleep 60", "did not end within 0.5 s. Its output was: waiting"),
        ("true", "no single number. Its output was: (none)"),
        ("printf ' sum\\n-----\\n 12\\n'", "no single number. Its output was: sum ----- 12"),
        ("echo NaN", "no single number"),
        ("echo 1,250.00", "no single number"),
        ("yes", "no single number"),
        ("echo '\"0E-18\"'", "still printed 0,"),
        ("printf '\\357\\273\\277 12.50\\r\\n'", "still printed 12.5,"),
    ],
)
def test_a_useless_balance_command_is_exit_2_and_never_a_pass(wsctl, prove, command, says):
    options = ["--balance-cmd", command, "--timeout", "0.5", "--junit", "smoke.xml", "-o", "json"]
    result = prove("pqpa", None, *options, status=2, run=wsctl)
    assert says in result.error["message"]
    assert not COMMON & {*having("pass", result.json)}
    assert 'failures="1"' in Path("smoke.xml").read_text()


def test_money_from_elsewhere_is_not_taken_for_a_pass(prove):
    Path("n").write_text("0")
    drifting = "n=$(cat n); echo $((n + 1)) > n; echo $(( n > 2 ? 26 + n : n > 0 ? 26 : 0 ))"
    rows = prove("pqpa", None, "--balance-cmd", drifting, status=1)
    assert {*having("pass", rows)} & COMMON == {"credits once"}
    assert "no sum of their amounts" in having("fail", rows)["pending only"]["detail"]


def test_a_receiver_that_refuses_the_deposit_or_is_down_proves_nothing(wsctl, prove):
    Path("other.key").write_text("another secret")
    rows = prove("pqpa", None, "--key-file", "other.key", status=1)
    assert "HTTP 401" in having("fail", rows)["credits once"]["detail"]
    assert {*having("skip", rows)} > COMMON - {"credits once"}
    assert {*having("skip", prove("pqpa", None, "--receiver", "http://127.0.0.1:9", status=1))} > COMMON - {
        "credits once"
    }


def test_the_rules_on_keys_and_targets_hold_before_anything_is_sent(wsctl, app):
    receiving(wsctl, "walletshield")
    line = f"smoke --address {wire.WALLET} --balance-cmd 'echo 0' --receiver"
    assert wsctl.error(line, app.url, status=2)["code"] == "live_key_required"
    assert (
        "checksum" in wsctl.error(line, app.url, "--live-key", "--address", TRON_WALLET[:-1] + "1", status=2)["message"]
    )
    assert "together" in wsctl.error("smoke --balance-cmd true --receiver", app.url, status=2)["message"]
    assert not app.requests


@pytest.mark.parametrize("provider", ALL)
def test_no_two_outcomes_of_a_round_give_the_same_balance(provider):
    for round_ in trials.ROUNDS[:-1]:
        amounts = [trial.amount for trial in round_ if trial.name in ROWS[provider]]
        sums = [*map(sum, product(*([k * amount for k in trials.MULTIPLES] for amount in amounts)))]
        assert len({*sums}) == len(sums) and not any(amount % 2 for amount in amounts)


QUERY = """
import decimal, json, sqlite3, sys
rows = sqlite3.connect(sys.argv[1]).execute("SELECT payload FROM inbox WHERE state = 'confirmed'")
events = {e["activity_id"]: e for e in (json.loads(payload) for (payload,) in rows)}.values()
print(sum(decimal.Decimal(e["amount"]) for e in events if e["direction"] == "in" and e["address"] == sys.argv[2]))
"""


def test_walletshields_own_sample_leaves_the_network_and_the_token_to_its_user(wsctl, tmp_path):
    Path("test.key").write_text(wire.KEYS["walletshield"])
    with judges.walletshield_sample(tmp_path, {wire.KEY_IDS["walletshield"]: wire.KEYS["walletshield"]}) as sample:
        command = shlex.join([sys.executable, "-S", "-c", QUERY, str(sample.database), wire.WALLET])
        line = f"smoke --provider walletshield --key-file test.key --settle 0.01 --address {wire.WALLET} --receiver"
        rows = wsctl.json(line, sample.url, "--balance-cmd", command, status=1)
    assert {*having("fail", rows)} == {"testnet", "wrong token"}
