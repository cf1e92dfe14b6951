"""The entry point: the list of commands, and the one place where errors become exit statuses."""

import gc
import io
import os
import re
import sys
from types import SimpleNamespace
from typing import Annotated, Any, NoReturn

import typer

from wsctl import __version__
from wsctl.cli.group import MANAGEMENT, Group, build, shared_options
from wsctl.errors import Error, InputError, UsageError
from wsctl.providers import PROVIDERS

COMMANDS: dict[str, tuple[Any, ...]] = {
    "demo": ("demo:demo", "See wsctl work, with nothing to set up."),
    "status": ("checks:status", "The one screen for the person on call."),
    "profile": ("profile:group", "Accounts at providers."),
    "keys": ("keys:group", "Credentials and webhook keys."),
    **MANAGEMENT,
    "verify": ("verify:verify", "Check a signature offline, and say why it fails."),
    "replay": ("replay:replay", "Run captures through the intake, or send them."),
    "trigger": ("replay:trigger", "Make up signed events."),
    "listen": ("listen:listen", "Receive webhooks durably."),
    "events": ("events:group", "The inbox of events."),
    "cursors": ("cursors:group", "How far each feed has been read."),
    "transfers": ("transfers:group", "Deposits and withdrawals, and their states."),
    "chain": ("chain:group", "Check deposits on the chain, and find missed ones."),
    "orders": ("orders:group", "Which of your orders are paid."),
    "assets": ("assets:group", "What the provider's assets really are."),
    "addresses": ("addresses:group", "Your own addresses."),
    "audit": ("audit:group", "Who changed what, and why."),
    "forwards": ("forwards:group", "Hand transfers to your own app."),
    "smoke": ("smoke:smoke", "Check an account or a receiver, for CI."),
    "reconcile": ("checks:reconcile", "Find what was missed, stuck or held."),
    **{name: (f"{name}:group", f"{provider.title}'s own API.") for name, provider in PROVIDERS.items()},
    "api": ("api:api", "Make any authenticated request."),
    "sandbox": ("sandbox:group", "Stand-in providers on this machine."),
}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"wsctl {__version__}")
        raise typer.Exit


def _root_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None: ...


def root() -> Group:
    group = Group(
        "Set up, prove and receive crypto-payment webhooks from WaaS, PQPA and WalletShield.",
        params=[*build(_root_options, completion=True).params, *shared_options()],
        epilog="\b\nExample:\n  wsctl demo",
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
    )
    for name, declaration in COMMANDS.items():
        group.mount(name, *declaration)
    return group


def run(args: list[str]) -> int:
    invocation = SimpleNamespace(out=None)
    try:
        return int(root().main(args, "wsctl", standalone_mode=False, obj=invocation) or 0)
    except Error as failure:
        error = failure
    except typer.Abort:
        return 130
    except typer.TyperException as failure:
        ctx, message = getattr(failure, "ctx", None), failure.format_message()
        if message.startswith("Usage:"):  # a group without a command
            print(message, file=sys.stderr)
            return 2
        error = UsageError(
            message.replace("Value error, ", ""), f"See `{ctx.command_path if ctx else 'wsctl'} --help`."
        )
    except OSError as failure:
        error = InputError(f"{failure.filename or 'System error'}: {failure.strerror or failure}.", code="os_error")
    except Exception as failure:
        if os.environ.get("WSCTL_TRACEBACK"):
            raise
        hint = "This is a fault in wsctl. WSCTL_TRACEBACK=1 shows where."
        error = Error(f"{type(failure).__name__}: {failure}", hint, code="internal_error")
        error.exit_status = 5  # whatever was under way, its outcome is unknown
    from wsctl.cli.output import Output

    # A usage error may come before the options are parsed.
    asked = re.search(r"(?:^|\0)(?:-o\0?|--output[\0=])(jsonl?)(?:\0|$)", "\0".join(args).lower())
    (invocation.out or Output(asked[1] if asked else "table")).error(error)
    return error.exit_status


def main() -> NoReturn:
    # httpx imports its own command line, with click and pygments, whenever they are installed.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    gc.set_threshold(20_000)  # bulk work makes millions of objects, and hardly any cycle
    sys.exit(run(sys.argv[1:]))
