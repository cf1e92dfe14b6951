import csv
import json
import subprocess
import sys

import pytest

from tests.offline.made import BODY, PQPA_SECRET, example, key_of, pqpa, save, verdicts
from wsctl.offline.captures import diagnosis

COUNT = 1200
PADDING = b" " * 1500  # so that the file is several parts
CAUSES = {700: "body_whitespace", 1100: "signature_mismatch"}
SPAWNED = """
import multiprocessing, os
from wsctl.cli.main import main
multiprocessing.set_start_method("spawn")
os.sched_getaffinity = lambda _: {0, 1}
main()
"""


def lines():
    captures = [pqpa(b'{"id":%b%d}' % (PADDING, number)) for number in range(1, COUNT + 1)]
    captures[699]["body"] += "\n"
    captures[1099]["body"] = '{"id":0}'
    captures[899] = {"headers": {}, "body": ""}
    return [json.dumps(capture) + "\n" for capture in captures]


EXPECTED = [(f"big:{number}", CAUSES.get(number)) for number in range(1, COUNT + 1) if number != 900]


@pytest.mark.parametrize(
    ("format", "read"),
    [
        ("json", lambda out: [(row["source"], row["cause"]) for row in json.loads(out)]),
        (
            "csv",
            lambda out: [(row["source"], row["cause"] or None) for row in csv.DictReader(out.splitlines())],
        ),
        (
            "table",
            lambda out: [(row.split()[0], row.split()[3].strip("-") or None) for row in out.splitlines()[1:]],
        ),
    ],
)
def test_a_large_file_keeps_its_order(wsctl, format, read):
    result = wsctl.process("verify -o", format, save("".join(lines()), "big"), "--key-file", key_of("pqpa"), status=1)
    assert read(result.out) == EXPECTED
    assert "not webhooks: 1." in result.err


def test_workers_that_are_spawned(wsctl):
    command = [sys.executable, "-c", SPAWNED, "verify", save("".join(lines()), "big"), "-o", "jsonl"]
    done = subprocess.run([*command, "--key-file", key_of("pqpa")], capture_output=True, timeout=120)
    assert [(row["source"], row["cause"]) for row in map(json.loads, done.stdout.splitlines())] == EXPECTED


def test_a_late_provider_and_a_late_error(wsctl):
    keys = save({"*": {"secret": PQPA_SECRET}, "v1": {"secret": key_of("waas").read_text().strip()}}, "keys")
    text = "".join(lines()) + json.dumps(example("waas")) + "\n"
    last = wsctl.process("verify - -o jsonl --key-file", keys, stdin=text, status=1).lines[-1]
    assert (last["source"], last["provider"], last["valid"]) == ("stdin:1201", "waas", True)
    failed = wsctl.process("verify - -o jsonl --key-file", keys, stdin=text + "{\n", status=2)
    assert "stdin:1202" in failed.error["message"]


def test_past_its_budget_diagnosis_tries_only_what_it_has_proved(wsctl, monkeypatch):
    monkeypatch.setattr(diagnosis, "BUDGET", 2000)
    spaced = pqpa(b'{"event": "recharge", "id": 1}', signed=BODY)
    found = verdicts(wsctl, [spaced, *[pqpa(signed=b"")] * 30, spaced, pqpa(path="/hook/")], status=1)
    assert [verdict["cause"] for verdict in found[-2:]] == ["body_reserialized", "signature_mismatch"]
    assert "on its own" in found[-1]["detail"]
