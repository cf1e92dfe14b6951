"""The providers' own sample receivers, cut from their documents at test time and run as they are."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest.mock import patch

import pytest

from tests.support import eventually, free_port, provider_document


def _between(document, start, end):
    """From `start` up to, and not including, `end`."""
    text = provider_document(document)
    first = text.index(start)
    return text[first : text.index(end, first)]


def walletshield_code():
    return _between("walletshield.md", "#!/usr/bin/env python3", "\n```")


def waas_python_code():
    return _between("waas.txt", "import os\nimport time", "\nGo\n")


def _module(name, code):
    module = ModuleType(name)
    sys.modules[name] = module  # dataclasses look their module up
    exec(compile(code, name, "exec"), vars(module))
    return module


@cache
def walletshield_sample_module():
    return _module("walletshield_sample", walletshield_code())


def waas_python_verifier(public_key_hex):
    """The sample's `verify_webhook(raw_body, timestamp, signature_header)`."""
    with patch.dict(os.environ, WAAS_WEBHOOK_PUBLIC_KEY_HEX=public_key_hex):
        return _module("waas_sample", waas_python_code()).verify_webhook


@contextmanager
def _listening(command, port, folder, env=None):
    log = folder / "log"
    with log.open("wb") as output:
        child = subprocess.Popen(command, env=os.environ | (env or {}), stdout=output, stderr=output)

    def accepts():
        assert child.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        eventually(accepts)
        yield f"http://127.0.0.1:{port}"
    finally:
        child.kill()
        child.wait()


def _folder(tmp_path, port):
    folder = tmp_path / f"sample-{port}"
    folder.mkdir(parents=True)
    return folder


def _node():
    return shutil.which("node") or pytest.skip("node is not installed")


@contextmanager
def walletshield_sample(tmp_path, keys, *arguments):
    """`keys` maps key ids to secrets. `arguments` go to the sample, which rereads `keyring` each time."""
    code, port = walletshield_code(), free_port()
    folder = _folder(tmp_path, port)
    script, database, keyring = folder / "receiver.py", folder / "receiver.sqlite", folder / "keys.json"
    script.write_text(code, "utf-8")
    keys = keys or {"key_unused": "whsec_unused"}  # it will not start with none
    keyring.touch(0o600)
    keyring.write_text(json.dumps({name: {"secret": key, "expires_at": None} for name, key in keys.items()}))
    command = [sys.executable, script, "--database", database, "--keyring", keyring, "--port", str(port)]
    with _listening([*command, "--allow-local-http", *arguments], port, folder) as root:
        yield SimpleNamespace(url=f"{root}/walletshield/webhook", database=database, keyring=keyring)


@contextmanager
def waas_node_sample(tmp_path, public_key_hex):
    code, node, port = _between("waas.txt", "import { createPublicKey", "\nPython\n"), _node(), free_port()
    code, changed = re.subn(r"\.listen\(8080\)", f'.listen({port}, "127.0.0.1")', code)
    assert changed == 1
    script = _folder(tmp_path, port) / "receiver.mjs"
    script.write_text(code, "utf-8")
    env = {"WAAS_WEBHOOK_PUBLIC_KEY_HEX": public_key_hex}
    with _listening([node, script], port, script.parent, env) as root:
        yield SimpleNamespace(url=f"{root}/waas/webhook")


@contextmanager
def pqpa_express_sample(tmp_path, secret):
    code, node, port = _between("pqpa.txt", "import crypto from", "\n下一步"), _node(), free_port()
    given = os.environ.get("WSCTL_TEST_NODE_MODULES")
    places = [Path(given), Path(given) / "node_modules"] if given else []
    modules = next((place for place in places if (place / "express").is_dir()), None)
    if modules is None:
        pytest.skip("WSCTL_TEST_NODE_MODULES does not name a folder with express in it")
    script = _folder(tmp_path, port) / "receiver.mjs"
    script.write_text(f'{code}\napp.listen({port}, "127.0.0.1");\n', "utf-8")
    (script.parent / "node_modules").symlink_to(modules.resolve())  # ES modules ignore NODE_PATH
    with _listening([node, script], port, script.parent, {"PQPA_SECRET": secret}) as root:
        yield SimpleNamespace(url=f"{root}/callback")
