"""Stand-in nodes for the made-up chains. They have the few read-only methods that checking a token deposit takes."""

from collections.abc import Callable, Mapping
from typing import Any

from wsctl import jsontext
from wsctl.addresses import tron_account
from wsctl.chains.rpc.node import TRANSFER_TOPIC
from wsctl.providers.fixtures import Payload
from wsctl.sandbox.blockchain import Blockchain, TransferLog
from wsctl.sandbox.web import ApiError, ApiRequest

_MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
_MAX_BATCH, _MAX_RANGE = 1000, 10_000


def answer(chains: Mapping[str, Blockchain], call: ApiRequest) -> object:
    name, _, path = call.path[1:].partition("/")
    if not (chain := chains.get(name)):
        raise ApiError(404, "resource_not_found", f"The nodes are at /nodes/CHAIN, for: {', '.join(chains)}.")
    request = call.json(object)
    return _Tron(chain).answer(path, request) if chain.is_tron else _Evm(chain).answer(request)


class _Evm:
    def __init__(self, chain: Blockchain) -> None:
        self._chain = chain
        self._methods: dict[str, Callable[..., object]] = {
            "eth_chainId": lambda: hex(chain.chain_id),
            "eth_blockNumber": lambda: hex(chain.head),
            "eth_getBlockByNumber": self._block,
            "eth_getTransactionReceipt": self._receipt,
            "eth_getBlockReceipts": self._receipts,
            "eth_feeHistory": self._fee_history,
            "eth_getLogs": self._logs,
            "eth_call": lambda call, tag: f"0x{_decimals(chain, call['to'].lower())}",
        }

    def answer(self, request: Any) -> object:
        if not isinstance(request, list):
            return self._call(request)
        return [*map(self._call, request)] if len(request) <= _MAX_BATCH else _error(None, -32600, "batch too large")

    def _call(self, request: Any) -> Payload:
        id_ = request.get("id") if isinstance(request, dict) else None
        try:
            if not (method := self._methods.get(request["method"])):
                return _error(id_, -32601, "the sandbox does not have this method")
            return {"jsonrpc": "2.0", "id": id_, "result": method(*request.get("params", ()))}
        except _MALFORMED as problem:
            return _error(id_, -32602, f"invalid params: {problem}")

    def _height(self, tag: str) -> int:
        if tag in ("safe", "finalized"):
            return self._chain.finalized
        return self._chain.head if tag == "latest" else int(tag, 16)

    def _block(self, tag: str, with_transactions: bool = False) -> Payload | None:
        if (height := self._height(tag)) > self._chain.head:
            return None
        return {
            "number": hex(height),
            "hash": self._chain.block_hash(height),
            "parentHash": self._chain.block_hash(height - 1),
            "timestamp": hex(self._chain.time_of(height)),
            "transactions": [log.tx_hash for log in self._chain.blocks.get(height, ())[:1]],
            "logsBloom": "0x" + ("ff" if height in self._chain.blocks else "00") * 256,
        }

    def _receipts(self, tag: str) -> list[Payload | None]:
        return [self._receipt(log.tx_hash) for log in self._chain.blocks.get(self._height(tag), ())[:1]]

    def _fee_history(self, count: str, newest: str, percentiles: object) -> Payload:
        last = self._height(newest)
        heights = range(last - min(int(count, 16), _MAX_RANGE) + 1, last + 1)
        return {"oldestBlock": hex(heights[0]), "gasUsedRatio": [0.5 * (h in self._chain.blocks) for h in heights]}

    def _receipt(self, tx_hash: str) -> Payload | None:
        if (height := self._chain.heights.get(tx_hash.lower())) is None:
            return None
        first = self._chain.blocks[height][0]
        parties = {"from": first.sender, "to": first.contract}
        return {**self._place(height, first), **parties, "status": "0x1", "logs": self._logs_in(height)}

    def _logs(self, wanted: Payload) -> list[Payload]:
        first, last = (self._height(wanted.get(end, "latest")) for end in ("fromBlock", "toBlock"))
        if last - first >= _MAX_RANGE or "blockHash" in wanted:
            raise ValueError(f"give a range of at most {_MAX_RANGE} blocks")
        logs = (log for height in range(first, last + 1) for log in self._logs_in(height))
        filters = [wanted.get("address"), *wanted.get("topics", ())]
        return [log for log in logs if all(map(_passes, [log["address"], *log["topics"]], filters))]

    def _place(self, height: int, log: TransferLog) -> Payload:
        return {"transactionHash": log.tx_hash, "blockNumber": hex(height), "blockHash": self._chain.block_hash(height)}

    def _logs_in(self, height: int) -> list[Payload]:
        return [
            {
                **self._place(height, log),
                "address": log.contract,
                "topics": [f"0x{word:0>64}" for word in (TRANSFER_TOPIC, log.sender[2:], log.recipient[2:])],
                "data": f"0x{log.raw:064x}",
                "logIndex": hex(position if log.log_index is None else log.log_index),
                "removed": False,
            }
            for position, log in enumerate(self._chain.blocks.get(height, ()))
        ]


def _decimals(chain: Blockchain, contract: str) -> str:
    """The answer to any call of a contract. USDT is the only one on these chains."""
    return f"{chain.facts.decimals:064x}" if contract == chain.facts.contract else ""


def _passes(value: str, wanted: str | list[str] | None) -> bool:
    return not wanted or value in map(str.lower, [wanted] if isinstance(wanted, str) else wanted)


def _error(id_: object, code: int, message: str) -> Payload:
    return {"jsonrpc": "2.0", "id": id_, "error": {"code": code, "message": message}}


class _Tron:
    def __init__(self, chain: Blockchain) -> None:
        self._chain = chain

    def answer(self, path: str, request: Any) -> object:
        """Under /walletsolidity, a node serves only what is final."""
        solid = self._chain.finalized
        try:
            match path:
                case "walletsolidity/getblock":
                    return {name: value for name, value in self._block(solid).items() if name != "transactions"}
                case "walletsolidity/getblockbynum":
                    return self._block(request["num"]) if 0 <= request["num"] <= solid else {}
                case "walletsolidity/triggerconstantcontract":
                    return {"constant_result": [_decimals(self._chain, request["contract_address"])]}
                case "walletsolidity/gettransactioninfobyid":
                    height = self._chain.heights.get(request["value"].lower())
                    return self._info(height) if height and height <= solid else {}
                case "walletsolidity/gettransactioninfobyblocknum":
                    height = request["num"]
                    return [self._info(height)] if height in self._chain.blocks and height <= solid else []
        except _MALFORMED:
            return {"Error": f"the request is not valid: {jsontext.encode(request).decode():.100}"}
        raise ApiError(404, "resource_not_found", f"The sandbox's TRON node has no /{path}.")

    def _block(self, height: int) -> Payload:
        header = {"number": height, "timestamp": 1000 * self._chain.time_of(height)} if height else {}
        logs = self._chain.blocks.get(height)
        transactions = {"transactions": [{"txID": logs[0].tx_hash}]} if logs else {}
        return {"blockID": self._chain.block_hash(height), "block_header": {"raw_data": header}, **transactions}

    def _info(self, height: int) -> Payload:
        logs = self._chain.blocks[height]
        return {
            "id": logs[0].tx_hash,
            "blockNumber": height,
            "blockTimeStamp": 1000 * self._chain.time_of(height),
            "contractResult": ["0" * 64],
            "receipt": {"result": "SUCCESS"},
            "log": [*map(_tron_log, logs)],
        }


def _tron_log(log: TransferLog) -> Payload:
    parties = [f"{tron_account(address).hex():0>64}" for address in (log.sender, log.recipient)]
    return {
        "address": tron_account(log.contract).hex(),
        "topics": [TRANSFER_TOPIC, *parties],
        "data": f"{log.raw:064x}",
    }
