import sys
from getpass import getpass
from pathlib import Path
from typing import Annotated, Literal, get_args

import typer
from msgspec import Struct

from wsctl import clock
from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import DryRun, Yes, offer, time_option
from wsctl.errors import UsageError
from wsctl.files import read_text, write_private
from wsctl.times import rfc3339
from wsctl.words import counted

group = Group("Credentials and webhook keys. A secret is never an argument.")

_Name = Literal["api-key", "api-secret", "forward-secret", "webhook-key"]
_NAMES = get_args(_Name)
KeyName = Annotated[
    _Name,
    typer.Argument(case_sensitive=False, help="The secret."),
]
KeyId = Annotated[str | None, typer.Option(metavar="ID", help="The id of a webhook-key.")]


class StoredKey(Struct):
    name: str
    key_id: str | None
    fingerprint: str
    endpoint_id: str | None = None
    expires_at: str | None = None
    expired: bool = False


@group.command(
    "set",
    "wsctl keys set api-key < api-key.txt",
    "wsctl keys set webhook-key --key-id key_123",
    context_settings={"allow_extra_args": True},  # so that the error for a secret argument does not echo it
)
def set_(
    cli: Cli,
    name: Annotated[str, typer.Argument(autocompletion=offer(lambda: _NAMES), help=f"{', '.join(_NAMES)}.")],
    key_id: KeyId = None,
    expires_at: Annotated[float | None, time_option("When a webhook-key stops being valid.", ages=1)] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite another webhook-key that is stored under this id.")
    ] = False,
) -> None:
    """Store a secret, from stdin or a hidden prompt."""
    from wsctl.forwarding.app import check_forward_secret
    from wsctl.providers.signing import Key

    name = name.lower()
    if cli.args or name not in _NAMES:  # either may be the secret, so neither is repeated
        message = f"Name one of {', '.join(_NAMES)}, and nothing else: a secret is never an argument."
        raise UsageError(message, "Pipe it in, or type it at the prompt. If you typed it here, clear your history.")
    _check_key_id(name, key_id)
    if (expires_at is not None or replace) and not key_id:
        raise UsageError("Only a webhook-key has --expires-at and --replace.")
    keys = cli.stored_profile("a key").keys
    value = (getpass(f"{name}: ") if sys.stdin.isatty() else read_text(Path("-"))).strip()
    cli.out.redact.hide([value])
    if key_id:
        old = keys.webhook_keys().get(key_id)
        if old and not replace and old.secret != cli.provider.scheme.verifying_secret(value):
            message = f"The profile holds another key as {key_id}, and the provider may never show that one again."
            raise UsageError(message, "Nothing was changed. To overwrite it, pass --replace.", code="exists")
        keys.add(Key(key_id, value, None if expires_at is None else int(expires_at)), replace=True)
    else:
        keys.set_credential(name, check_forward_secret(value) if name == "forward-secret" else value)
    stored = next(key for key in _stored(cli) if (key.name, key.key_id) == (name, key_id))
    sentence = cli.unless_unchanged(f"Stored the {_label(name, key_id)} in {cli.where}.")
    cli.out.done(stored, f"{sentence} Its fingerprint is {stored.fingerprint}.")


@group.command("list", "wsctl keys list")
def list_(cli: Cli) -> None:
    """List what is stored, by fingerprint: the first 12 hex digits of its SHA-256."""
    cli.out.rows(StoredKey, _stored(cli), "name key_id fingerprint expires_at endpoint_id?", empty="No keys yet.")


@group.command("remove", "wsctl keys remove webhook-key --key-id key_123")
def remove(cli: Cli, name: KeyName, key_id: KeyId = None, dry_run: DryRun = False, yes: Yes = False) -> None:
    """Delete a secret from the profile."""
    _check_key_id(name, key_id)
    keys = cli.stored_profile("a key").keys
    label = _label(name, key_id)
    if not any((key.name, key.key_id) == (name, key_id) for key in _stored(cli)):
        raise UsageError(f"The profile has no {label}.", "See `wsctl keys list`.", code="not_found")
    if not dry_run:
        cli.out.confirm(f"Delete the {label}? It cannot be read back from the provider.", yes)
        keys.remove(name, key_id)
    cli.out.done(
        {"name": name, "key_id": key_id, "removed": not dry_run}, f"Deleted the {label} from {cli.where}.", dry_run
    )


@group.command("import", "wsctl keys import keys.json")
def import_(cli: Cli, file: Annotated[Path, typer.Argument(help="A keys.json, or - for stdin.")]) -> None:
    """Add the webhook keys in a keys.json."""
    from wsctl.profile.keys import parse_keyring

    keys = parse_keyring(read_text(file), file)
    cli.stored_profile("a key").keys.add(*keys)
    ids = [key.id for key in keys]
    sentence = f"Imported {counted(len(ids), 'key')} into {cli.where}: {', '.join(ids)}."
    cli.out.done({"imported": ids}, cli.unless_unchanged(sentence))


@group.command("export", "wsctl keys export --out keys.json", "wsctl keys export forward-secret")
def export(
    cli: Cli,
    name: Annotated[
        Literal["webhook-key", "forward-secret"], typer.Argument(case_sensitive=False, help="The secret.")
    ] = "webhook-key",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write to this file, which only you can read.")
    ] = None,
) -> None:
    """Print the webhook keys as a keys.json, or the forward-secret for your app."""
    from wsctl.profile.keys import format_keyring

    profile = cli.profile
    if name == "webhook-key" and profile.keys.signs_with_api_secret:
        raise UsageError(f"{profile.provider.title} signs with the API secret, which is never exported.")
    profile.require([name])
    if name == "webhook-key":
        text = format_keyring(profile.keys.webhook_keys().values())
    else:
        text = profile.keys.credentials()[name] + "\n"
    if out:
        write_private(out, text)
        cli.out.done({"file": str(out)}, f"Wrote the {name} of {cli.where} to {out}.")
    else:
        cli.out.write_exact(text)


@group.command("generate", "wsctl keys generate --provider waas --out test")
def generate(
    cli: Cli,
    out: Annotated[Path, typer.Option(metavar="NAME", help="Writes NAME.key, and NAME.pub for a pair.")],
) -> None:
    """Write a throwaway signing key, for `trigger` and `replay` to use as --key-file."""
    if out.is_dir():
        raise UsageError(f"--out is the start of a file name, and {out} is a folder.")
    scheme = cli.provider.scheme
    secret = scheme.new_secret()
    signing, verifying = (Path(str(out).removesuffix(".key") + suffix) for suffix in (".key", ".pub"))
    write_private(signing, secret + "\n", replace=False)
    if not scheme.symmetric:
        write_private(verifying, scheme.verifying_secret(secret) + "\n")
    files = {"signing_key": str(signing), "verifying_key": str(signing if scheme.symmetric else verifying)}
    cli.out.done(files, f"Wrote a test key to {signing}. Give your receiver {files['verifying_key']}.")


def _label(name: str, key_id: str | None) -> str:
    return f"{name} {key_id}" if key_id else name


def _check_key_id(name: str, key_id: str | None) -> None:
    if (name == "webhook-key") != bool(key_id):
        raise UsageError("--key-id is required for a webhook-key, and is not allowed for the other secrets.")


def _stored(cli: Cli) -> list[StoredKey]:
    from hashlib import sha256

    def fingerprint(secret: str) -> str:
        return sha256(secret.encode()).hexdigest()[:12]

    keys = cli.profile.keys
    stored = [StoredKey(name, None, fingerprint(secret)) for name, secret in keys.credentials().items()]
    for key in () if keys.signs_with_api_secret else keys.webhook_keys().values():
        facts = (key.endpoint_id, rfc3339(key.expires_at), key.expired(clock.now()))
        stored.append(StoredKey("webhook-key", key.id, fingerprint(key.secret), *facts))
    return stored
