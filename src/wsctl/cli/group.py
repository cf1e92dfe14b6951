"""Command groups that import and build only the command that runs."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, Any, Literal, TypeVar

import typer
from typer.core import TyperCommand, TyperGroup

from wsctl.cli import help as help_text
from wsctl.cli.context import Cli, mounted_under, require_features
from wsctl.cli.options import offer, profile_names
from wsctl.errors import UsageError
from wsctl.providers import PROVIDERS
from wsctl.providers.provider import Feature

F = TypeVar("F", bound=Callable[..., Any])


def _check_text(param: Any, value: object) -> None:
    """An empty value is usually an unset shell variable, and must not quietly mean "any" or "none"."""
    for text in value if isinstance(value, list | tuple) else [value]:
        if isinstance(text, str) and not text.strip() and param.name != "description" and text != param.default:
            raise UsageError(
                f"{param.opts[0]} is empty.", "Give it a value" + ("." if param.required else ", or leave it out.")
            )
        if isinstance(text, str) and text.encode(errors="replace").decode() != text:
            raise UsageError(f"{param.opts[0]} is not UTF-8 text.")


def _remember(ctx: typer.Context, param: typer.CallbackParam, value: Any) -> None:
    _check_text(param, value)
    if value:
        ctx.meta[param.opts[0].removeprefix("--")] = value


def _shared(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, callback=_remember, expose_value=False, case_sensitive=False, **settings)


def _shared_options(
    output: Annotated[
        Literal["table", "json", "jsonl", "csv"] | None,
        _shared("--output", "-o", metavar="FORMAT", help="A table by default."),
    ] = None,
    profile: Annotated[
        list[str] | None,
        _shared("--profile", "-p", metavar="NAME", autocompletion=offer(profile_names), help="Use this profile."),
    ] = None,
    provider: Annotated[
        Literal[*PROVIDERS] | None,  # type: ignore[valid-type]
        _shared("--provider", help="Use the provider's environment variables, not a profile."),
    ] = None,
    debug: Annotated[bool, _shared("--debug", help="Trace HTTP on stderr, with secrets masked.")] = False,
) -> None: ...


def _write_section(formatter: Any, title: str, rows: list[tuple[str, str]]) -> None:
    if rows:
        with formatter.section(title):
            formatter.write_dl(rows)


class Command(TyperCommand):
    context_class = Cli

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return help_text.usage(self)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        own = [param for param in self.params if param not in shared_options()]
        _write_section(formatter, "Arguments", help_text.rows(p for p in own if p.param_type_name == "argument"))
        _write_section(formatter, "Options", help_text.rows(p for p in own if p.param_type_name == "option"))
        _write_section(formatter, "Options of every command", help_text.rows(shared_options()))

    def invoke(self, ctx: Any) -> Any:
        for param in self.params:
            _check_text(param, ctx.params.get(param.name))
        since, until = ctx.params.get("since"), ctx.params.get("until")
        if since is not None and until is not None and since >= until:
            raise UsageError("--since must be earlier than --until.", "With ages, that is --since 2h --until 1h.")
        return super().invoke(ctx)


def build(function: Callable[..., Any], name: str | None = None, completion: bool = False, **settings: Any) -> Any:
    app = typer.Typer(add_completion=completion, rich_markup_mode=None)
    app.command(name, cls=Command, **settings)(function)
    return typer.main.get_command(app)


@cache
def shared_options() -> list[Any]:
    return list(build(_shared_options).params)


def command(*examples: str, **settings: Any) -> Callable[[F], F]:
    """Mark a function as a command. Its first parameter is the Cli."""

    def mark(function: F) -> F:
        epilog = "\b\nExample:\n" + "\n".join(f"  {example}" for example in examples)
        vars(function)["settings"] = {"epilog": epilog, **settings}
        return function

    return mark


class Group(TyperGroup):
    """A group that lists each command by its name and summary, and loads it only when it is named on the command line,
    so that help and completion are quick.
    """

    def __init__(self, help: str, **settings: Any) -> None:
        super().__init__(help=help, rich_markup_mode=None, **settings)
        self.sections: dict[str, list[str]] = {}
        """The commands under each heading of the help. Without any, they are one list."""
        self._targets: dict[str, Any] = {}
        self._needs: dict[str, Feature | None] = {}

    def command(self, name: str, *examples: str, needs: Feature | None = None, **settings: Any) -> Callable[[F], F]:
        def register(function: F) -> F:
            summary = (function.__doc__ or "").split("\n")[0]
            self.mount(name, command(*examples, **settings)(function), summary, needs)
            return function

        return register

    def mount(self, name: str, target: object, summary: str, needs: Feature | None = None) -> None:
        """Adds a command. `target` is a function decorated with `command`, a Group, or `module:name` of either in
        wsctl.cli. `needs` is a feature that the provider must have.
        """
        self._targets[name], self._needs[name] = target, needs
        self.add_command(TyperCommand(name, short_help=summary))

    def load(self, name: str) -> Any:
        target = self._targets[name]
        if isinstance(target, str):
            module, _, attribute = target.partition(":")
            has_module = find_spec(f"wsctl.cli.{module}")  # a provider needs one only for commands of its own
            target = getattr(import_module(f"wsctl.cli.{module}"), attribute) if has_module else provider_group(name)
        if isinstance(target, Group):
            target.params = shared_options()
            return target
        built = build(target, name, **target.settings)
        built.params += shared_options()
        return built

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args and not ctx.resilient_parsing:
            print(ctx.get_help(), file=sys.stderr)
            raise typer.Exit(2)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in (self.sections or {"Commands": self.list_commands(ctx)}).items():
            _write_section(formatter, title, [(n.ljust(width), self.commands[n].short_help or "") for n in names])
        _write_section(formatter, "Options", help_text.rows(self.get_params(ctx)))

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        if name and (feature := self._needs[name]):
            ctx.meta.setdefault("features", {})[feature] = name
        if (provider := mounted_under(ctx)) and not ctx.resilient_parsing:
            require_features(ctx, provider)
        return name, self.load(name) if name else None, rest

    def list_commands(self, ctx: Any) -> list[str]:
        lacking = provider.lacks if (provider := mounted_under(ctx)) else {}
        return [name for name in self.commands if self._needs[name] not in lacking]


MANAGEMENT: dict[str, tuple[str, str, Feature]] = {
    "webhooks": ("webhooks:group", "Register and manage endpoints.", "endpoints"),
    "deliveries": ("deliveries:group", "Find and retry the provider's deliveries.", "deliveries"),
}


def provider_group(name: str) -> Group:
    group = Group(f"Commands for the {PROVIDERS[name].title} profile.")
    for command_name, declaration in MANAGEMENT.items():
        group.mount(command_name, *declaration)
    return group
