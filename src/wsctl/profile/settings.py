"""Changing a profile's settings, with every value checked before it is stored."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from msgspec.structs import replace

from wsctl.errors import UsageError
from wsctl.files import read_text
from wsctl.providers.provider import Provider
from wsctl.providers.records import Settings
from wsctl.urls import check_url


def changed(
    settings: Settings, provider: Provider, values: Mapping[str, str], callback_paths: Sequence[str] = ()
) -> Settings:
    """`values` go by their names on the command line. An empty one removes the setting."""
    for given, value in values.items():
        name, value = setting_name(given), value.strip()
        if name == "base-url":
            settings = replace(settings, base_url=_base_url(value) if value else None)
        elif name == "callback-path":
            settings = replace(settings, callback_paths=_paths([value] if value else []))
        elif name == "tenant-id" and name in provider.variables:
            settings = replace(settings, tenant_id=value or None)
        elif name == "auth-recipe" and name in provider.variables:
            settings = replace(settings, auth_recipe=_recipe(Path(value)) if value else None)
        else:
            options = settings.options | {name: _option(provider, name, value)}
            settings = replace(settings, options={name: value for name, value in options.items() if value})
    return replace(settings, callback_paths=_paths(callback_paths)) if callback_paths else settings


def setting_name(typed: str) -> str:
    return typed.strip().lower().replace("_", "-")


def _base_url(url: str) -> str:
    parts = urlsplit(check_url(url, "The base URL", private=True))
    if parts.query or parts.fragment or parts.path.rstrip("/").endswith("/v1"):
        raise UsageError("The base URL is the API's root: it has no /v1, query or fragment.")
    return url.rstrip("/")


def _paths(paths: Sequence[str]) -> tuple[str, ...]:
    for path in paths:
        if not re.fullmatch(r"/[!-~]{0,2047}", path):
            raise UsageError(f"{path!r} is not a callback path.", "Give the URL's path, such as /hooks/deposits.")
    return tuple(dict.fromkeys(paths))


def _recipe(path: Path) -> str:
    from wsctl.providers.recipe import parse_recipe

    text = read_text(path)
    parse_recipe(text)
    return text


def _option(provider: Provider, name: str, value: str) -> str:
    option = provider.options.get(name)
    if option is None:
        known = ["base-url", "callback-path", *{"tenant-id", "auth-recipe"} & {*provider.variables}]
        hint = f"It has: {', '.join(sorted([*known, *provider.options]))}."
        raise UsageError(f"A {provider.title} profile has no setting {name!r}.", hint)
    for spelling in (value, value.lower()):
        if not value or re.fullmatch(option.pattern, spelling):
            return spelling
    raise UsageError(f"{value!r} is not a value for {name}.", f"{name}: {option.meaning}.")
