"""Posting JSON to a node. Whatever goes wrong becomes a NodeError that holds nothing of the URL."""

from collections.abc import Callable, Collection
from typing import TypeVar

import msgspec

from wsctl import clock
from wsctl.chains.rpc.access import NodeAccess
from wsctl.chains.rpc.node import Throttled, Trace
from wsctl.chains.rpc.pace import pace_of
from wsctl.errors import NodeError
from wsctl.wire.exchange import AnswerTooLarge, NoAnswer, Origin, Response, build_request
from wsctl.wire.headers import retry_after

T = TypeVar("T")

_DEADLINE = 15
_PAUSES = (0.2, 1.0)
"""Seconds before each retry after a gateway's error."""


class NodeRefused(NodeError):
    """The node would not, or could not, answer this request. A smaller one may do."""


class TimedOut(NodeError):
    """The next request should be smaller, in case that was the reason."""


class NodeClient:
    def __init__(
        self, access: NodeAccess, trace: Trace | None, throttling: Collection[int] = (429,), least_interval: float = 0
    ) -> None:
        self.access, self.pace = access, pace_of(access.url, least_interval)
        self._origin = Origin(access.url, _DEADLINE)
        self._trace, self._throttling = trace, throttling

    def post(self, what: str, content: object, path: str = "", calls: float = 1) -> bytes:
        """Returns the body of an HTTP 200. `what` names the request in a trace, and `calls` is about what it costs."""
        body = msgspec.json.encode(content)
        self.pace.wait_for(calls)
        response = self._exchange(what, body, path)
        for pause in _PAUSES:
            if response.status in (502, 503) and response.status not in self._throttling:
                clock.sleep(pause)
                response = self._exchange(what, body, path)
        if response.status == 200:
            return response.body
        if response.status in self._throttling:
            self.pace.throttled(calls, retry_after(response.headers.get("retry-after")))
        raise self._failure(response)

    def close(self) -> None:
        self._origin.close()

    def _exchange(self, what: str, body: bytes, path: str) -> Response:
        started, outcome = clock.monotonic(), "no answer"
        try:
            request = build_request("POST", self.access.url_for(path), body, self.access.headers)
            response = self._origin.exchange(request)
            outcome = f"HTTP {response.status}, {len(response.body)} bytes"
            return response
        except AnswerTooLarge as failure:
            raise NodeRefused(f"the node sent too much: {failure}") from None
        except NoAnswer as failure:
            kind = TimedOut if failure.sent and failure.timed_out else NodeError
            raise kind(f"the node does not answer: {self.access.quote(str(failure))}") from None
        finally:
            if self._trace:
                self._trace(f"node: {what}: {outcome}, {(clock.monotonic() - started) * 1000:.0f} ms")

    def _failure(self, response: Response) -> NodeError:
        status = response.status
        if status in self._throttling:
            or_key = ", or refuses its key" if status == 403 else ""
            return Throttled(f"the node is throttling us{or_key} (HTTP {status})")
        if status == 401:
            return NodeError("the node refuses its key (HTTP 401)")
        if status == 402:
            return NodeError("the node's service says that its allowance is used up (HTTP 402)")
        kind = NodeRefused if status >= 400 and status not in (404, 502, 503) else NodeError
        return kind(f"the node answers HTTP {status}")


def decoded(answer: bytes | msgspec.Raw | NodeError, decoder: "msgspec.json.Decoder[T]", what: str) -> T:
    if isinstance(answer, NodeError):
        raise answer
    try:
        return decoder.decode(answer)
    except (ValueError, RecursionError):
        raise NodeError(f"the node's answer is not {what}") from None


def result_or_error(ask: Callable[..., T], *args: object) -> T | NodeError:
    try:
        return ask(*args)
    except NodeError as error:
        return error.with_traceback(None)  # The traceback would keep the whole answer in memory.
