import datetime
import os
import socketserver
import ssl
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support import wire


@pytest.fixture(autouse=True)
def no_inherited_proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


class Peer:
    """The server's end of one connection."""

    def __init__(self, connection):
        self.connection = connection

    def read(self):
        """The head of the next request, whose body is dropped."""
        with self.connection.makefile("rb") as stream:
            lines = []
            while (line := stream.readline()).strip():
                lines.append(line.decode())
            stream.read(sum(int(line[15:]) for line in lines if line.lower().startswith("content-length:")))
        return "".join(lines)

    def send(self, data):
        self.connection.sendall(data)

    def drip(self, start):
        """Never falls silent, and never finishes. It returns once the client has hung up."""
        with suppress(OSError):
            self.send(start)
            while not threading.Event().wait(0.01):
                self.send(b"a")

    def start_tls(self, context):
        self.connection = context.wrap_socket(self.connection, server_side=True)


@pytest.fixture
def serve():
    """`serve(script)` gives the address of a loopback server that calls `script(peer)` for each connection."""

    def start(script):
        def handle(connection, *_):
            peer = Peer(connection)
            with suppress(OSError):
                script(peer)
            peer.connection.close()

        server = servers.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle))
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        servers.callback(server.shutdown)
        return f"127.0.0.1:{server.server_address[1]}"

    with ExitStack() as servers:
        yield start


@pytest.fixture
def certificate(tmp_path, monkeypatch):
    """A server's TLS context for api.invalid and localhost, which SSL_CERT_FILE trusts."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, pem, path = x509.Name.from_rfc4514_string("CN=test"), serialization.Encoding.PEM, tmp_path / "ca.pem"
    hosts = x509.SubjectAlternativeName([x509.DNSName("api.invalid"), x509.DNSName("localhost")])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + datetime.timedelta(1))
    path.write_bytes(
        builder.add_extension(hosts, False).sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


@pytest.fixture
def ask(wsctl, monkeypatch):
    """Makes a management request, without the waits between attempts."""
    monkeypatch.setattr("wsctl.wire.http.random.uniform", lambda low, high: 0)

    def run(url, status, line="api GET /v1/x", **env):
        env |= {"WS_WEBHOOK_BASE_URL": url, "WS_WEBHOOK_API_KEY": "the-api-key"}
        return wsctl(line, "--provider", "walletshield", "-o", "json", env=env, status=status)

    return run


@pytest.fixture
def send(wsctl):
    """Sends one webhook, and gives what became of it."""

    def run(url, *options, provider="walletshield", **env):
        Path("key").write_text(wire.KEYS[provider])
        line = f"trigger --provider {provider} --key-file key --key-id k --body - --yes -o json --to"
        return wsctl(line, url, *options, stdin="{}", env=env, status=None).json[0]

    return run
