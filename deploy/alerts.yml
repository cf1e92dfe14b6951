# Prometheus rules for `wsctl listen --metrics-port`. They assume that its scrape job is named wsctl.
groups:
  - name: wsctl
    rules:
      - alert: WsctlDown
        expr: up{job="wsctl"} == 0 or wsctl_store_up == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "Webhooks are not being taken."}
      - alert: WsctlAnswers503
        expr: sum by (profile, outcome) (increase(wsctl_requests_total{status="503"}[5m])) > 0
        labels: {severity: page}
        annotations: {summary: "The provider is being told to retry. The label outcome says why."}
      - alert: WsctlRefusesSignatures
        expr: sum by (profile, outcome) (increase(wsctl_requests_total{status="401"}[15m])) > 0
        labels: {severity: ticket}
        annotations: {summary: "A key or a proxy is wrong, or someone is probing."}
      - alert: WsctlSyncFails
        expr: time() - wsctl_last_sync_timestamp_seconds > 900
        labels: {severity: ticket}
        annotations: {summary: "No sync has worked for 15 minutes."}
      - alert: WsctlJobStalled
        expr: wsctl_job_stalled == 1
        for: 1m
        labels: {severity: page}
        annotations: {summary: "A background job makes no progress."}
      - alert: WsctlBacklogWaits
        expr: time() - wsctl_backlog_oldest_timestamp_seconds > 60
        labels: {severity: page}
        annotations: {summary: "Webhooks are acknowledged, but not decided. `wsctl status` says why."}
      - alert: WsctlNothingArrives
        # Set this above your longest quiet spell.
        expr: time() - wsctl_last_event_timestamp_seconds > 6 * 3600
        labels: {severity: ticket}
        annotations: {summary: "No webhook has come for hours."}
      - alert: WsctlMoneyWaitsForAPerson
        expr: max by (profile) (wsctl_held_transfers) > 0 or max by (profile) (wsctl_quarantined_events) > 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "A transfer is held, or an event is in quarantine."}
      - alert: WsctlCreditInDispute
        expr: max by (profile) (wsctl_disputed_credits) > 0
        labels: {severity: page}
        annotations: {summary: "The provider contradicts a credit that the chain backs. A signing key may have leaked."}
      - alert: WsctlDepositsLackProof
        expr: max by (profile) (wsctl_unprovable_deposits) > 0
        labels: {severity: page}
        annotations: {summary: "Deposits cannot be credited. `wsctl status` names the missing asset or node."}
      - alert: WsctlAppTakesNoMessages
        expr: wsctl_forwards_dead > 0 or time() - wsctl_forwards_oldest_timestamp_seconds > 300
        labels: {severity: page}
        annotations: {summary: "Your app is not taking its messages."}
      - alert: WsctlDiskAlmostFull
        expr: wsctl_disk_free_bytes < 1024 ^ 3
        labels: {severity: page}
        annotations: {summary: "Under 1 GiB is free where the profile is."}
      - alert: WsctlNodeFails
        expr: wsctl_node_up == 0 or time() - wsctl_chain_advanced_timestamp_seconds > 1800 + wsctl_chain_finality_seconds
        for: 2m
        labels: {severity: page}
        annotations: {summary: "A node is down, on another chain or standing still, so deposits wait."}
      - alert: WsctlDepositOverdue
        expr: time() - wsctl_chain_oldest_waiting_timestamp_seconds > 1800 + wsctl_chain_finality_seconds
        labels: {severity: ticket}
        annotations: {summary: "A deposit has waited 30 minutes longer than its chain takes to finalize."}
      - alert: WsctlScanStuck
        # Set this above twice your --scan-every.
        expr: time() - wsctl_chain_scanned_timestamp_seconds > 3600
        labels: {severity: ticket}
        annotations: {summary: "The scan is an hour behind: it is stuck, too slow, or knows no address."}
