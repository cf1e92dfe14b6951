"""PQPA's management API, of which only the route that reads a recharge (a deposit) is documented.

A task is PQPA's word for a delivery. The routes that list tasks, list their attempts and resend one, and the shape of
every answer, come from the profile's settings.
"""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any
from urllib.parse import quote

import httpx

from wsctl import jsontext
from wsctl.check_rows import Check
from wsctl.errors import CredentialError, Error, ProviderError, Throttled, Unavailable, Unsupported
from wsctl.providers import answers
from wsctl.providers.api import TransferIds, text
from wsctl.providers.capabilities import DeliveriesApi
from wsctl.providers.pqpa import PROVIDER
from wsctl.providers.pqpa.recipe import request_recipe
from wsctl.providers.provider import pairs
from wsctl.providers.records import Delivery, DeliveryStatus, FeedPage, utc
from wsctl.wire.http import Reply, segment
from wsctl.wire.paging import PagingGuard

RETRIES = 10
_says_absent = re.compile(r"(?i)404|not.?(found|exist)|no such|不存在|未找到").search
_TASK_SETTINGS = ("tasks-route", "tasks-items", "tasks-fields", "tasks-delivered")
_AUTH_HINT = (
    "Check the api-key, the api-secret and the clock. If PQPA signs the query too, run "
    "`wsctl profile set sign-query=true`."
)


class PqpaApi(DeliveriesApi):
    statuses = {"FAILED": "dead"}
    feed_note = PROVIDER.unchecked["unseen deposits"]

    def sign(self, request: httpx.Request) -> None:
        self._sign_by(request_recipe(PROVIDER.signs_query(self.options)), request)

    def error_in(self, reply: Reply) -> Error | None:
        fields = reply.fields()
        code = text(fields.get("code"))
        if reply.status < 300 and code in (None, self.options.get("success-code", "0")):
            return None
        if reply.status < 300 and code and answers.looks_successful(fields):
            problem = f"The answer looks like a success, but has the code {code:.40}"
            return answers.misfit(reply, problem, {"success-code": code}, "")
        hint = _AUTH_HINT if "401" in (str(reply.status), code) else None
        error = reply.error(fields.get("msg") or fields.get("message"), code, hint)
        if code in ("401", "403"):  # the envelope is not documented, but these can mean nothing else
            return CredentialError(error.message, hint, code=code, request_id=error.request_id)
        return error

    def probe(self) -> Check:
        if "tasks-route" in self.options:
            next(self.deliveries(), None)
            return Check("credentials", "pass", "Accepted: callback tasks can be listed.")
        try:
            self._recharge("1")
        except ProviderError as error:
            if error.code == "unexpected_answer":
                raise
            detail = f"Not proved, since PQPA documents no error codes. Recharge 1 got {error.message} ({error.code})."
            return Check("credentials", "warn", detail, "wsctl profile set tasks-route=…")
        return Check("credentials", "pass", "Accepted: a recharge can be read.")

    def recharge(self, recharge_id: str) -> tuple[dict[str, Any], Any]:
        """The recharge, and the whole answer."""
        reply = self._recharge(recharge_id)
        return jsontext.decode(self._recharge_in(reply)), reply.json()

    def feed(self, filters: Mapping[str, str], cursor: str | None, unsettled: TransferIds) -> Iterator[FeedPage]:
        for transfer_id in unsettled():
            kind, _, number = transfer_id.partition(":")
            if kind == "recharge":
                try:
                    yield FeedPage([self._recharge_in(self._recharge(number))])
                except ProviderError as error:
                    if not error.final:
                        raise
                    yield FeedPage([], unknown=[f"{transfer_id} ({error.message})"])

    def review(self, since: float | None, unconfirmed: TransferIds) -> Iterator[FeedPage]:
        """PQPA documents no error codes, so a recharge counts as absent only if the refusal's text says so."""
        for transfer_id in unconfirmed():
            try:
                yield FeedPage([self._recharge_in(self._recharge(transfer_id.partition(":")[2]))])
            except ProviderError as error:
                if not (error.final and _says_absent(f"{error.code} {error.message}")):
                    raise

    def provider_statuses(self, status: DeliveryStatus) -> list[str]:
        return []  # The route has no known filter, and a FAILED task may be pending or dead.

    def deliveries(self, status: str | None = None, endpoint_id: str | None = None) -> Iterator[Delivery]:
        for tasks in self._task_pages():
            yield from (task for task in tasks if status is None or task.provider_status.upper() == status.upper())

    def is_failing(self, delivery: Delivery) -> bool:
        return delivery.status == "pending" and delivery.provider_status == "FAILED"

    def attempts(self, delivery_id: str) -> list[Any]:
        route, _ = self._require("attempts-route", "attempts-items")
        return self._rows(self._call(route, "id", delivery_id), "attempts-items")

    def why_not_retry(self, delivery: Delivery) -> str | None:
        self._require("resend-route")
        return None if delivery.provider_status == "FAILED" else f"it is {delivery.provider_status}"

    def retry(self, delivery: Delivery, idempotency_key: str) -> None:
        self._call(self._require("resend-route")[0], "id", delivery.id, repeatable=False)

    def _task_pages(self) -> Iterator[list[Delivery]]:
        route, cursor_path = self._require(*_TASK_SETTINGS)[0], self.options.get("tasks-cursor")
        position = "" if cursor_path else self.options.get("tasks-first-page", "1")
        page_zero = self._page_zero(route)  # asked first, so that a new task cannot make the two pages differ
        progress, seen, last_first = PagingGuard("callback tasks"), answers.Seen(), None
        first = document = None
        while True:
            reply = self._call(route, "page", position)
            tasks, document, earlier = self._tasks(reply), reply.json(), document
            first = first or document
            if not seen.rows and page_zero and page_zero.isdisjoint(task.id for task in tasks):
                raise answers.misfit(reply, "Page 0 has tasks that page 1 lacks", {"tasks-first-page": "0"}, "")
            if tasks and tasks[0].id == last_first:
                if answers.says_more(document, answers.counts_more(first, seen)) is False:  # the last page comes again
                    return
                break
            # New tasks push older ones on to the next page, so pages may overlap. Only their first ids must differ.
            progress.advance((task.id for task in tasks[:1]), empty=not tasks)
            yield tasks
            seen, last_first = seen.and_page(tasks), tasks[0].id if tasks else None
            if cursor_path:
                position = text(jsontext.pick(document, cursor_path)) or ""
            elif position := position if tasks else "":
                position = str(int(position) + 1)
            if not position or "{page}" not in route or answers.flags_more(document) is False:
                if answers.ends_too_soon(document, not tasks, earlier, answers.counts_more(first, seen)):
                    break
                return
        found = [path for path in answers.cursors(document) if path != cursor_path and "{page}" in route]
        otherwise = "In tasks-route, give {page} to the parameter that your PQPA documentation names for paging."
        raise answers.incomplete_list(reply, "callback tasks", {"tasks-cursor": found[0]} if found else {}, otherwise)

    def _page_zero(self, route: str) -> set[str]:
        """The ids on page 0, unless the profile says how pages are counted. If they count from 1, it may be refused."""
        if "{page}" in route and not self.options.keys() & {"tasks-first-page", "tasks-cursor"}:
            try:
                return {task.id for task in self._tasks(self._call(route, "page", "0"))}
            except Unavailable as error:
                error.hint = f"If pages count from 1: {answers.set_command({'tasks-first-page': '1'})}"
                raise
            except ProviderError as error:
                if isinstance(error, Throttled):
                    raise
        return set()

    def _tasks(self, reply: Reply) -> list[Delivery]:
        try:
            return [*map(self._task, self._rows(reply, "tasks-items"))]
        except (TypeError, ValueError) as problem:
            raise answers.misfit(reply, f"A task cannot be read: {problem}", {}, "Correct tasks-fields.") from None

    def _rows(self, reply: Reply, setting: str) -> list[Any]:
        if not isinstance(rows := jsontext.pick(reply.json(), self.options[setting]), list):
            raise answers.rows_misfit(reply, setting, self.options[setting])
        return rows

    def _require(self, *names: str) -> list[str]:
        if missing := [name for name in names if name not in self.options]:
            problem = f"PQPA does not document this route, so the profile needs these settings: {', '.join(missing)}."
            hint = "Take them from your PQPA documentation. `wsctl profile set` says what each one means."
            raise Unsupported(problem, hint, code="route_not_set")
        return [self.options[name] for name in names]

    def _call(self, route: str, name: str, value: str, *, repeatable: bool = True) -> Reply:
        method, path, body = [*route.split(" ", 2), ""][:3]
        placeholder = f"{{{name}}}"
        in_json = json.dumps(value)
        # An unquoted placeholder keeps a number as a number. Anything else goes in as one JSON string.
        body = body.replace(f'"{placeholder}"', in_json).replace(placeholder, value if value.isdigit() else in_json)
        path = path.replace(placeholder, segment(value) if name == "id" else quote(value, safe=""))
        return self.http.request(method, path, body=body.encode() or None, repeatable=repeatable)

    @cached_property
    def _fields(self) -> dict[str, str]:
        fields = pairs(self.options["tasks-fields"])
        if missing := {"id", "status", "retries"} - {*fields}:
            raise Unsupported(f"The setting tasks-fields must name {', '.join(sorted(missing))}.", code="route_not_set")
        return fields

    def _task(self, raw: dict[str, Any]) -> Delivery:
        field = {name: jsontext.pick(raw, path) for name, path in self._fields.items()}
        if absent := [self._fields[name] for name in ("id", "status", "retries") if field[name] is None]:
            raise ValueError(f"it has no {absent[0]}")
        provider_status, retries = str(field["status"]), int(field["retries"])
        status: DeliveryStatus = "pending"
        if provider_status == self.options["tasks-delivered"]:
            status = "delivered"
        elif provider_status == "FAILED" and retries >= RETRIES:
            status = "dead"
        return Delivery(
            id=str(field["id"]),
            event_id=text(field.get("event_id")),
            endpoint_id=None,
            status=status,
            provider_status=provider_status,
            attempts=retries + (provider_status == "FAILED" or status == "delivered"),
            http_status=field.get("http_status"),
            error=text(field.get("error")),
            created_at=utc(field.get("created_at")),
            last_attempt_at=utc(field.get("last_attempt_at")),
            next_attempt_at=utc(field.get("next_attempt_at")) if status == "pending" else None,
            raw=raw,
        )

    def _recharge(self, recharge_id: str) -> Reply:
        return self.http.request("GET", "/api/v1/wallet/recharge/get", params={"id": recharge_id})

    def _recharge_in(self, reply: Reply) -> bytes:
        """Unless the profile gives its path, the recharge is the one object that has a `txStatus`."""
        document = reply.json()
        paths = [self.options["recharge-object"]] if "recharge-object" in self.options else [".", *reply.fields()]
        found = [path for path in paths if jsontext.pick(document, f"{path}.txStatus") is not None]
        if len(found) != 1:
            anywhere = answers.paths_to(document, lambda value: jsontext.pick(value, "txStatus") is not None)
            fitting = {"recharge-object": anywhere[0]} if len(anywhere) == 1 else {}
            problem = "The answer does not have one recharge with a txStatus where it is expected"
            raise answers.misfit(reply, problem, fitting, "Give its path as recharge-object.")
        return jsontext.exact_part(reply.body, found[0])


API = PqpaApi
