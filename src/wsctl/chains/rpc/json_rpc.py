"""JSON-RPC in batches, as large as this node will take."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from msgspec import Raw, Struct, json

from wsctl.chains.rpc.client import NodeClient, NodeRefused, TimedOut, decoded, result_or_error
from wsctl.chains.rpc.node import Throttled
from wsctl.errors import NodeError

Call = tuple[str, list[Any]]
"""A method and its parameters."""
Result = Raw | NodeError

_WEIGHTS = {"eth_chainId": 0, "eth_getLogs": 3, "eth_getBlockReceipts": 12}
"""Roughly what node services charge for these methods, where a call for one receipt or block costs 1."""
_says_too_fast = re.compile(r"\brate\b|too many requests|request limit|per second|capacity|throughput", re.I).search
"""Infura uses one error code for both "too many requests" and "too large a request", so the message must decide."""
_TRIES_WITHIN_A_STEP = 4


class AdaptiveSize:
    """How much to ask for at once. Nodes do not publish their limits, and word their refusals in many ways."""

    _SUCCESSES_BEFORE_GROWING = 10

    def __init__(self, size: int, most: int) -> None:
        self.size, self._most, self._successes_wanted = size, most, 0

    def refused(self, size: int) -> None:
        self.size, self._successes_wanted = max(1, size // 2), self._SUCCESSES_BEFORE_GROWING

    def accepted(self) -> None:
        """The size grows again after a while, since a refusal may have been a passing fault."""
        if self._successes_wanted:
            self._successes_wanted -= 1
        else:
            self.size = min(2 * self.size, self._most)


class BatchRefused(NodeRefused):
    """The node refused the whole batch, as opposed to one call in it."""


class _Answer(Struct, gc=False):
    id: int | str | None = None
    result: Raw = Raw()
    error: Any = None


_ANSWERS = json.Decoder(list[_Answer] | _Answer)


class JsonRpc:
    def __init__(self, client: NodeClient) -> None:
        self.client = client
        self.batch = AdaptiveSize(100, 500)
        self._ids = count(1)

    def call_batch(self, calls: Sequence[Call]) -> list[Result]:
        """Sends one request, so that the same node answers every call even if the URL stands for several."""
        ids = [next(self._ids) for _ in calls]
        requests = [
            {"jsonrpc": "2.0", "id": id_, "method": method, "params": params}
            for id_, (method, params) in zip(ids, calls, strict=True)
        ]
        is_batch, cost = len(calls) > 1, _cost(calls)
        try:
            body = self.client.post(_described(calls), requests if is_batch else requests[0], calls=cost)
        except NodeRefused as refusal:
            raise (BatchRefused(refusal.problem) if is_batch else refusal) from None
        found = decoded(body, _ANSWERS, "JSON-RPC")
        answers = found if isinstance(found, list) else [found]
        refused = sum(map(_is_throttling, answers))
        if refused < len(answers):
            self.client.pace.answered(cost * (1 - refused / len(answers)))
        if refused:
            self.client.pace.throttled(cost, None)
        if len(answers) == 1 and answers[0].error:  # An error's id may be null, so it is not matched.
            if is_batch and not refused:  # geth refuses a batch with a list of one error.
                raise BatchRefused(self._error(answers[0]).problem)
            return [self._error(answers[0])] * len(calls)
        by_id = {answer.id: answer for answer in answers}
        if len(by_id) < len(answers):
            raise (BatchRefused if is_batch else NodeError)("the node answers one call twice")
        if len(calls) >= self.batch.size // 2:
            self.batch.accepted()
        return [self._result(by_id.get(id_)) for id_ in ids]

    def patient_call(self, call: Call) -> Result:
        """Make one call, and retry it a few times if it is briefly throttled. This is for the later calls of a scan
        step, where giving up would waste the calls already made."""
        for _ in range(_TRIES_WITHIN_A_STEP):
            found = result_or_error(self.call_batch, [call])
            result = found if isinstance(found, NodeError) else found[0]
            if not isinstance(result, Throttled) or self.client.pace.rest > _TRIES_WITHIN_A_STEP:
                break
        return result

    def batches(self, calls: Sequence[Call], lead: Sequence[Call] = ()) -> Iterator[tuple[list[Result], list[Result]]]:
        """Starts every batch with the calls in `lead`, and yields their results apart from the others.

        Once a request has failed or been throttled, the remaining calls are not made, and get its error.
        """
        start = 0
        while start < len(calls):
            room = min(self.batch.size - len(lead), max(1, self.client.pace.largest_batch - _cost(lead)))
            batch = [*lead, *(calls[start : start + room] if room > 0 else calls[start:])]
            results = result_or_error(self.call_batch, batch) if room > 0 else self._one_by_one(batch)
            if isinstance(results, BatchRefused | TimedOut):
                self.batch.refused(len(batch))
            if isinstance(results, BatchRefused):
                continue
            if isinstance(results, NodeError):
                results = [results] * (len(lead) + len(calls) - start)
            elif throttled := next((result for result in results if isinstance(result, Throttled)), None):
                results += [throttled] * (len(lead) + len(calls) - start - len(results))
            yield results[: len(lead)], results[len(lead) :]
            start += len(results) - len(lead)

    def results(self, calls: Sequence[Call]) -> list[Result]:
        return [result for _, results in self.batches(calls) for result in results]

    def call_after(self, lead: Sequence[Call], call: Call) -> tuple[list[Result], Result]:
        """One batch, if the node takes batches. Raises NodeRefused if it refuses what `call` asks for."""
        if self.batch.size > len(lead):
            try:
                *results, result = self.call_batch([*lead, call])
                return results, result
            except BatchRefused:
                # A harmless batch of the same size tells a refusal of all batches from one of this batch's content.
                if not isinstance(result_or_error(self.call_batch, [*lead, lead[0]]), BatchRefused):
                    raise
                self.batch.refused(len(lead) + 1)
        return self.results(lead), self.call_batch([call])[0]

    def _one_by_one(self, calls: Sequence[Call]) -> list[Result]:
        results: list[Result] = []
        for call in calls:
            if isinstance(found := result_or_error(self.call_batch, [call]), NodeError):
                return results + [found] * (len(calls) - len(results))
            results += found
            if isinstance(found[0], Throttled):
                break
        return results

    def _result(self, answer: _Answer | None) -> Result:
        if answer and answer.error:
            return self._error(answer)
        return answer.result if answer and answer.result else NodeError("the node left a call unanswered")

    def _error(self, answer: _Answer) -> NodeError:
        if _is_throttling(answer):
            return Throttled("the node is throttling us")
        error = answer.error if isinstance(answer.error, dict) else {"message": answer.error}
        code = f" {error['code']}" if type(error.get("code")) is int and abs(error["code"]) < 10**6 else ""
        return NodeRefused(f"the node answers error{code}: {self.client.access.quote(str(error.get('message')))}")


def _is_throttling(answer: _Answer) -> bool:
    error = answer.error
    return isinstance(error, dict) and (error.get("code") == 429 or bool(_says_too_fast(str(error.get("message")))))


def _cost(calls: Sequence[Call]) -> int:
    return sum(_WEIGHTS.get(method, 1) for method, _ in calls)


def _described(calls: Sequence[Call]) -> str:
    methods = Counter(method for method, _ in calls)
    return ", ".join(method if times == 1 else f"{times} × {method}" for method, times in methods.items())
