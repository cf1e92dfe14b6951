"""Any request to a provider's API, for `wsctl api`."""

import posixpath
import re
import shlex
from urllib.parse import unquote

from wsctl.errors import UsageError
from wsctl.manage.writes import write
from wsctl.profile.profile import Profile
from wsctl.providers.api import Api
from wsctl.wire.http import Params, Reply


def call(profile: Profile, api: Api, method: str, path: str, params: Params | None, body: bytes | None) -> Reply:
    path = _checked(api, method, path)

    def send(idempotency_key: str | None) -> Reply:
        return api.http.request(method, path, params=params, body=body, idempotency_key=idempotency_key)

    if method in ("GET", "DELETE"):
        return send(None)
    return write(profile, api, f"api {method} {shlex.quote(path)} …", [method, path, params, body], send)


def _checked(api: Api, method: str, path: str) -> str:
    route = unquote(unquote(path.partition("?")[0]))
    if re.match(r"\w+:|//", path) or re.search(r"[\\#\s]", path) or ".." in route.split("/") or not path.isprintable():
        raise UsageError("PATH is a path on the profile's own host, such as /v1/networks.")
    # However a server might read the path, a secret must not come back where nothing stores it.
    plain = posixpath.normpath("/" + re.sub(r";[^/]*", "", route).lower().strip("/"))
    if instead := api.returns_secret(method, plain):
        hint = f"Use `wsctl {instead}`, which stores it."
        raise UsageError("That call returns a secret that is shown only once.", hint, code="one_time_secret")
    return "/" + path.removeprefix("/")
