from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import command
from wsctl.cli.options import SCENARIOS, DryRun, KeyFile, Network, Since, Until, assignments, duration_option, offer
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
from wsctl.errors import InputError, UsageError
from wsctl.words import counted

if TYPE_CHECKING:
    from wsctl.offline.captures.capture import Capture
    from wsctl.offline.replay import Outgoing

To = Annotated[str | None, typer.Option("--to", metavar="URL", help="Send them to this receiver.")]
Repeat = Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="Send each this many times.")]
Shuffle = Annotated[bool, typer.Option("--shuffle", help="Send them in a random order.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Make the randomness repeatable.")]
Concurrency = Annotated[int, typer.Option(min=1, max=512, metavar="N", help="Requests in flight at once.")]
Deadline = Annotated[float, duration_option("How long an answer may take.", "10s")]


@command(
    "wsctl replay captures/ --key-file webhook.key",
    "wsctl replay --stored --since 2h --to http://127.0.0.1:3000/hook",
)
def replay(
    cli: Cli,
    paths: Annotated[list[Path] | None, typer.Argument(metavar="CAPTURE", help="Files, folders, or -.")] = None,
    stored: Annotated[bool, typer.Option("--stored", help="Replay the inbox's events instead of files.")] = False,
    event_ids: Annotated[
        list[str] | None, typer.Option("--event-id", metavar="ID", help="Replay this stored event.")
    ] = None,
    since: Since = None,
    until: Until = None,
    to: To = None,
    as_is: Annotated[bool, typer.Option("--as-is", help="Send the old signature, not a fresh one.")] = False,
    key_file: KeyFile = None,
    key_id: KeyId = None,
    live_key: LiveKey = False,
    signed_path: SignedPath = None,
    vouched: Annotated[
        bool, typer.Option("--trust", help="Offline, also take exported events without a signature.")
    ] = False,
    repeat: Repeat = 1,
    shuffle: Shuffle = False,
    seed: Seed = None,
    concurrency: Concurrency = 1,
    timeout: Deadline = 10,
    dry_run: DryRun = False,
    yes: Remote = False,
) -> None:
    """Show the transfers that saved webhooks would make, without storing anything.

    With --to, send them to a receiver instead, each with its body unchanged and a new signature. It exits 1 if any
    is refused.
    """
    from wsctl.offline.replay import arrange, prepare

    stored = stored or bool(event_ids) or since is not None or until is not None
    if stored == bool(paths):
        raise UsageError("Say what to replay: either captures, or --stored, --event-id, --since or --until.")
    if to:
        check_target(to, "--to", yes or dry_run)
    captures = _stored(cli, event_ids, since, until) if stored else _read(cli, paths or [])
    if to:
        signers = cache(lambda provider: signer_for(cli, provider, key_file, key_id, live_key))
        outgoing, left_out = prepare(captures, to, None if as_is else signers, signed_path, authentic=stored)
        if left_out:
            cli.out.warn(f"Skipped {counted(left_out, 'event')} that a sync pulled, since they never were webhooks.")
        _send(cli, to, arrange(outgoing, repeat, shuffle, seed), concurrency, timeout, dry_run)
    else:
        played = arrange([*captures], repeat, shuffle, seed) if shuffle or repeat > 1 else captures
        _offline(cli, played, key_file, signed_path, vouched, stored)


@command(
    "wsctl trigger deposit --provider walletshield",
    "wsctl trigger reorg --to http://127.0.0.1:3000/hook --key-file test.key",
)
def trigger(
    cli: Cli,
    scenario: Annotated[
        str | None,
        typer.Argument(
            autocompletion=offer(lambda: SCENARIOS),
            help=f"{', '.join(SCENARIOS)}, or one of the provider's event types.",
        ),
    ] = None,
    body: Annotated[Path | None, typer.Option(metavar="FILE", help="Sign these exact bytes instead.")] = None,
    changes: Changes = None,
    amount: Annotated[str, typer.Option(metavar="DECIMAL", help="The amount, in whole tokens.")] = "12.5",
    decimals: Decimals = None,
    network: Network = None,
    address: Address = None,
    reference: Reference = None,
    tenant_id: TenantId = None,
    to: To = None,
    key_file: KeyFile = None,
    key_id: KeyId = None,
    live_key: LiveKey = False,
    signed_path: SignedPath = None,
    repeat: Repeat = 1,
    shuffle: Shuffle = False,
    seed: Seed = None,
    concurrency: Concurrency = 1,
    timeout: Deadline = 10,
    dry_run: DryRun = False,
    yes: Remote = False,
) -> None:
    """Make up signed events, and print them as captures or send them --to a receiver.

    Printed without --key-file or --live-key, they are signed with a public example key.
    """
    import random

    from wsctl.files import read_bytes
    from wsctl.offline.captures.capture import capture_line
    from wsctl.offline.replay import arrange
    from wsctl.offline.signer import Signer
    from wsctl.offline.trigger import made_up, signed

    if bool(scenario) == bool(body) or (body and changes):
        raise UsageError("Give either a scenario, which --set may edit, or --body FILE.")
    if to:
        check_target(to, "--to", yes or dry_run)
    provider = cli.provider
    if body:
        bodies = [read_bytes(body)]
    else:
        money = {"amount": amount, "decimals": decimals, "network": network, "address": address, "reference": reference}
        spec = spec_for(cli, provider, tenant_id, rng=random.Random(seed), **money)
        bodies = made_up(provider, scenario or "", spec, assignments(changes, "--set"))
    if to or key_file or live_key:
        signer = signer_for(cli, provider, key_file, key_id, live_key)
    else:
        signer = Signer(provider, [provider.scheme.example_key])
        cli.out.note("Signed with the public example key. Pass --key-file to use your own.")
    outgoing = signed(bodies, str(scenario or body), signer, signed_path or signer.path_for(to), to)
    outgoing = arrange(outgoing, repeat, shuffle, seed)
    if to:
        _send(cli, to, outgoing, concurrency, timeout, dry_run)
    elif cli.out.format == "json":
        cli.out.write_exact("[" + ",".join(capture_line(provider, item.request()) for item in outgoing) + "]\n")
    else:
        for item in outgoing:
            cli.out.write_exact(capture_line(provider, item.request()))


def _read(cli: Cli, paths: list[Path]) -> Iterable["Capture"]:
    from wsctl.cli.captures import tell_skipped
    from wsctl.offline.captures.reading import CaptureReader

    yield from (reader := CaptureReader(paths))
    tell_skipped(cli, reader)


def _stored(cli: Cli, ids: list[str] | None, since: float | None, until: float | None) -> Iterable["Capture"]:
    from wsctl.inbox.repository import events
    from wsctl.offline.captures.capture import Capture

    profile = cli.stored_profile("events")
    for event in events.find(profile.db, ids=ids or None, since=since, until=until, pruned_too=False):
        yield Capture(event.event_id, profile.provider, event.request())


def _offline(
    cli: Cli,
    captures: Iterable["Capture"],
    key_file: Path | None,
    signed_path: str | None,
    vouched: bool,
    stored: bool,
) -> None:
    from wsctl.cli.captures import trust_from
    from wsctl.cli.transfers import COLUMNS, DERIVED
    from wsctl.inbox.records import TransferRecord
    from wsctl.ingest.offline_replay import OfflineReplay

    replay = OfflineReplay(
        profile_of=lambda provider: None if key_file else cli.profile_of(provider),
        trust_of=lambda provider: None if stored else trust_from(cli, provider, key_file, signed_path),
        takes_unsigned=vouched or stored,
        warn=cli.out.warn,
    )
    results = replay.run(captures)
    cli.out.rows(TransferRecord, replay.transfers(), COLUMNS, empty="They make no transfer.", derived=DERIVED)
    for name, done in results.items():
        cli.out.note(
            f"{name}: {done.new} new ({done.quarantined} quarantined, {done.conflicts} in conflict), "
            f"{done.duplicates} duplicates, {done.refused} refused."
        )
    raise typer.Exit(any(done.refused for done in results.values()))


def _send(cli: Cli, url: str, outgoing: list["Outgoing"], concurrency: int, timeout: float, dry_run: bool) -> None:
    import asyncio

    from wsctl.offline.replay import Sent, send_all, summary

    if not outgoing:
        raise InputError("There is no webhook to send.", code="nothing_to_replay")
    if dry_run:
        cli.out.rows(Sent, (Sent(item.source, item.type) for item in outgoing), "source type")
        cli.out.note(f"Would send {counted(len(outgoing), 'request')} to {url}.")
        return
    with cli.out.progress("Sending", len(outgoing)) as advance:
        results = asyncio.run(send_all(url, outgoing, concurrency, timeout, advance))
    cli.out.rows(Sent, results, "source type? acknowledged milliseconds? detail~")
    cli.out.note(summary(results))
    if all(result.http_status is None for result in results):
        raise typer.Exit(5)
    raise typer.Exit(not all(result.acknowledged for result in results))
