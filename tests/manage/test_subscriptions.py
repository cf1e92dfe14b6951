from pathlib import Path

import pytest

from tests.support import eventually, wire
from tests.support.faults import kill_at, unfinished, writes
from tests.support.inbox import push, subscribed
from tests.support.judges import walletshield_sample

CHECKSUMMED = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"  # from EIP-55
TRON = "TD5gsCwxykWsLN9aPrq2TAfNjByuZKYp4E"
SHEET = f'network,address,reference\nbsc-mainnet,{CHECKSUMMED},"order 1, a"\ntron-nile,{TRON},\n'
SUBSCRIPTIONS = "walletshield subscriptions"


@pytest.fixture
def endpoint(wsctl, sandbox, app):
    sandbox.add_profile(wsctl, "walletshield")
    return wsctl.json("webhooks register --url", app.url)["id"]


def import_sheet(wsctl, endpoint, text, status=0):
    Path("sheet.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return wsctl(f"{SUBSCRIPTIONS} import sheet.csv --rate 1e6 --yes -o json --endpoint {endpoint}", status=status)


def test_walletshields_quick_start(wsctl, sandbox, tmp_path):
    sandbox.add_profile(wsctl, "walletshield")
    networks = {network["network"]: network for network in wsctl.json("walletshield networks")}
    sepolia = networks["ethereum-sepolia"]
    assert (sepolia["health"], sepolia["provider_status"], sepolia["decimals"]) == ("idle", "degraded", 6)
    with walletshield_sample(tmp_path, {}) as receiver:
        endpoint = wsctl.json("webhooks register --description 'test receiver' --url", receiver.url)["id"]
        wsctl("keys export --out", receiver.keyring)
        for network, scenario in (
            ("ethereum-sepolia", "incoming"),
            ("bsc-testnet", "outgoing"),
            ("tron-nile", "incoming"),
        ):
            assert (
                wsctl.json(f"webhooks test {endpoint} --network {network} --scenario {scenario} --wait")["http_status"]
                == 204
            )
        where = f"--network ethereum-sepolia --address {wire.WALLET}"
        watch = wsctl.json(
            f"{SUBSCRIPTIONS} create --endpoint {endpoint} {where} --notify-detected --reference r --wait"
        )
        assert (watch["status"], watch["notify_detected"]) == ("active", True) and watch["start_block"]
        sandbox.emit("walletshield", "deposit", amount="12.5")
        eventually(lambda: len(wsctl.json("deliveries list --status delivered")) == 5)
    assert wsctl.json("events sync --subscription", watch["id"])["new"] == 2
    assert wsctl.json(f"walletshield balances {where}")[0]["balance"] == "12.5"
    assert wsctl.json(f"{SUBSCRIPTIONS} stop {watch['id']} --yes")["status"] == "stopped"


def test_create_and_every_filter(wsctl, sandbox, app, endpoint):
    terms = f"--network BSC-Mainnet --address {CHECKSUMMED} --confirmations 5 --reference r"
    create = f"{SUBSCRIPTIONS} create {terms} --endpoint"
    first = wsctl(create, endpoint, "-o", "json")
    assert (first.json["address"], first.json["confirmations"]) == (CHECKSUMMED.lower(), 5)
    assert "covers nothing yet" in first.err and "credit-confirmed" in first.err
    assert wsctl.json(create, endpoint, "--wait")["id"] == first.json["id"]
    assert wsctl.error(create, endpoint, "--reference", "other", status=3)["code"] == "subscription_conflict"
    wsctl(create, endpoint, "--notify-detected", status=2)
    other = wsctl.json("webhooks register --url", app.url + "/other")["id"]
    assert f"{endpoint} watches" in wsctl(create, other, "--reference", "other").err
    counts = {"--status ACTIVE": 2, "--network tron-nile": 0, f"--network bsc-mainnet --address {CHECKSUMMED}": 2}
    counts |= {"--reference r": 1, f"--id {first.json['id']}": 1, f"--endpoint {other}": 1}
    assert {filters: len(wsctl.json(f"{SUBSCRIPTIONS} list {filters}")) for filters in counts} == counts


@pytest.mark.parametrize(
    ("network", "address"),
    [
        ("bsc-mainnet", CHECKSUMMED[:-1] + "D"),
        ("bsc-mainnet", TRON),
        ("tron-nile", TRON[:-1] + "F"),
        ("tron-nile", TRON.lower()),
        ("solana", TRON),
    ],
)
def test_a_mistyped_address_is_never_sent(wsctl, sandbox, endpoint, network, address):
    wsctl(f"{SUBSCRIPTIONS} create --endpoint {endpoint} --network {network} --address {address}", status=2)
    assert len(writes(sandbox, "walletshield")) == 1


def test_an_unknown_balance_is_not_zero(wsctl, app):
    snapshot = '{"data": {"network": "tron-nile", "address": "T", "status": "pending", "balance": null}}'
    app.handler = lambda request: (200, snapshot)
    env = {"WS_WEBHOOK_BASE_URL": app.url, "WS_WEBHOOK_API_KEY": "key"}
    assert "unknown" in wsctl(f"walletshield balances --network tron-nile --address {TRON}", env=env).out


def test_stop_syncs_first_and_a_late_payment_is_seen_not_credited(wsctl, sandbox, app):
    endpoint, watch = subscribed(wsctl, sandbox, app.url)
    wsctl("webhooks pause", endpoint)
    sandbox.emit("walletshield", "deposit")
    wsctl(f"{SUBSCRIPTIONS} stop {watch}", status=2)
    assert wsctl.json(f"{SUBSCRIPTIONS} stop {watch} --yes")["cancelled_deliveries"] == 1
    wsctl("keys set webhook-key --key-id key_example_001", stdin=wire.KEYS["walletshield"])
    push(wsctl, "walletshield", wire.activity("finalized", subscription_id=watch))
    assert sorted(event["state"] for event in wsctl.json("events list")) == ["accepted", "audit_only"]
    assert {(t["creditable"], t["hold"]) for t in wsctl.json("transfers list")} == {
        (True, None),
        (False, "its subscription was stopped"),
    }


@pytest.mark.parametrize(
    "text",
    [
        SHEET,
        "\ufeff" + SHEET.replace("\n", "\r\n"),
        f"Wallets, October;;\n\n;;\nNetwork; ADDRESS ;Reference\n"
        f" BSC-Mainnet ;\xa0{CHECKSUMMED};order 1, a\n;;\nTRON-NILE;{TRON}\n\n",
        f"sep=\t\nnote\tClient_Reference\taddress\tnetwork\n"
        f"x\torder 1, a\t{CHECKSUMMED}\tbsc-mainnet\n\t\t{TRON}\ttron-nile",
        SHEET + SHEET,
    ],
    ids=["plain", "windows", "semicolons", "tabs", "pasted twice"],
)
def test_a_sheet_gives_the_same_result_however_it_is_saved(wsctl, endpoint, text):
    assert [row["outcome"] for row in import_sheet(wsctl, endpoint, text).json] == ["created"] * 2
    made = {(watch["network"], watch["address"], watch["reference"]) for watch in wsctl.json(f"{SUBSCRIPTIONS} list")}
    assert made == {("bsc-mainnet", CHECKSUMMED.lower(), "order 1, a"), ("tron-nile", TRON, None)}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (
            SHEET + f"mars,{TRON},\nbsc-mainnet,0x12,\ntron-nile,{TRON},again\nbsc-testnet,{wire.WALLET},a,b\n",
            "line 4|line 5|line 6|line 7",
        ),
        (SHEET.encode("utf-16-le"), "UTF-8"),
        (SHEET.replace("order", "Bestellübung").encode("cp1252"), "UTF-8"),
        (SHEET.replace('a"', "a"), "quote"),
        (SHEET.replace("address", "where"), "no column address"),
    ],
    ids=["bad rows", "utf-16 without its BOM", "cp1252", "open quote", "no header"],
)
def test_a_bad_sheet_sends_nothing_and_names_each_cause(wsctl, sandbox, endpoint, text, named):
    message = import_sheet(wsctl, endpoint, text, status=2).error["message"]
    assert all(name in message for name in named.split("|"))
    assert len(writes(sandbox, "walletshield")) == 1


def test_a_rerun_of_an_import_creates_nothing_twice(wsctl, sandbox, endpoint):
    Path("sheet.csv").write_text(SHEET)
    kill_at(wsctl, sandbox, "walletshield", f"{SUBSCRIPTIONS} import sheet.csv --yes --endpoint {endpoint}", "POST")
    assert [row["outcome"] for row in import_sheet(wsctl, endpoint, SHEET).json] == ["exists", "created"]
    assert len(wsctl.json(f"{SUBSCRIPTIONS} list")) == 2 and unfinished(wsctl) == []
    assert "line 2" in import_sheet(wsctl, endpoint, SHEET.replace("order 1", "order 2"), status=2).error["message"]
