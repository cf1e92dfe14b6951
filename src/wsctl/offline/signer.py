"""Signing as a provider. With a profile's real key that could forge a deposit, so it is restricted."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from msgspec.structs import replace

from wsctl import clock
from wsctl.errors import CredentialError, UsageError
from wsctl.profile.profile import Profile
from wsctl.providers.provider import Provider
from wsctl.providers.signing import ANY_KEY, Key, Refusal, Request, Trust


class Signer:
    """`profile` is given when the keys are its real ones."""

    def __init__(
        self,
        provider: Provider,
        keys: Sequence[Key],
        key_id: str | None = None,
        profile: Profile | None = None,
        live: bool = False,
    ) -> None:
        self.provider, self.scheme = provider, provider.scheme
        self._key_id, self._live = key_id, live
        self._keys = [
            key for key in keys if (key_id is None or key.id in (key_id, ANY_KEY)) and not key.expired(clock.now())
        ]
        if not self._keys:
            raise CredentialError(f"There is no current key{f' {key_id}' if key_id else ''} to sign with.")
        self._real_trust = profile.trust() if profile else None
        self._api_key = profile.keys.credentials().get("api-key") if profile else None
        self._reader = provider.reader({})

    def path_for(self, url: str | None) -> str:
        """The path that the provider would sign when it posts there."""
        trust = self._real_trust or Trust({})
        parts = urlsplit(url or self.provider.default_path)
        path = (parts.path or "/") + (f"?{parts.query}" if trust.sign_query and parts.query else "")
        return trust.paths[0] if trust.paths and path not in trust.paths else path

    def key_for(self, body: bytes, capture: Request | None = None, authentic: bool = False) -> Key:
        """Raises unless this body may be signed. `capture` is the request that it came in."""
        signed_by = None
        if self._real_trust and capture:
            with suppress(Refusal):
                signed_by = self.scheme.verify_saved(capture, self._real_trust)
        if self._real_trust and not (signed_by or authentic or self._live) and self._reader.read(body).could_move_money:
            raise UsageError(
                "This event could move money, and is not a verified capture. Signed with the profile's real key, "
                "it would be a forgery that your receivers believe.",
                "Use a test key with --key-file (see `wsctl keys generate`), or pass --live-key if you mean it.",
                code="live_key_required",
            )
        # Prefer the current key of the endpoint that the capture was for.
        endpoint_id = signed_by and signed_by.endpoint_id
        key = max(self._keys, key=lambda k: (k.endpoint_id == endpoint_id, k.expires_at is None, k == signed_by))
        return replace(key, id=self._key_id or self._claimed_id(capture)) if key.id == ANY_KEY else key

    def sign(self, body: bytes, key: Key, path: str, url: str | None = None, now: float | None = None) -> Request:
        request = self.scheme.sign(body, path, key, clock.now() if now is None else now, uuid.uuid4().hex)
        if self.scheme.credential_header and self._api_key and url:  # Without a URL the request is printed.
            request.headers[self.scheme.credential_header.lower()] = self._api_key
        return request

    def _claimed_id(self, capture: Request | None) -> str:
        with suppress(Refusal):
            return self.scheme.parse_headers(capture.headers if capture else {}).key_id
        return self.scheme.example_key.id
