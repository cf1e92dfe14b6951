"""The manual's commands, run as they are printed."""

import json
import os
import re
import textwrap
from pathlib import Path

import pytest

from tests.support import ROOT, eventually, free_port, manual, wire
from tests.support.inbox import BACKUP_PASSPHRASE, Listener

RUNBOOKS = re.findall(r"^## (.*)", (ROOT / "docs" / "runbooks.md").read_text("utf-8"), re.M)


SHOWN = ["2 delivered", "body_whitespace", "finalized", "webhook-key", "unreadable rows; doubled"]
SHOWN += ["missed webhooks; ", "keys.remove", "profile.import"]


@pytest.mark.parametrize(("runbook", "shows"), [*zip(RUNBOOKS, SHOWN, strict=True)])
def test_runbook(wsctl, sandbox, runbook, shows):
    sandbox.add_profile(wsctl, "walletshield")
    listener = Listener(wsctl, "--save-rejected", "rejected")
    endpoint = wsctl.json("webhooks register --url", listener.url)["id"]
    wsctl(
        f"walletshield subscriptions create --endpoint {endpoint} --network bsc-mainnet --address {wire.WALLET} --wait"
    )
    if "I paid" in runbook:
        wsctl("chain add bsc-mainnet", stdin=f"{sandbox.url}/nodes/bsc-mainnet")
    sandbox.emit("walletshield", "deposit", count=2, dead=runbook == "Deliveries died")
    hashes = [event["tx_hash"] for event in wsctl.json("api GET /v1/events")["data"]]
    Path("credited.csv").write_text("\n".join(["tx_hash", *hashes]))
    Path("orders.csv").write_text(f"order_id,amount,asset,address\n1,5,USDT,{wire.WALLET}\n")
    if "Month-end" in runbook:
        for provider in ("waas", "pqpa"):
            sandbox.add_profile(wsctl, provider)
    capture = json.loads(wsctl("trigger test --live-key").out)
    listener.post(capture | {"body": capture["body"] + "\n"})
    eventually(lambda: [*Path("rejected").glob("rejected-*")])
    values = {
        "ENDPOINT": endpoint,
        "RECEIVER": listener.url,
        "TX_HASH": hashes[0],
        "LEAKED": next(iter(wsctl("keys export").json)),
        "BACKUP": "backup",
        "PROFILE": "walletshield",
        **BACKUP_PASSPHRASE,
        "FROM": "2020-01-01",
        "TO": "2100-01-01",
    }
    if runbook == "Restore a backup":
        wsctl("profile export --out backup", env=BACKUP_PASSPHRASE)
        listener.stop()
    assert shows in manual.bash("".join(manual.blocks("docs/runbooks.md", "sh", runbook)), **values)


def test_the_walk_through(wsctl, app):
    port = str(free_port())
    Path("wsctl.toml").write_text(manual.blocks("docs/walkthrough.md", "toml")[0].replace("8080", port))
    script = "".join(manual.blocks("docs/walkthrough.md", "sh")).replace("8080", port)
    output = manual.bash(f"{script}sleep 1", APP=app.url, TMPDIR=os.getcwd())
    assert re.search(r"bsc-mainnet +USDT .* 20 ", output)
    assert sum(json.loads(request.body)["data"].get("creditable", 0) for request in app.requests) == 3


def test_the_readmes_three_commands(wsctl):
    commands, smoke = manual.blocks("README.md", "sh", "Three commands")
    Path("three.sh").write_text(f"{commands.replace('tests/', f'{ROOT}/tests/')}{smoke.strip()} || echo exited $?")
    output = manual.bash("wsctl sandbox run --provider waas -- bash -e three.sh")
    assert re.search(r"dead.*yes.*fail +dead deliveries.*exited 1", output, re.S) and Path("smoke.xml").exists()


def test_the_readmes_first_deposit(wsctl):
    script = manual.blocks("README.md", "sh", "A first deposit")[0].replace("8080", str(free_port()))
    # A busy machine may need longer than the README's pause.
    wait = "until [ $(wsctl transfers list | grep -cE 'verified|contradicted') = 2 ]; do sleep 1; done"
    Path("first.sh").write_text(script.replace("sleep 8", wait))
    output = manual.bash("wsctl sandbox run -- bash -e first.sh")
    assert re.search(r"alice +25 .* yes +verified", output) and re.search(r"1000000 .* no: held +contradicted", output)


def test_the_worked_example_of_the_four_rules(wsctl):
    script = "".join(manual.blocks("docs/deciding.md", "sh", "One deposit, four rules"))
    Path("rules.sh").write_text(script.replace("8080", str(free_port())))
    output = manual.bash("wsctl sandbox run --provider pqpa -- bash -e rules.sh")
    assert "is taken back: dust" in output
    entries = re.findall(r"(credit|reversal) +(-?100)\S* +USDT +(\w+) +chain", output)
    assert entries[1:] == [("credit", "100", "alice"), ("reversal", "-100", "alice"), ("credit", "100", "alice")]


@pytest.mark.parametrize("provider", wire.PROVIDERS)
def test_the_github_actions_job(wsctl, provider):
    script = textwrap.dedent(manual.blocks("docs/proof.md", "yaml")[0].partition("run: |\n")[2])
    assert len(script.splitlines()) < 15
    script = script.replace("walletshield", provider).replace("3000", str(free_port()))
    start = Path("start-receiver")
    start.write_text(f"#!/bin/sh\nPYTHONPATH={ROOT} exec python -m tests.support.till $SANDBOX_PROVIDER $2 $4\n")
    start.chmod(0o700)
    manual.bash(script)
    assert re.search('failures="0".*skipped="0".*"exact amount"', Path("smoke.xml").read_text(), re.S)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], (
                    page.name,
                    anchor,
                )
