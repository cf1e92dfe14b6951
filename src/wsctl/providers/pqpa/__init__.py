from collections.abc import Mapping

from wsctl.providers.provider import CREDIT_PREFIX, Option, Provider

_ROUTE = r"(GET|POST|PUT) /\S*( \{.*\})?"


class Pqpa(Provider):
    name = "pqpa"
    title = "PQPA"
    marker_headers = ("x-signature", "x-nonce", "x-timestamp")
    variables = {"base-url": "PQPA_BASE_URL", "api-key": "PQPA_API_KEY", "api-secret": "PQPA_SECRET"}
    needs_to_manage = ("base-url", "api-key", "api-secret")
    needs_to_receive = ("api-secret",)
    ids_repeat = True
    id_pattern = r"^\d+$|\b(recharge|withdraw|collect|chain_event):"
    options = {
        CREDIT_PREFIX: Option(
            "a word that starts the credit_key of new transfers, to tell two PQPA accounts apart",
            r"[A-Za-z0-9_.-]{1,32}",
            decides=True,
        ),
        "sign-query": Option("whether the signed path includes the query (default: false)", "true|false"),
        "success-code": Option("the `code` of an answer that succeeded (default: 0)", r"\S{1,40}"),
        "tasks-route": Option("lists callback tasks: 'METHOD /path?page={page}', then any JSON body", _ROUTE),
        "tasks-first-page": Option("the number of the first {page}: 0 or 1 (default: 1)", "[01]"),
        "tasks-cursor": Option("dotted path of a cursor in each answer, which {page} takes instead of a number"),
        "tasks-items": Option("dotted path of the tasks in that answer; . for a bare array"),
        "tasks-fields": Option(
            "field names of a task: id=…,status=…,retries=… and optionally event_id, http_status, error, "
            "created_at, last_attempt_at, next_attempt_at",
            r"\w+=[\w.]+(, ?\w+=[\w.]+)*",
        ),
        "tasks-delivered": Option("the status of a task that was acknowledged"),
        "attempts-route": Option("lists one task's attempts: 'METHOD /path?task={id}'", _ROUTE),
        "attempts-items": Option("dotted path of the attempts in that answer; . for a bare array"),
        "resend-route": Option("resends one task: 'METHOD /path/{id}', then any JSON body", _ROUTE),
        "recharge-object": Option("dotted path of the recharge in the answer of recharge/get; . for all of it"),
    }
    lacks = {
        "endpoints": "Set callback URLs in PQPA's console, and tell wsctl their paths with "
        "`wsctl profile set --callback-path PATH`.",
        "coverage_gaps": "It records no gaps in its coverage. Scan a period with --since.",
        "endpoint_filter": "PQPA's callback tasks do not name an endpoint. Leave the option out.",
    }
    unchecked = {
        "unseen deposits": "PQPA has no feed: sync finds only the recharges that a callback has named. "
        "`wsctl chain scan` finds others, at the addresses in your book.",
        "collection gaps": "PQPA does not report gaps in its own chain scanning.",
    }

    def signs_query(self, options: Mapping[str, str]) -> bool:
        return options.get("sign-query") == "true"


PROVIDER = Pqpa()
