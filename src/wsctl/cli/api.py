from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from wsctl.cli.context import Cli
from wsctl.cli.group import command
from wsctl.cli.options import assignments
from wsctl.errors import InputError


@command(
    "wsctl api GET /v1/deliveries -f status=manual -F limit=5",
    "wsctl api PATCH /v1/webhook-endpoints/wh_123 --input change.json",
)
def api(
    cli: Cli,
    method: Annotated[
        Literal["GET", "POST", "PUT", "PATCH", "DELETE"],
        typer.Argument(case_sensitive=False, help="The HTTP method."),
    ],
    path: Annotated[str, typer.Argument(help="A path on the profile's host, with any query.")],
    raw_fields: Annotated[
        list[str] | None, typer.Option("--raw-field", "-f", metavar="NAME=TEXT", help="A string field.")
    ] = None,
    fields: Annotated[
        list[str] | None,
        typer.Option("--field", "-F", metavar="NAME=JSON", help="A number, boolean, null or JSON field."),
    ] = None,
    input_file: Annotated[
        Path | None, typer.Option("--input", metavar="FILE", help="The JSON body; - for stdin.")
    ] = None,
) -> None:
    """Make any request with the profile's credentials, and print the answer.

    Fields go into the query of a GET or DELETE, and otherwise into a JSON body.
    """
    from wsctl import jsontext
    from wsctl.files import read_text
    from wsctl.manage.api_call import call
    from wsctl.providers.api import text
    from wsctl.redaction import inert

    values: dict[str, Any] = assignments(raw_fields, "-f")
    values |= {name: jsontext.decode_or_text(value.encode()) for name, value in assignments(fields, "-F").items()}
    in_query = method in ("GET", "DELETE") or input_file is not None
    params = {name: text(value) for name, value in values.items()} if in_query else None
    body = None if in_query else jsontext.encode(values)
    if input_file:
        try:
            jsontext.decode(body := read_text(input_file).encode())
        except ValueError as problem:
            raise InputError(f"{input_file} is not JSON: {problem}.") from None
    answer = jsontext.decode_or_text(call(cli.profile, cli.api, method, path, params, body).body)
    if isinstance(answer, str):
        cli.out.write("".join(inert(line) + "\n" for line in answer.splitlines()))
    else:
        cli.out.document(answer)
