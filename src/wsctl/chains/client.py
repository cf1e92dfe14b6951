"""Posting JSON to a node. Whatever goes wrong becomes a NodeError that holds nothing of the URL."""

import time
from collections.abc import Callable, Collection
from typing import TypeVar

import msgspec

from wsctl.chains.access import NodeAccess
from wsctl.chains.node import Trace
from wsctl.errors import NodeError
from wsctl.wire.exchange import AnswerTooLarge, NoAnswer, Origin, Response, build_request
from wsctl.wire.headers import retry_after

T = TypeVar("T")

_DEADLINE = 15
_PAUSES = (0.2, 1.0)
"""Seconds before each retry. Longer waits are left to the caller, which has saved its work by then."""
_LONGEST_PAUSE, _LONGEST_BACKOFF = 5, 60


class NodeRefused(NodeError):
    """The node would not, or could not, answer this request. A smaller one may do."""


class TimedOut(NodeError):
    """The next request should be smaller, in case that was the reason."""


class NodeClient:
    def __init__(self, access: NodeAccess, trace: Trace | None, throttling: Collection[int] = (429,)) -> None:
        self.access = access
        self._origin = Origin(access.url, _DEADLINE)
        self._trace, self._throttling = trace, throttling
        self._throttled: tuple[float, Response] | None = None
        """The time until which no request is sent, and the answer that asked for that wait."""

    def post(self, what: str, content: object, path: str = "") -> bytes:
        """Returns the body of an HTTP 200. `what` names the request in a trace."""
        if self._throttled and time.monotonic() < self._throttled[0]:
            raise self._failure(self._throttled[1])
        body = msgspec.json.encode(content)
        response = self._exchange(what, body, path)
        for pause in _PAUSES:
            if response.status not in (*self._throttling, 502, 503):
                break
            if (wait := retry_after(response.headers.get("retry-after")) or pause) > _LONGEST_PAUSE:
                self._throttled = time.monotonic() + min(wait, _LONGEST_BACKOFF), response
                break
            time.sleep(wait)
            response = self._exchange(what, body, path)
        if response.status == 200:
            return response.body
        raise self._failure(response)

    def close(self) -> None:
        self._origin.close()

    def _exchange(self, what: str, body: bytes, path: str) -> Response:
        started, outcome = time.monotonic(), "no answer"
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
                self._trace(f"node: {what}: {outcome}, {(time.monotonic() - started) * 1000:.0f} ms")

    def _failure(self, response: Response) -> NodeError:
        status = response.status
        if status in self._throttling:
            or_key = ", or refuses its key" if status == 403 else ""
            return NodeError(f"the node is throttling us{or_key} (HTTP {status})")
        if status == 401:
            return NodeError("the node refuses its key (HTTP 401)")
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
