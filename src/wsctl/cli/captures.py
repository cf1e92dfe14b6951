"""What the commands that read captures share."""

from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from wsctl.cli.context import Cli
from wsctl.errors import InputError
from wsctl.providers.provider import Provider
from wsctl.providers.signing import Key, Trust

if TYPE_CHECKING:
    from wsctl.offline.captures.reading import CaptureReader


def tell_skipped(cli: Cli, reader: "CaptureReader") -> None:
    for name in reader.ignored:
        cli.out.warn(f"{name} is not a capture, so it was skipped.")
    if reader.skipped:
        cli.out.note(f"Skipped requests that are not webhooks: {reader.skipped}.")


def trust_from(cli: Cli, provider: Provider, key_file: Path | None, signed_path: str | None = None) -> Trust:
    """What to check this provider's captures against: the keys in `key_file`, or else its profile's."""
    trust = Trust(_file_keys(cli, provider, key_file)) if key_file else cli.profile_with_keys(provider).trust()
    return structs.replace(trust, paths=(signed_path,)) if signed_path else trust


def _file_keys(cli: Cli, provider: Provider, path: Path) -> dict[str, Key]:
    keys, problems = {}, []
    for key in cli.keys_in(path):
        try:
            keys[key.id] = structs.replace(key, secret=provider.scheme.verifying_secret(key.secret))
        except InputError as problem:  # a keys.json may hold other providers' keys too
            problems.append(problem)
    if not keys:
        raise InputError(f"{path}: {problems[0].message}", problems[0].hint, code=problems[0].code)
    return keys
