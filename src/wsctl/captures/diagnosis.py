"""Why a signature fails. A change is named only when undoing that one change makes the signature match."""

from collections.abc import Iterable, Iterator
from hashlib import sha256

from msgspec import structs

from wsctl.captures.capture import Capture
from wsctl.captures.lost_body import how_lost
from wsctl.captures.suspects import Signed, Suspect, suspects
from wsctl.providers.signing import Trust

BUDGET = 100_000
"""Attempts in one run, where a large body counts as many. Unlike a clock, it gives equal results."""
_PAGE = 4096
_TO_PREPARE = 50
_REMEMBERED = 3
_SHOWN = 4096

_UNEXPLAINED = "No known change explains it."
_CHECK_THE_KEY = "Check that the key is this endpoint's and the body untouched."
_CHANGED_IN_SAVING = "The request arrived with as many bytes as were signed, and the saved body is different."
_CUT_SHORT = "The search for a cause stopped at its limit for one run."
_UNSEARCHED = "The search for causes has reached its limit for one run. Verify this capture on its own."


class Diagnoser:
    """One for a whole run. Once its budget is spent, it tries only what explained earlier captures."""

    def __init__(self) -> None:
        self._budget = BUDGET
        self._proved: dict[str, Suspect] = {}

    def explain(self, capture: Capture, trust: Trust) -> tuple[str, str]:
        """The cause and the detail, for a capture whose signature is well formed and does not match."""
        scheme, request = capture.provider.scheme, capture.request
        claim = scheme.claim(request.headers)
        key = trust.key(claim.key_id)
        assert key, "without a key there is no mismatch"
        paths = scheme.signed_paths(request, trust)
        checked = [Signed(key.secret, path, claim.timestamp, request.body) for path in paths]
        lineup: Iterable[Suspect] = list(self._proved.values())
        if searching := self._budget > 0:
            lineup = self._while_affordable(suspects(capture, trust, checked[0]), len(request.body))
        for suspect, before, after in _undone(lineup, checked):
            message = scheme.message(structs.replace(claim, timestamp=after.timestamp), after.path, after.body)
            if scheme.matches(after.secret, message, claim.signature):
                if len(self._proved) < _REMEMBERED:
                    self._proved.setdefault(suspect.cause, suspect)
                return _verdict(capture, suspect, before, after)
        doubts = list(_doubts(capture))
        if lost := how_lost(request):
            return "body_lost", " ".join([lost, *doubts])
        if not searching:
            return "signature_mismatch", _UNSEARCHED
        if capture.path_caveat and scheme.signs_path and not trust.paths:
            doubts.append(capture.path_caveat)
        outcome = [_UNEXPLAINED, *doubts, _CHECK_THE_KEY] if self._budget > 0 else [_CUT_SHORT, *doubts]
        return "signature_mismatch", " ".join([*outcome, _show(scheme.message(claim, paths[0], request.body))])

    def _while_affordable(self, lineup: Iterator[Suspect], size: int) -> Iterator[Suspect]:
        self._budget -= _TO_PREPARE
        for suspect in lineup:
            yield suspect
            # Writing a body again costs far more than hashing it.
            self._budget -= 1 + size // _PAGE * (8 if suspect.cause == "body_reserialized" else 1)
            if self._budget <= 0:
                return


def _verdict(capture: Capture, suspect: Suspect, before: Signed, after: Signed) -> tuple[str, str]:
    """The cause and the detail, once undoing the suspect has made the signature match."""
    detail = suspect.tell(getattr(before, suspect.field), getattr(after, suspect.field))
    if suspect.field != "body":
        return suspect.cause, detail
    stated = capture.request.headers.get("content-length")
    if capture.caveat and stated == str(len(after.body)) != str(len(before.body)):
        return "signature_mismatch", " ".join([_CHANGED_IN_SAVING, *_doubts(capture)])
    return suspect.cause, " ".join([detail, *_doubts(capture)])


def _undone(lineup: Iterable[Suspect], checked: list[Signed]) -> Iterator[tuple[Suspect, Signed, Signed]]:
    tried = set(map(hash, checked))
    for suspect in lineup:
        for before in checked:
            try:
                after = before._replace(**{suspect.field: suspect.undo(getattr(before, suspect.field))})
            except ValueError:
                continue
            if hash(after) not in tried:
                tried.add(hash(after))
                yield suspect, before, after


def _doubts(capture: Capture) -> Iterator[str]:
    """Signs that the body was changed in the saving, and not on its way."""
    body, headers = capture.request.body, capture.request.headers
    if capture.caveat:
        yield capture.caveat
    if (stated := headers.get("content-length", "")).isdigit() and stated != str(len(body)):
        yield f"Content-Length is {stated:.20}, and the saved body has {len(body)} bytes."
    if "\ufffd".encode() in body:
        yield "The body has U+FFFD in it, the mark of a form that cannot hold the exact bytes."
    if (coding := headers.get("content-encoding", "identity")) != "identity":
        yield f"Content-Encoding is {coding:.20}, and wsctl does not decompress."


def _show(message: bytes) -> str:
    cut = f", of which the first {_SHOWN} are" if len(message) > _SHOWN else ""
    digest = sha256(message).hexdigest()
    return f"Checked {len(message)} bytes with SHA-256 {digest}{cut}: {repr(message[:_SHOWN])[1:]}"
