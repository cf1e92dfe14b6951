"""How a node's pace is learnt, and how a group of nodes shares the work, on a clock that only sleeping moves."""

from math import inf

import pytest

from tests.support.clock import Clock
from wsctl.chains.rpc import tron
from wsctl.chains.rpc.group import NodeGroup
from wsctl.chains.rpc.node import Throttled
from wsctl.chains.rpc.pace import Pace, pace_of
from wsctl.errors import NodeError


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    return Clock(monkeypatch)


# Each service says how many calls of a batch it answers.


def bucket(rate, seconds_saved=1, whole=False):
    balance, counted_at = 0, -inf

    def service(now, calls):
        nonlocal balance, counted_at
        balance, counted_at = min(rate * seconds_saved, balance + (now - counted_at) * rate), now
        answered = min(calls, int(balance + 1e-6))
        answered *= not whole or answered == calls
        balance -= answered
        return answered

    return service


def windows(rate, seconds):
    spent = {}

    def service(now, calls):
        window = now // seconds
        answered = min(calls, rate * seconds - spent.setdefault(window, 0))
        spent[window] += answered
        return answered

    return service


def unlimited(now, calls):
    return calls


def banned(service, start, end):
    return lambda now, calls: 0 if start <= now < end else service(now, calls)


def drain(clock, paced, service, calls):
    """Returns the seconds that it took, and the number of requests that met a refusal."""
    began, refusals = clock.now, 0
    while calls:
        paced.wait_for(batch := min(calls, 100, paced.largest_batch))
        if answered := service(clock.now, batch):
            paced.answered(answered)
        if answered < batch:
            paced.throttled(batch, None)
        calls, refusals = calls - answered, refusals + (answered < batch)
    return clock.now - began, refusals


@pytest.mark.parametrize(
    ("kind", "rate", "settings"),
    [
        (bucket, 6.25, {"whole": True}),
        (bucket, 2, {"whole": True}),
        (bucket, 15, {"whole": True}),
        (bucket, 80, {"whole": True}),
        (bucket, 25, {"whole": True, "seconds_saved": 10}),
        (bucket, 25, {}),
        (bucket, 3, {}),
        (bucket, 25, {"seconds_saved": 10}),
        (windows, 25, {"seconds": 1}),
        (windows, 25, {"seconds": 10}),
        (windows, 10, {"seconds": 60}),
    ],
)
def test_most_of_an_unknown_allowance_is_used_with_few_refusals(clock, kind, rate, settings):
    seconds, refusals = drain(clock, Pace(0), kind(rate, **settings), 100 * int(rate) + 600)
    assert seconds <= 1.35 * (100 * int(rate) + 600) / rate
    assert refusals <= seconds * 0.75


def test_a_node_that_never_refuses_is_never_waited_for(clock):
    assert drain(clock, Pace(0), unlimited, 10_000) == (0, 0)


@pytest.mark.parametrize("ban", [2, 5, 30])
def test_a_ban_costs_little_more_than_it_lasts(clock, ban):
    seconds, _ = drain(clock, Pace(0), banned(bucket(25), 10, 10 + ban), 1000)
    assert seconds <= 1.1 * 1000 / 25 + ban + 8


def test_a_lowered_allowance_is_learnt_and_a_lifted_one_is_forgotten(clock):
    paced = Pace(0)
    drain(clock, paced, unlimited, 1000)
    assert drain(clock, paced, bucket(6.25, whole=True), 600)[0] <= 1.5 * 600 / 6.25
    drain(clock, paced, unlimited, 30_000)
    assert paced.interval == 0


@pytest.mark.parametrize(
    ("calls", "retry_after", "rests"),
    [
        (1, None, [1, 2, 4, 8, 8]),
        (100, None, [1, 1, 1, 1, 1]),
        (1, 20, [20, 20]),
        (1, 10**6, [60]),
    ],
)
def test_the_rest_after_each_refusal_in_a_row(clock, calls, retry_after, rests):
    paced = Pace(0)
    for rest in rests:
        paced.throttled(calls, retry_after)
        assert paced.rest == rest
        clock.sleep(rest)


def test_requests_that_are_refused_together_slow_it_once_and_never_shorten_a_rest():
    paced = Pace(0)
    paced.throttled(50, 20)
    interval = paced.interval
    paced.throttled(50, None)
    assert (paced.interval, paced.rest) == (interval, 20)


def test_three_profiles_keep_within_trongrids_second_from_the_start(clock):
    seconds, _ = drain(clock, Pace(tron.least_interval("https://tron.example")), lambda now, calls: calls, 4004)
    assert 3 * 4000 / seconds < 15


def test_clients_of_one_url_share_a_pace():
    first = pace_of("http://127.0.0.1:9/a", 0)
    assert pace_of("http://127.0.0.1:9/a", 0) is first is not pace_of("http://127.0.0.1:9/b", 0)


class ScriptedNode:
    """Each word of its script answers one request, with a letter for each key. The last word repeats.

    The letters are: `+` an answer, `-` it has none, `t` throttled, and `e` an error.
    """

    needs_second_reading = True

    def __init__(self, name, script, log):
        self.pace, self._name, self._script, self._log = Pace(0), name, script.split(), log

    def receipts(self, keys):
        self.pace.wait_for(1)
        self._log.append(f"{self._name}:{''.join(keys)}")
        word = self._script.pop(0) if self._script[1:] else self._script[0]
        letters = word.ljust(len(keys), word[-1])[: len(keys)]
        if letters.strip("t"):
            self.pace.answered(1)
        if "t" in letters:
            self.pace.throttled(1, None)
        meanings = {"+": self._name, "-": None, "t": Throttled("throttled"), "e": NodeError("failed")}
        return [meanings[letter] for letter in letters]

    def scan(self, *_):
        if isinstance(answer := self.receipts(["x"])[0], NodeError):
            raise answer
        return answer


def grouped(*scripts, patience=45):
    log = []
    return NodeGroup([ScriptedNode(*pair, log) for pair in zip("AB", scripts, strict=False)], patience), log


def letters(answers):
    return "".join({Throttled: "t", NodeError: "e"}.get(type(answer)) or answer or "-" for answer in answers)


@pytest.mark.parametrize(
    ("scripts", "answers", "requests", "seconds"),
    [
        (["+", "+"], "AAA", "A:xyz", 0),
        (["+t +t +"], "AAA", "A:xyz A:yz A:z", 2),
        (["+t", "+"], "ABB", "A:xyz B:yz", 0),
        (["+e+", "+"], "ABA", "A:xyz B:y", 0),
        (["+-+", "+"], "ABA", "A:xyz B:y", 0),
        (["-", "-"], "---", "A:xyz B:xyz", 0),
        (["e", "e"], "eee", "A:xyz B:xyz", 0),
        (["e-", "-e"], "---", "A:xyz B:xyz", 0),
        (["t +", "e"], "AAA", "A:xyz B:xyz A:xyz", 1),
        (["-", "t +"], "BBB", "A:xyz B:xyz B:xyz", 1),
        (["t +", "+t"], "BAA", "A:xyz B:xyz A:yz", 1),
    ],
)
def test_only_what_still_lacks_an_answer_is_asked_for_again(clock, scripts, answers, requests, seconds):
    nodes, log = grouped(*scripts)
    assert (letters(nodes.receipts("xyz")), " ".join(log), clock.now) == (answers, requests, seconds)


@pytest.mark.parametrize(
    ("script", "patience", "answers"),
    [
        ("t t t t t t +", 45, "AAA"),  # a ban of 30 s
        ("+t t", 45, "Att"),
        ("t", 0, "ttt"),
        ("t t +t t +t t +", 4, "AAA"),  # each answer renews the patience
    ],
)
def test_throttling_is_waited_out_for_as_long_as_the_patience(clock, script, patience, answers):
    assert letters(grouped(script, patience=patience)[0].receipts("xyz")) == answers
    assert "t" not in answers or patience - 8 <= clock.now <= patience


def test_a_node_that_has_failed_is_asked_last_for_a_minute(clock):
    nodes, log = grouped("e +", "+ t +")
    assert letters(nodes.receipts("x") + nodes.receipts("y")) == "BB"
    clock.sleep(60)
    assert letters(nodes.receipts("z")) == "A"
    assert log == ["A:x", "B:x", "B:y", "B:y", "A:z"]


def test_a_node_that_has_failed_is_asked_when_the_other_rests_too_long():
    nodes, _ = grouped("e +", "+")
    nodes.receipts("x")
    nodes.nodes[1].pace.throttled(1, 60)
    assert letters(nodes.receipts("y")) == "A"


def test_scans_take_turns_and_other_requests_stay_with_the_first_node():
    nodes, _ = grouped("+", "+")
    answers = []
    for _ in range(3):
        answers += [nodes.scan(1, 2, [], None), *nodes.receipts("x")]
        nodes.scan_with_another()
    assert letters(answers) == "AABAAA"


@pytest.mark.parametrize(("script", "kind"), [("t", Throttled), ("e", NodeError)])
def test_a_scan_that_no_node_answers_raises_the_reason(script, kind):
    with pytest.raises(NodeError) as raised:
        grouped(script, script)[0].scan(1, 2, [], None)
    assert raised.type is kind
