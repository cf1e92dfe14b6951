"""Quotas and bans: the work gets done at the service's pace, and an idle profile fits in a free tier."""

import json
import re
from collections import Counter

import pytest

from tests.chain.proxy import ALCHEMY, BLOCK, INFURA, LOGS, RECEIPT
from tests.chain.steps import STRANGER, announced, block_of, cursor, paid, paid_among_strangers, scanned
from tests.support import eventually
from tests.support.inbox import Listener, receiving
from tests.support.sandbox import receiver_running
from wsctl.addresses import tron_address

DAY = 86400
quotas = pytest.mark.parametrize("quota", [INFURA, ALCHEMY], ids=["Infura", "Alchemy"])
refusals = pytest.mark.parametrize("refusal", ["throttles briefly", "throttles each call"])


@quotas
def test_a_backlog_drains_at_the_pace_of_the_quota_and_no_receipt_is_bought_twice(
    wsctl, node, proxy, checked, clock, quota
):
    checked()
    announced(wsctl, node, paid(node, *[1] * 100))
    proxy.quota, began = quota, clock.monotonic()
    assert [row["chain_status"] for row in wsctl.json("chain check")] == ["verified"] * 100
    assert proxy.answered[RECEIPT] == 100
    assert clock.monotonic() - began < 2 * 100 * quota.cost([RECEIPT, BLOCK]) / quota.per_second


@quotas
def test_a_node_can_be_added_and_scanned_under_its_quota(wsctl, node, proxy, checked, clock, quota):
    proxy.quota = quota
    paid(node, 1, to=STRANGER)
    checked()
    hashes = paid(node, 3, 0, 20, 1, 0, 1)
    assert scanned(wsctl) == hashes
    assert cursor(wsctl) == node.final_block()


@refusals
def test_throttling_is_not_taken_for_a_request_that_is_too_large(wsctl, node, proxy, checked, clock, refusal):
    checked()
    hashes, refusals = paid_among_strangers(node, 1, 0, 1), iter([refusal] * 6)
    first, last = block_of(node, hashes[0]), block_of(node, hashes[1])
    proxy.fault = lambda: next(refusals, None) if len(proxy.last_request) == 3 and LOGS in proxy.last_request else None
    assert scanned(wsctl, f"--from-block {first} --to-block {last}") == hashes
    ranges = [wanted for wanted in proxy.log_filters if wanted["fromBlock"] != wanted["toBlock"]]
    assert len(ranges) == 8
    for wanted in ranges:
        assert (wanted["fromBlock"], wanted["toBlock"], len(wanted["topics"])) == (hex(first - 1), hex(last + 1), 3)


@refusals
def test_add_does_not_blame_throttling_on_finality(wsctl, proxy, clock, refusal):
    receiving(wsctl, "walletshield")
    proxy.play(refusal)
    refused = wsctl("chain add bsc-mainnet", stdin=proxy.url, status=5)
    assert "throttling" in refused.err
    assert "--confirmations" not in refused.err


def test_a_scan_outlasts_a_ban_and_gives_up_on_one_that_does_not_end(wsctl, node, proxy, checked, clock):
    checked()
    hashes = paid(node, 2)
    proxy.banned_until = clock.monotonic() + 30
    assert scanned(wsctl) == hashes
    paid(node, 1)
    proxy.banned_until = clock.monotonic() + DAY
    assert "throttling" in wsctl("chain scan", status=5).err


def test_an_idle_profile_uses_under_a_tenth_of_infuras_day(wsctl, node, proxy, checked):
    """The chain is busy with other people's payments. A round costs the same however long the pause before it."""
    checked()
    minutes = int(re.search(r"--scan-every.*?Default:\s+(\d+)m", wsctl("listen --help").out, re.S)[1])
    asked_so_far = []

    def mine_when_a_round_begins():
        if proxy.last_request == ["eth_chainId", BLOCK]:
            for _ in range(6):
                node.pay(to=STRANGER), node.mine()
            asked_so_far.append(Counter(proxy.calls))

    proxy.fault = mine_when_a_round_begins
    listener = Listener(wsctl, "--scan-every", "0.05s")
    eventually(lambda: len(asked_so_far) > 8)
    listener.stop()
    a_round, a_probe = INFURA.cost(asked_so_far[8] - asked_so_far[4]) / 4, INFURA.cost(["eth_chainId", BLOCK])
    assert proxy.calls[LOGS]
    assert a_round * DAY / (60 * minutes) + a_probe * DAY / 300 <= 3_000_000 / 10


class TronGrid:
    """Each block has one transaction, which pays no token."""

    def __init__(self, clock):
        self.solid, self.banned_until, self.asked = 1000, 0, []
        self._clock = clock

    def __call__(self, request):
        now, method, asked = self._clock.monotonic(), request.path.rpartition("/")[2], json.loads(request.body)
        self.asked.append((now, method, asked))
        if now < self.banned_until:
            return 403, "The key exceeds the frequency limit"
        number = asked.get("num", self.solid)
        header = {"blockID": f"{number:016x}{'2b6653dc':0>48}", "block_header": {"raw_data": {"number": number}}}
        answers = {
            "getblock": header,
            "getblockbynum": header | {"transactions": [{"txID": f"{number:064x}"}]},
            "gettransactioninfobyblocknum": [{"id": f"{number:064x}", "blockNumber": number, "receipt": {}}],
        }
        return 200, json.dumps(answers.get(method, {}))


@pytest.fixture
def trongrid(wsctl, clock, monkeypatch):
    monkeypatch.setattr("wsctl.chains.rpc.tron.is_loopback", lambda url: False)  # A node of one's own is not paced.
    receiving(wsctl, "walletshield", trusting=False)
    wsctl("addresses set --chain tron-mainnet", tron_address(b"\x22" * 20))
    with receiver_running(TronGrid(clock)) as server:
        wsctl("chain add tron-mainnet", stdin=server.url)
        server.handler.asked.clear()
        yield server.handler


def test_three_tron_profiles_stay_within_trongrids_allowance(wsctl, trongrid):
    trongrid.solid += (ten_minutes := 200)
    wsctl("chain scan")
    assert cursor(wsctl) == trongrid.solid
    assert 3 * len(trongrid.asked) * DAY / (3 * ten_minutes) <= 100_000
    assert 3 * max(Counter(int(at) for at, _, _ in trongrid.asked).values()) <= 15
    whole_blocks = [asked for _, method, asked in trongrid.asked if "info" not in method and asked.get("detail", True)]
    assert whole_blocks == [{"num": 0}]  # for the chain's id


def test_a_tron_scan_outlasts_trongrids_ban(wsctl, trongrid, clock):
    trongrid.solid += 5
    trongrid.banned_until = clock.monotonic() + 30
    wsctl("chain scan")
    assert cursor(wsctl) == trongrid.solid
    assert sum(at < trongrid.banned_until for at, _, _ in trongrid.asked) < 10
