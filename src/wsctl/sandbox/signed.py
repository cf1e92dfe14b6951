"""Checking a signed management request, by signing it again with the same recipe."""

import hmac
import re

from wsctl import clock
from wsctl.errors import InputError
from wsctl.providers.recipe import Recipe
from wsctl.providers.signing import TOLERANCE
from wsctl.sandbox.web import ApiError, ApiRequest
from wsctl.times import zoned_time


class SignedRequests:
    def __init__(self, recipe: Recipe, api_key: str, secret: str) -> None:
        for name in ("{timestamp}", "{nonce}"):
            if name in recipe.message and not any(name in value for value in recipe.headers.values()):
                raise InputError(f"The auth recipe signs {name}, but no header carries it.", code="invalid_recipe")
        self._recipe, self._api_key, self._secret = recipe, api_key, secret

    def check(self, call: ApiRequest) -> None:
        sent = self._fields(call)
        if sent.get("api_key", self._api_key) != self._api_key:
            raise _unauthorized("The API key is not known.")
        if "timestamp" in sent and not self._fresh(sent["timestamp"]):
            form = self._recipe.timestamp
            raise _unauthorized(f"The timestamp is not {form} within {TOLERANCE} s of now.")
        if not self._signs(call, sent):
            raise _unauthorized("The signature does not match.")

    def _fields(self, call: ApiRequest) -> dict[str, str]:
        """What the request put in place of the placeholders in the recipe's headers."""
        fields: dict[str, str] = {}
        for name, template in self._recipe.headers.items():
            pieces = re.split(r"\{(\w+)\}", template)
            pattern = "(.*)".join(map(re.escape, pieces[::2]))
            value = call.headers.get(name.lower())
            if value is None or len(value) > 2048 or not (match := re.fullmatch(pattern, value)):
                raise _unauthorized(f"The header {name} is missing or malformed.")
            fields |= zip(pieces[1::2], match.groups(), strict=True)
        return fields

    def _fresh(self, stamp: str) -> bool:
        moment = None
        if self._recipe.timestamp == "iso8601":
            moment = zoned_time(stamp)
        elif re.fullmatch(r"[0-9]{1,20}", stamp):
            moment = int(stamp) / (1000 if self._recipe.timestamp == "milliseconds" else 1)
        return moment is not None and abs(clock.now() - moment) <= TOLERANCE

    def _signs(self, call: ApiRequest, sent: dict[str, str]) -> bool:
        expected = self._recipe.sign(
            call.method,
            call.target,
            call.body,
            api_key=self._api_key,
            secret=self._secret,
            timestamp=sent.get("timestamp", ""),
            nonce=sent.get("nonce", ""),
        )
        return all(
            hmac.compare_digest(value.encode(), call.headers[name.lower()].encode()) for name, value in expected.items()
        )


def _unauthorized(message: str) -> ApiError:
    return ApiError(401, "unauthorized", message)
