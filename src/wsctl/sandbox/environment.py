"""The variables that point wsctl at a running sandbox."""

import shlex
from pathlib import Path

from wsctl.files import write_private
from wsctl.providers import PROVIDERS
from wsctl.sandbox.settings import SandboxOptions
from wsctl.sandbox.standin import stand_in_class


def account(provider: str, url: str, settings: SandboxOptions, recipe_file: Path | None) -> dict[str, str]:
    """The settings and secrets that point a profile at the sandbox at `url`."""
    values = {"base-url": f"{url}/{provider}", **stand_in_class(provider).account(settings)}
    if recipe_file and "auth-recipe" in PROVIDERS[provider].options:
        values["auth-recipe"] = str(recipe_file.absolute())
    return values


def environment(url: str, settings: SandboxOptions, recipe_file: Path | None) -> dict[str, str]:
    return {
        provider.variables[name]: value
        for provider in PROVIDERS.values()
        for name, value in account(provider.name, url, settings, recipe_file).items()
        if name in provider.variables
    }


def recipe_beside(env_file: Path) -> Path:
    return env_file.parent / f"{env_file.name}.waas-recipe.toml"


def write_env_file(path: Path, url: str, settings: SandboxOptions) -> dict[str, str]:
    """The recipe goes first, so that whoever waits for the file finds everything ready."""
    write_private(recipe_beside(path), settings.auth_recipe)
    values = environment(url, settings, recipe_beside(path))
    exports = {"WSCTL_SANDBOX_URL": url, **values}
    write_private(path, "".join(f"export {name}={shlex.quote(value)}\n" for name, value in exports.items()))
    return values
