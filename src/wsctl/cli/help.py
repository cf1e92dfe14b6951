"""How arguments and options read in --help and in the command reference. Typer would show their Python types."""

from collections.abc import Iterable
from typing import Any


def usage(command: Any) -> list[str]:
    arguments = (param for param in command.params if param.param_type_name == "argument")
    return ["[OPTIONS]", *(_label(param) if param.required else f"[{_label(param)}]" for param in arguments)]


def rows(params: Iterable[Any]) -> list[tuple[str, str]]:
    return [(_label(param), _meaning(param)) for param in params]


def _label(param: Any) -> str:
    if param.param_type_name == "argument":
        return f"{param.metavar or param.name.upper()}{'' if param.nargs == 1 else '...'}"
    names = ", ".join([*sorted(param.opts, key=lambda name: name.startswith("--")), *param.secondary_opts])
    return names if param.is_flag else f"{names} {param.metavar or param.opts[0].removeprefix('--').upper()}"


def _meaning(param: Any) -> str:
    sentences = [param.help or ""]
    if choices := param.type_descriptor.choices:
        sentences.append(f"One of: {', '.join(choices)}.")
    default = param.show_default if isinstance(param.show_default, str) else param.show_default and param.default
    if default and default is not True:
        sentences.append(f"Default: {default}.")
    if param.required and param.param_type_name == "option":
        sentences.append("Required.")
    return " ".join(sentences)
