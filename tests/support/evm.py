"""A real EVM node on loopback: Foundry's anvil, with a token that emits whatever a test needs."""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest

from tests.support import eventually, free_port, wire

USDT = wire.ON_BSC["token_contract"]
FAKE_USDT = "0x" + "fa" * 20
FINALITY = 4
"""Blocks between the head and the `finalized` tag."""
TOPIC = "ddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"

# The token keeps no balances. Its call data is a list of steps, each of three words: the place in this code to jump to,
# a recipient, and an amount. The stack holds the offset of the present step.
_CODE = {
    "start": "6000 5b 80 35 56",
    "transfer": f"5b 80604001 35 600052 80602001 35 33 7f{TOPIC} 6020 6000 a3 606001 6002 56",
    "nft": f"5b 80604001 35 81602001 35 33 7f{TOPIC} 6000 6000 a4 00",
    "fail": "5b 6000 6000 fd",
    "stop": "5b 00",
}
_BYTES = {name: bytes.fromhex(code) for name, code in _CODE.items()}
_PLACES = {name: sum(len(_BYTES[other]) for other in [*_BYTES][:number]) for number, name in enumerate(_BYTES)}


class Anvil:
    def __init__(self, url):
        self.url, self._http = url, httpx.Client(trust_env=False, verify=False, timeout=300)
        self.payer = self.call("eth_accounts")[0]
        for token in (USDT, FAKE_USDT):
            self.call("anvil_setCode", token, f"0x{b''.join(_BYTES.values()).hex()}")

    def post(self, request):
        return self._http.post(self.url, json=request).json()

    def call(self, method, *params):
        return self.calls(method, [params])[0]

    def calls(self, method, each):
        answers = self.post([{"jsonrpc": "2.0", "id": n, "method": method, "params": p} for n, p in enumerate(each)])
        assert all("result" in answer for answer in answers), answers
        return [answer["result"] for answer in answers]

    def transaction(self, *steps, token=USDT):
        """Each step is (name, recipient, amount)."""
        words = (word for name, to, raw in (*steps, ("stop", "0", 0)) for word in (_PLACES[name], int(to, 16), raw))
        data = "0x" + "".join(f"{word:064x}" for word in words)
        return {"from": self.payer, "to": token, "data": data, "gas": hex(30_000 + 6000 * len(steps))}

    def send(self, *steps, token=USDT):
        return self.call("eth_sendTransaction", self.transaction(*steps, token=token))

    def pay(self, raw=125 * 10**17, to=wire.WALLET, token=USDT):
        return self.send(("transfer", to, raw), token=token)

    def mine(self, blocks=1):
        self.call("anvil_mine", blocks)

    def finalize(self):
        self.mine(FINALITY + 1)

    def final_block(self):
        return int(self.call("eth_getBlockByNumber", "finalized", False)["number"], 16)

    def mine_again(self, tx_hash):
        """Undo every block from this transaction's on, and mine it one block later, behind another log."""
        signed, depth = self.call("eth_getRawTransactionByHash", tx_hash), self._depth(tx_hash)
        self.call("anvil_rollback", depth)
        self.mine()
        other = self.transaction(("transfer", "0x99", 1)) | {"from": self.call("eth_accounts")[1]}
        self.call("eth_sendTransaction", other)
        self.call("eth_sendRawTransaction", signed)
        self.mine()

    def activity(self, tx, number=1, log=0, stage="finalized", **changes):
        """What WalletShield would say of one log of a mined transaction. If there is none, it claims 12.5."""
        return announcement(self.call("eth_getTransactionReceipt", tx), number, log, stage, **changes)

    def recharge(self, tx_hash, number, amount="12.5"):
        height = int(self.call("eth_getTransactionReceipt", tx_hash)["blockNumber"], 16)
        fields = {"id": number, "address": wire.WALLET, "amount": amount, "txHash": tx_hash, "blockHeight": height}
        return wire.sample("pqpa", "recharge", **fields)

    def _depth(self, tx_hash):
        height = self.call("eth_getTransactionReceipt", tx_hash)["blockNumber"]
        return int(self.call("eth_blockNumber"), 16) - int(height, 16) + 1


def announcement(receipt, number=1, log=0, stage="finalized", **changes):
    said = {"tx_hash": receipt["transactionHash"], "block_hash": receipt["blockHash"], "from": receipt["from"]}
    said |= {"block_number": int(receipt["blockNumber"], 16), "event_index": 0}
    for found in receipt["logs"][log : log + 1]:
        said |= {"event_index": int(found["logIndex"], 16), "address": f"0x{found['topics'][2][-40:]}"}
        said |= worth(int(found["data"], 16)) if found["data"] != "0x" else {}
    return wire.activity(stage, number, **wire.ON_BSC | said | changes)


def worth(raw):
    return {"amount_raw": str(raw), "amount": f"{raw // 10**18}.{raw % 10**18:018}".rstrip("0").rstrip(".")}


@contextmanager
def anvil_running(*options):
    """It is on BSC's chain id, and mines only when told to."""
    program = os.environ.get("WSCTL_TEST_ANVIL") or shutil.which("anvil")
    if not program:
        pytest.skip("anvil is not on the PATH, and WSCTL_TEST_ANVIL does not name it")
    port = free_port()
    settings = f"--port {port} --chain-id 56 --no-mining --order fifo --slots-in-an-epoch {FINALITY // 2} --quiet"

    def connect():
        with suppress(httpx.ConnectError):
            return Anvil(f"http://127.0.0.1:{port}")

    with subprocess.Popen([program, *settings.split(), *options]) as process:
        try:
            node = eventually(connect)
            node.finalize()
            yield node
        finally:
            process.kill()
