"""The completion scripts and the command reference. `WSCTL_TEST_REWRITE=1 pytest tests/cli` writes them anew."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT
from wsctl.cli import help as help_text
from wsctl.cli.group import Group, shared_options
from wsctl.cli.main import root

SCRIPTS = {"bash": "wsctl.bash", "zsh": "wsctl.zsh", "fish": "wsctl.fish", "powershell": "wsctl.ps1"}
PREFACE = """# Command reference

Generated from the command line's own help. Every command also takes `-o/--output`, `-p/--profile`,
`--provider` and `--debug`: see [Configuration](configuration.md). `webhooks` and `deliveries` are also
under each provider's group, as in `wsctl waas deliveries list`.
"""


def commands(group=None, words=()):
    group = group or root()
    for name in group.commands:
        if isinstance(found := group.load(name), Group):
            if not (words and name in ("webhooks", "deliveries")):
                yield from commands(found, (*words, name))
        else:
            yield " ".join([*words, name]), found


def examples(command):
    return [line.strip() for line in command.epilog.replace("\\\n", "").splitlines()[2:]]


def section(name, command):
    records = help_text.rows(param for param in command.params if param not in shared_options())
    cells = ((f"`{left}`", " ".join(right.split())) for left, right in records)
    rows = ["| " + " | ".join(text.replace("|", "\\|") for text in row) + " |" for row in cells]
    table = ["| Argument or option | Meaning |", "| --- | --- |", *rows, ""] if rows else []
    shown = [" ".join(example.split()) for example in examples(command)]
    return "\n".join([f"## wsctl {name}", "", command.help, "", *table, "```sh", *shown, "```", ""])


def check(path, text):
    if os.environ.get("WSCTL_TEST_REWRITE"):
        path.write_text(text, "utf-8")
    assert path.read_text("utf-8") == text, f"{path.name} is stale. {__doc__}"


def test_the_reference_is_current():
    check(ROOT / "docs" / "commands.md", "\n".join([PREFACE, *(section(*found) for found in commands())]))


@pytest.mark.parametrize("shell", SCRIPTS)
def test_the_completion_scripts_are_current(wsctl, shell):
    check(ROOT / "completions" / SCRIPTS[shell], wsctl.process("", env={"_WSCTL_COMPLETE": f"source_{shell}"}).out)


def test_no_help_shows_a_python_type_or_range(wsctl):
    names = {" ".join(name.split()[:depth]) for name, _ in commands() for depth in range(4)}
    for text in (wsctl(f"{name} --help").out for name in names):
        assert text.startswith("Usage: wsctl")
        assert not re.findall(r"<[\w\[\]|]+>|\[\[|\{[A-Z]|<=|>=|\[default|\[required", text), text
    assert "Follow the money:" in wsctl("--help").out and "Usage:" in wsctl("chain", status=2).err


def test_every_command_has_an_example_that_parses():
    for name, command in commands():
        assert examples(command), name
        for example in examples(command):
            words = shlex.split(re.split(r" [<>&]", example.partition(f"wsctl {name}")[2])[0])
            assert f"wsctl {name}" in example
            command.make_context(name, words)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("deliveries list -p pr", ["prod"]),
        ("deliveries list --status de", ["delivered", "dead"]),
        ("deliveries list --status D", ["DELIVERED", "DEAD"]),
        ("profile set cred", ["credit-confirmed="]),
        ("walletshield gaps --network tron", ["tron-mainnet", "tron-nile"]),
        ("waas webhooks r", ["register", "resume"]),
    ],
)
def test_bash_completes_without_unlocking(wsctl, typed, offered):
    wsctl("profile add prod --provider walletshield --base-url http://127.0.0.1:9")
    script = f"""source {ROOT}/completions/wsctl.bash; COMP_WORDS=(wsctl {typed}); COMP_CWORD={len(typed.split())}
        _wsctl_completion wsctl; echo "${{COMPREPLY[@]}}" """
    env = os.environ | {"WSCTL_KEY": "", "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True).stdout.split() == offered
