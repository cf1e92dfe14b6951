from pathlib import Path

from msgspec import structs

from wsctl.cli.context import Cli
from wsctl.errors import CredentialError, InputError, UsageError
from wsctl.files import read_text
from wsctl.providers.provider import Provider
from wsctl.providers.signing import Key, Trust


def trust_from(cli: Cli, provider: Provider, key_file: Path | None, signed_path: str | None = None) -> Trust:
    """What to check this provider's captures against: the keys in `key_file`, or else its profile's."""
    trust = Trust(_file_keys(cli, provider, key_file)) if key_file else _profile_trust(cli, provider)
    if signed_path is None:
        return trust
    from wsctl.captures.entry import target

    return structs.replace(trust, paths=(target(signed_path) if "://" in signed_path else signed_path,))


def _file_keys(cli: Cli, provider: Provider, path: Path) -> dict[str, Key]:
    from wsctl.profile.keys import parse_key_file

    if (slot := f"keys in {path}") not in cli.meta:  # a pipe can be read only once
        cli.meta[slot] = parse_key_file(read_text(path), path)
    keys, problems = {}, []
    for key in cli.meta[slot]:
        cli.out.redact.hide([key.secret])
        try:
            keys[key.id] = structs.replace(key, secret=provider.scheme.verifying_secret(key.secret))
        except InputError as problem:  # a keys.json may hold other providers' keys too
            problems.append(problem)
    if not keys:
        raise InputError(f"{path}: {problems[0].message}", problems[0].hint, code=problems[0].code)
    return keys


def _profile_trust(cli: Cli, provider: Provider) -> Trust:
    profile = None
    if cli.named_provider:
        profile = cli.profile if cli.named_provider is provider else None
    elif given := cli.meta.get("profile"):
        names = [name for name in given if cli.home.provider(name) is provider]
        if len(names) > 1:
            raise UsageError(f"{' and '.join(names)} are both {provider.title} profiles.", "Pick one.")
        profile = cli.open(names[0]) if names else None
    elif name := cli.home.choose(provider):
        profile = cli.open(name)
    if profile is None:
        raise CredentialError(
            f"There is no key to check a {provider.title} webhook with.",
            f"Pass --key-file FILE, pick a {provider.title} profile with -p, or pass "
            f"`--provider {provider.name}` to use its environment variables.",
            code="no_profile",
        )
    profile.require(["api-secret" if profile.keys.signs_with_api_secret else "webhook-key"])
    return profile.trust()
