import tempfile
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.inbox import trust
from wsctl.providers import PROVIDERS
from wsctl.providers.signing import Request, fold_headers
from wsctl.sandbox.environment import account
from wsctl.sandbox.remote import Remote
from wsctl.sandbox.server import background
from wsctl.sandbox.settings import WAAS_RECIPE, SandboxOptions
from wsctl.sandbox.standin import stand_in_class


class Sandbox(Remote):
    """Adds to `emit`, `fault`, `requests`, `totals`, `advance` and `set_pqpa_callback`."""

    def __init__(self, url, recipe_file):
        super().__init__(url)
        self.recipe_file = recipe_file

    def base_url(self, provider):
        return f"{self.url}/{provider}"

    def emit(self, provider, scenario, *, no_deliver=False, **options):
        return super().emit(provider, scenario, **{"deliver": not no_deliver, **options})

    def fault(self, provider, kind, **options):
        return super().fault(provider, str(kind), **options)

    def account(self, provider):
        return account(provider, self.url, SandboxOptions(auth_recipe=self.recipe_file.read_text()), self.recipe_file)

    def env(self, provider):
        values = self.account(provider)
        return {variable: values[name] for name, variable in PROVIDERS[provider].variables.items()}

    def add_profile(self, wsctl, provider, name=None, *extra_args, trusting=True):
        """Returns the profile's name, which is the provider's unless given."""
        name, values = name or provider, self.account(provider)
        options = [f"--{key}={values[key]}" for key in ("base-url", "tenant-id", "auth-recipe") if key in values]
        wsctl("profile add", name, "--provider", provider, *options, *extra_args)
        for key in ("api-key", "api-secret"):
            if key in values:
                wsctl("keys set", key, "-p", name, stdin=values[key])
        if settings := stand_in_class(provider).profile_options:
            wsctl("profile set", name, *(f"{key}={value}" for key, value in settings.items()))
        if trusting:
            trust(wsctl, provider, name)
        return name


@contextmanager
def sandbox_running(**settings):
    with tempfile.TemporaryDirectory() as folder, background(**{"rate_limit": 0, **settings}) as url:
        recipe_file = Path(folder) / "recipe.toml"
        recipe_file.write_text(settings.get("auth_recipe", WAAS_RECIPE))
        yield Sandbox(url, recipe_file)


@dataclass
class Receiver:
    handler: object
    url: str = ""
    requests: list[Request] = field(default_factory=list)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def receiver_running(handler=lambda request: (200, "ok"), port=0):
    """`handler(request)` gives (status, body), (status, body, headers), or None to hang up.

    The yielded Receiver's `url` has no path, and its `handler` may be replaced.
    """
    receiver = Receiver(handler)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            content = self.rfile.read(int(self.headers.get("content-length", 0)))
            request = Request(self.path, fold_headers(self.headers.items()), content, None, self.command)
            receiver.requests.append(request)
            if (answer := receiver.handler(request)) is None:
                return
            status, body, headers = (*answer, {})[:3]
            body = body.encode() if isinstance(body, str) else body
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

        do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

        def log_message(self, *_):
            pass

    with _Server(("127.0.0.1", port), Handler) as server:
        receiver.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield receiver
        finally:
            server.shutdown()
