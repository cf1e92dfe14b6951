"""The file's format, and reading it so that every error names its line."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, ValidationError, convert

from wsctl.errors import Error, InputError
from wsctl.files import read_text
from wsctl.profile.unlock import from_environment

DECLARED = "declared"
"""The name under which the profile's encrypted vault keeps its entry from the last applied file, so that `profile dump`
can name the same variables and files for its secrets."""
Place = tuple[str | int, ...]
"""The keys that lead to a value."""


class _Table(Struct, rename="kebab", forbid_unknown_fields=True, omit_defaults=True):
    pass


class Source(_Table):
    """Where a value is kept: in a variable, or in a file."""

    env: str | None = None
    file: str | None = None

    def __post_init__(self) -> None:
        if bool(self.env) == bool(self.file):
            raise ValueError("Expected either `env` or `file`")


class AssetEntry(_Table):
    network: str
    asset: str
    chain: str | None = None
    symbol: str | None = None
    contract: str | None = None
    decimals: Annotated[int, Meta(ge=0, le=78)] | None = None
    min_amount: Decimal | None = None
    testnet: bool | None = None
    trust_provider: bool | None = None


class NodeEntry(_Table):
    chain: str
    url: Source
    kind: Literal["evm", "tron"] | None = None
    chain_id: Annotated[int, Meta(gt=0, lt=2**62)] | None = None
    confirmations: Annotated[int, Meta(ge=0, le=10**6)] | None = None


class SubscriptionEntry(_Table):
    network: str
    address: str
    reference: str | None = None
    notify_detected: bool = False


Setting = str | bool | int | list[str] | Source


class ProfileEntry(_Table):
    provider: str
    store: str | Source | None = None
    webhook_url: str | Source | None = None
    app_url: str | Source | None = None
    settings: dict[str, Any] = {}
    secrets: dict[str, Any] = {}
    nodes: list[NodeEntry] = []
    assets: list[AssetEntry] = []
    subscriptions: list[SubscriptionEntry] = []


class _Root(_Table):
    profiles: Annotated[dict[str, Any], Meta(min_length=1)]


class SetupFile:
    def __init__(self, path: Path) -> None:
        self._path, self._text = path, read_text(path)
        try:
            content = tomllib.loads(self._text, parse_float=Decimal)
        except (ValueError, RecursionError) as problem:
            raise InputError(f"{path} is not TOML: {problem}.", "Nothing was changed.") from None
        found = self._read((), content, _Root).profiles
        self.profiles = {name: self._read(("profiles", name), entry, ProfileEntry) for name, entry in found.items()}
        for name, entry in self.profiles.items():
            for table, kind in (("settings", Setting), ("secrets", Source)):
                values = getattr(entry, table).items()
                setattr(entry, table, {key: self._read(("profiles", name, table, key), v, kind) for key, v in values})

    def text_of(self, value: str | Source) -> str | None:
        """None if the variable is not set, or the file does not exist."""
        if isinstance(value, str):
            return value
        if value.env:
            return from_environment(value.env)
        return read_text(path).strip() if (path := self.beside(value.file or "")).exists() else None

    def beside(self, name: str) -> Path:
        return self._path.parent / Path(name).expanduser()

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Puts the line in front of any error."""
        try:
            yield
        except Error as error:
            error.message = f"{self._path}, line {self._line_of(place)}: {error.message}"
            raise

    def _read(self, place: Place, value: object, kind: Any) -> Any:
        """msgspec's messages name types and fields, and quote no text, which could be a secret."""
        try:
            return convert(value, kind)
        except ValidationError as failure:
            problem, _, within = str(failure).partition(" - at `$")
            steps = [int(index) if index else key for key, index in re.findall(r"\.([\w-]+)|\[(\d+)\]", within)]
            place = (*place, *steps, *re.findall(r"unknown field `(.*)`", problem))
            is_secret = kind is Source or place[-1:] == ("url",)
            hint = 'Never write a secret here. Name its place: { env = "VARIABLE" } or { file = "PATH" }.'
            with self.at(*place):
                name = f"`{place[-1]}`: " if place and isinstance(place[-1], str) else ""
                raise InputError(f"{name}{problem}.", hint if is_secret else "Nothing was changed.") from None

    def _line_of(self, place: Place) -> int:
        """tomllib keeps no positions, so this finds the shortest start of the file that has the place."""
        lines = self._text.split("\n")

        def has_it(count: int) -> bool:
            for end in range(count, len(lines) + 1):  # on to the end of a value that has several lines
                with suppress(tomllib.TOMLDecodeError):
                    return _has(tomllib.loads("\n".join([*lines[:end], ""])), place)
            return True

        if place and not has_it(len(lines)):
            return self._line_of(place[:-1])
        return max(1, bisect_left(range(len(lines) + 1), True, key=has_it))


def _has(content: Any, place: Place) -> bool:
    try:
        for key in place:
            content = content[key]
    except (LookupError, TypeError):
        return False
    return True


def described(source: Source) -> str:
    return f"the variable {source.env} is not set" if source.env else f"the file {source.file} does not exist"
