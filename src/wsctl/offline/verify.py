"""Verifying the signatures of captures and test vectors."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from wsctl.errors import UsageError
from wsctl.offline.captures.capture import Capture
from wsctl.providers.provider import Provider
from wsctl.providers.signing import ANY_KEY, TOLERANCE, Refusal, Trust

if TYPE_CHECKING:
    from wsctl.offline.captures.diagnosis import Diagnoser
    from wsctl.offline.captures.vectors import Vector

_FIXES = {
    "header_missing": "Let the provider's headers through every proxy, and save all of them.",
    "header_malformed": "Pass the header on exactly as it came, and only once.",
    "unknown_key_id": "Add the key with `wsctl keys set webhook-key --key-id ID`, or pass it as --key-file.",
    "key_expired": "The provider should be signing with the key that replaced it: see `wsctl keys list`.",
    "timestamp_stale": "Correct the receiver's clock, or pass the time of arrival as --now.",
    "timestamp_unit": "Have the sender use the provider's unit.",
    "id_mismatch": "The header is not signed and has been changed: trust only the body.",
    "wrong_tenant": "Never credit it: another tenant may have registered your URL.",
}


class VerifyResult(Struct, gc=False):
    source: str
    provider: str
    valid: bool
    cause: str | None
    detail: str


def check(capture: Capture, trust: Trust, now: float | None, tolerance: float = TOLERANCE) -> VerifyResult:
    """Verify a capture, without diagnosing a `signature_mismatch`."""
    scheme, request = capture.provider.scheme, capture.request
    now = request.received_at if now is None else now
    try:
        key = scheme.verify(request, trust, now, tolerance)
    except Refusal as refusal:
        if refusal.cause == "signature_mismatch" and not scheme.signed_paths(request, trust):
            problem = f"{capture.source} has no path, and {capture.provider.title} signs it."
            raise UsageError(problem, "Pass --signed-path PATH.") from None
        detail = f"{refusal.detail} {_FIXES.get(refusal.cause, '')}"
        return VerifyResult(capture.source, capture.provider.name, False, refusal.cause, detail)
    any_tenant = scheme.shared_between_tenants and not trust.tenant_id
    return VerifyResult(capture.source, capture.provider.name, True, None, _passed(key.id, now is None, any_tenant))


@lru_cache(maxsize=64)
def _passed(key_id: str, timeless: bool, any_tenant: bool) -> str:
    detail = "The signature matches." if key_id == ANY_KEY else f"Signed with the key {key_id}."
    if timeless:
        detail += " Freshness was not judged: no time was recorded, and there is no --now."
    if any_tenant:
        detail += " The tenant was not checked: pass --tenant-id."
    return detail


class Verifier:
    """Judges the captures of one run. A provider's keys are asked for at its first capture."""

    def __init__(self, trust_of: Callable[[Provider], Trust], now: float | None, pinned_path: bool) -> None:
        self._trust_of = trust_of
        self._pinned_path = pinned_path
        self.now = now
        self.trusts: dict[str, Trust] = {}

    def trust(self, provider: Provider) -> Trust:
        if provider.name not in self.trusts:
            self.trusts[provider.name] = self._trust_of(provider)
        return self.trusts[provider.name]

    def judge(self, capture: Capture) -> VerifyResult:
        return self.explain(capture, check(capture, self.trust(capture.provider), self.now))

    def explain(self, capture: Capture, verdict: VerifyResult) -> VerifyResult:
        trust = self.trust(capture.provider)
        if verdict.cause == "signature_mismatch" and trust.paths and not self._pinned_path:
            verdict = self._at_its_own_path(capture, trust) or verdict
        return self._diagnosed(capture, trust, verdict)

    def judge_vector(self, vector: Vector) -> VerifyResult:
        capture = vector.capture
        verdict = self._diagnosed(capture, vector.trust, check(capture, vector.trust, None, vector.tolerance))
        if verdict.valid and (contradiction := vector.contradiction()):
            verdict = VerifyResult(capture.source, capture.provider.name, False, *contradiction)
        if not vector.expects_valid:
            outcome = "It was expected to be refused." if verdict.valid else "Refused, as expected."
            verdict.detail = f"{outcome} {verdict.detail}"
        return verdict

    def _at_its_own_path(self, capture: Capture, trust: Trust) -> VerifyResult | None:
        """Checks the signature against the capture's own path instead of the profile's callback paths, since the
        provider may call another URL of the same account. None if that does not match either.
        """
        if not (capture.provider.scheme.signs_path and capture.request.path):
            return None
        verdict = check(capture, structs.replace(trust, paths=()), self.now)
        if verdict.valid:
            verdict.detail += " Its path is not a --callback-path of the profile, so `listen` would refuse it."
        return None if verdict.cause == "signature_mismatch" else verdict

    def _diagnosed(self, capture: Capture, trust: Trust, verdict: VerifyResult) -> VerifyResult:
        if verdict.cause == "signature_mismatch":
            verdict.cause, verdict.detail = self._diagnoser.explain(capture, trust)
        return verdict

    @cached_property
    def _diagnoser(self) -> Diagnoser:
        from wsctl.offline.captures.diagnosis import Diagnoser

        return Diagnoser()
