"""`smoke --receiver`: playing the provider against any receiver. Nothing that is sent could be credited."""

import asyncio
import json
import random
from typing import NamedTuple

from msgspec.structs import replace

from wsctl import clock, jsontext
from wsctl.check_rows import Check, CheckStatus
from wsctl.offline.replay import Target, webhook_headers
from wsctl.providers.events import SMOKE_TYPE
from wsctl.providers.fixtures import EventSpec, Payload
from wsctl.providers.signing import TOLERANCE, Key, Request
from wsctl.wire.sender import Answer, Sender

_SLOW = "Store the event and answer at once. Do the work afterwards."
_REDIRECTS = (301, 302, 303, 307, 308)
_REDIRECTED = (
    "Use the URL that answers without a redirect, or exempt this path from it. "
    "A sender either does not follow a redirect, or may turn the POST into a GET with no body."
)


class Probe(NamedTuple):
    name: str
    sent: str
    request: Request
    fix: str
    authentic: bool = False
    severity: CheckStatus = "fail"


def _describe(answer: Answer) -> str:
    if answer.status not in _REDIRECTS:
        return str(answer)
    where = f"to {answer.location:.200}" if answer.location else "with no Location"
    return f"HTTP {answer.status}, a redirect {where}"


class ReceiverSmoke:
    def __init__(self, target: Target, tenant_id: str) -> None:
        self._url, self._signer, self._path, self._timeout = target
        self._tenant_id = tenant_id
        self._provider, self._scheme = self._signer.provider, self._signer.scheme
        self._key = self._signer.key_for(b"", authentic=True)

    async def run(self) -> list[Check]:
        body = self._body()
        valid = Probe("valid event", "a signed test event", self._signed(body), self._basics(), True)
        others = [*self._authentic(body), *self._forged()]
        async with Sender(self._timeout) as sender:
            first = await self._post(sender, valid)
            if first.status in (None, 404, 405, *_REDIRECTS):
                return self._unanswered(valid, first, others)
            answers = await asyncio.gather(*(self._post(sender, probe) for probe in others))
        accepted = first.acknowledges(self._scheme)
        rows = [
            self._judge(probe, answer, accepted)
            for probe, answer in zip([valid, *others], [first, *answers], strict=True)
        ]
        return [rows[0], self._speed(first), *rows[1:]]

    def _authentic(self, first_body: bytes) -> list[Probe]:
        spaced = json.dumps(self._event("a/b é"), indent=3, sort_keys=True).replace("/", "\\/").encode() + b"\n"
        unknown = jsontext.encode(self._event() | {self._provider.reader.type_field: SMOKE_TYPE})
        exact = "Verify the request's raw bytes, before any parsing or decoding."
        return [
            Probe(
                "repeated",
                "the same event again",
                self._signed(first_body),
                "Acknowledge an event that you already have: the provider repeats it when an answer is lost.",
                True,
            ),
            Probe(
                "reformatted",
                "an event signed with other spacing, key order and escapes",
                self._signed(spaced),
                exact,
                True,
            ),
            Probe("non-ASCII", "an event with UTF-8 text", self._signed(self._body("充值 café 🙂")), exact, True),
            Probe(
                "unknown type",
                "a signed event of a new type",
                self._signed(unknown),
                "Store it apart and acknowledge it, so that a new type is not lost.",
                True,
                "warn",
            ),
        ]

    def _forged(self) -> list[Probe]:
        scheme, verify = self._scheme, "Check the signature of every request before you act on it."
        tampered = self._signed(self._body("wsctl smoke 1"))
        tampered.body = tampered.body.replace(b"wsctl smoke 1", b"wsctl smoke 2")
        unsigned, malformed = self._signed(self._body()), self._signed(self._body())
        del unsigned.headers[self._provider.marker_headers[0]]
        claim = scheme.parse_headers(malformed.headers)
        short = scheme.headers(replace(claim, signature=claim.signature[:4]), malformed.body)
        malformed.headers[self._provider.marker_headers[0]] = short[self._provider.marker_headers[0]]
        other_key = self._signed(self._body(), key=Key(self._key.id, scheme.new_secret()))
        stale = self._signed(self._body(), now=clock.now() - 2 * TOLERANCE)
        shape = "Check that the signature is there, and its length, before you compare it. Then answer 401."
        probes = [
            Probe("tampered", "an event with one byte changed after signing", tampered, verify),
            Probe("wrong key", "an event signed with another key", other_key, verify),
            Probe(
                "stale",
                "an event signed 10 minutes ago",
                stale,
                f"Refuse a timestamp over {TOLERANCE} s from your clock.",
            ),
            Probe("unsigned", "an event without its signature header", unsigned, shape),
            Probe("malformed", "an event with a signature of 8 hex digits", malformed, shape),
        ]
        if scheme.shared_between_tenants:
            foreign = jsontext.encode(self._provider.fixtures.test(EventSpec(tenant_id=EventSpec().uuid())))
            fix = "One key signs for every tenant, so any of them can send you deposits. Refuse another tenantId."
            probes.append(Probe("other tenant", "a signed event of another tenant", self._signed(foreign), fix))
        return probes

    def _judge(self, probe: Probe, answer: Answer, accepts_valid: bool) -> Check:
        exchange = f"Sent {probe.sent}; got {_describe(answer)}"
        acknowledged = answer.acknowledges(self._scheme)
        # 503 is how a receiver asks for a retry. Another 5xx, or silence, is a crash.
        crashed = answer.status is None or (answer.status >= 500 and answer.status != 503)
        if probe.authentic and not acknowledged:
            return Check(probe.name, probe.severity, f"{exchange}, which is not an acknowledgement.", probe.fix)
        if not probe.authentic and (acknowledged or crashed):
            problem = (
                f"which {self._provider.title} takes as an acknowledgement" if acknowledged else "which is a crash"
            )
            return Check(probe.name, "fail", f"{exchange}, {problem}.", probe.fix)
        if not probe.authentic and not accepts_valid:
            return Check(probe.name, "skip", "It was refused, but so was the valid event.")
        return Check(probe.name, "pass", f"{'Acknowledged' if acknowledged else 'Refused'} with HTTP {answer.status}.")

    def _speed(self, answer: Answer) -> Check:
        detail = f"Answered in {answer.seconds * 1000:.0f} ms of the {self._timeout:g} s allowed."
        return (
            Check("in time", "warn", detail, _SLOW)
            if answer.seconds > self._timeout / 2
            else Check("in time", "pass", detail)
        )

    def _unanswered(self, valid: Probe, answer: Answer, others: list[Probe]) -> list[Check]:
        detail, late = f"Sent {valid.sent}; got {_describe(answer)}.", answer.seconds >= self._timeout * 0.99
        fix = _REDIRECTED if answer.status in _REDIRECTS else "Start the receiver, or check the URL and its path."
        failed = Check("in time", "fail", detail, _SLOW) if late else Check(valid.name, "fail", detail, fix)
        names = [valid.name, "in time", *(probe.name for probe in others)]
        return [
            failed
            if name == failed.check
            else Check(name, "skip", "Not checked, since the first event did not reach a webhook handler.")
            for name in names
        ]

    def _basics(self) -> str:
        known = [f"the key{'' if self._scheme.signs_path else ' ' + self._key.id}"]
        known += [f"the callback path {self._path}"] * self._scheme.signs_path
        known += [f"the tenant {self._tenant_id}"] * self._scheme.shared_between_tenants
        answer = f"verify the raw bytes, and answer {self._scheme.ack_rule}"
        return f"The receiver must have {' and '.join(known)}, {answer}."

    def _event(self, text: str | None = None) -> Payload:
        return self._provider.fixtures.test(EventSpec(random.Random(), tenant_id=self._tenant_id, reference=text))

    def _body(self, text: str | None = None) -> bytes:
        return jsontext.encode(self._event(text))

    def _signed(self, body: bytes, key: Key | None = None, now: float | None = None) -> Request:
        return self._signer.sign(body, key or self._key, self._path, self._url, now)

    async def _post(self, sender: Sender, probe: Probe) -> Answer:
        return await sender.post(
            self._url, webhook_headers(self._provider, probe.request, self._url), probe.request.body
        )
