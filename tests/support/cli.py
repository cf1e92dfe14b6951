import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass

from tests.support import in_process
from wsctl.chains.rpc import pace

COMMAND = [sys.executable, "-m", "wsctl"]


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def error(self):
        return json.loads(self.err.splitlines()[-1])["error"]


def _words(line, more):
    return [*shlex.split(line), *map(str, more)]


class Wsctl:
    """`wsctl("verify --vector", path, status=1)`: the first argument is split as a shell would."""

    def __init__(self, home):
        self.home = home
        self._processes = []

    def __call__(self, line, *more, stdin="", env=None, status=0):
        return _expect(Result(*self._run(_words(line, more), stdin, env)), status)

    def _run(self, words, stdin, env):
        pace._in_use.clear()  # a new process would not know that a node has throttled the last one
        return in_process.run(words, stdin, env)

    def json(self, line, *more, **settings):
        return self(line, *more, "-o", "json", **settings).json

    def error(self, line, *more, status, **settings):
        return self(line, *more, "-o", "json", status=status, **settings).error

    def process(self, line, *more, stdin="", env=None, status=0):
        """Runs to its end as a process of its own."""
        child = self.start(line, *more, env=env, stdin=subprocess.PIPE)
        out, err = child.communicate(stdin, timeout=120)
        return _expect(Result(child.returncode, out, err), status)

    def start(self, line, *more, env=None, **settings):
        """A process that is killed when the test ends."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        environment = os.environ | (env or {})
        child = subprocess.Popen([*COMMAND, *_words(line, more)], env=environment, text=True, **streams | settings)
        self._processes.append(child)
        return child

    def kill_all(self):
        for child in self._processes:
            child.kill()
            child.wait()
            for stream in (child.stdout, child.stderr):
                if stream:
                    stream.close()


def _expect(result, status):
    assert status is None or result.status == status, f"exit {result.status}\n{result.out[-2000:]}\n{result.err}"
    return result
