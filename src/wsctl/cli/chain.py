import sys
from collections.abc import Iterator
from getpass import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import Group
from wsctl.cli.options import DryRun, Reason, Yes, choice_option, network_names, offer, time_option
from wsctl.cli.selection import SelectedProfiles
from wsctl.cli.transfers import DERIVED
from wsctl.errors import CheckFailed, Unavailable, UsageError
from wsctl.files import read_text
from wsctl.words import counted

if TYPE_CHECKING:
    from wsctl.inbox.records import TransferRecord
    from wsctl.providers.records import CoverageGap

group = Group("Check deposits on the chain itself, and find those that no webhook announced.")

ChainName = Annotated[str, typer.Argument(autocompletion=offer(network_names), help="Such as bsc-mainnet.")]
OneChain = Annotated[
    str | None, typer.Option(metavar="NAME", autocompletion=offer(network_names), help="Only this chain.")
]
_LARGEST = 2**62


def _chain_id(text: str) -> int:
    if not 0 < (number := int(text, 0)) < _LARGEST:
        raise ValueError
    return number


@group.command(
    "add",
    "wsctl chain add bsc-mainnet < node-url.txt",
    "wsctl chain add bsc-mainnet --also < second-url.txt",
    "wsctl chain add polygon --chain-id 137 < node-url.txt",
    context_settings={"allow_extra_args": True},  # so that the error for a URL argument does not echo it
)
def add(
    cli: Cli,
    chain: ChainName,
    kind: Annotated[
        Literal["evm", "tron"] | None, choice_option("For a chain that wsctl does not know. The default is evm.")
    ] = None,
    chain_id: Annotated[
        int | None,
        typer.Option(parser=_chain_id, metavar="N", help="For a chain that wsctl does not know, in decimal or 0x hex."),
    ] = None,
    confirmations: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=10**6,
            metavar="N",
            help="For a node with no `finalized` tag: a block is final once N more follow.",
        ),
    ] = None,
    also: Annotated[
        bool, typer.Option("--also", help="Keep the present nodes. The next takes over when one fails or throttles.")
    ] = False,
    reason: Reason = None,
) -> None:
    """Give a chain its node, or replace it. This ends the trust in its tokens: they are credited once the chain agrees.

    The URL is a secret, and comes from stdin or a hidden prompt. Further lines are headers, `Name: value`.
    """
    from wsctl.chains import adding, nodes
    from wsctl.chains.rpc.access import parse_access
    from wsctl.inbox.batch import assets_of
    from wsctl.inbox.findings import tokens_on
    from wsctl.inbox.redecide import decide_marked

    if cli.args or "/" in chain:
        message = "Name the chain, and nothing else: a node's URL is a secret, and never an argument."
        raise UsageError(message, "Pipe it in, or type it at the prompt. If you typed it here, clear your history.")
    profile = cli.stored_profile("a node")
    wanted = nodes.described(profile.db, chain, kind, chain_id, confirmations)
    access = parse_access(_ask_for_access() if sys.stdin.isatty() else read_text(Path("-")))
    beside = nodes.accesses_of(profile, wanted.name) if also else []
    state, refused, untrusted, unchecked, has_gap = adding.add(profile, wanted, access, beside, reason, cli.trace)
    decide_marked(profile, cli.out.progress)
    change = f"Added node {state.node_count} to" if state.node_count > 1 else "Set the node of"
    sentence = f"{change} {state.name} in {cli.where}. Its final block is {state.final_block}."
    cli.out.done(nodes.record_of(profile.db, state), cli.unless_unchanged(sentence))
    for call, problem in refused.items():
        cli.out.warn(f"It refuses {call}, so only another node can answer that call: {problem}.")
    for token in untrusted:
        cli.out.note(f"{token.asset} on {token.network} is no longer credited on the provider's word.")
    for token in unchecked:
        cli.out.warn(f"The contract of {token.asset} on {token.network} does not give its decimals. Check them twice.")
    for asset in assets_of(profile).listed():
        if asset.chain == state.name and asset.trust_provider:
            still = f"{asset.asset} on {asset.network} is still credited on the provider's word"
            cli.out.warn(f"{still}: it has no contract, as if it were the chain's own coin.")
    if has_gap:
        cli.out.warn("The blocks since its last node was removed have not been scanned: `wsctl chain scan --gaps`")
    if not tokens_on(profile, state.name):
        options = f"--chain {state.name} --contract ADDRESS --decimals N"
        fix = f"wsctl assets set NETWORK ASSET {options}"
        cli.out.warn(f"No token is known on this chain, so nothing can be verified yet. Describe one: `{fix}`")


def _ask_for_access() -> str:
    lines = [getpass("The node's URL: ")]
    while lines[-1].strip():
        lines.append(getpass("A header, as Name: value, or nothing: "))
    return "\n".join(lines)


@group.command("list", "wsctl chain list")
def list_(cli: Cli) -> None:
    """List the chains that have a node, as they were last seen. `status` asks the nodes now."""
    from wsctl.chains.nodes import NodeRecord, record_of
    from wsctl.inbox.repository.nodes import states

    db = cli.stored_profile("a node").db
    columns = "chain kind? chain_id? confirmations? nodes? final_block scanned_block waiting problem~"
    empty = "No chain has a node: see `wsctl chain add --help`."
    cli.out.rows(NodeRecord, [record_of(db, state) for state in states(db).values()], columns, empty=empty)


@group.command("remove", "wsctl chain remove bsc-mainnet")
def remove(cli: Cli, chain: ChainName, reason: Reason = None, dry_run: DryRun = False, yes: Yes = False) -> None:
    """Forget a chain's nodes. Its credits stand, and its new deposits wait until it has a node or is trusted again."""
    from wsctl.chains import nodes

    profile = cli.stored_profile("a node")
    record = nodes.record_of(profile.db, *nodes.chosen(profile.db, chain))
    if not dry_run:
        cli.out.confirm(f"No more deposits on {record.chain} will be checked or credited. Remove its node?", yes)
        nodes.remove(profile, record.chain, reason)
    outcome = {"chain": record.chain, "removed": not dry_run, "waiting": record.waiting}
    cli.decide_again(outcome, f"Removed the node of {record.chain} from {cli.where}.", dry_run)


@group.command("tx", "wsctl chain tx 0xabc…")
def tx(
    cli: Cli,
    tx_hash: Annotated[
        str, typer.Argument(metavar="HASH", help="The hash, an explorer's link, or a part of one in your inbox.")
    ],
    chain: OneChain = None,
) -> None:
    """Show each token transfer of a transaction, and what your profiles have of it.

    Without -p it asks every profile. It exits 1 if the transaction is unknown, failed, or moved no token.
    """
    from wsctl.chains.lookup import LogRecord, look_up

    asks_all = len(cli.home.names()) > 1 and not ("profile" in cli.meta or cli.named_provider)
    selected = SelectedProfiles(cli, asks_all, "a node")
    for name, error in selected.failures.items():
        cli.out.warn(f"The profile {name} was not asked: {error.with_hint}")
    if not selected.profiles:
        selected.raise_failures()
    records = look_up(selected.profiles, tx_hash, chain, cli.trace)
    profile = "profile" * selected.is_several
    cli.out.rows(LogRecord, records, f"chain? event_index? value token address final ours {profile} inbox~ sender?")
    if missed := next((r for r in records if r.ours and r.final and r.symbol and not r.transfer_id), None):
        blocks = f"--from-block {missed.block_number} --to-block {missed.block_number}"
        scan = f"wsctl chain scan --chain {missed.chain} {blocks}" + f" -p {missed.profile}" * selected.is_several
        cli.out.note(f"The inbox lacks a payment to you. To store it: `{scan}`")
    if not any(record.transfer_id for record in records):  # a profile that failed to open may have it
        selected.raise_failures()


@group.command("check", "wsctl chain check", "wsctl chain check --since 7d")
def check(
    cli: Cli,
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID", help="Transfers' ids or credit keys.")] = None,
    since: Annotated[float | None, time_option("Also check every deposit since then, even credited ones.")] = None,
) -> None:
    """Check the deposits that wait for the chain, or the ones that you name.

    It exits 1 if the chain contradicts one, and otherwise 5 if a node could not answer.
    """
    from wsctl.chains.checking import ChainCheck, CheckRecord

    run = ChainCheck(cli.stored_profile("transfers"), ids or (), since, cli.trace)
    if run.is_resumed:
        cli.out.note("Resuming an interrupted check. Deposits that it verified are skipped.")
    with cli.out.progress("Checking deposits", run.total) as advance:
        cli.out.rows(CheckRecord, run.run(advance), "id chain_status detail~", empty="No deposit to check.")
    failures = " ".join(f"{chain}: {problem}." for chain, problem in run.failures.items())
    if run.contradicted:
        message = f"The chain contradicts {counted(run.contradicted, 'deposit')}. {failures}".strip()
        raise CheckFailed(message, "See `wsctl transfers list --held`.", code="contradicted")
    if failures:
        raise Unavailable(
            f"A node could not answer. {failures}", "Those deposits are not checked yet.", code="node_unavailable"
        )


@group.command("scan", "wsctl chain scan", "wsctl chain scan --since 7d")
def scan(
    cli: Cli,
    chain: OneChain = None,
    from_block: Annotated[
        int | None,
        typer.Option(min=0, max=_LARGEST, metavar="BLOCK", help="Start at this block instead of the cursor."),
    ] = None,
    to_block: Annotated[
        int | None, typer.Option(min=0, max=_LARGEST, metavar="BLOCK", help="End here (default: the final block).")
    ] = None,
    since: Annotated[float | None, time_option("Start at this time, date or age instead of the cursor.")] = None,
    gaps: Annotated[
        bool, typer.Option("--gaps", help="Scan the blocks that the provider did not watch, or a scan left out.")
    ] = False,
) -> None:
    """Read final blocks for payments to your addresses, and print those that no provider announced.

    Each is held as `unannounced` until you release it, or its webhook comes.
    """
    from wsctl.chains import nodes
    from wsctl.chains.scan_run import Scan, ScanRange
    from wsctl.errors import NodeError
    from wsctl.inbox.records import TransferRecord, transfer_record

    if to_block is not None and (from_block is None or from_block > to_block):
        raise UsageError("--to-block needs a --from-block that is not after it.")
    if gaps + (from_block is not None) + (since is not None) > 1:
        raise UsageError("Give only one of --gaps, --from-block and --since.")
    profile = cli.stored_profile("transfers")
    states, failures = nodes.chosen(profile.db, chain), list[NodeError]()
    if from_block is not None and len(states) > 1:
        raise UsageError("--from-block needs --chain, since several chains have a node.")
    wanted = ScanRange(from_block, to_block, _gaps(cli) if gaps else None, since)

    def found() -> Iterator["TransferRecord"]:
        for state in states:
            try:
                for transfer in Scan(profile, state.chain, wanted, cli.out.note).run(cli.out.progress, cli.trace):
                    yield transfer_record(profile, transfer)
            except NodeError as error:
                failures.append(error)
                error.message = f"{state.name}: {error.problem}."

    cli.out.rows(TransferRecord, found(), "id^ amount asset address reference? when why~", empty=None, derived=DERIVED)
    if failures:
        failures[0].items = [other.message for other in failures[1:]]
        raise failures[0]


@group.command("skip", "wsctl chain skip bsc-mainnet --to-block 41000000 --reason 'The node has pruned them'")
def skip(
    cli: Cli,
    chain: ChainName,
    to_block: Annotated[int, typer.Option(metavar="BLOCK", help="The last block to leave out.")],
    reason: Reason = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Move the scan's cursor past blocks that the node cannot serve. They stay on record as a gap."""
    from wsctl.chains import nodes

    db = cli.stored_profile("a node").db
    [state] = nodes.chosen(db, chain)
    if not state.reread_block < to_block <= state.final_block:
        limits = f"after the cursor, {state.reread_block}, and at most the final block, {state.final_block}"
        raise UsageError(f"--to-block must be {limits}.")
    if not dry_run:
        cli.out.confirm(
            f"Leave a gap in the search for unannounced payments, at blocks {state.reread_block + 1} to {to_block}?",
            yes,
        )
        nodes.skip(db, state, to_block, reason)
    record = {"chain": state.name, "from_block": state.reread_block + 1, "to_block": to_block, "skipped": not dry_run}
    cli.out.done(record, f"Moved the scan of {state.name} past block {to_block} in {cli.where}.", dry_run)


def _gaps(cli: Cli) -> list["CoverageGap"]:
    from wsctl.chains.gaps import every_gap
    from wsctl.inbox.repository import nodes
    from wsctl.providers.capabilities import CoverageApi

    # Skipped blocks are the profile's own record, and can be scanned without the provider's API.
    is_offline = nodes.skipped(cli.profile.db, 0) and cli.profile.missing(cli.provider.needs_to_manage)
    has_coverage = "coverage_gaps" not in cli.provider.lacks and not is_offline
    if not (gaps := every_gap(cli.profile, cli.api.require(CoverageApi) if has_coverage else None)):
        cli.provider.require("coverage_gaps", "chain scan --gaps")
    if elsewhere := sorted({gap.network for gap in gaps} - nodes.names(cli.profile.db)):
        cli.out.warn(f"These have gaps too, and no node to scan them with: {', '.join(elsewhere)}.")
    return gaps
