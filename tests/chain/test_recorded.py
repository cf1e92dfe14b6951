"""The parsers, on recorded answers of real nodes, and TRON's client on the ways in which its nodes fail."""

import json
import os
from contextlib import closing
from pathlib import Path

import pytest
from msgspec import Raw

from tests.support.sandbox import receiver_running
from wsctl.chains.chain import KNOWN, connect
from wsctl.chains.evidence import gather
from wsctl.chains.rpc import evm_answers, tron
from wsctl.chains.rpc.access import NodeAccess
from wsctl.errors import NodeError
from wsctl.money.judging import PaymentClaim, TokenLog, judge

TRON_USDT = "TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6t"


def recorded(name):
    if not (folder := os.environ.get("WSCTL_TEST_RECORDED_ANSWERS")):
        pytest.skip("WSCTL_TEST_RECORDED_ANSWERS does not name the folder of recorded answers")
    text = (Path(folder) / name).read_text()
    return json.loads(text.rpartition("<< ")[2])


def receipt(found):
    return evm_answers.read_receipt(Raw(json.dumps(found)), found["transactionHash"][2:] if found else "")


def test_evm_receipts():
    usdt, sender = "0xfd086bc7cd5c481dcc9c85ebe478a1c0b69fcbb9", "0x8d7460e51bcf4ed26877cb77e56f3ce7e9f5eb8f"
    plain = receipt(recorded("evm/transfer_erc20_receipt.json")["result"])
    assert plain.logs == [TokenLog(0, 24, usdt, sender, "0x2fc617e933a52713247ce25730f6695920b3befe", "4801292")]
    [through_a_contract] = receipt(recorded("evm/contract_erc20_receipt.json")["result"]).logs
    assert (through_a_contract.position, through_a_contract.amount_raw) == (0, "930678651")
    for name in ("approve_receipt.json", "transfer_nft_eip721_receipt.json", "get-dynamic-fee.io"):
        found = receipt(recorded(f"evm/{name}")["result"])
        assert (found.succeeded, found.logs) == (True, [])
    assert receipt(recorded("evm/get-notfound-tx.io")["result"]) is None
    with pytest.raises(NodeError):  # from before receipts had a status
        receipt(recorded("evm/get-legacy-receipt.io")["result"])


@pytest.mark.parametrize("field", ["address", "data", "transactionHash", "blockNumber"])
@pytest.mark.parametrize("start", ["00x", "x00", "0X0", "0xg", "0x ", "0xx", "0x_", "000", "0xé"])
def test_a_log_that_is_not_hex_is_no_evidence(field, start):
    word = "0x" + "ab" * 32
    log = {"address": word[:42], "topics": [word], "data": word, "transactionHash": word, "blockNumber": "0x0001"}
    assert len(evm_answers.read_logs(Raw(json.dumps([log])), 1, 1)) == 1
    with pytest.raises(NodeError, match="not a list of logs"):
        evm_answers.read_logs(Raw(json.dumps([log, log | {field: start + log[field][3:]}])), 1, 1)


def test_evm_blocks_and_logs():
    block = recorded("evm/get-finalized.io")["result"]
    block["transactions"] = [transaction["hash"] for transaction in block["transactions"]]
    found = evm_answers.read_block(Raw(json.dumps(block)), int(block["number"], 16))
    assert (found.hash, len(found.transactions)) == (block["hash"][2:], len(block["transactions"]))
    logs = Raw(json.dumps(recorded("evm/contract-addr.io")["result"]))
    assert evm_answers.transfers_in(evm_answers.read_logs(logs, 1, 4), []) == []
    with pytest.raises(NodeError):
        evm_answers.read_logs(logs, 5, 9)
    with pytest.raises(NodeError):
        evm_answers.read_block(Raw(json.dumps(recorded("evm/get-block-notfound.io")["result"])), 1000)


@pytest.fixture
def tron_node(clock):
    """Yields a client, and the answers that its node gives, by method. The chain has the recorded USDT payment."""
    info = recorded("tron/usdt-success.json")

    def block(number):
        header = {"raw_data": {"number": number, "timestamp": 1}}
        return {
            "blockID": f"{number:016x}{'2b6653dc':0>48}",
            "block_header": header,
            "transactions": [{"txID": info["id"]}],
        }

    answers = {
        "getblock": block(info["blockNumber"]),
        "gettransactioninfobyid": info,
        "gettransactioninfobyblocknum": [info],
    }

    def handler(request):
        found = answers.get(request.path.removeprefix("/walletsolidity/"))
        found = block(json.loads(request.body)["num"]) if found is None else found
        return found if isinstance(found, tuple) else (200, json.dumps(found))

    with receiver_running(handler) as server, closing(connect(KNOWN["tron-mainnet"], [NodeAccess(server.url)])) as node:
        yield node, answers


def on_tron(node, name="usdt-success"):
    info = recorded(f"tron/{name}.json")
    recipient = tron.read_receipt(json.dumps(recorded("tron/usdt-success.json")).encode()).logs[0].recipient
    claim = PaymentClaim("tron-mainnet", info["id"], TRON_USDT, recipient, "3500000", info["blockNumber"], None)
    return judge(claim, gather(node, [claim.tx_hash], [claim]))


@pytest.mark.parametrize(
    ("name", "status", "says"),
    [
        ("usdt-success", "verified", "final in block 66861993"),
        ("usdt-out-of-energy", "contradicted", "failed"),
        ("native-trx", "contradicted", "no token transfer"),
    ],
)
def test_tron_receipts(tron_node, name, status, says):
    node, answers = tron_node
    answers["gettransactioninfobyid"] = info = recorded(f"tron/{name}.json")
    answers["gettransactioninfobyblocknum"] = [info]
    answers["getblock"]["block_header"]["raw_data"]["number"] += 1000
    verdict = on_tron(node, name)
    assert (verdict.status, says in verdict.detail) == (status, True)


@pytest.mark.parametrize(
    "answer",
    [
        {},
        [],
        {"Error": "class java.lang.NullPointerException"},
        (200, "this API is closed"),
        (403, "", {"Retry-After": 60}),
    ],
)
def test_a_tron_node_that_cannot_say(tron_node, answer):
    node, answers = tron_node
    assert len(node.scan(66861993, 66861999, [TRON_USDT], None).sightings) == 1
    answers["gettransactioninfobyid"] = answers["gettransactioninfobyblocknum"] = answer
    assert not hasattr(on_tron(node), "status")
    with pytest.raises(NodeError):
        node.scan(66861993, 66861999, [TRON_USDT], None)
