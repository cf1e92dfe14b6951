"""Which proxy a request goes through. httpx and aiohttp read the variables differently, so neither is asked."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

from wsctl.errors import UsageError
from wsctl.urls import is_loopback


def proxy_for(url: str) -> str | None:
    """The proxy's URL, or None to connect directly. An error never repeats either URL, which may hold a secret."""
    if is_loopback(url):
        return None
    target, proxies = urlsplit(url), getproxies_environment()
    kind = target.scheme if target.scheme in proxies else "all"
    host, port = (target.hostname or "").rstrip("."), target.port or (443 if target.scheme == "https" else 80)
    exceptions = proxies.get("no", "").replace(",", " ").split()
    if kind not in proxies or any(_covers(entry, host, port) for entry in exceptions):
        return None
    return _checked(proxies[kind].strip(), f"{kind.upper()}_PROXY")


def _checked(proxy: str, variable: str) -> str:
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    with suppress(ValueError):
        parts = urlsplit(proxy)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and proxy.isprintable():
            return f"{parts.scheme}://{parts.netloc}"
    problem = "names a SOCKS proxy, which wsctl cannot use" if proxy.lower().startswith("socks") else "is not valid"
    hint = "Set it to an HTTP proxy, as in http://HOST:PORT, or list the host in NO_PROXY."
    raise UsageError(f"{variable} {problem}.", hint, code="unusable_proxy")


def _covers(entry: str, host: str, port: int) -> bool:
    """An unreadable entry of NO_PROXY covers nothing."""
    # The colons of a bare IPv6 address, and the slash of a network, would be misread as parts of a URL.
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    with suppress(ValueError):
        parts = urlsplit(entry if "://" in entry else f"//{entry}")
        name = parts.hostname or ""
        return parts.port in (None, port) and (name == "*" or _is_within(host, name.lstrip("*.").rstrip(".")))
    return False


def _is_within(host: str, name: str) -> bool:
    """An address matches only itself, and a domain matches its subdomains too."""
    try:
        address = ip_address(host)
    except ValueError:
        return f".{host}".endswith(f".{name}")
    return address == ip_address(name)
