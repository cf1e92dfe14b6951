"""Why a signature fails. A change is named only when undoing that one change makes the signature match."""

from collections.abc import Iterable, Iterator
from hashlib import sha256

from msgspec import structs

from wsctl.offline.captures.capture import Capture
from wsctl.offline.captures.causes import Change, Signed, likely_changes
from wsctl.offline.captures.lost_body import explain_lost_body
from wsctl.providers.signing import Trust

BUDGET = 100_000
"""The most attempts in one run. Unlike a time limit, a count gives the same result every time."""
_BYTES_PER_ATTEMPT = 4096
_SETUP_COST = 50
_MAX_REMEMBERED = 3
_BYTES_SHOWN = 4096

_CHANGED_IN_SAVING = "The request arrived with as many bytes as were signed, and the saved body is different."
_UNSEARCHED = "The search for causes has reached its limit for one run. Verify this capture on its own."


class Diagnoser:
    """Serves a whole run. Once its budget is spent, it tries only the changes that explained earlier captures."""

    def __init__(self) -> None:
        self._budget = BUDGET
        self._proved: dict[str, Change] = {}

    def explain(self, capture: Capture, trust: Trust) -> tuple[str, str]:
        """The cause and the detail, for a capture whose signature is well formed and does not match."""
        scheme, request = capture.provider.scheme, capture.request
        claim = scheme.parse_headers(request.headers)
        key = trust.key(claim.key_id)
        assert key, "without a key there is no mismatch"
        paths = scheme.signed_paths(request, trust)
        checked = [Signed(key.secret, path, claim.timestamp, request.body) for path in paths]
        changes: Iterable[Change] = list(self._proved.values())
        if searching := self._budget > 0:
            changes = self._within_budget(likely_changes(capture, trust, checked[0]), len(request.body))
        for change, before, after in _attempts(changes, checked):
            message = scheme.message(structs.replace(claim, timestamp=after.timestamp), after.path, after.body)
            if scheme.matches(after.secret, message, claim.signature):
                if len(self._proved) < _MAX_REMEMBERED:
                    self._proved.setdefault(change.cause, change)
                return _explanation(capture, change, before, after)
        caveats = list(_caveats(capture))
        if lost := explain_lost_body(request):
            return "body_lost", " ".join([lost, *caveats])
        if not searching:
            return "signature_mismatch", _UNSEARCHED
        if capture.path_caveat and scheme.signs_path and not trust.paths:
            caveats.append(capture.path_caveat)
        if self._budget > 0:
            advice = "Check that the key is this endpoint's and the body untouched."
            outcome = ["No known change explains it.", *caveats, advice]
        else:
            outcome = ["The search for a cause stopped at its limit for one run.", *caveats]
        return "signature_mismatch", " ".join([*outcome, _show(scheme.message(claim, paths[0], request.body))])

    def _within_budget(self, changes: Iterator[Change], size: int) -> Iterator[Change]:
        self._budget -= _SETUP_COST
        for change in changes:
            yield change
            # Writing a body again costs far more than hashing it.
            self._budget -= 1 + size // _BYTES_PER_ATTEMPT * (8 if change.cause == "body_reserialized" else 1)
            if self._budget <= 0:
                return


def _explanation(capture: Capture, change: Change, before: Signed, after: Signed) -> tuple[str, str]:
    detail = change.describe(getattr(before, change.field), getattr(after, change.field))
    if change.field != "body":
        return change.cause, detail
    stated = capture.request.headers.get("content-length")
    # If Content-Length fits the signed body and not the saved one, the request arrived intact.
    if capture.caveat and stated == str(len(after.body)) != str(len(before.body)):
        return "signature_mismatch", " ".join([_CHANGED_IN_SAVING, *_caveats(capture)])
    return change.cause, " ".join([detail, *_caveats(capture)])


def _attempts(changes: Iterable[Change], checked: list[Signed]) -> Iterator[tuple[Change, Signed, Signed]]:
    tried = set(map(hash, checked))
    for change in changes:
        for before in checked:
            try:
                after = before._replace(**{change.field: change.undo(getattr(before, change.field))})
            except ValueError:
                continue
            if hash(after) not in tried:
                tried.add(hash(after))
                yield change, before, after


def _caveats(capture: Capture) -> Iterator[str]:
    """Yields signs that the body was changed when it was saved, and not in transit."""
    body, headers = capture.request.body, capture.request.headers
    if capture.caveat:
        yield capture.caveat
    if (stated := headers.get("content-length", "")).isdigit() and stated != str(len(body)):
        yield f"Content-Length is {stated:.20}, and the saved body has {len(body)} bytes."
    if "\ufffd".encode() in body:
        yield "The body has U+FFFD in it, which suggests that the saved form cannot hold the exact bytes."
    if (coding := headers.get("content-encoding", "identity")) != "identity":
        yield f"Content-Encoding is {coding:.20}, and wsctl does not decompress."


def _show(message: bytes) -> str:
    cut = f", of which the first {_BYTES_SHOWN} are" if len(message) > _BYTES_SHOWN else ""
    digest = sha256(message).hexdigest()
    return f"Checked {len(message)} bytes with SHA-256 {digest}{cut}: {repr(message[:_BYTES_SHOWN])[1:]}"
