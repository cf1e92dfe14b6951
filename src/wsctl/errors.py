"""Every failure that an operator can meet, with its exit status."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from wsctl.words import counted

T = TypeVar("T")


class Error(Exception):
    """Names the cause in `message` and the next step in `hint`."""

    exit_status = 2
    code = "error"
    items: Sequence[str] = ()
    """Lines that go under the message."""

    def __init__(
        self, message: str, hint: str | None = None, *, code: str | None = None, request_id: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.code = code or self.code
        self.request_id = request_id

    @property
    def with_hint(self) -> str:
        return f"{self.message} {self.hint}" if self.hint else self.message

    @property
    def final(self) -> bool:
        """Whether the provider read the request and refused it, so that it is certain not to have taken effect."""
        return isinstance(self, ProviderError) and not isinstance(self, RequestNotRead)


class CheckFailed(Error):
    """The check ran, and the answer is no."""

    exit_status = 1
    code = "check_failed"


class UsageError(Error):
    code = "usage"


class Unsupported(UsageError):
    """The provider cannot do this, or cannot until a setting says how."""

    code = "unsupported"


class InputError(Error):
    code = "unreadable_input"


class BadRows(InputError):
    code = "bad_rows"

    def __init__(self, file: object, problems: dict[int, str], hint: str) -> None:
        super().__init__(f"{file} has {counted(len(problems), 'bad row')}.", hint)
        self.items = [f"line {line}: {problem}" for line, problem in problems.items()]


class BalanceUnknown(Error):
    """`smoke` got no usable balance from the user's --balance-cmd, so it cannot tell what the app has credited."""

    code = "balance_unknown"


class ProviderError(Error):
    exit_status = 3
    code = "provider_refused"


class RequestNotRead(ProviderError):
    """An error that says nothing about the request itself, such as a rate limit or an answer of an unknown shape.

    If this was a retry, the earlier attempt may still have taken effect.
    """


class Throttled(RequestNotRead):
    code = "rate_limited"


class CursorExpired(ProviderError):
    code = "cursor_expired"
    earliest: str | None = None


class CredentialError(Error):
    exit_status = 4
    code = "credentials_missing"


class Unavailable(Error):
    exit_status = 5
    code = "unreachable"


class OutcomeUnknown(Unavailable):
    """A write may or may not have taken effect."""

    code = "outcome_unknown"


class StoreUnavailable(Unavailable):
    code = "store_unavailable"


class NodeError(Unavailable):
    """The node gave no usable answer. This never verifies or contradicts anything."""

    code = "node_unavailable"

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem[0].upper()}{problem[1:]}.")
        self.problem = problem


def outcome_of(step: Callable[[], T]) -> T | Error:
    """For one step among several that should all be tried. Rejected credentials still raise, since they fail every
    step alike."""
    try:
        return step()
    except CredentialError:
        raise
    except Error as error:
        return error
