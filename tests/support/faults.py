"""Killing wsctl in the middle of a request, and seeing what it left."""

import signal

from tests.support import eventually


def writes(sandbox, provider):
    return [request for request in sandbox.requests(provider) if request["method"] != "GET"]


def kill_at(wsctl, sandbox, provider, line, match, skip=0, how=signal.SIGKILL):
    """The request takes effect, and the process dies waiting for its answer."""
    sandbox.fault(provider, "hang", match=match, skip=skip)
    before = len(sandbox.requests(provider))
    child = wsctl.start(line)
    eventually(lambda: any(request["fault"] == "hang" for request in sandbox.requests(provider)[before:]))
    child.send_signal(how)
    child.wait()
    sandbox.fault(provider, "clear")
    return child


def unfinished(wsctl):
    return [row["fix"] for row in wsctl.json("status", status=None) if row["check"] == "unfinished"]
