"""A key that the provider no longer signs with stops paying, even if a backup brings it back."""

import pytest

from tests.support import wire
from tests.support.inbox import BACKUP_PASSPHRASE, Listener, queued, restore, subscribed, verdicts
from tests.support.wire import activity


def expired(wsctl):
    return {key["key_id"]: key["expired"] for key in wsctl.json("keys list") if key["key_id"]}


@pytest.fixture
def leaked(wsctl, sandbox, app):
    """The key of a backup, which was rotated and removed afterwards."""
    endpoint, _ = subscribed(wsctl, sandbox, app.url, "--wait")
    wsctl("forwards enable", app.url)
    ((key_id, key),) = wsctl("keys export").json.items()
    wsctl("profile export --out backup", env=BACKUP_PASSPHRASE)
    wsctl("webhooks rotate-secret --yes", endpoint)
    wsctl("keys remove webhook-key --yes --key-id", key_id)
    return {"key_id": key_id, "key": key["secret"]}


def test_a_restore_retires_the_key(wsctl, leaked):
    restore(wsctl, "walletshield", "backup")
    assert Listener(wsctl).send("walletshield", activity("finalized"), **leaked) == 401
    assert expired(wsctl) == {leaked["key_id"]: True}
    assert [entry["target"] for entry in wsctl.json("audit list") if entry["action"] == "keys.retire"] == [
        leaked["key_id"]
    ]


def test_what_it_signed_while_the_provider_was_down_is_held(wsctl, sandbox, leaked):
    [watch] = wsctl.json("walletshield subscriptions list")
    event = activity("finalized", subscription_id=watch["id"], **wire.SUBSCRIBED)
    sandbox.fault("walletshield", "cdn-403")
    restore(wsctl, "walletshield", "backup")
    listener = Listener(wsctl)
    assert listener.send("walletshield", event, **leaked) == 200
    listener.stop()
    sandbox.fault("walletshield", "clear")
    wsctl("events sync")
    assert verdicts(wsctl) == {"act_1": "held manual"} and "final+" not in queued(wsctl)
    wsctl("transfers release act_1 --yes --reason", "seen on the chain")
    wsctl("events sync")
    assert verdicts(wsctl) == {"act_1": "creditable"}


def test_a_sync_retires_only_a_key_that_was_rotated_elsewhere(wsctl, sandbox, app):
    endpoint, _ = subscribed(wsctl, sandbox, app.url)
    wsctl("keys set webhook-key --key-id for-tests", stdin=wire.KEYS["walletshield"])
    second = wsctl.json("webhooks rotate-secret --yes", endpoint)["key_id"]
    assert wsctl.json("events sync")["retired_keys"] == [] and not any(expired(wsctl).values())
    sandbox.add_profile(wsctl, "walletshield", "elsewhere")
    wsctl("webhooks rotate-secret --yes -p elsewhere", endpoint)
    wsctl("profile use walletshield")
    assert wsctl.json("events sync")["retired_keys"] == [second]
    assert [key_id for key_id, is_expired in expired(wsctl).items() if is_expired] == [second]
