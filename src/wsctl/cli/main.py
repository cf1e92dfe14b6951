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

COMMANDS: dict[str, dict[str, tuple[Any, ...]]] = {
    "Get started": {
        "demo": ("demo:demo", "See wsctl work, with nothing to set up."),
        "sandbox": ("sandbox:group", "Run stand-in providers on this machine."),
        "profile": ("profile:group", "Manage your accounts at providers."),
        "keys": ("keys:group", "Store credentials and webhook keys."),
        "webhooks": MANAGEMENT["webhooks"],
    },
    "When something is wrong": {
        "status": ("checks:status", "Show what is wrong now, and how to fix it."),
        "reconcile": ("checks:reconcile", "Find deposits that were missed, forged, stuck or held."),
        "deliveries": MANAGEMENT["deliveries"],
        "verify": ("verify:verify", "Check a signature offline, and say why it fails."),
    },
    "Receive and forward": {
        "listen": ("listen:listen", "Receive webhooks durably."),
        "events": ("events:group", "List, pull, import and export events."),
        "cursors": ("cursors:group", "See how far each feed has been read."),
        "forwards": ("forwards:group", "Send transfers on to your own app."),
    },
    "Follow the money": {
        "transfers": ("transfers:group", "List, total, hold and release transfers."),
        "ledger": ("ledger:group", "See every credit and reversal."),
        "chain": ("chain:group", "Check deposits on the chain, and find missed ones."),
        "orders": ("orders:group", "See which of your orders are paid."),
        "assets": ("assets:group", "Describe tokens: chain, contract and decimals."),
        "addresses": ("addresses:group", "Keep the book of your own addresses."),
        "audit": ("audit:group", "See who changed what, and why."),
    },
    "Test a receiver": {
        "smoke": ("smoke:smoke", "Check an account or a receiver, for CI."),
        "trigger": ("replay:trigger", "Make up signed events."),
        "replay": ("replay:replay", "Replay saved webhooks, offline or to a receiver."),
    },
    "Call a provider": {
        **{name: (f"{name}:group", f"Use {provider.title}'s own API.") for name, provider in PROVIDERS.items()},
        "api": ("api:api", "Make any authenticated request."),
    },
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
    for title, commands in COMMANDS.items():
        group.sections[title] = [*commands]
        for name, declaration in commands.items():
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
        ctx, message = getattr(failure, "ctx", None), failure.format_message().replace("Value error, ", "")
        error = UsageError(message, f"See `{ctx.command_path if ctx else 'wsctl'} --help`.")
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
    # httpx imports its own command line, with click and pygments, whenever they are installed. Blocking that import
    # makes start-up quicker.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    gc.set_threshold(20_000)  # bulk work makes millions of objects, and hardly any cycle
    gc.freeze()  # the collections at exit then skip what is imported so far, which saves a few milliseconds
    sys.exit(run(sys.argv[1:]))
