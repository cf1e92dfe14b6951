"""Making up events, and signing them as their provider would."""

import re
from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from wsctl import jsontext
from wsctl.errors import UsageError
from wsctl.offline.replay import Outgoing
from wsctl.offline.signer import Signer
from wsctl.providers.fixtures import EventSpec, Payload
from wsctl.providers.provider import Provider


def made_up(provider: Provider, scenario: str, spec: EventSpec, changes: Mapping[str, str]) -> list[bytes]:
    """The bodies of a scenario's webhooks."""
    decimals = provider.fixtures.token_decimals(spec)
    if not re.fullmatch(rf"(0|[1-9][0-9]{{0,39}})(\.[0-9]{{1,{decimals}}})?", spec.amount):
        raise UsageError(f"--amount is a decimal such as 12.5, with at most {decimals} places.")
    return [jsontext.encode(event) for event in edited(provider.fixtures.scenario(scenario, spec), changes)]


def signed(bodies: list[bytes], name: str, signer: Signer, path: str, url: str | None) -> list[Outgoing]:
    """Raises before anything is sent if one of them may not be signed with this key."""
    reader, outgoing = signer.provider.reader({}), []
    for number, body in enumerate(bodies, 1):
        sign = partial(signer.sign, body, signer.key_for(body), path, url)
        outgoing.append(Outgoing(f"{name}#{number}", signer.provider, reader.read(body).type, sign))
    return outgoing


def edited(events: list[Payload], changes: Mapping[str, str]) -> list[Payload]:
    """Set each dotted path in every event that has its parent. Text stays text; other values are JSON."""
    events = [deepcopy(event) for event in events]  # stages share nested objects
    for path, text in changes.items():
        *parents, name = path.split(".")
        holders = [holder for event in events if isinstance(holder := jsontext.pick(event, ".".join(parents)), dict)]
        if not holders:
            raise UsageError(
                f"No event has an object at {'.'.join(parents)!r}.", "Run it without --to to see the fields."
            )
        # If some events have the field, change only those, so that setting a deposit's amount does not add one to its
        # reversal. If none has it, add it to all.
        for holder in [holder for holder in holders if name in holder] or holders:
            holder[name] = _value(text, holder.get(name))
    return events


def _value(text: str, old: Any) -> Any:
    if isinstance(old, str) and text != "null" and not text.startswith('"'):
        return text  # so that amount=5 stays a decimal string
    return jsontext.decode_or_text(text.encode())
