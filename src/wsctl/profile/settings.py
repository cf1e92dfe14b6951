"""Changing a profile's settings, with every value checked before it is stored."""

import re
from collections.abc import Mapping, Sequence
from hashlib import sha256
from urllib.parse import urlsplit

from msgspec.structs import replace

from wsctl.errors import UsageError
from wsctl.providers.provider import Option, Provider
from wsctl.providers.records import Settings
from wsctl.urls import check_url, origin


def changed(
    settings: Settings, provider: Provider, values: Mapping[str, str], callback_paths: Sequence[str] = ()
) -> Settings:
    """`values` has the names of the command line. An empty value removes the setting."""
    for given, value in values.items():
        name, value = setting_name(given), value.strip()
        if name == "base-url":
            settings = replace(settings, base_url=_base_url(value) if value else None)
        elif name == "callback-path":
            settings = replace(settings, callback_paths=_paths([value] if value else []))
        elif (option := provider.options.get(name)) is None:
            known = ", ".join(sorted(["base-url", "callback-path", *provider.options]))
            raise UsageError(f"A {provider.title} profile has no setting {name!r}.", f"It has: {known}.")
        elif option.field:
            settings = replace(settings, **{option.field: option.load(value) if value else None})
        else:
            options = settings.options | {name: _checked(option, name, value)}
            settings = replace(settings, options={name: value for name, value in options.items() if value})
    return replace(settings, callback_paths=_paths(callback_paths)) if callback_paths else settings


def by_name(settings: Settings, provider: Provider) -> dict[str, str]:
    """The settings that are set, under their names on the command line."""
    in_fields = {name: getattr(settings, option.field) for name, option in provider.options.items() if option.field}
    found = {"base-url": settings.base_url, "callback-path": " ".join(settings.callback_paths), **in_fields}
    return {name: value for name, value in (found | settings.options).items() if value}


def as_logged(name: str, value: str | None) -> str | None:
    """A setting's value as the audit log may show it. That log is not encrypted, and a setting that ends in -path,
    -route or -recipe may hold a token, so it gets only a fingerprint. The base URL is cut to its origin."""
    if value and name.endswith(("-path", "-route", "-recipe")):
        return f"fingerprint {sha256(value.encode()).hexdigest()[:12]}"
    return origin(value) if value and name == "base-url" else value


def setting_name(typed: str) -> str:
    return typed.strip().lower().replace("_", "-")


def _base_url(url: str) -> str:
    parts = urlsplit(check_url(url, "The base URL", private=True))
    if parts.query or parts.fragment or parts.path.rstrip("/").endswith("/v1"):
        raise UsageError("The base URL must be the API's root, with no /v1, query or fragment.")
    return url.rstrip("/")


def _paths(paths: Sequence[str]) -> tuple[str, ...]:
    for path in paths:
        if not re.fullmatch(r"/[!-~]{0,2047}", path):
            raise UsageError(f"{path!r} is not a callback path.", "Give the URL's path, such as /hooks/deposits.")
    return tuple(dict.fromkeys(paths))


def _checked(option: Option, name: str, value: str) -> str:
    for spelling in (value, value.lower()):
        if not value or re.fullmatch(option.pattern, spelling):
            return spelling
    raise UsageError(f"{value!r} is not a value for {name}.", f"{name}: {option.meaning}.")
