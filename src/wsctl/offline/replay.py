"""Sending events to a receiver, and judging each answer as the provider would."""

import asyncio
import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import partial
from typing import NamedTuple, TypeVar

from msgspec import Struct

from wsctl.offline.captures.capture import Capture
from wsctl.offline.signer import Signer
from wsctl.providers.provider import Provider
from wsctl.providers.signing import Request
from wsctl.urls import is_private_channel
from wsctl.wire.sender import Sender

T = TypeVar("T")


class Outgoing(NamedTuple):
    source: str
    provider: Provider
    type: str
    request: Callable[[], Request]
    """Called at the moment of sending, so that a signature is fresh however long the run is."""


class Target(NamedTuple):
    """A receiver, and how to play its provider."""

    url: str
    signer: Signer
    path: str
    """The path that is signed."""
    timeout: float


class Sent(Struct):
    source: str
    type: str
    acknowledged: bool | None = None
    http_status: int | None = None
    milliseconds: float | None = None
    detail: str | None = None


def arrange(items: list[T], repeat: int, shuffle: bool, seed: int | None) -> list[T]:
    items = items * repeat
    if shuffle:
        random.Random(seed).shuffle(items)
    return items


def prepare(
    captures: Iterable[Capture],
    url: str,
    signers: Callable[[Provider], Signer] | None,
    signed_path: str | None,
    authentic: bool,
) -> tuple[list[Outgoing], int]:
    """The requests to send, and the number of captures left out because they were pulled from a provider's API and have
    no webhook form.

    Every capture is checked here, so that a refusal to sign one comes before anything is sent. Without `signers`, the
    captures keep their old signatures.
    """
    outgoing, left_out = [], 0
    for capture in captures:
        provider, old = capture.provider, capture.request
        reader = provider.reader({})
        body = old.body if provider.scheme.is_signed(old) else reader.as_pushed(old.body)
        if body is None:
            left_out += 1
            continue
        request = partial(copy, old)
        if signers:
            signer = signers(provider)
            request = partial(
                signer.sign,
                body,
                signer.key_for(body, old, authentic),
                signed_path or signer.path_for(url),
                url,
            )
        outgoing.append(Outgoing(capture.source, provider, reader.read(body).type, request))
    return outgoing, left_out


def webhook_headers(provider: Provider, request: Request, url: str) -> dict[str, str]:
    """The provider's own headers. A capture's cookies and tokens are not for another host."""
    scheme = provider.scheme
    names = ["content-type", *scheme.header_keys]
    if scheme.credential_header and is_private_channel(url):
        names.append(scheme.credential_header.lower())
    return scheme.spell(request.headers_named(names))


async def send_all(
    url: str,
    outgoing: Sequence[Outgoing],
    concurrency: int,
    timeout: float,
    advance: Callable[[int], None] = lambda _: None,
) -> list[Sent]:
    results = [Sent(item.source, item.type) for item in outgoing]
    waiting = iter(zip(outgoing, results, strict=True))

    async def work(sender: Sender) -> None:
        for item, result in waiting:
            request = item.request()
            answer = await sender.post(url, webhook_headers(item.provider, request, url), request.body)
            result.acknowledged = answer.acknowledges(item.provider.scheme)
            result.http_status, result.milliseconds = answer.status, round(answer.seconds * 1000, 1)
            result.detail = None if result.acknowledged else str(answer)
            advance(1)

    async with Sender(timeout) as sender:
        await asyncio.gather(*(work(sender) for _ in range(concurrency)))
    return results


def summary(results: Sequence[Sent]) -> str:
    answers = Counter(f"HTTP {result.http_status}" if result.http_status else "no answer" for result in results)
    latencies = sorted(result.milliseconds or 0 for result in results)
    median, p99 = latencies[len(latencies) // 2], latencies[len(latencies) * 99 // 100]
    return (
        f"{sum(bool(result.acknowledged) for result in results)} of {len(results)} acknowledged "
        f"({', '.join(f'{name}: {count}' for name, count in answers.most_common())}). "
        f"Latency: median {median:g} ms, p99 {p99:g} ms, longest {latencies[-1]:g} ms."
    )
