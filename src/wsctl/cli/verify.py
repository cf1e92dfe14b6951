from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from msgspec import structs

from wsctl import jsontext
from wsctl.cli.captures import tell_skipped, trust_from
from wsctl.cli.context import Cli
from wsctl.cli.group import command
from wsctl.cli.options import KeyFile, time_option
from wsctl.errors import InputError, UsageError
from wsctl.files import write_private
from wsctl.offline.captures.capture import Capture
from wsctl.offline.verify import Verifier, VerifyResult
from wsctl.providers.signing import Trust

if TYPE_CHECKING:
    from wsctl.offline.captures.vectors import Vector

_MOST_SAVED = 1000


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


@command(
    "wsctl verify --vector vector.json",
    "wsctl verify request.har --key-file webhook.key",
    "wsctl verify --body body.json -H 'X-WaaS-Timestamp: …' -H 'X-WaaS-Signature: …'",
)
def verify(
    cli: Cli,
    captures: Annotated[
        list[Path] | None, typer.Argument(metavar="CAPTURE", help="Files, folders, or - for stdin.")
    ] = None,
    vector: Annotated[list[Path] | None, _option("FILE", "Check a test vector, which includes its key.")] = None,
    body: Annotated[Path | None, _option("FILE", "Check this body, with the headers in -H.")] = None,
    header: Annotated[list[str] | None, _option("'NAME: VALUE'", "A header for --body.", "--header", "-H")] = None,
    key_file: KeyFile = None,
    signed_path: Annotated[str | None, _option("PATH", "The path that PQPA signed.")] = None,
    tenant_id: Annotated[str | None, _option("ID", "WaaS: refuse events of any other tenant.")] = None,
    now: Annotated[float | None, time_option("Judge freshness at this time, not the recorded one.")] = None,
    save_vector: Annotated[Path | None, _option("FILE", "Save it as a vector, with a throwaway key.")] = None,
) -> None:
    """Check a signature offline, and say why it fails.

    A capture is wsctl's JSON, raw HTTP, HAR, a cURL command, or the JSON of ngrok, webhook.site or AWS.
    """

    def for_tenant(trust: Trust) -> Trust:
        return structs.replace(trust, tenant_id=tenant_id or trust.tenant_id)

    paths = [*(vector or ()), *(captures or ())]
    if vector and (body or key_file or save_vector):
        raise UsageError("A vector is complete: --vector cannot go with --body, --key-file or --save-vector.")
    if bool(paths) == bool(body) or (header and not body):
        hint = "Give captures, or --vector FILE, or --body FILE with its headers in -H."
        raise UsageError("Say what to verify.", hint)
    if save_vector and save_vector.resolve() in [path.resolve() for path in (*paths, body, key_file) if path]:
        raise UsageError(f"--save-vector would overwrite {save_vector}.", "Choose another name.")
    verifier = Verifier(
        lambda provider: for_tenant(trust_from(cli, provider, key_file, signed_path)), now, bool(signed_path)
    )
    if not vector:
        passed = _check_captures(cli, verifier, paths, body, header or [], save_vector)
    else:
        from wsctl.offline.captures.vectors import read_vectors

        vectors = (found for path in paths for found in read_vectors(path, now, signed_path))
        passed = _check_vectors(cli, verifier, (structs.replace(v, trust=for_tenant(v.trust)) for v in vectors))
    if not passed:
        raise typer.Exit(1)


def _check_vectors(cli: Cli, verifier: Verifier, vectors: Iterable["Vector"]) -> bool:
    """Print their verdicts, and say whether each did as it expects."""
    as_expected = set()

    def verdicts() -> Iterator[VerifyResult]:
        for vector in vectors:
            verdict = verifier.judge_vector(vector)
            as_expected.add(verdict.valid == vector.expects_valid)
            yield verdict

    _report(cli, verdicts())
    return all(as_expected)


def _check_captures(
    cli: Cli, verifier: Verifier, paths: list[Path], body: Path | None, headers: list[str], save: Path | None
) -> bool:
    from wsctl.offline.captures.reading import CaptureReader, from_body
    from wsctl.offline.verify_many import verify_all

    reader = CaptureReader(paths)
    captures: Iterable[Capture] = [from_body(body, headers, cli.named_provider)] if body else reader

    def verdicts() -> Generator[VerifyResult]:
        if save:
            yield from _saving(cli, verifier, captures, save)
        else:
            yield from map(verifier.judge, captures) if body else verify_all(reader, verifier)
        tell_skipped(cli, reader)

    with closing(verdicts()) as stream:  # stops the workers, also when the output's pipe closes
        return _report(cli, stream)


def _saving(cli: Cli, verifier: Verifier, captures: Iterable[Capture], file: Path) -> list[VerifyResult]:
    from wsctl.offline.captures.vectors import make_vector

    found = list(islice(captures, _MOST_SAVED + 1))
    if len(found) > _MOST_SAVED:
        raise UsageError(f"--save-vector takes at most {_MOST_SAVED} captures.", code="too_large")
    verdicts = [verifier.judge(capture) for capture in found]
    vectors = [
        make_vector(capture, verifier.trust(capture.provider))
        for capture, verdict in zip(found, verdicts, strict=True)
        if verdict.valid
    ]
    if vectors:
        write_private(file, jsontext.pretty(vectors if len(vectors) > 1 else vectors[0]) + "\n")
        cli.out.note(f"Saved {len(vectors)} of {len(found)} in {file}, signed with a throwaway key.")
    elif found:
        cli.out.warn(f"{file} was not written: only a capture that verifies becomes a vector.")
    return verdicts


def _report(cli: Cli, verdicts: Iterable[VerifyResult]) -> bool:
    """Print them, and say whether all are valid."""
    causes: Counter[str | None] = Counter()

    def counted() -> Iterator[VerifyResult]:
        for verdict in verdicts:
            causes[verdict.cause] += 1
            yield verdict
        if not causes:
            hint = "A webhook is recognised by its signature headers. Check that they were saved."
            raise InputError("Found nothing to verify.", hint, code="nothing_to_verify")

    total = cli.out.rows(VerifyResult, counted(), "source provider valid cause detail~")
    valid = causes.pop(None, 0)
    if total > 1 and cli.out.format == "table":
        cli.out.note(", ".join([f"{valid} of {total} valid", *(f"{n} {c}" for c, n in causes.most_common())]) + ".")
    return valid == total
