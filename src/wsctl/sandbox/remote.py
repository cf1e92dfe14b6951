"""A client for the control API of a running sandbox."""

from typing import Any

import httpx

from wsctl.errors import Unavailable, UsageError
from wsctl.urls import check_url, is_loopback


class Remote:
    def __init__(self, url: str) -> None:
        self.url = check_url(url, "The sandbox's URL").rstrip("/")

    def emit(self, provider: str, scenario: str, **options: Any) -> Any:
        return self._ask("POST", "emit", json={"provider": provider, "scenario": scenario, **options})

    def fault(self, provider: str, kind: str, **options: Any) -> Any:
        return self._ask("POST", "fault", json={"provider": provider, "kind": kind, **options})

    def advance(self, seconds: float) -> Any:
        return self._ask("POST", "advance", json={"seconds": seconds})

    def set_pqpa_callback(self, url: str, event: str | None = None) -> Any:
        return self._ask("POST", "pqpa-callback", json={"url": url, "event": event})

    def requests(self, provider: str) -> Any:
        return self._ask("GET", "requests", params={"provider": provider})

    def totals(self, provider: str) -> Any:
        return self._ask("GET", "totals", params={"provider": provider})

    def _ask(self, method: str, name: str, **content: Any) -> Any:
        hint = "Start one with `wsctl sandbox serve`, or name its address with --url."
        try:
            response = httpx.request(
                method,
                f"{self.url}/sandbox/{name}",
                timeout=httpx.Timeout(600, connect=5),  # a million events take a while
                trust_env=not is_loopback(self.url),
                verify=httpx.URL(self.url).scheme != "http",  # plain HTTP need not load the roots
                **content,
            )
            if response.is_success:
                return response.json()
            raise UsageError(response.json()["error"]["message"], code="sandbox_refused")
        except (httpx.HTTPError, httpx.InvalidURL) as failure:
            raise Unavailable(f"No sandbox answers at {self.url}: {failure}.", hint) from None
        except (ValueError, LookupError, TypeError):
            raise Unavailable(f"What answers at {self.url} is not a sandbox.", hint) from None
