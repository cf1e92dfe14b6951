import pytest

from tests.sandbox.clients import NOWHERE
from wsctl.errors import UsageError
from wsctl.times import zoned_time


def test_recharges_and_totals(sandbox, pqpa):
    [settled] = sandbox.emit("pqpa", "deposit", amount="0.000000000000000001")["event_ids"]
    [failed] = sandbox.emit("pqpa", "reversal-first")["event_ids"]

    def get(recharge):
        return pqpa.get("/api/v1/wallet/recharge/get", params={"id": recharge})

    assert [get(recharge).json()["data"]["txStatus"] for recharge in (settled, failed)] == [
        "SETTLED",
        "FAILED",
    ]
    assert [get(recharge).status_code for recharge in (1, "x")] == [404, 400]
    assert [row["amount"] for row in sandbox.totals("pqpa")] == ["0.000000000000000001"]
    pqpa.secret = "other"
    assert get(settled).json()["code"] == 401


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ((200, '{"code":0}'), "SUCCESS"),
        ((200, "bad token"), "SUCCESS"),
        ((200, ""), "FAILED"),
        ((204, ""), "FAILED"),
    ],
)
def test_the_ack_rule(sandbox, pqpa, hook, answer, status):
    hook.handler = lambda request: answer
    sandbox.set_pqpa_callback(hook.url)
    sandbox.emit("pqpa", "recharge")
    pqpa.settled(status=status, retryTimes=0)


def test_ten_retries_then_a_resend(sandbox, pqpa, hook):
    hook.handler = lambda request: (500, "down")
    sandbox.set_pqpa_callback(hook.url)
    sandbox.emit("pqpa", "recharge")
    for retries in range(10):
        [task] = pqpa.settled(status="FAILED", retryTimes=retries)
        wait = zoned_time(task["nextRetryTime"]) - zoned_time(task["lastAttemptAt"])
        assert wait == pytest.approx(60 * 2**retries, abs=3)
        sandbox.advance(60 * 2**retries)
    pqpa.settled(status="FAILED", retryTimes=10, nextRetryTime=None)
    hook.handler = lambda request: (200, "ok")
    pqpa.post("/sandbox-only/tasks/1/resend").raise_for_status()
    pqpa.settled(status="SUCCESS")
    attempts = pqpa.get("/sandbox-only/tasks/1/attempts").json()["data"]["list"]
    assert [attempt["responseBody"] for attempt in attempts] == ["down"] * 11 + ["ok"]


def test_tasks_wait_for_the_callback_of_their_kind(sandbox, pqpa, hook):
    assert sandbox.emit("pqpa", "collect")["held"] == sandbox.emit("pqpa", "recharge")["held"] == 1
    sandbox.set_pqpa_callback(f"{hook.url}/deposits", "recharge")
    pqpa.settled(status="SUCCESS", bizType="RECHARGE")
    pqpa.settled(status="PENDING", bizType="COLLECT")
    assert [request.path for request in hook.requests] == ["/deposits"]
    with pytest.raises(UsageError, match="allow-remote-delivery"):
        sandbox.set_pqpa_callback(NOWHERE)


def test_an_empty_page_ends_the_tasks(sandbox, pqpa):
    sandbox.emit("pqpa", "recharge", count=101, dead=True)
    assert [len(pqpa.deliveries(page)) for page in (1, 2, 3)] == [100, 1, 0]
