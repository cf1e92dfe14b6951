"""Steps that the tests of a node's limits share."""

from tests.chain.proxy import RECEIPT
from tests.support import wire
from tests.support.evm import announcement
from tests.support.inbox import push

STRANGER = "0x" + "33" * 20


def rows(wsctl, command="status"):
    return {row["check"]: (row["status"], row["detail"]) for row in wsctl.json(command, status=None)}


def paid(node, *blocks, to=wire.WALLET):
    """Mines a block for each count of payments, makes them final, and returns the hashes."""
    hashes = []
    for count in blocks:
        hashes += [node.pay(10**18, to) for _ in range(count)]
        node.mine()
    node.finalize()
    return hashes


def paid_among_strangers(node, *blocks):
    """As `paid`, on a busy chain: strangers are paid in each of those blocks, and in one before and one after."""
    hashes = []
    for count in (0, *blocks, 0):
        hashes += [node.pay(10**18) for _ in range(count)]
        node.pay(to=STRANGER), node.mine()
    node.finalize()
    return hashes


def announced(wsctl, node, hashes, first_number=0):
    receipts = node.calls(RECEIPT, [[tx] for tx in hashes])
    push(
        wsctl, "walletshield", *(announcement(receipt, number) for number, receipt in enumerate(receipts, first_number))
    )


def block_of(node, tx):
    return int(node.call(RECEIPT, tx)["blockNumber"], 16)


def scanned(wsctl, options="", status=0):
    """The hashes of the payments that `chain scan` finds."""
    return [found["tx_hash"] for found in wsctl(f"chain scan -o jsonl {options}", status=status).lines]


def stored(wsctl):
    return sorted(transfer["tx_hash"] for transfer in wsctl.json("transfers list --limit 1000"))


def cursor(wsctl):
    return wsctl.json("chain list")[0]["scanned_block"]
