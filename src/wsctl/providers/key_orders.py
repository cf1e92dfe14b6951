"""The order of the keys in the documented payloads.

Sorting a JSON object (Go's maps, `jq -S`, a jsonb column) destroys the order that was signed, and only
knowing it can undo that. An order here is a guess to try: the signature decides.
"""

from collections.abc import Collection

_ORDERS = [
    {key: place for place, key in enumerate(order.split())}
    for order in (
        "eventId type tenantId createdAt data",
        "id kind status",
        "walletId chainFamily address",
        "caseId walletId assetId amountRaw",
        "networkKey address assetId balanceRaw recommendedMinRaw",
        "message endpointId",
        "event id applicationId chainId chainTokenId address amount txHash blockHeight txStatus "
        "confirmations minConfirmations",
        "event id applicationId appOrderNo chainId chainTokenId toAddress amount txHash status",
        "event id requestId itemId applicationId chainId chainTokenId stage fromAddressId fromAddress "
        "toAddress amount txHash status failureReasonCode failureReasonMessage retryTimes gasFee "
        "gasFeeCurrency gasFunding relatedRechargeIds createdTime finishedTime",
        "id status txHash feeAddress userAddress amount failureReasonMessage",
        "event id subscriptionId applicationId chainId chainTokenId contractAddress fromAddress toAddress "
        "amount txHash blockHeight directionMatched addressNature",
        "schema_version event_type event_id delivery_id subscription_id network chain is_testnet simulated "
        "asset token_contract address tx_hash block_number block_hash block_time occurred_at "
        "transaction_index event_index event_index_scope from to direction event_kind amount_raw decimals "
        "amount confirmation_policy confirmation_status balance_snapshot reverts_event_id client_reference "
        "activity_id reverts_activity_id",
        "schema_version event_type event_id reconciliation_id recovery_run_id delivery_id subscription_id "
        "network chain chain_id is_testnet simulated asset token_contract address decimals client_reference "
        "occurred_at confirmation_policy event_kind confirmation_status change_direction delta_raw delta "
        "observed_before observed_after boundary_finality coverage_gap payment_eligible reason activity_id "
        "amount amount_raw balance_snapshot block_hash block_number block_time direction event_index "
        "event_index_scope from reverts_activity_id reverts_event_id to transaction_index tx_hash "
        "balance_comparison_scope",
        "block_number block_hash balance_raw balance consistency snapshot_id queried_at",
        "from_block through_block transfer_details_available before_block_hash through_block_hash",
    )
]


def documented(keys: Collection[str]) -> list[str]:
    """In the order of the payload that is most like them. Keys that it lacks go last."""
    order = max(_ORDERS, key=lambda order: (sum(key in order for key in keys), -len(order)))
    return sorted(keys, key=lambda key: order.get(key, len(order)))
