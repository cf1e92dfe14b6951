import json
import stat
import subprocess
from pathlib import Path

import keyring
import pytest

from tests.support import accounts, wire
from tests.support.inbox import Listener, push, receiving, sql, subscribed
from tests.support.keychain import Keychain
from tests.support.terminal import on_terminal
from wsctl.store import schema

ADD = "profile add prod --provider walletshield --base-url http://127.0.0.1:9"
NO_KEY = {"WSCTL_KEY": ""}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_add_says_what_is_missing_and_the_first_is_active(wsctl):
    added = wsctl("profile add first --provider WaaS -o json")
    assert added.json["missing"] == ["base-url", "auth-recipe", "api-key", "api-secret", "tenant-id", "webhook-key"]
    assert "wsctl keys set api-key -p first" in added.err
    wsctl(ADD)
    assert [(p["name"], p["active"]) for p in wsctl.json("profile list", env=NO_KEY)] == [
        ("first", True),
        ("prod", False),
    ]
    wsctl("profile use prod")
    assert wsctl.json("profile show")["provider"] == "walletshield"
    assert stat.S_IMODE((wsctl.home / "prod.db").stat().st_mode) == 0o600
    assert wsctl.error(ADD, status=2)["code"] == "exists"


@pytest.mark.parametrize(
    "arguments",
    [
        "../x --provider waas",
        "x --provider waas --base-url http://example.invalid",
        "x --provider waas --base-url https://user:hunter2@example.invalid",
        "x --provider walletshield --base-url https://example.invalid/v1",
        "x --provider pqpa --callback-path hooks",
        "x --provider pqpa --tenant-id 1",
        "x --provider pqpa --store postgresql://user:hunter2@127.0.0.1:9/db",
        "x",
    ],
)
def test_a_bad_profile_is_not_made(wsctl, arguments):
    assert "hunter2" not in wsctl(f"profile add {arguments}", status=2).err
    assert not wsctl.home.exists()


def test_settings_are_checked_and_can_be_removed(wsctl):
    receiving(wsctl, "pqpa")
    assert wsctl.json("profile set Sign_Query=TRUE --callback-path /a --callback-path /b")["options"] == {
        "sign-query": "true"
    }
    wsctl("profile set sign-query=maybe", status=2)
    wsctl("profile set colour=blue", status=2)
    shown = wsctl.json("profile set sign-query=")
    assert (shown["options"], shown["callback_paths"]) == ({}, ["/a", "/b"])


def test_with_nothing_to_lock_it_nothing_is_stored(wsctl):
    assert wsctl.error(ADD, env=NO_KEY, status=4)["code"] == "locked"
    assert not wsctl.home.exists()


@pytest.mark.parametrize(("variable", "secret"), [("WSCTL_KEY", "ab" * 32), ("WSCTL_PASSPHRASE", "sésame ouvre")])
def test_a_variable_and_its_file_twin_unlock(wsctl, variable, secret):
    wsctl(ADD, env=NO_KEY | {variable: secret})
    Path("secret").write_bytes(f"\ufeff{secret}\r\n".encode())
    wsctl("profile show", env=NO_KEY | {f"{variable}_FILE": "secret"})
    before = contents(wsctl.home)
    assert (
        wsctl.error("keys set api-key", stdin="k", env=NO_KEY | {variable: "cd" * 32}, status=4)["code"] == "wrong_key"
    )
    assert contents(wsctl.home) == before


def test_a_passphrase_and_a_secret_can_be_typed_unseen(wsctl):
    assert on_terminal(wsctl, ADD, answers=[("Passphrase:", "sesame"), ("Again:", "sesame")], env=NO_KEY)[0] == 0
    answers = [("Passphrase:", "sesame"), ("api-key:", "typed-api-key")]
    status, screen = on_terminal(wsctl, "keys set api-key", answers=answers, env=NO_KEY)
    assert status == 0 and "sesame" not in screen and "typed-api-key" not in screen


@pytest.mark.parametrize("priority", [1, 0.5])
def test_the_keychain_unlocks_unless_it_is_a_plain_file(wsctl, monkeypatch, priority):
    keychain = Keychain()
    keychain.priority = priority
    monkeypatch.setattr(keyring, "get_keyring", lambda: keychain)
    wsctl(ADD, env=NO_KEY, status=0 if priority == 1 else 4)
    if priority == 1:
        assert wsctl.json("profile show", env=NO_KEY)["unlock"] == "keychain"
        wsctl("profile remove prod --yes")
    assert keychain.entries == {}


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE sealed SET value = substr(value, 1, 20) WHERE name = 'credential/api-key'",
        "UPDATE sealed SET value = 'text' WHERE name = 'credential/api-key'",
        "UPDATE sealed SET value = (SELECT value FROM sealed WHERE name LIKE '%api-key') WHERE name = 'settings'",
        "UPDATE meta SET value = 'pqpa' WHERE name = 'provider'",
        "UPDATE meta SET value = '{}' WHERE name = 'data_key'",
    ],
)
def test_tampering_exits_4_and_changes_nothing(wsctl, tampering):
    wsctl(ADD)
    wsctl("keys set api-key", stdin="the-api-key")
    sql(wsctl, "prod", tampering)
    before = contents(wsctl.home)
    wsctl("keys set api-secret", stdin="another", status=4)
    assert contents(wsctl.home) == before


def test_a_newer_format_is_refused_untouched(wsctl):
    wsctl(ADD)
    sql(wsctl, "prod", "UPDATE meta SET value = '99' WHERE name = 'format'")
    before = contents(wsctl.home)
    assert wsctl.error("profile show", status=2)["code"] == "format_too_new"
    assert contents(wsctl.home) == before


def test_a_migration_is_all_or_nothing(wsctl, store, monkeypatch):
    receiving(wsctl, "walletshield", *store)
    push(wsctl, "walletshield", wire.activity("finalized"))
    today = schema.MIGRATIONS

    def later(db):
        db.query("CREATE TABLE later (a TEXT DEFAULT '{}', b TEXT DEFAULT ';')")

    monkeypatch.setattr(schema, "MIGRATIONS", [*today, later, lambda db: db.query("DELETE FROM nowhere")])
    wsctl("transfers list", status=5)
    monkeypatch.setattr(schema, "MIGRATIONS", [*today, later])
    assert len(wsctl.json("transfers list")) == 1
    monkeypatch.setattr(schema, "MIGRATIONS", today)
    assert wsctl.error("transfers list", status=2)["code"] == "format_too_new"


def test_processes_that_write_at_once_lose_nothing(wsctl, store):
    wsctl(ADD, *store)
    writers = [wsctl.start(f"keys set webhook-key --key-id k{n}", stdin=subprocess.PIPE) for n in range(4)]
    writers += [wsctl.start("profile set", setting) for setting in ("credit-confirmed=true", "callback-path=/x")]
    for number, writer in enumerate(writers[:4]):
        writer.stdin.write(f"whsec_{number}")
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * 6
    assert {name: key["secret"] for name, key in wsctl("keys export").json.items()} == {
        f"k{n}": f"whsec_{n}" for n in range(4)
    }
    shown = wsctl.json("profile show")
    assert (shown["options"], shown["callback_paths"]) == ({"credit-confirmed": "true"}, ["/x"])


def test_no_secret_is_in_any_file_or_output(wsctl, sandbox):
    said = []

    def run(line, **settings):
        result = wsctl(line, "--debug", status=None, **settings)
        said.append(result.out + result.err)
        return result

    for provider in wire.PROVIDERS:
        sandbox.add_profile(wsctl, provider)
    listener = Listener(wsctl, *(f"-p{provider}" for provider in wire.PROVIDERS), "--save-rejected", wsctl.home / "no")
    endpoint = run(f"walletshield webhooks register --url {listener.url}/walletshield/webhook -o json").json["id"]
    run(f"webhooks rotate-secret {endpoint} --yes --exec cat -p walletshield")
    run(f"webhooks test {endpoint} --wait -p walletshield")
    run(f"forwards enable {listener.url}/nowhere -p walletshield")
    assert listener.send("pqpa", wire.sample("pqpa", "recharge")) == 200
    assert listener.send("pqpa", wire.sample("pqpa", "recharge"), key="wrong") == 401
    for provider in wire.PROVIDERS:
        for line in ("deliveries list", "profile show", "keys list", "smoke", "status", "events list", "events export"):
            run(f"{line} -p {provider} -o json")
    run("keys set api-key ws_example_key")
    run("keys set ws_example_key")
    secrets = [key["secret"] for key in wsctl("keys export -p walletshield").json.values()]
    secrets += [wsctl("keys export forward-secret -p walletshield").out.strip(), "11" * 32]
    secrets += [*accounts.API_KEYS.values(), *accounts.API_SECRETS.values()]
    haystack = "".join(said).encode() + json.dumps(listener.lines()).encode() + b"".join(contents(wsctl.home).values())
    assert len(secrets) == 9 and b"> GET" in haystack
    assert [secret for secret in secrets if secret.encode() in haystack] == []


def test_the_environment_alone_writes_nothing(wsctl, sandbox, app):
    for provider in ("waas", "walletshield"):
        assert wsctl.json("deliveries list --provider", provider, env=sandbox.env(provider)) == []
    refused = wsctl.error(
        "webhooks register --provider walletshield --url", app.url, env=sandbox.env("walletshield"), status=4
    )
    assert refused["code"] == "profile_required"
    assert all(request["method"] == "GET" for request in sandbox.requests("walletshield"))
    assert not wsctl.home.exists()


def test_a_credential_and_its_url_come_from_one_source(wsctl, sandbox, app):
    sandbox.add_profile(wsctl, "walletshield")
    elsewhere = {"WS_WEBHOOK_BASE_URL": app.url}
    wsctl("webhooks list", env=elsewhere)
    wsctl("webhooks list --provider walletshield", env=elsewhere, status=4)
    assert app.requests == []


def test_keys_travel_as_keys_json(wsctl):
    wsctl(ADD)
    keyring = {
        "old": {"secret": "whsec_old_secret", "expires_at": 5},
        "new": {"secret": "whsec_new_secret", "expires_at": None},
    }
    Path("in.json").write_bytes(("\ufeff" + json.dumps(keyring, indent=1).replace("\n", "\r\n")).encode())
    wsctl("keys import in.json")
    wsctl("keys set api-key", stdin="the-api-key\n")
    wsctl("keys import -", stdin='{"old": {"secret": "whsec_old_secret"}}')  # does not revive it
    wsctl("keys export --out out.json")
    assert json.loads(Path("out.json").read_text()) == keyring
    assert stat.S_IMODE(Path("out.json").stat().st_mode) == 0o600
    clash = json.dumps({"other": {"secret": "whsec_x"}, "new": {"secret": "whsec_changed"}})
    assert wsctl.error("keys import -", stdin=clash, status=3)["code"] == "key_changed"
    wsctl("keys remove webhook-key --key-id old --yes")
    assert [(key["name"], key["key_id"]) for key in wsctl.json("keys list")] == [
        ("api-key", None),
        ("webhook-key", "new"),
    ]


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"k": "whsec_x"}', '{"k": {"secret": "a"}, "k": {"secret": "b"}}'])
def test_a_malformed_keys_json_is_refused(wsctl, text):
    wsctl(ADD)
    assert wsctl.error("keys import -", stdin=text, status=2)["code"] == "invalid_key"


def test_remove_guards_the_inbox_and_stops_a_running_listener(wsctl):
    receiving(wsctl, "walletshield")
    listener = Listener(wsctl)
    assert listener.send("walletshield", wire.activity("finalized")) == 200
    assert wsctl.error("profile remove walletshield --yes", status=2)["code"] == "inbox_not_empty"
    wsctl("profile remove walletshield --yes --delete-events")
    assert listener.send("walletshield", wire.activity("finalized", 2)) == 503
    assert wsctl.json("profile list") == []


def test_an_export_opens_elsewhere_whole(wsctl, sandbox, app, store, tmp_path):
    subscribed(wsctl, sandbox, app.url)
    wsctl("forwards enable", app.url)
    sandbox.emit("walletshield", "reorg", count=3, deliver=False)
    wsctl("events sync")
    views = [f"{noun} list -o json" for noun in ("events", "transfers", "forwards", "cursors", "keys")]
    before = [wsctl(view).json for view in views]
    passphrase = {"WSCTL_EXPORT_PASSPHRASE": "carry me"}
    exported = wsctl.json("profile export --out backup", env=passphrase)
    wsctl("profile export --out backup", env=passphrase, status=2)

    elsewhere = {"WSCTL_HOME": str(tmp_path / "elsewhere"), "WSCTL_KEY": "22" * 32}
    wsctl("profile import walletshield backup", *store, env=elsewhere | {"WSCTL_EXPORT_PASSPHRASE": "wrong"}, status=4)
    imported = wsctl.json("profile import walletshield backup", *store, env=elsewhere | passphrase)
    assert imported["events"] == exported["events"] == len(before[0]) > 0
    assert [wsctl(view, env=elsewhere).json for view in views] == before
    sandbox.emit("walletshield", "deposit", deliver=False)
    assert wsctl.json("events sync", env=elsewhere)["read"] == 1
    assert wsctl.json("profile export --out again", env=elsewhere | passphrase)["events"] == len(before[0]) + 1


def test_rekey_shuts_out_the_old_key_and_a_listen_that_has_it(wsctl, store):
    receiving(wsctl, "walletshield", *store)
    listener = Listener(wsctl)
    wsctl("profile rekey --yes", status=4)
    wsctl("profile rekey --yes", env={"WSCTL_NEW_KEY": "33" * 32})
    wsctl("keys list", status=4)
    assert (
        wsctl("keys export", env={"WSCTL_KEY": "33" * 32}).json["key_example_001"]["secret"]
        == wire.KEYS["walletshield"]
    )
    assert listener.send("walletshield", wire.activity("finalized")) == 503
    assert listener.http.get("/healthz").status_code == 503
    assert wsctl.json("events list", env={"WSCTL_KEY": "33" * 32}) == []


def test_another_secret_under_a_stored_key_id_takes_replace(wsctl):
    receiving(wsctl, "walletshield")
    command, stored = "keys set webhook-key --key-id key_example_001", wsctl("keys export").out
    assert "--replace" in wsctl(command, stdin="whsec_typo", status=2).err
    assert wsctl("keys export").out == stored
    assert wsctl.json(command, "--expires-at", "1970-01-01", stdin=wire.KEYS["walletshield"])["expired"]
    wsctl(command, "--replace", stdin="whsec_meant")
    assert wsctl("keys export").json == {"key_example_001": {"secret": "whsec_meant", "expires_at": None}}
    wsctl("keys set api-key --expires-at 1970-01-01", stdin="key", status=2)


@pytest.mark.parametrize("backend", ["SecretService.Keyring", "kwallet.DBusKeyring", "libsecret.Keyring", "no.Such"])
def test_a_keychain_that_cannot_be_reached_is_named(wsctl, backend):
    env = NO_KEY | {"PYTHON_KEYRING_BACKEND": f"keyring.backends.{backend}", "DBUS_SESSION_BUS_ADDRESS": ""}
    assert "keychain is unavailable" in wsctl.process(ADD, "--unlock", "keychain", env=env, status=4).err
    assert "WSCTL_KEY" in wsctl.process(ADD, env=env, status=4).err


def test_a_database_that_is_not_unicode_is_refused(wsctl, cluster):
    store = cluster.new_database("ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    assert "LATIN1" in wsctl(ADD, "--store", store, status=2).err
    assert wsctl.json("profile list") == []


def test_a_damaged_file_hides_no_other_profile_and_can_be_removed(wsctl):
    wsctl(ADD)
    (wsctl.home / "broken.db").write_text("not a database" * 100)
    assert [profile["provider"] for profile in wsctl.json("profile list")] == [None, "walletshield"]
    wsctl("profile remove broken --yes", status=2)
    wsctl("profile remove broken --yes --delete-events")
    assert len(wsctl.json("profile list")) == 1


def test_a_shared_store_is_never_locked_by_one_keychain(wsctl, postgres, monkeypatch):
    monkeypatch.setattr(keyring, "get_keyring", Keychain)
    wsctl(ADD, "--store", postgres, "--unlock", "keychain", status=2)
    wsctl(ADD, "--store", postgres, env=NO_KEY, status=4)
