"""wsctl beside the receiver in WalletShield's own document."""

import json
import random
from copy import deepcopy

import pytest

from tests.support import DATA, wire
from tests.support.inbox import pull, push, receiving
from tests.support.judges import walletshield_sample_module
from wsctl.providers import PROVIDERS
from wsctl.providers.signing import Refusal, Trust

SAMPLES = [
    event
    for path in sorted((DATA / "samples" / "walletshield").iterdir())
    if "event_type" in (event := json.loads(path.read_bytes()))
]
GONE = object()
WRONG = [
    *(GONE, None, "", "x", "0", "-1", "1.", "01", 0, -1, 7, 1.5, True, False, [], {}, "9" * 78, "bsc-mainnet", "TRON"),
    *("finalized", "confirmed", "detected", "reverted", "confirmations", "out", "mint", "wallet.activity.reverted"),
]


def paths(event):
    for name, value in event.items():
        yield (name,)
        yield from ((name, inner) for inner in value) if isinstance(value, dict) else ()


def broken(event, path, value):
    holder = event = deepcopy(event)
    for name in path[:-1]:
        holder = holder[name]
    if value is GONE:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return event


def wsctl_accepts(event):
    provider, body = PROVIDERS["walletshield"], json.dumps(event).encode()
    key = provider.scheme.example_key
    try:
        provider.scheme.verify(provider.scheme.sign(body, "/", key, 0, "n"), Trust({key.id: key}), 0)
    except Refusal:
        return False
    return provider.reader({}).read(body).state != "quarantined"


def sample_accepts(event):
    try:
        walletshield_sample_module().validate_event(event, callback=True)
    except (ValueError, TypeError):
        return False
    return True


@pytest.mark.parametrize("event", SAMPLES, ids=lambda event: event["delivery_id"])
def test_one_broken_field_gets_the_samples_verdict(event):
    disagreements = []
    for path in paths(event):
        for value in WRONG:
            changed = broken(event, path, value)
            if (ours := wsctl_accepts(changed)) != sample_accepts(changed):
                disagreements.append((path, value, ours))
    assert disagreements == []


def test_generated_streams_end_in_the_samples_states(wsctl, tmp_path):
    theirs, rng = walletshield_sample_module().ReceiverStore(tmp_path / "sample.db"), random.Random(4)
    receiving(wsctl, "walletshield")
    stream = [
        wire.activity(stage, n)
        for n in range(150)
        for stage in rng.choices(["detected", "finalized", "reverted"], [3, 3, 1], k=3)
    ]
    rng.shuffle(stream)
    for start in range(0, len(stream), 50):
        chunk = stream[start : start + 50]
        theirs.import_page({"data": [*map(wire.pulled, chunk)], "has_more": False, "next_cursor": None})
        push(wsctl, "walletshield", *chunk) if rng.random() < 0.5 else pull(wsctl, *chunk)
    ours = {transfer["id"]: transfer["provider_status"] for transfer in wsctl.json("transfers list")}
    assert ours == {
        f"act_{n}": theirs.activity_state("sub_example_001", f"act_{n}")["chain_status"] for n in range(150)
    }
    assert set(ours.values()) == {"detected", "finalized", "reverted"}
