"""What an operator would write with web3.py, in batches. It stores nothing.

check URL CONTRACT PAGE: verify each deposit of a saved feed page.
scan URL CONTRACT BOOK FIRST LAST: find the payments to the addresses of a CSV file.
"""

import csv
import json
import sys
from pathlib import Path

from web3 import Web3

job, url, contract, path, *blocks = sys.argv[1:]
w3, contract = Web3(Web3.HTTPProvider(url)), Web3.to_checksum_address(contract)
TOPIC = Web3.keccak(text="Transfer(address,address,uint256)")


def in_batches(method, keys):
    for start in range(0, len(keys), 500):
        with w3.batch_requests() as batch:
            for key in keys[start : start + 500]:
                batch.add(method(key))
            yield from batch.execute()


def payment(log):
    if log["address"] == contract and len(log["topics"]) == 3 and log["topics"][0] == TOPIC:
        return f"0x{log['topics'][2][-20:].hex()}", str(int.from_bytes(log["data"]))
    return None, None


if job == "check":
    events, final = json.loads(Path(path).read_bytes())["data"], w3.eth.get_block("finalized")["number"]
    heights = sorted({event["block_number"] for event in events})
    canonical = {block["hash"] for block in in_batches(lambda height: w3.eth.get_block(height), heights)}
    receipts = in_batches(lambda name: w3.eth.get_transaction_receipt(name), [event["tx_hash"] for event in events])
    for event, receipt in zip(events, receipts, strict=True):
        is_final = receipt["status"] and receipt["blockNumber"] <= final and receipt["blockHash"] in canonical
        assert is_final and (event["address"], event["amount_raw"]) in map(payment, receipt["logs"])
else:
    ours, (first, last) = {row[1] for row in csv.reader(Path(path).read_text().splitlines())}, map(int, blocks)
    for start in range(first, last + 1, 100):
        wanted = {"address": contract, "topics": [TOPIC], "fromBlock": start, "toBlock": min(last, start + 99)}
        for log in w3.eth.get_logs(wanted):
            if payment(log)[0] in ours:
                print(log["transactionHash"].hex())
