from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from wsctl import clock
from wsctl.cli.context import Cli
from wsctl.cli.group import command
from wsctl.cli.options import KeyFile, Network, assignments, duration_option, time_option
from wsctl.cli.report import Junit, Report, Strict, Verbose
from wsctl.cli.selection import AllProfiles
from wsctl.cli.signing import (
    Address,
    Changes,
    Decimals,
    KeyId,
    LiveKey,
    Reference,
    Remote,
    SignedPath,
    TenantId,
    check_target,
    signer_for,
    spec_for,
)
from wsctl.errors import UsageError

if TYPE_CHECKING:
    from wsctl.check_rows import Check
    from wsctl.profile.profile import Profile

_SHARED_WITH_TRIGGER = (
    *("address", "reference", "decimals", "changes", "tenant_id"),
    *("key_file", "key_id", "live_key", "signed_path", "yes"),
)


@command(
    "wsctl smoke --since 1h --junit smoke.xml",
    "wsctl smoke --provider pqpa --receiver http://127.0.0.1:3000/callback --key-file test.key",
    'wsctl smoke --receiver $URL --key-file test.key --address $A --balance-cmd "curl -fsS $APP/balances/$A"',
)
def smoke(
    cli: Cli,
    since: Annotated[float | None, time_option("Fail on deliveries that died since then (default: 24h).")] = None,
    send_test: Annotated[
        bool, typer.Option("--send-test", help="Have a test event delivered to each endpoint.")
    ] = False,
    receiver: Annotated[
        str | None, typer.Option(metavar="URL", help="Play the provider against this receiver.")
    ] = None,
    balance_cmd: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Prove its money logic too. Prints what it has credited to --address."),
    ] = None,
    address: Address = None,
    network: Network = None,
    reference: Reference = None,
    decimals: Decimals = None,
    changes: Changes = None,
    settle: Annotated[float, duration_option("How long the app may take to credit a deposit.", "2s")] = 2,
    key_file: KeyFile = None,
    key_id: KeyId = None,
    live_key: LiveKey = False,
    signed_path: SignedPath = None,
    tenant_id: TenantId = None,
    timeout: Annotated[
        float | None, duration_option("For an answer or a balance (10s), or for --send-test (60s).")
    ] = None,
    strict: Strict = False,
    junit: Junit = None,
    yes: Remote = False,
    all_profiles: AllProfiles = False,
    verbose: Verbose = False,
) -> None:
    """Check an account at its provider, or with --receiver any receiver.

    Nothing is sent that could be credited, except with --balance-cmd. That plays deposits, repeats and reversals, and
    checks what the app credits. Use it on a test system only.
    """

    def of_receiver(url: str) -> Iterator["Check"]:
        import asyncio

        from wsctl.checks.balance import BalanceCommand
        from wsctl.checks.money_proof import MoneyProof
        from wsctl.checks.receiver import ReceiverSmoke
        from wsctl.offline.replay import Target

        provider = cli.provider
        check_target(url, "--receiver", yes)
        signer = signer_for(cli, provider, key_file, key_id, live_key)
        target = Target(url, signer, signed_path or signer.path_for(url), timeout or 10)
        money = {"address": address, "network": network, "reference": reference, "decimals": decimals}
        spec = spec_for(cli, provider, tenant_id, **money)
        if balance_cmd:
            balance, edits = BalanceCommand(balance_cmd, target.timeout), assignments(changes, "--set")
            proof = MoneyProof(target, spec, edits, balance, settle, _trigger_options(cli, url))
            with cli.out.progress("Proving the money logic", len(proof.rounds)) as advance:
                yield from proof.run(advance)  # first, so that no other event is in the app's queue
        yield from asyncio.run(ReceiverSmoke(target, spec.tenant_id).run())

    def of_account(profile: "Profile") -> Iterator["Check"]:
        from wsctl.checks.smoke import smoke
        from wsctl.cli.captures import trust_from

        trust = trust_from(cli, profile.provider, key_file) if key_file else profile.trust()
        start = clock.now() - 86400 if since is None else since
        yield from smoke(profile, cli.api_of(profile), trust, start, (timeout or 60) if send_test else None)

    if receiver and send_test:
        raise UsageError("--send-test asks the provider, and --receiver stands in for it. Pick one.")
    if any((balance_cmd, address, network, reference, decimals, changes)) and not all((receiver, balance_cmd, address)):
        raise UsageError("To prove a receiver's money logic, give --receiver, --address and --balance-cmd together.")
    if (is_several := bool(cli.several_names(all_profiles))) and (receiver or key_file):
        raise UsageError("--receiver and --key-file go with one profile.")
    if not is_several and cli.provider and send_test:
        cli.provider.require("endpoints", "--send-test")
    report = Report(cli, verbose or bool(receiver))
    if receiver:
        report.add(of_receiver(receiver))
    else:
        report.add_each(all_profiles, of_account)
    report.finish(strict, junit)


def _trigger_options(cli: Cli, url: str) -> list[str]:
    """This run's options that `trigger` has too, as they were typed."""
    words = ["--to", url, *(["-p", cli.profile_name] if cli.profile_name else ["--provider", cli.provider.name])]
    for param in cli.command.params:
        if param.name in _SHARED_WITH_TRIGGER and (given := cli.params[param.name]):
            for value in given if isinstance(given, list | tuple) else [given]:
                words += [param.opts[0]] if value is True else [param.opts[0], str(value)]
    return words
