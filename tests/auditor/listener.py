"""The part of `listen` that talks to the nodes, one round at a time and without its threads."""

from contextlib import suppress
from unittest.mock import patch

from tests.auditor.chain import CHAIN
from wsctl.chains import watching
from wsctl.chains.chain import KNOWN, connect
from wsctl.chains.checking import ask
from wsctl.chains.nodes import probe
from wsctl.chains.scanning import reason_not_to_scan
from wsctl.errors import NodeError
from wsctl.inbox import verdicts

OPTIONS = watching.WatchOptions("", "", {}, scan_every=600)


class Listener:
    """It keeps its connections, and with them whatever wsctl has learnt about each node."""

    def __init__(self, profile, accesses, clock):
        self.profile, self.accesses, self._clock = profile, accesses, clock
        self._for_checks, self._for_scans = (connect(KNOWN[CHAIN], accesses) for _ in range(2))
        with patch.object(watching, "Thread", _NoThread):
            self._scanning = watching._Scanning(profile.db, KNOWN[CHAIN], accesses)

    def check(self, seqs):
        with suppress(NodeError):
            probe(self.profile.db, CHAIN, self._for_checks)
        answers = ask(self._for_checks, verdicts.questions(self.profile, CHAIN, seqs))
        verdicts.record(self.profile, verdicts.outcomes_of(answers))

    def scan(self):
        """Go on until the round is complete, or the nodes fail."""
        with suppress(NodeError):
            for _ in range(200):
                pause = self._scanning._round(self.profile, self._for_scans)
                is_waiting_for_checks = pause == watching._IDLE  # they are a step of their own, so it has to give up
                self._clock.sleep(OPTIONS.scan_every if is_waiting_for_checks else pause)
                if self._scanning._reading is None or reason_not_to_scan(self.profile, KNOWN[CHAIN]):
                    return
            raise AssertionError("a round of the scan never ends")


class _NoThread:
    def __init__(self, **options):
        pass

    def start(self):
        pass
