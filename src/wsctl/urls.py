"""Which URLs wsctl will talk to."""

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

from wsctl.errors import UsageError


def is_loopback_host(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def is_loopback(url: str) -> bool:
    return is_loopback_host(urlsplit(url).hostname)


def is_private_channel(url: str) -> bool:
    """Whether a credential may be sent to this URL: it is HTTPS, or stays on this machine."""
    return urlsplit(url).scheme == "https" or is_loopback(url)


def canonical(url: str) -> str:
    """The scheme and the host mean the same in any letter case."""
    return re.sub(r"^[^/]*//[^/?#]*", lambda origin: origin[0].lower(), url)


def origin(url: str) -> str:
    """The part of a URL that may be logged. The rest may hold a token."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def check_url(url: str, what: str, *, private: bool = False) -> str:
    """Returns the canonical URL. An error never quotes the URL, since it may hold a password."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if "://" not in url:
        raise UsageError(f"{what} must start with https:// or http://.")
    if not usable or not url.isprintable() or " " in url or "\\" in url or len(url) > 2048:
        raise UsageError(f"{what} is not an http(s) URL of at most 2048 characters without spaces.")
    if "@" in parts.netloc:
        raise UsageError(f"{what} must not hold a user name or password.")
    if private and not is_private_channel(url):
        raise UsageError(f"{what} must be https://. Plain HTTP is for loopback only.", code="insecure_url")
    return canonical(url)
