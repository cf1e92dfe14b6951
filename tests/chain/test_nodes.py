"""Adding a node, and the rows that `status`, `smoke` and `reconcile` have for it."""

import time
from base64 import b64encode

import pytest

from tests.chain.proxy import KEY, Proxy
from tests.chain.steps import rows
from tests.support import wire
from tests.support.inbox import BACKUP_PASSPHRASE, push, receiving, restore, sql
from tests.support.sandbox import receiver_running
from tests.support.terminal import on_terminal


@pytest.mark.parametrize(
    ("arguments", "text", "status", "says"),
    [
        ("ethereum-mainnet", "{url}", 2, "its chain id is 56, and not 1"),
        ("polygon", "{url}", 2, "needs --chain-id"),
        ("polygon --chain-id 0x89", "{url}", 2, "and not 137"),
        ("bsc-mainnet --chain-id 57", "{url}", 2, "with the id 56"),
        ("tron-nile --confirmations 3", "{url}", 2, "solidified"),
        ("tron-mainnet", "{url}", 5, "node"),
        ("bsc-mainnet {url}", "", 2, "never an argument"),
        ("{url}", "", 2, "never an argument"),
        ("bsc-mainnet", "", 2, "No URL"),
        ("bsc-mainnet", f"http://node.example/{KEY}", 2, "https"),
        ("bsc-mainnet", f"wss://127.0.0.1/{KEY}", 2, "URL"),
        ("bsc-mainnet", "{url}\n{url}", 2, "not a header"),
        ("bsc-mainnet", f"http://127.0.0.1:9/{KEY}", 5, "does not answer"),
    ],
)
def test_what_add_refuses(wsctl, proxy, arguments, text, status, says):
    receiving(wsctl, "walletshield")
    refused = wsctl(
        f"chain add {arguments} --debug".format(url=proxy.url), stdin=text.format(url=proxy.url), status=status
    )
    assert says in refused.err
    assert KEY not in refused.err
    assert wsctl.json("chain list") == []


def test_headers_and_a_login_are_sent_and_survive_a_restore(wsctl, node):
    receiving(wsctl, "walletshield")
    with receiver_running(Proxy(node)) as server:
        url = server.url.replace("//", "//ann:p%40ss@")
        wsctl("chain add BSC-Mainnet", stdin=f"\ufeff\r\n {url}/rpc?key=1 \r\nX-Api-Key : {KEY}\r\n\r\n")
        wsctl("profile export --out backup", env=BACKUP_PASSPHRASE)
        restore(wsctl, "walletshield", "backup")
        server.requests.clear()
        wsctl("chain check")
    request = server.requests[-1]
    assert (len(server.requests), request.path, request.headers["x-api-key"]) == (1, "/rpc?key=1", KEY)
    assert request.headers["authorization"] == f"Basic {b64encode(b'ann:p@ss').decode()}"
    assert "chain.add" in wsctl("audit list").out


def test_the_prompt_hides_the_url(wsctl, proxy):
    receiving(wsctl, "walletshield")
    status, screen = on_terminal(wsctl, "chain add bsc-mainnet", answers=[("URL:", proxy.url), ("or nothing:", "")])
    assert (status, KEY in screen) == (0, False)


def test_confirmations_stand_in_for_the_tag_and_a_new_node_keeps_the_cursor(wsctl, node):
    receiving(wsctl, "walletshield")
    head = int(node.call("eth_blockNumber"), 16)
    assert wsctl.json("chain add mine --chain-id 56 --confirmations 2", stdin=node.url)["final_block"] == head - 2
    node.mine(10)
    replaced = wsctl.json("chain add mine", stdin=node.url)
    assert (replaced["final_block"], replaced["scanned_block"]) == (head + 8, head - 2)


def test_each_row_can_fail(wsctl, node, proxy, checked, monkeypatch):
    checked()
    names = [f"{kind} bsc-mainnet" for kind in ("node", "waiting", "scan")]
    assert [rows(wsctl)[name][0] for name in names] == ["pass"] * 3
    for fault, says in (("HTTP 500", "HTTP 500"), ("another chain", "another chain")):
        proxy.play(fault)
        assert rows(wsctl)[names[0]][0] == "fail"
        assert says in rows(wsctl)[names[0]][1]
    node.mine(100)
    proxy.play(None)
    wsctl("chain scan")
    proxy.play("lags")
    assert rows(wsctl)[names[0]][0] == "warn"

    proxy.play(None)
    tx = node.pay()
    node.finalize()
    wsctl("assets set ethereum-mainnet USDT --trust-provider")
    push(wsctl, "walletshield", node.activity(tx), wire.activity("finalized", 2))
    assert rows(wsctl)[names[1]][0] == "pass"
    sql(wsctl, "walletshield", "UPDATE transfers SET occurred_at = ?", time.time())
    later = time.time() + 7200
    monkeypatch.setattr("time.time", lambda: later)
    found = rows(wsctl)
    assert [found[name][0] for name in (*names, "without a node")] == ["fail", "fail", "warn", "warn"]
    assert "1 deposit waiting, the oldest for 2h" in found[names[1]][1]
