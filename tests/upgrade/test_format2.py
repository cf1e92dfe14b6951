"""Profiles and backups that release 0.2.0 wrote, opened by today's wsctl.

Commands of 0.2.0 are slow, so each provider has one long history, which every test copies.
"""

import shutil
from types import SimpleNamespace

import httpx
import pytest

from tests.support import released, wire
from tests.support.inbox import Listener, push, receiving, sql, verdicts
from tests.support.released import PASSPHRASE, Released, forwards_as_released
from tests.support.sandbox import sandbox_running
from tests.support.wire import MONEY, ON_BSC, WALLET, activity, sample, transaction, waas_event
from tests.upgrade.common import assert_ledger_has_each_credit_once, database, deliver, final, layout, recharge
from wsctl.addresses import tron_address
from wsctl.store import schema

APP = "http://127.0.0.1:9/"
BSC_USDT = ON_BSC["token_contract"]
MORE = {"amount": "99", "amount_raw": "99000000"}
OTHER = {"subscription_id": "sub_other"}
ON_TRON = {"network": "tron-mainnet", "chain": "TRON", "token_contract": "TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6t"}
ON_TRON |= {"address": tron_address(b"\x22" * 20), "from": tron_address(b"\x33" * 20)}
ON_TRON |= {"tx_hash": "09" * 32, "block_hash": "bb" * 32, "event_index_scope": "transaction"}
CREATED, STRANGERS, UNPAID = ("0x" + byte * 20 for byte in ("44", "55", "77"))


class Chain:
    """The sandbox's BSC."""

    def __init__(self, sandbox):
        self._sandbox, self.url = sandbox, f"{sandbox.url}/nodes/bsc-mainnet"

    def pay(self, amount):
        """Makes a final payment to `WALLET`, and returns the fields with which WalletShield would announce it."""
        self._sandbox.emit("pqpa", "unannounced", amount=str(amount), address=WALLET)
        call = {"id": 1, "method": "eth_getLogs", "params": [{"fromBlock": hex(12_000_000)}]}
        log = httpx.post(self.url, json=call, trust_env=False).json()["result"][-1]
        place = {"tx_hash": log["transactionHash"], "block_hash": log["blockHash"]}
        place |= {"block_number": int(log["blockNumber"], 16), "event_index": int(log["logIndex"], 16)}
        return ON_BSC | place | worth(amount) | {"from": f"0x{log['topics'][1][-40:]}"}


def worth(amount):
    return {"amount": str(amount), "amount_raw": str(amount * 10**18)}


def deposit(number, status="COMPLETED", **data):
    place = {"networkKey": "ethereum", "address": WALLET, "txHash": f"0x{number:064x}"}
    return transaction(status, f"evt-{number}-{status}", id=f"tx-{number}", **MONEY | place | data)


def manual_credit(number, asset):
    event = waas_event("MANUAL_DEPOSIT_CREDITED", caseId=f"case-{number}", assetId=asset, amountRaw="5", walletId="w")
    return event | {"eventId": f"evt-case-{number}"}


def walletshield_history(old, chain):
    """Ethereum and TRON have no node. BSC gets one after its first deposit."""
    old("forwards enable --since 2020-01-01", APP)
    old.push(
        "walletshield",
        *(activity("detected", 1), final(1)),
        *(final(2), final(2, **OTHER)),
        *(final(3), activity("reverted", 3)),
        *(activity("detected", 4), final(4, **MORE)),
        final(5, token_contract="0x" + "66" * 20),
        *(final(6), final(6, **MORE)),
        *(final(7), final(8, tx_hash=f"0x{7:064x}")),
        activity("detected", 9, **ON_TRON),
        wire.sign("walletshield", final(10, **chain.pay(10)), age=60),
    )
    old("chain add bsc-mainnet", stdin=chain.url)
    sql(old, "walletshield", "UPDATE nodes SET added_at = added_at - 1")  # a capture is dated to the second
    paid = {amount: chain.pay(amount) for amount in (11, 12, 13, 17, 19, 20)}
    not_mined_yet = ON_BSC | {"block_number": 99_000_000}
    old.push(
        "walletshield",
        *(final(11, **paid[11]), final(11, **paid[11], **OTHER)),
        final(12, **paid[12] | {"address": UNPAID, "to": UNPAID}),
        final(13, **paid[13] | {"address": STRANGERS, "to": STRANGERS}),
        *(final(14, **not_mined_yet), final(15, **not_mined_yet)),
        final(17, **paid[17]),
        final(19, **paid[19] | worth(1900)),
    )
    old("chain check", status=None)
    found = {finding["amount"]: finding["id"] for finding in old.json("chain scan")}
    old("transfers hold act_17 --reason Review")
    for name in ("act_4", "act_5", "act_7", "act_12", "act_14", "act_17", found["20"]):
        old("transfers release --yes", name)
    deliver(old, "walletshield")
    old.push("walletshield", final(18))
    return paid


def pqpa_history(old, chain):
    """Token 50 is undescribed. Token 51 was only ever credited while its chain had a node, which has been removed."""
    old("forwards enable --since 2020-01-01", APP)
    old("assets set chain:12 token:51 --chain bsc-mainnet --decimals 18 --contract", BSC_USDT)
    old("addresses set --chain bsc-mainnet --reference ann", WALLET)
    old("chain add bsc-mainnet", stdin=chain.url)
    paid = chain.pay(7)
    on_bsc = {"txHash": paid["tx_hash"], "blockHeight": paid["block_number"], "amount": "7"}
    old.push(
        "pqpa",
        recharge(1),
        recharge(2, chainId=12, chainTokenId=51, address=WALLET) | on_bsc,
        recharge(3, "FAILED", chainTokenId=52),
        recharge(4, chainTokenId=53),
    )
    old.push("pqpa", recharge(4, "FAILED", chainTokenId=53))
    old("chain check")
    old("chain remove bsc-mainnet --yes")
    deliver(old, "pqpa")


def waas_history(old, chain):
    """USDT is described for every network at once, and USDC not at all."""
    old("forwards enable --since 2020-01-01", APP)
    old("assets set * USDT --decimals 6 --min-amount 1")
    old("assets set bsc USDT --decimals 18")
    old.push(
        "waas",
        deposit(1),
        deposit(2, networkKey="bsc", amountRaw=str(2 * 10**18)),
        deposit(3, networkKey="polygon", amountRaw="5"),
        deposit(4, assetId="USDC"),
        transaction("COMPLETED", "evt-5", id="tx-5", **MONEY),
        manual_credit(6, "USDC"),
        waas_event("WALLET_CREATED", address=CREATED),
    )
    deliver(old, "waas")


HISTORIES = {"walletshield": walletshield_history, "pqpa": pqpa_history, "waas": waas_history}

# The amount and the basis of each credit.
CREDITS = {
    "walletshield": {
        "act_1": ("12.5", "provider"),
        "act_2": ("12.5", "provider"),  # two subscriptions, one key
        "act_4": ("12.5", "provider"),  # a released conflict
        "act_5": ("12.5", "provider"),  # a released wrong token
        "act_7": ("12.5", "provider"),  # the released one of two ids for one log
        "act_10": ("10", "provider"),  # from before its chain had a node
        "act_11": ("11", "chain"),
        "act_12": ("12", "person"),  # a released contradiction
        "act_14": ("12.5", "person"),  # a released wait
        "act_17": ("17", "chain"),  # held and released
        "act_18": ("12.5", "provider"),  # its message is still queued
        "finding": ("20", "chain"),
    },
    "pqpa": {"recharge:1": ("100.00", "provider"), "recharge:2": ("7", "chain")},
    "waas": {
        "tx-1": ("12.5", "provider"),
        "tx-2": ("2", "provider"),
        "tx-4": (None, "provider"),
        "tx-5": ("12.5", "provider"),  # no address and no customer
        "case-6": (None, "provider"),
    },
}
TRUSTED = {
    "walletshield": {"ethereum-mainnet USDT"},
    "pqpa": {"chain:11 token:50", "chain:11 token:53"},  # the credit in token 53 was taken back
    "waas": {"ethereum USDT", "bsc USDT", "* USDT", "ethereum USDC", "* USDC"},
}


@pytest.fixture(scope="session")
def earlier(tmp_path_factory):
    with released.running("0.2.0", tmp_path_factory.mktemp("release")) as running:
        yield running


@pytest.fixture(scope="module")
def chain():
    with sandbox_running(seed=1) as sandbox:
        yield Chain(sandbox)


@pytest.fixture(scope="module")
def history(earlier, chain, tmp_path_factory):
    """Gives a provider's home and backup, and what 0.2.0 listed at the end."""
    made = {}

    def of(provider):
        if provider not in made:
            folder = tmp_path_factory.mktemp(provider)
            old, backup = Released(earlier, folder / "home"), folder / "backup"
            receiving(old, provider, trusting=False)
            paid = HISTORIES[provider](old, chain)
            old("profile export --out", backup)
            listed = {name: old.json(name, "list") for name in ("transfers", "events", "forwards")}
            made[provider] = SimpleNamespace(home=old.home, backup=backup, paid=paid, **listed)
        return made[provider]

    return of


@pytest.fixture
def old(earlier, wsctl):
    """Release 0.2.0, in the same home as `wsctl`."""
    cli = Released(earlier, wsctl.home)
    yield cli
    cli.kill_all()


@pytest.fixture
def profile_of(history, old):
    """Leaves a provider's history as the only profile, in format 2."""

    def copy(provider, store=()):
        before = history(provider)
        if store:
            old("profile import", provider, before.backup, *store)
        else:
            shutil.copytree(before.home, old.home)
        return before

    return copy


def name_of(transfer_id):
    return "finding" if transfer_id.startswith("bsc-mainnet:") else transfer_id


def credits(wsctl):
    return {name_of(entry["transfer_id"]): (entry["amount"], entry["basis"]) for entry in wsctl.json("ledger list")}


def entries_of(wsctl, name):
    found = (entry for entry in wsctl.json("ledger list") if entry["transfer_id"] == name)
    return [(entry["kind"], entry["amount"]) for entry in found]


def assert_whole(wsctl, provider, before):
    kept = [field for field in before.transfers[0] if field != "chain_detail"]
    for was, now in zip(before.transfers, wsctl.json("transfers list"), strict=True):
        if was["id"] == "act_9":  # pending, in an asset that now needs proof
            now["chain_status"] = None
        assert {field: now[field] for field in kept} == {field: was[field] for field in kept}
    assert credits(wsctl) == CREDITS[provider]
    assert_ledger_has_each_credit_once(wsctl)
    assert wsctl.json("events list") == before.events
    assert forwards_as_released(wsctl) == before.forwards


@pytest.mark.parametrize("provider", HISTORIES)
def test_a_profile_opens_whole_and_deciding_it_again_credits_and_sends_nothing(wsctl, store, profile_of, provider):
    before = profile_of(provider, store)
    assert_whole(wsctl, provider, before)
    wsctl("events reprocess")
    assert_whole(wsctl, provider, before)


@pytest.mark.parametrize("provider", HISTORIES)
def test_a_backup_opens_whole_and_goes_on_crediting(wsctl, store, history, provider):
    before = history(provider)
    content = before.backup.read_bytes()
    wsctl("profile import", provider, before.backup, *store, env=PASSPHRASE)
    assert before.backup.read_bytes() == content
    assert_whole(wsctl, provider, before)

    known, new, name = {
        "walletshield": (final(1), final(100), "act_100"),
        "pqpa": (recharge(1), recharge(100), "recharge:100"),
        "waas": (deposit(1), deposit(100), "tx-100"),
    }[provider]
    assert push(wsctl, provider, known, new)["duplicates"] == 1
    assert credits(wsctl) == CREDITS[provider] | {name: ("100.00" if provider == "pqpa" else "12.5", "provider")}


@pytest.mark.parametrize("provider", HISTORIES)
def test_only_assets_that_were_credited_with_no_node_become_trusted(wsctl, profile_of, provider):
    profile_of(provider)
    trusted = {f"{asset['network']} {asset['asset']}" for asset in wsctl.json("assets list") if asset["trust_provider"]}
    audited = [entry for entry in wsctl.json("audit list") if entry["detail"] == "trust_provider=True"]
    assert trusted == TRUSTED[provider]
    assert sorted(entry["target"] for entry in audited) == sorted(trusted)
    assert {(entry["action"], entry["reason"]) for entry in audited} == {
        ("assets.set", "The profile has been crediting it with no node.")
    }


def test_a_new_deposit_needs_proof_unless_its_asset_became_trusted(wsctl, profile_of, chain):
    profile_of("walletshield")
    push(
        wsctl, "walletshield", final(100), final(101, **ON_TRON | {"tx_hash": "10" * 32}), final(102, **chain.pay(102))
    )
    found = verdicts(wsctl)
    assert [found[f"act_{number}"] for number in (100, 101, 102)] == ["creditable", "awaiting_chain", "awaiting_chain"]
    wsctl("chain check", status=None)
    assert credits(wsctl) == CREDITS["walletshield"] | {"act_100": ("12.5", "provider"), "act_102": ("102", "chain")}


@pytest.mark.parametrize("name", ["act_1", "act_11", "act_12", "act_14", "act_17", "finding"])
def test_a_resend_uses_the_id_that_the_app_already_has(wsctl, profile_of, name):
    before = profile_of("walletshield")
    [key] = {t["credit_key"] for t in before.transfers if t["creditable"] and name_of(t["id"]) == name}
    [had] = [m["id"] for m in before.forwards if (m["credit_key"], m["type"]) == (key, "transfer.final")]
    wsctl("forwards resend --yes", key)
    credit, *others = [m for m in wsctl.json("forwards list --state pending") if m["credit_key"] == key]
    assert credit["id"] == had
    assert [m["type"] for m in others] == ["transfer.updated"] * bool(credit["raw"]["data"]["chain_ref"])


def test_an_entry_for_every_network_goes_on_serving_those_that_used_it(wsctl, profile_of):
    profile_of("waas")
    push(
        wsctl,
        "waas",
        deposit(100),
        deposit(101, amountRaw="999999"),
        deposit(102, networkKey="bsc", amountRaw=str(3 * 10**18)),
        deposit(103, networkKey="bsc", amountRaw="12500000"),
        deposit(104, networkKey="polygon"),
        deposit(105, networkKey="unheard-of"),
    )
    found = [wsctl.json(f"transfers show tx-{number}") for number in range(100, 106)]
    assert [(transfer["amount"], transfer["why_not"]) for transfer in found] == [
        ("12.5", None),
        ("0.999999", "dust"),
        ("3", None),  # its own decimals
        ("0.0000000000125", "dust"),  # and the minimum of *
        ("12.5", "awaiting_chain"),  # nothing was ever credited there, so it is not trusted
        (None, "awaiting_chain"),
    ]


def test_a_credit_with_no_amount_stands_and_gets_one_when_its_decimals_are_set(wsctl, profile_of):
    profile_of("waas")
    push(wsctl, "waas", deposit(100, assetId="USDC"))
    assert "--decimals" in wsctl.json("transfers show tx-100")["chain_detail"]
    assert (entries_of(wsctl, "tx-4"), entries_of(wsctl, "tx-100")) == ([("credit", None)], [])

    wsctl("assets set ethereum USDC --decimals 6")
    assert entries_of(wsctl, "tx-4") == [("credit", None), ("reversal", None), ("credit", "12.5")]
    assert entries_of(wsctl, "tx-100") == [("credit", "12.5")]


def test_a_created_wallet_becomes_ours(wsctl, profile_of):
    profile_of("waas")
    push(wsctl, "waas", deposit(100, fromAddress=CREATED))
    assert verdicts(wsctl)["tx-100"] == "held own_sender"


def test_an_address_that_only_a_contradicted_claim_named_is_no_longer_ours(wsctl, profile_of):
    profile_of("walletshield")
    push(wsctl, "walletshield", final(100, **{"from": STRANGERS}), final(101, address=CREATED, **{"from": WALLET}))
    assert [verdicts(wsctl)[name] for name in ("act_100", "act_101")] == ["creditable", "held own_sender"]


def test_stored_verdicts_count_without_the_node(wsctl, store, profile_of):
    profile_of("walletshield", store)
    wsctl("chain remove bsc-mainnet --yes")
    assert wsctl.error("transfers release act_13 --yes", status=2)["code"] == "cannot_release"
    wsctl("transfers hold act_11 --reason Review")
    assert wsctl.json("transfers release act_11 --yes")["basis"] == "chain"


def test_asking_the_chain_again_leaves_what_was_released(wsctl, profile_of):
    before = profile_of("walletshield")
    wsctl("chain check --since 2020-01-01", status=None)
    assert wsctl.json("transfers show act_10")["chain_status"] == "verified"
    assert credits(wsctl) == CREDITS["walletshield"]
    assert len(wsctl.json("ledger list")) == len(CREDITS["walletshield"])
    assert forwards_as_released(wsctl) == before.forwards


def test_a_released_contradiction_keeps_the_log_that_its_transaction_really_paid(wsctl, old, profile_of):
    """Otherwise that log would come back as a finding, and a release would pay it on top of the credit."""
    before = profile_of("walletshield")
    old("transfers release act_19 --yes")
    finding = f"bsc-mainnet:{before.paid[19]['tx_hash']}:0"
    assert verdicts(wsctl)[finding] == "duplicate"
    wsctl("events reprocess")
    assert [verdicts(wsctl)[name] for name in ("act_19", finding)] == ["creditable", "duplicate"]


def test_the_webhook_of_a_released_finding_pays_nothing_more(wsctl, profile_of):
    before = profile_of("walletshield")
    push(wsctl, "walletshield", final(20, **before.paid[20]))
    wsctl("chain check", status=None)
    assert verdicts(wsctl)["act_20"] == "duplicate"
    assert len(wsctl.json("ledger list")) == len(CREDITS["walletshield"])
    assert forwards_as_released(wsctl) == before.forwards


def test_the_provider_takes_back_an_old_credit_unless_the_chain_backs_it(wsctl, profile_of):
    before = profile_of("walletshield")
    push(wsctl, "walletshield", activity("reverted", 1), activity("reverted", 17, **before.paid[17]))
    assert entries_of(wsctl, "act_1") == [("credit", "12.5"), ("reversal", "12.5")]
    assert entries_of(wsctl, "act_17") == [("credit", "17")]
    assert [dispute["code"] for dispute in wsctl.json("transfers show act_17")["disputes"]] == ["conflict"]


def test_no_setting_changes_an_old_credit(wsctl, profile_of):
    before = profile_of("pqpa")
    wsctl("assets set chain:11 token:50 --min-amount 1000 --no-trust-provider")
    wsctl("assets remove chain:12 token:51 --yes")
    wsctl("addresses set --chain bsc-mainnet --reference carol", WALLET)
    wsctl("events reprocess")
    assert [(e["kind"], e["reference"]) for e in wsctl.json("ledger list") if e["chain_ref"]] == [("credit", "ann")]
    assert entries_of(wsctl, "recharge:1") == [("credit", "100.00")]
    assert forwards_as_released(wsctl) == before.forwards


def test_a_listen_of_the_old_release_acknowledges_nothing_after_the_upgrade(wsctl, store, old):
    receiving(old, "walletshield", *store, trusting=False)
    listener = Listener(old)
    try:
        assert listener.send("walletshield", final(1)) == 200
        assert verdicts(wsctl) == {"act_1": "creditable"}
        unreadable, test = activity("reverted", 1, schema_version="2.0"), sample("walletshield", "webhook-test")
        for event in (final(2), activity("reverted", 1), unreadable, test):
            assert listener.send("walletshield", event) == 503
    finally:
        listener.kill()
    assert [event["event_id"] for event in wsctl.json("events list")] == ["evt_finalized_1"]
    assert old.error("transfers list", status=None)["code"] == "format_too_new"


def test_no_column_is_dropped():
    today = schema.tables(len(schema.MIGRATIONS))
    assert {table: today[table][: len(columns)] for table, columns in schema.tables(2).items()} == schema.tables(2)


def test_an_operators_view_of_every_column_survives(wsctl, store, profile_of):
    profile_of("pqpa", store)
    with database(wsctl, "pqpa", store) as db:
        db.query(f"CREATE VIEW mine AS SELECT {', '.join(schema.tables(2)['transfers'])} FROM transfers")
    assert credits(wsctl) == CREDITS["pqpa"]
    with database(wsctl, "pqpa", store) as db:
        assert db.column("SELECT id FROM mine WHERE payable ORDER BY id") == [*CREDITS["pqpa"]]


@pytest.mark.parametrize("kind", ["VIEW", "TABLE"])
def test_an_operators_own_ledger_is_named_and_left_alone(wsctl, store, profile_of, kind):
    profile_of("pqpa", store)
    with database(wsctl, "pqpa", store) as db:
        db.query(f"CREATE {kind} ledger AS SELECT id FROM transfers WHERE payable")
        error = wsctl.error("transfers list", status=2)
        assert (error["code"], "`ledger`" in error["message"]) == ("name_in_the_way", True)
        assert (schema.format_version(db), db.value("SELECT count(*) FROM ledger")) == (2, 2)
        db.query(f"DROP {kind} ledger")
    assert credits(wsctl) == CREDITS["pqpa"]


def test_the_migrations_give_the_released_schema_and_then_a_fresh_one(wsctl, store, profile_of):
    profile_of("waas", store)
    (wsctl.home / "second.db").touch()
    with database(wsctl, "waas", store) as db, database(wsctl, "second", store) as second:
        if store:
            second.create_schema()
        schema.migrate(second, 2)
        assert layout(second) == layout(db)

    wsctl("transfers list -p waas")
    receiving(wsctl, "waas", *store, name="fresh")
    with database(wsctl, "waas", store) as db, database(wsctl, "fresh", store) as fresh:
        assert layout(db) == layout(fresh)
