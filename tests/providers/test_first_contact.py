"""Providers whose undocumented answers are not as wsctl assumes."""

import json
import re
import shlex
import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.providers.test_http import managing
from tests.support import wire
from tests.support.inbox import give_example_key, push
from wsctl.times import rfc3339

DEPOSITS = [{"id": f"tx-{n}", "kind": "DEPOSIT", "status": "CONFIRMING"} for n in range(253)]
EMPTY = {"code": 200, "data": {"rows": []}}
TASKS = [{"id": n, "status": "FAILED", "retryTimes": 10} for n in range(25)]


def serve(app, answer):
    def handler(request):
        parts = urlsplit(request.path)
        found = answer(parts.path, dict(parse_qsl(parts.query)))
        return (200, json.dumps(found)) if found else (400, "{}")

    app.handler = handler


def waas(app, page, one=lambda row: row):
    by_path = {f"/v1/transactions/{row['id']}": row for row in DEPOSITS}
    serve(app, lambda path, query: one(by_path[path]) if path in by_path else page(query))


def follow_the_hints(wsctl, line):
    """Returns the settings that were advised."""
    advised = []
    while (result := wsctl(line, "-o", "json", status=None)).status:
        assert "The answer's shape is {" in result.error["message"] and len(advised) < 10
        command = re.search(r"`wsctl (profile set .*?)`", result.error["hint"])[1]
        advised += shlex.split(command)[2:]
        wsctl(command)
    return advised


def hundred_from(start):
    return DEPOSITS[start : start + 100]


def by_cursor(query, param="cursor", field="nextCursor"):
    start = int(query.get(param, "c0")[1:])
    return {"code": 200, "data": {"rows": hundred_from(start), field: f"c{start + 100}" if start < 200 else None}}


def by_number(query, first):
    return {"items": hundred_from(100 * (max(first, int(query.get("page", first))) - first))}


@pytest.mark.parametrize(
    ("page", "needs"),
    [
        (by_cursor, "transactions-cursor=data.nextCursor"),
        (lambda query: by_cursor(query, "pageToken", "nextPageToken"), "transactions-page-param=pageToken"),
        (lambda query: None if "before" in query else by_cursor(query), "transactions-page-param=cursor"),
        (lambda query: EMPTY if "before" in query else by_cursor(query), "transactions-page-param=cursor"),
        (lambda query: by_number(query, 0), "transactions-first-page=0"),
        (lambda query: by_number(query, 1), "transactions-first-page=1"),
        (lambda query: (page := by_number(query, 1)) | {"total": len(page["items"])}, "transactions-first-page=1"),
    ],
)
def test_the_hints_lead_to_a_complete_sync_of_waas(wsctl, app, page, needs):
    managing(wsctl, app, "waas")
    waas(app, page, one=lambda row: {"code": 200, "id": "request-1", "data": row})
    assert {needs, "transaction-object=data"} <= {*follow_the_hints(wsctl, "events sync")}
    assert len(wsctl.json("transfers list")) == len(DEPOSITS)
    assert wsctl.json("waas transactions show tx-7")["status"] == "CONFIRMING"


@pytest.mark.parametrize(
    ("answer", "is_whole"),
    [
        ({"items": DEPOSITS[:100]}, False),
        ({"items": DEPOSITS[:7], "hasMore": True}, False),
        ({"items": DEPOSITS[:7], "meta": {"total": "253"}}, False),
        ({"items": DEPOSITS[:7], "next_cursor": "opaque"}, False),
        ({"items": DEPOSITS[:7], "pageSize": 7}, False),
        ({"items": DEPOSITS[:7], "total_pages": 37}, False),
        ({"items": DEPOSITS[:7], "last": False}, False),
        ({"items": DEPOSITS[:100], "total": 0, "pages": 0}, False),
        ({"items": DEPOSITS[:7], "count": 253}, False),
        ({"items": DEPOSITS[:7], "count": 7, "pageSize": 200, "totalPages": 1}, True),
        ({"items": DEPOSITS[:7]}, True),
        ({"items": DEPOSITS[:100], "total": 100}, True),
        ({"items": DEPOSITS[:100], "has_more": False, "cursor": "opaque"}, True),
    ],
)
def test_a_page_that_repeats_is_the_end_only_if_nothing_suggests_more(wsctl, app, answer, is_whole):
    managing(wsctl, app, "waas")
    waas(app, lambda query: answer)
    result = wsctl("events sync -o json", status=0 if is_whole else 3)
    assert is_whole or result.error["code"] == "paging_stalled"


def test_a_list_does_not_end_where_it_says_that_it_goes_on(wsctl, app):
    managing(wsctl, app, "waas")
    waas(app, lambda query: {"items": []} if "before" in query else {"items": DEPOSITS[:7], "hasMore": True})
    assert wsctl.error("waas transactions list", status=3)["code"] == "paging_stalled"
    waas(app, lambda query: {"code": 50001, "items": []} if "before" in query else {"code": 0, "items": DEPOSITS[:7]})
    assert "looks like an error" in wsctl.error("waas transactions list", status=3)["message"]
    for busy in ({"code": 50001, "msg": "system busy"}, {"success": False}):
        waas(app, lambda query, busy=busy: busy | {"items": []})
        wsctl("events sync", status=3)
    waas(app, lambda query: {"items": [] if len(query) > 1 else DEPOSITS[:200], "hasMore": len(query) == 1})
    assert len(wsctl.json("waas transactions list")) == 200
    wsctl("profile set transactions-items=data.rows transactions-page-param=cursor transactions-cursor=data.mistyped")
    waas(app, by_cursor)
    assert "transactions-cursor=data.nextCursor" in follow_the_hints(wsctl, "waas transactions list")


def tasks_from_zero(query):
    return {"records": TASKS[int(query["page"]) * 20 :][:20]}


def tasks_by_cursor(query):
    start = 20 if query.get("page") == "opaque" else 0
    return {"records": TASKS[start:][:20], "nextCursor": None if start else "opaque"}


@pytest.mark.parametrize(
    ("page", "needs"), [(tasks_from_zero, "tasks-first-page=0"), (tasks_by_cursor, "tasks-cursor=data.nextCursor")]
)
def test_the_hints_lead_to_a_complete_sync_of_pqpa(wsctl, app, page, needs):
    managing(wsctl, app, "pqpa")
    give_example_key(wsctl, "pqpa")
    push(wsctl, "pqpa", pending := wire.sample("pqpa", "recharge", txStatus="PENDING"))
    settled = {"detail": pending | {"txStatus": "SETTLED"}}
    serve(app, lambda path, query: {"code": 200, "msg": "成功", "data": settled if "id" in query else page(query)})
    assert follow_the_hints(wsctl, "events sync") == ["success-code=200", "recharge-object=data.detail"]
    assert [transfer["state"] for transfer in wsctl.json("transfers list")] == ["final"]
    assert follow_the_hints(wsctl, "deliveries list") == ["tasks-items=data.records", needs]
    assert len(wsctl.json("deliveries list --status DEAD")) == len(TASKS)


def test_a_refusal_is_not_offered_as_the_code_of_a_success(wsctl, app):
    managing(wsctl, app, "pqpa")
    serve(app, lambda path, query: {"code": 500123, "msg": "no such route", "data": {"trace": "a-secret"}})
    assert wsctl.error("deliveries list", status=3)["hint"] is None


def test_tasks_are_complete_only_if_their_total_agrees(wsctl, app):
    managing(wsctl, app, "pqpa")
    serve(app, lambda path, query: {"data": {"list": TASKS[:20] if query["page"] in "01" else [], "total": 25}})
    assert wsctl.error("deliveries list", status=3)["code"] == "paging_stalled"
    first, empty = {"list": TASKS[:20], "total": 25}, {"list": [], "total": 0}
    serve(app, lambda path, query: {"data": first if query["page"] in "01" else empty})
    assert wsctl.error("deliveries list", status=3)["code"] == "paging_stalled"
    serve(app, lambda path, query: {"data": {"list": TASKS, "total": 25}})
    assert len(wsctl.json("deliveries list")) == 25


@pytest.mark.parametrize("field", ["totalPages", "last_page"])
@pytest.mark.parametrize("afterwards", ["empty", "empty with no count", "the last page again"])
@pytest.mark.parametrize(("count", "status"), [(2, 0), (3, 3)])
@pytest.mark.parametrize("provider", ["pqpa", "waas"])
def test_a_list_is_complete_only_if_its_count_of_pages_agrees(wsctl, app, provider, field, afterwards, count, status):
    def page(key, rows, number):
        if number <= 2 or afterwards == "the last page again":
            return {key: rows[:20] if number <= 1 else rows[20:25], field: count}
        return {key: [], field: count if afterwards == "empty" else 0}

    managing(wsctl, app, provider)
    if provider == "pqpa":
        serve(app, lambda path, query: {"data": page("list", TASKS, int(query["page"]))})
        wsctl("deliveries list", status=status)
    else:
        wsctl("profile set transactions-page-param=page transactions-first-page=1")
        waas(app, lambda query: page("items", DEPOSITS, int(query.get("page", 1))))
        wsctl("waas transactions list", status=status)


@pytest.mark.parametrize("refuses_the_future", [False, True])
@pytest.mark.parametrize(("total_without_rows", "status"), [(0, 3), (253, 0), (None, 3)])
def test_a_total_counts_unless_it_ignores_the_period(wsctl, app, refuses_the_future, total_without_rows, status):
    def page(query):
        if refuses_the_future and query["createdFrom"] > rfc3339(time.time() + 60):
            return None
        if query["createdFrom"] > rfc3339(time.time() - 60):
            return {"items": None if total_without_rows is None else [], "total": total_without_rows}
        return {"items": [] if "before" in query else DEPOSITS[:7], "total": 253}

    managing(wsctl, app, "waas")
    waas(app, page)
    wsctl("waas transactions list --since 1d", status=status)


@pytest.mark.parametrize("provider", ["pqpa", "waas"])
def test_what_arrives_between_two_pages_is_no_sign_of_a_short_list(wsctl, app, provider):
    managing(wsctl, app, provider)
    if provider == "pqpa":
        first, later = {"list": TASKS[:3], "total": 3}, {"list": [], "total": 4}
        serve(app, lambda path, query: {"data": first if query["page"] in "01" else later})
    else:
        waas(app, lambda query: {"items": [], "total": 4} if "before" in query else {"items": DEPOSITS[:3], "total": 3})
    assert len(wsctl.json({"pqpa": "deliveries list", "waas": "waas transactions list"}[provider])) == 3
