"""Files that would be many times their size if they were parsed whole."""

import json
import tracemalloc

import pytest

from tests.offline.made import key_of, pqpa, save, verdicts
from tests.support import DATA

SIZE = 6 << 20
CAPTURE = json.dumps(pqpa())
VECTOR = (DATA / "vectors" / "pqpa.json").read_text().strip()
EMPTIES = "[%s{}]", "{},"
WIDE_TEXT = '"😀%s"', "xyz"  # One emoji makes Python keep four bytes for every character.


@pytest.mark.parametrize(
    ("around", "filling", "status", "words"),
    [
        ("%s", EMPTIES, 2, "not a saved HTTP request"),
        ('{"log":{"entries":%s}}', EMPTIES, 2, "not a saved HTTP request"),
        (CAPTURE[:-1] + ',"extra":%s}', EMPTIES, 0, "matches"),
        (CAPTURE[:-1] + ',"extra":%s}\n' + CAPTURE, WIDE_TEXT, 0, "capture:2"),
        (CAPTURE[:-1] + ',"body":%s}', EMPTIES, 2, "parsed JSON"),
        ('{"body":"","headers":%s}', EMPTIES, 2, "limit of 256 KiB"),
        ("--vector %s", EMPTIES, 2, "raw_body_utf8"),
        ("--vector " + VECTOR[:-1] + ',"extra":%s}', EMPTIES, 2, "limit of 256 KiB"),
    ],
    ids=["array", "HAR", "extra field", "line", "body", "headers", "vectors", "vector"],
)
def test_memory_stays_near_the_size_of_the_file(wsctl, around, filling, status, words):
    verdicts(wsctl, [pqpa()])  # Imports and patterns are not what is measured.
    options = ["--vector"] if around.startswith("--vector") else ["--key-file", key_of("pqpa")]
    file = save(around.removeprefix("--vector").replace("%s", filling[0] % (filling[1] * (SIZE // 3))))
    tracemalloc.start()
    try:
        result = wsctl("verify -o json", *options, file, status=status)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert words in result.out + result.err
    # Reading a vector file reserves its limit of 16 MiB, and touches only what it fills.
    assert peak < (18 << 20 if "--vector" in options else 1.5 * SIZE)


def test_a_body_is_limited_by_its_bytes_and_not_by_its_escapes(wsctl):
    upload = {"headers": {}, "body": "x" * (8 << 20)}
    assert len(verdicts(wsctl, [upload, pqpa(b"\1" * 2**20)])) == 1
    too_long = save(pqpa() | {"body": upload["body"]})
    assert wsctl.error("verify", too_long, status=2)["code"] == "too_large"


@pytest.mark.parametrize(("count", "cause"), [(49_000, "body_reserialized"), (51_000, "signature_mismatch")])
def test_a_body_of_very_many_values_is_not_written_again(wsctl, count, cause):
    body = json.dumps([1] * count).encode()
    assert verdicts(wsctl, pqpa(body, signed=body.replace(b" ", b"")), status=1)[0]["cause"] == cause


def test_the_limits_of_a_vector(wsctl):
    too_long = save(json.loads(VECTOR) | {"raw_body_utf8": "x" * (2**20 + 1)})
    assert "limit of 1 MiB" in wsctl.error("verify --vector", too_long, status=2)["message"]
    assert "limit of 16 MiB" in wsctl.error("verify --vector", save(b" " * (2**24 + 1)), status=2)["message"]


def test_no_more_than_a_thousand_vectors_are_saved(wsctl):
    failure = wsctl.error("verify --save-vector out", save([pqpa()] * 1001), "--key-file", key_of("pqpa"), status=2)
    assert "at most 1000" in failure["message"]
