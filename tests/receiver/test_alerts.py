"""The rules in deploy/alerts.yml, run by Prometheus's own promtool."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.support import ROOT, free_port, wire
from tests.support.inbox import Listener, pull, receiving

RULES = ROOT / "deploy" / "alerts.yml"
NOW = "0+60x500"
"""A timestamp that keeps up with the clock, sampled each minute."""
HEALTHY = {
    'up{job="wsctl"}': "1x500",
    'wsctl_requests_total{status="503"}': "0x500",
    'wsctl_requests_total{status="401"}': "0x500",
    **dict.fromkeys(("wsctl_store_up", "wsctl_node_up"), "1x500"),
    **dict.fromkeys(("wsctl_job_stalled", "wsctl_held_transfers", "wsctl_quarantined_events"), "0x500"),
    **dict.fromkeys(("wsctl_last_sync_timestamp_seconds", "wsctl_last_event_timestamp_seconds"), NOW),
    **dict.fromkeys(("wsctl_forwards_oldest_timestamp_seconds", "wsctl_chain_oldest_waiting_timestamp_seconds"), NOW),
    **dict.fromkeys(("wsctl_chain_advanced_timestamp_seconds", "wsctl_chain_scanned_timestamp_seconds"), NOW),
    "wsctl_backlog_oldest_timestamp_seconds": NOW,
    "wsctl_chain_finality_seconds": "5x500",
    **dict.fromkeys(("wsctl_forwards_dead", "wsctl_disputed_credits", "wsctl_unprovable_deposits"), "0x500"),
    "wsctl_disk_free_bytes": "9000000000x500",
}
TROUBLE = [
    ("WsctlDown", 'up{job="wsctl"}', "0x500"),
    ("WsctlDown", "wsctl_store_up", "0x500"),
    ("WsctlAnswers503", 'wsctl_requests_total{status="503"}', "0x397 1x100"),
    ("WsctlRefusesSignatures", 'wsctl_requests_total{status="401"}', "0x397 1x100"),
    ("WsctlSyncFails", "wsctl_last_sync_timestamp_seconds", "0x500"),
    ("WsctlJobStalled", "wsctl_job_stalled", "1x500"),
    ("WsctlBacklogWaits", "wsctl_backlog_oldest_timestamp_seconds", "0x500"),
    ("WsctlNothingArrives", "wsctl_last_event_timestamp_seconds", "0x500"),
    ("WsctlMoneyWaitsForAPerson", "wsctl_held_transfers", "1x500"),
    ("WsctlMoneyWaitsForAPerson", "wsctl_quarantined_events", "1x500"),
    ("WsctlCreditInDispute", "wsctl_disputed_credits", "1x500"),
    ("WsctlDepositsLackProof", "wsctl_unprovable_deposits", "1x500"),
    ("WsctlAppTakesNoMessages", "wsctl_forwards_dead", "1x500"),
    ("WsctlAppTakesNoMessages", "wsctl_forwards_oldest_timestamp_seconds", "0x500"),
    ("WsctlDiskAlmostFull", "wsctl_disk_free_bytes", "1000x500"),
    ("WsctlNodeFails", "wsctl_node_up", "0x500"),
    ("WsctlNodeFails", "wsctl_chain_advanced_timestamp_seconds", "0x500"),
    ("WsctlDepositOverdue", "wsctl_chain_oldest_waiting_timestamp_seconds", "0x500"),
    ("WsctlScanStuck", "wsctl_chain_scanned_timestamp_seconds", "0x500"),
    ("WsctlScanStuck", "wsctl_chain_scanned_timestamp_seconds", "0+2.4x500"),  # at 4% of the chain's speed
]
SLOW_FINALITY = {
    "wsctl_chain_finality_seconds": "6000x500",
    **dict.fromkeys(
        ("wsctl_chain_advanced_timestamp_seconds", "wsctl_chain_oldest_waiting_timestamp_seconds"), "-6000+60x500"
    ),
}
"""A healthy chain such as Linea, whose blocks become final in lots, 100 minutes late."""


def case(series, *alerts):
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts]
    expression = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": expression, "eval_time": "400m", "exp_samples": firing}],
    }


def test_each_alert_fires_on_its_own_trouble_and_on_nothing_else(tmp_path):
    promtool = shutil.which("promtool") or pytest.skip("promtool is not installed")
    assert {alert for alert, _, _ in TROUBLE} == {*re.findall(r"alert: (\w+)", RULES.read_text())}
    cases = [case(HEALTHY), case(HEALTHY | SLOW_FINALITY)]
    cases += [case(HEALTHY | {name: values}, alert) for alert, name, values in TROUBLE]
    (tests := tmp_path / "tests.yml").write_text(
        json.dumps({"rule_files": [str(RULES)], "evaluation_interval": "5m", "tests": cases})
    )
    done = subprocess.run([promtool, "test", "rules", tests], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_listen_serves_what_the_rules_read(wsctl):
    receiving(wsctl, "walletshield")
    listener = Listener(wsctl, "--metrics-port", port := free_port())
    pull(wsctl, wire.activity("finalized"))

    def scrape():
        return httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text

    text = scrape()
    assert {*re.findall(r"wsctl_\w+", Path(RULES).read_text())} <= {*re.findall(r"# TYPE (\w+)", text)}
    assert 'outcome="signature_mismatch",profile="walletshield",status="401"} 0.0' in text
    assert 'outcome="not_stored",profile="walletshield",status="503"} 0.0' in text
    assert "wsctl_last_event_timestamp_seconds{" not in text  # what was pulled is no sign that webhooks arrive
    listener.send("walletshield", wire.activity("finalized", 2))
    assert "wsctl_last_event_timestamp_seconds{" in scrape()
