"""Runs commands without starting a process for each, which would take twenty times as long.

As a script it serves whichever release is on PYTHONPATH: a line of JSON in, and a line out.
"""

import io
import json
import os
import sys
from contextlib import chdir, nullcontext, redirect_stderr, redirect_stdout
from functools import cache
from unittest.mock import patch

from wsctl.cli import main
from wsctl.cli.group import Group

# Building a command's parser takes as long as running it, and gives the same parser each time.
main.root, Group.load = cache(main.root), cache(Group.load)


def run(words, stdin, env):
    """Returns the exit status, stdout and stderr."""
    out, err = io.StringIO(), io.StringIO()
    source = io.TextIOWrapper(io.BytesIO(stdin.encode() if isinstance(stdin, str) else stdin))
    with (
        patch.dict(os.environ, env) if env else nullcontext(),
        patch.object(sys, "stdin", source),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        return main.run(words), out.getvalue(), err.getvalue()


if __name__ == "__main__":
    for folder, *command in map(json.loads, sys.stdin):
        with chdir(folder):
            print(json.dumps(run(*command)), flush=True)
