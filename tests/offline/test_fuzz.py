"""Damaged files get a verdict or a message, never a traceback."""

import json
import os
import random
from pathlib import Path

import pytest

from tests.offline.made import CAPTURES, key_of, save
from tests.support import DATA
from wsctl.errors import InputError
from wsctl.offline.captures.reading import CaptureReader

ROUNDS = int(os.environ.get("WSCTL_TEST_FUZZ_ROUNDS", 150))
SAMPLES = [*sorted((CAPTURES / "valid").glob("pqpa.*")), DATA / "vectors" / "pqpa.json"]
PIECES = [
    *(bytes([byte]) for byte in b"\0\xff\n\r'\"\\^${}[]:,#; "),
    *(b"\r\n\r\n", b"$'\\ud83d\\x\\U99999999\\777'", b'^"', b"-H", b"-d", b"\\ud800", b"1e999", b"9" * 5000),
    *(b"\nTransfer-Encoding: chunked\n\nffffffff\n", b"\nContent-Length: -1\n", b"\nPOST / HTTP/1.1\n"),
]
VALUES = [None, True, -1, 1.5, 1e300, 10**30, "", "é\0", "[[", "9" * 400, [], [[]], [None], {}, {"a": {}}]


def damage_bytes(data, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        data = data[:at] + rng.choice([b"", *PIECES]) + data[at + rng.choice([0, 0, 1, 20, 9999]) :]
    return data


def damage_value(value, rng):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.15:
        return rng.choice(VALUES)
    place = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[place] = damage_value(value[place], rng)
    return value


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_damaged_files(wsctl, sample):
    rng, data = random.Random(sample.name), sample.read_bytes()
    options = ["--vector"] if sample.parent.name == "vectors" else ["--key-file", key_of("pqpa")]
    for number in range(ROUNDS):
        as_json = data.startswith(b"{") and number % 2
        file = save(json.dumps(damage_value(json.loads(data), rng)) if as_json else damage_bytes(data, rng))
        if number % 5:  # most go to the reader alone, which is far quicker
            try:
                list(CaptureReader([Path(file)]))
            except InputError as error:
                assert file in error.message
        else:
            assert wsctl("verify -o json", *options, file, status=None).status in (0, 1, 2)


@pytest.mark.parametrize(
    ("start", "repeated"),
    [
        (b"curl ", b'"\\'),
        (b"curl ", b"$'\\"),
        (b"curl -", b"s"),
        (b"curl ", b"\\ "),
        (b'curl "', b"^\\"),
        (b"", b"# \n"),
        (b"", b" \n"),
        (b"{\n}", b"\n} "),
        (b"POST / HTTP/1.1\n", b"\n"),
        (b"", b"POST / HTTP/1.1\nContent-Length: 999999\n\n"),
        (b"POST / HTTP/1.1\nTransfer-Encoding: chunked\n\n", b"1\n\n\n"),
    ],
)
def test_repetition_does_not_hang_a_parser(wsctl, start, repeated):
    wsctl("verify", save(start + repeated * (200_000 // len(repeated))), status=2)
