"""A client for the control API of a running sandbox."""

import json
from contextlib import closing
from typing import Any
from urllib.parse import urlencode

from wsctl.errors import Unavailable, UsageError
from wsctl.urls import check_url
from wsctl.wire.exchange import NoAnswer, Origin, build_request

_DEADLINE = 600
"""A million events take a while to emit."""


class Remote:
    def __init__(self, url: str) -> None:
        self.url = check_url(url, "The sandbox's URL").rstrip("/")

    def emit(self, provider: str, scenario: str, **options: Any) -> Any:
        return self._ask("POST", "emit", {"provider": provider, "scenario": scenario, **options})

    def fault(self, provider: str, kind: str, **options: Any) -> Any:
        return self._ask("POST", "fault", {"provider": provider, "kind": kind, **options})

    def advance(self, seconds: float) -> Any:
        return self._ask("POST", "advance", {"seconds": seconds})

    def set_pqpa_callback(self, url: str, event: str | None = None) -> Any:
        return self._ask("POST", "pqpa-callback", {"url": url, "event": event})

    def requests(self, provider: str) -> Any:
        return self._ask("GET", f"requests?{urlencode({'provider': provider})}")

    def totals(self, provider: str) -> Any:
        return self._ask("GET", f"totals?{urlencode({'provider': provider})}")

    def _ask(self, method: str, path: str, content: object = None) -> Any:
        hint = "Start one with `wsctl sandbox serve`, or name its address with --url."
        body = None if content is None else json.dumps(content).encode()
        try:
            with closing(Origin(self.url, _DEADLINE)) as origin:
                response = origin.exchange(build_request(method, f"{self.url}/sandbox/{path}", body))
            answer = json.loads(response.body)
            if 200 <= response.status < 300:
                return answer
            raise UsageError(answer["error"]["message"], code="sandbox_refused")
        except NoAnswer as failure:
            raise Unavailable(f"No sandbox answers at {self.url}: {failure}.", hint) from None
        except (ValueError, LookupError, TypeError, RecursionError):
            raise Unavailable(f"What answers at {self.url} is not a sandbox.", hint) from None
