"""A shop with three accounts, from the orders to the month's totals."""

import json
import time
from collections import Counter
from decimal import Decimal
from pathlib import Path

from tests.support import eventually, wire
from tests.support.evm import USDT
from tests.support.inbox import Listener, push, receiving, verdicts
from tests.support.terminal import on_terminal
from wsctl.times import rfc3339

TREASURY = "0x" + "77" * 20
# What each customer does about an order of 10, and what the order comes to.
HABITS = [
    ([("deposit", "10")], "paid"),
    ([("deposit", "9")], "underpaid"),
    ([("deposit", "11")], "overpaid"),
    ([("deposit", "10")], "late"),
    ([("deposit", "4"), ("deposit", "6")], "paid"),
    ([("deposit", "10"), ("deposit", "10")], "overpaid"),
    ([("reorg", "10")], "unpaid"),
    ([("deposit", "0.001")], "unpaid"),
    ([("duplicates", "10")], "paid"),
    ([], "unpaid"),
]


def troubles(rows):
    return {(row["profile"], row["check"]): row for row in rows if row["status"] in ("warn", "fail")}


def live_key(wsctl):
    [(key_id, key)] = wsctl("keys export -p walletshield").json.items()
    return {"key_id": key_id, "key": key["secret"]}


def test_two_hundred_customers(wsctl, sandbox):
    for provider in wire.PROVIDERS:
        sandbox.add_profile(wsctl, provider)
    token = f"--chain bsc-mainnet --symbol USDT --contract {USDT} --min-amount 0.01"
    wsctl(f"assets set -p pqpa chain:11 token:50 --decimals 18 {token}")
    wsctl("assets set -p waas ethereum USDT --chain ethereum-mainnet --symbol USDT --decimals 6 --min-amount 0.01")
    wsctl("assets set -p walletshield bsc-mainnet USDT --min-amount 0.01")
    wsctl(f"addresses set -p walletshield {TREASURY} --chain bsc-mainnet --role treasury")
    listener = Listener(wsctl, "--all")
    sandbox.set_pqpa_callback(f"{listener.url}/pqpa/webhook")
    wsctl(f"webhooks register -p waas --url {listener.url}/waas/webhook")
    endpoint = wsctl.json(f"webhooks register -p walletshield --url {listener.url}/walletshield/webhook")["id"]
    customers = [(wire.PROVIDERS[n % 3], f"0x{n + 1:040x}", *HABITS[n % 10]) for n in range(200)]
    watched = [address for provider, address, _, _ in customers if provider == "walletshield"]
    Path("wallets.csv").write_text("\n".join(["network,address", *(f"bsc-mainnet,{address}" for address in watched)]))
    wsctl(f"walletshield subscriptions import wallets.csv --endpoint {endpoint} --rate 1e6 --yes")

    now, rows, expected = int(time.time()), ["order_id,amount,asset,address,created_at,expires_at"], {}
    for number, (provider, address, payments, status) in enumerate(customers):
        expires = now - 60 if status == "late" else now + 3600
        rows.append(f"o{number},10.00,USDT,{address},{rfc3339(now - 3600)},{rfc3339(expires)}")
        expected[f"o{number}"] = status
        is_lost = number % 7 == 0 and provider != "pqpa"
        for scenario, amount in payments:
            sandbox.emit(provider, scenario, amount=amount, address=address, deliver=not is_lost)
    sandbox.emit("pqpa", "deposit", amount="3", dead=True)  # at an address that no order has
    sandbox.emit("walletshield", "forged", amount="10", address=customers[29][1])
    sweep = wire.activity("finalized", **wire.ON_BSC, address=TREASURY) | {"from": watched[0]}
    assert listener.send("walletshield", sweep, **live_key(wsctl)) == 200
    Path("orders.csv").write_text("\n".join(rows))
    eventually(lambda: wsctl.json("deliveries list --all --status pending --limit 1") == [])
    eventually(lambda: wsctl.json("transfers list --all --address", customers[29][1]))

    found = troubles(wsctl.json("reconcile --all", status=1))
    assert {*found} == {
        ("waas", "missed webhooks"),
        ("walletshield", "missed webhooks"),
        ("walletshield", "not at provider"),
        ("walletshield", "holds"),
        ("pqpa", "dead, not in inbox"),
    }
    assert {row["order_id"]: row["status"] for row in wsctl.json("orders match orders.csv --all")}["o29"] == "pending"
    for name in (("walletshield", "not at provider"), ("pqpa", "dead, not in inbox")):
        wsctl(found[name]["fix"].removeprefix("wsctl "), "--yes")
    assert troubles(wsctl.json("reconcile --all --strict")) == {}

    matched = wsctl.json("orders match orders.csv --all --exit-code", status=1)
    assert {row["order_id"]: row["status"] for row in matched} == expected | {None: "unmatched"}
    Path("orders.csv").write_text("\n".join([rows[0], *rows[:0:-1]]))
    assert wsctl.json("orders match orders.csv --all") == matched

    truth = Counter()
    for provider, chain in zip(wire.PROVIDERS, ("ethereum-mainnet", "bsc-mainnet", "bsc-mainnet"), strict=True):
        [total] = sandbox.totals(provider)
        dust = sum(Decimal("0.001") for p, _, payments, _ in customers if p == provider and payments == HABITS[7][0])
        truth[chain] += (Decimal(total["amount"] or 0) or Decimal(total["amount_raw"]) / 10**6) - dust
    totals = wsctl.json("transfers totals --all")
    assert {total["chain"]: Decimal(total["amount"]) for total in totals} == truth
    assert [total["profile"] for total in totals] == [None, "waas"]
    by_day = wsctl.json("transfers totals --all --by day")
    assert sum(Decimal(total["amount"] or 0) for total in by_day) == truth.total()
    assert {total["day"] for total in by_day if total["count"]} <= {rfc3339(at)[:10] for at in (now, time.time())}
    assert len(wsctl("status --all --strict").out.splitlines()) <= 12
    assert "Matching" in on_terminal(wsctl, "orders match orders.csv --all")[1]


def test_one_account_that_fails_hides_no_other(wsctl, sandbox):
    sandbox.add_profile(wsctl, "waas")
    sandbox.emit("waas", "deposit")
    receiving(wsctl, "pqpa", name="unreachable")
    wsctl("keys set api-key", stdin="key")
    wsctl("profile add locked --provider waas", env={"WSCTL_KEY": "22" * 32})
    synced = wsctl("events sync --all -o json", status=4)
    assert {row["profile"]: row["new"] for row in synced.json}["waas"] == 1
    assert synced.error["message"].startswith("locked: ")
    for command in ("status", "smoke", "reconcile"):
        failing = troubles(wsctl.json(command, "--all", status=4))
        assert {name for (name, _), row in failing.items() if row["status"] == "fail"} >= {"locked", "unreachable"}
    [transfer] = wsctl.json("transfers list --all", status=4)
    assert wsctl.json("transfers show -p unreachable -p waas", transfer["id"])["profile"] == "waas"
    assert {row["profile"] for row in wsctl.json("audit list --all", status=4)} == {"waas", "unreachable"}
    assert wsctl.json("transfers totals --all", status=4)[0]["count"] == 1
    Path("orders.csv").write_text("order_id,amount,asset,reference\n1,5,USDT,customer-1\n")
    assert wsctl("orders match orders.csv --all", status=4).out == ""


def test_orders_that_cannot_be_read(wsctl):
    receiving(wsctl, "pqpa")
    for rows, says in [
        ("1,5,USDT,a\n1,6,USDT,b", "lines 2 and 3"),
        ("1,5,USDT,", "line 2: it has no address"),
        ("1,-1,USDT,a", "below zero"),
        ('1,"1,500",USDT,a', "may be 1500 or 1.5"),
        ("1,5 USDC,USDT,a", "is not in USDT"),
        ("", "no rows"),
    ]:
        Path("orders.csv").write_text(f"Order No,Amount,Currency,Reference\n{rows}")
        assert says in wsctl.error("orders match orders.csv", status=2)["message"]


def test_words_that_could_leave_a_paid_order_unpaid(wsctl):
    receiving(wsctl, "walletshield")
    push(wsctl, "walletshield", wire.activity("finalized", **wire.ON_BSC))
    head = "order_id,amount,asset,address,chain,Expires (UTC)"
    Path("orders.csv").write_text(f"{head}\n1,12.5,usdt,{wire.WALLET},BEP20,2020-01-01\n2,1,USDT-BEP20,{TREASURY},,")
    matched = wsctl("orders match orders.csv -o json")
    assert ([row["status"] for row in matched.json], "'usdt-bep20'" in matched.err) == (["late", "unpaid"], True)
    for damaged in ("0x4444...4444", wire.WALLET[:-1], "4.44E+39"):
        Path("orders.csv").write_text(f"{head}\n1,12.5,USDT,{damaged},,")
        assert "line 2: the address" in wsctl.error("orders match orders.csv", status=2)["message"]


def test_a_deposit_goes_by_its_address_and_else_by_its_reference(wsctl):
    receiving(wsctl, "walletshield")
    events = [wire.activity("finalized", 1), wire.activity("finalized", 2, address=TREASURY)]
    push(wsctl, "walletshield", *(event | {"client_reference": "ann"} for event in events))
    by_address, by_reference = f"1,12.5,USDT,{wire.WALLET},", "2,12.5,USDT,,ann"
    for rows, paid in [
        ([by_address, by_reference], [("1", ["act_1"]), ("2", ["act_2"])]),
        ([by_reference], [("2", ["act_1", "act_2"])]),
        ([by_address], [("1", ["act_1"]), (None, ["act_2"])]),
    ]:
        Path("orders.csv").write_text("\n".join(["order_id,amount,asset,address,reference", *rows]))
        assert [(row["order_id"], row["transfer_ids"]) for row in wsctl.json("orders match orders.csv")] == paid


def test_pruning_keeps_the_books_and_the_archive_brings_the_payloads_back(wsctl, app, store):
    name = receiving(wsctl, "walletshield", *store)
    wsctl("forwards enable --since 2000-01-01", app.url)
    events = [wire.activity("finalized", number) for number in range(300)]
    push(wsctl, "walletshield", *events, wire.activity("finalized", 999, amount="0"))
    listener = Listener(wsctl)
    eventually(lambda: len(wsctl.json("forwards list --state delivered")) == 300)
    before = (wsctl.json("transfers totals"), verdicts(wsctl))
    exported, size = wsctl("events export").out, sum(file.stat().st_size for file in wsctl.home.glob(f"{name}.db*"))
    line = "events prune --before 2100-01-01 --archive old.jsonl"
    assert wsctl.error(line, status=2)["code"] == "confirmation_required"
    assert wsctl.json(line, "--yes") == {"events": 300, "messages": 300, "archive": "old.jsonl"}
    assert store or sum(file.stat().st_size for file in wsctl.home.glob(f"{name}.db*")) < size / 2
    assert [json.loads(line)["body"] for line in wsctl("events export").out.splitlines()] == [
        json.loads(exported.splitlines()[-1])["body"]
    ]

    assert listener.send("walletshield", events[0]) == 200
    wsctl("events reprocess")
    assert (wsctl.json("transfers totals"), verdicts(wsctl)) == before
    assert wsctl.json("forwards list --state pending") == [] and len(app.requests) == 300
    wsctl("keys remove webhook-key --yes --key-id", wire.KEY_IDS["walletshield"])
    assert wsctl.json("events import old.jsonl")["restored"] == 300
    assert wsctl("events export").out == exported
    assert wsctl.error(line, "--yes", status=2)["code"] == "exists"
