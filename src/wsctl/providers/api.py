"""What every management API has. The optional parts are in `capabilities.py`."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from math import inf
from typing import Any, NoReturn, TypeVar, cast

import httpx

from wsctl import clock, jsontext
from wsctl.check_rows import Check
from wsctl.errors import Error, ProviderError, Unsupported
from wsctl.providers.recipe import Recipe
from wsctl.providers.records import Account, FeedPage, missing_error
from wsctl.wire.http import ApiClient, Reply, Trace

T = TypeVar("T")
TransferIds = Callable[[], Iterable[str]]
"""Lists transfer ids. It is a function so that it can be called after the feed's pages are stored, which may have
settled some of the transfers and so saves asking for them.
"""


class Api(ABC):
    idempotency_window = 0
    """Seconds for which the provider honours an idempotency key."""
    feed_filters: tuple[str, ...] = ()
    feed_note: str | None = None
    """A sentence that `events sync` shows, saying which deposits this provider's feed cannot find."""
    records_reach = inf
    """Seconds for which the provider's records keep a deposit."""
    changes_old_records = False
    """True if the provider may reverse a final deposit by changing its old record, which `feed` does not read again."""
    webhook_only_types: tuple[str, ...] = ()
    """Event types that move money, and that `feed` and `review` never return."""

    def __init__(self, account: Account, trace: Trace | None) -> None:
        if not account.settings.base_url:
            raise missing_error(account.missing)
        self.account = account
        self.options = account.settings.options
        self.http = ApiClient(account.settings.base_url, self._sign_if_able, self.error_in, trace)

    @abstractmethod
    def sign(self, request: httpx.Request) -> None: ...

    @abstractmethod
    def error_in(self, reply: Reply) -> Error | None:
        """None if the answer is a success."""

    def returns_secret(self, method: str, path: str) -> str | None:
        """The command to use instead, if this call's answer holds a secret that is shown only once."""
        return None

    @abstractmethod
    def probe(self) -> Check:
        """Prove the credentials with one read."""

    @abstractmethod
    def feed(self, filters: Mapping[str, str], cursor: str | None, unsettled: TransferIds) -> Iterator[FeedPage]:
        """What is new since the cursor. `unsettled` lists the transfers that are pending, or lack an amount."""

    @abstractmethod
    def review(self, since: float | None, unconfirmed: TransferIds) -> Iterator[FeedPage]:
        """Records to compare the inbox with: those since `since` that `feed` would not return again, and those of the
        `unconfirmed` deposits, which the inbox has but has not yet seen in the provider's own records.
        """

    def require(self, capability: Callable[..., T]) -> T:
        if not isinstance(self, cast(type, capability)):
            raise Unsupported("This provider's API cannot do that.")
        return cast(T, self)

    def _sign_if_able(self, request: httpx.Request) -> httpx.Request:
        if self.account.missing:
            raise missing_error(self.account.missing)
        self.sign(request)
        return request

    def _sign_by(self, recipe: Recipe, request: httpx.Request) -> None:
        headers = recipe.sign(
            request.method,
            request.url.raw_path.decode(),
            request.content,
            api_key=self.account.secrets["api-key"],
            secret=self.account.secrets["api-secret"],
            timestamp=recipe.stamp(clock.now()),
            nonce=uuid.uuid4().hex,
        )
        request.headers.update(headers)


def not_found(kind: str, name: str, command: str) -> NoReturn:
    raise ProviderError(f"There is no {kind} {name}.", f"See `wsctl {command}`.", code="not_found")


def parse(reply: Reply, make: Callable[[Any], T]) -> T:
    """Build a record from an answer, and report an answer of the wrong shape as an error."""
    try:
        return make(reply.json())
    except KeyError as name:
        raise reply.unexpected(f"the field or value {name} is missing or unknown") from None
    except (TypeError, ValueError, AttributeError) as problem:
        raise reply.unexpected(problem) from None


def text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else jsontext.encode(value).decode()
