"""The variables that point wsctl at a running sandbox."""

import shlex
from pathlib import Path

from wsctl.files import write_private
from wsctl.providers import PROVIDERS
from wsctl.sandbox.accounts import variables


def environment(url: str, recipe: str, recipe_file: Path | None) -> dict[str, str]:
    path = str(recipe_file.absolute()) if recipe_file else None
    return {name: value for p in PROVIDERS for name, value in variables(p, url, path, recipe).items()}


def write_env_file(path: Path, url: str, recipe: str) -> dict[str, str]:
    """The recipe goes first, so that whoever waits for the file finds everything ready."""
    recipe_file = path.parent / f"{path.name}.waas-recipe.toml"
    write_private(recipe_file, recipe)
    values = environment(url, recipe, recipe_file)
    exports = {"WSCTL_SANDBOX_URL": url, **values}
    write_private(path, "".join(f"export {name}={shlex.quote(value)}\n" for name, value in exports.items()))
    return values
