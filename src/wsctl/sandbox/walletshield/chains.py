"""The six networks as WalletShield collects them: their health, and the gaps."""

from typing import Annotated

from msgspec import Meta

from wsctl import clock
from wsctl.providers.fixtures import Payload
from wsctl.providers.walletshield.fixtures import token
from wsctl.sandbox.blockchain import BLOCK_SECONDS, Blockchain
from wsctl.sandbox.walletshield.access import check_network
from wsctl.sandbox.walletshield.paging import PageQuery, Pager
from wsctl.sandbox.web import ApiRequest, JsonResponse
from wsctl.times import rfc3339

MAX_ADDITIONAL_BLOCKS = 10_000
_FINALITY_BLOCKS = 20
_GAP_BLOCKS = 100
_STALL_SECONDS = 2 * 3600


class _GapPage(PageQuery, kw_only=True):
    network: str
    limit: Annotated[int, Meta(ge=1, le=200)] = 100


class CollectedChain(Blockchain):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.on_demand = self.facts.on_demand
        self.last_gap: Payload | None = None
        self.stalled_at: int | None = None
        self.unprocessed_block: int | None = None
        self.down = False

    @property
    def collected(self) -> int:
        return self.stalled_at or self.head

    def stall(self) -> None:
        self.stalled_at = self.collected
        self.mine(_STALL_SECONDS // BLOCK_SECONDS)

    def clear_faults(self) -> None:
        self.stalled_at, self.unprocessed_block, self.down = None, None, False

    def view(self, state: str) -> Payload:
        """`state` is the collection state, which follows from the subscriptions."""
        contract, decimals = token(self.name)
        healthy = state == "running" and not self.stalled_at
        confirmations = {"min": 1, "max": MAX_ADDITIONAL_BLOCKS}
        faucet = {
            "native_token_url": None,
            "test_usdt_url": None,
            "instructions": "Use `wsctl sandbox emit`.",
        }
        return {
            "network": self.name,
            "chain": self.facts.chain,
            "chain_id": self.facts.chain_id,
            "is_testnet": self.facts.testnet,
            "status": "unavailable" if self.down else "available" if healthy else "degraded",
            "collection_mode": "on_demand" if self.on_demand else "continuous",
            "collection_state": state,
            "assets": [
                {
                    "asset": "USDT",
                    "token_contract": contract,
                    "decimals": decimals,
                    "is_test_asset": self.facts.testnet,
                }
            ],
            "confirmation_policies": [
                {"mode": "finalized", "default": True},
                {"mode": "confirmations", "default": False, "additional_blocks": confirmations},
            ],
            "faucet": faucet if self.facts.testnet else None,
            "explorer_tx_url_template": f"https://explorer.example.invalid/{self.name}/tx/{{tx_hash}}",
            "collection_progress": self._progress(state == "running"),
            "processing_coverage": {
                "status": "incomplete" if self.unprocessed_block else "no_known_gaps",
                "unresolved_count": 1 if self.unprocessed_block else 0,
                "first_block": self.unprocessed_block,
                "last_block": self.unprocessed_block,
            },
            **({"last_collection_gap": self.last_gap} if self.last_gap else {}),
        }

    def _progress(self, running: bool) -> Payload:
        collected = self.collected
        lag = self.head - collected
        return {
            "head_block": collected + lag,
            "finalized_block": collected + lag - _FINALITY_BLOCKS,
            "collected_through": collected,
            "matched_through": collected,
            "observed_at": rfc3339(int(clock.now())),
            "lag_blocks": lag if running else None,
            "processed_block_age_seconds": (lag + 1) * BLOCK_SECONDS if running else None,
            "last_error_code": "rpc_timeout" if running and self.stalled_at else None,
        }


class Gaps:
    def __init__(self, pager: Pager) -> None:
        self._pager = pager
        self._all: list[Payload] = []

    def skip(self, chain: CollectedChain) -> Payload:
        """Mines blocks that WalletShield does not scan, records them as a gap, and returns their range."""
        through = chain.mine(_GAP_BLOCKS + 1) - 1
        now = rfc3339(int(clock.now()))
        span = {
            "from_block": through - _GAP_BLOCKS + 1,
            "through_block": through,
            "restart_block": through + 1,
            "reason": "balance_recovery" if chain.on_demand else "expired_backlog",
            "transfer_details_available": False,
        }
        anchor = {"anchor_hash": chain.block_hash(through), "anchor_time": now, "cutoff_time": now}
        chain.last_gap = span | anchor
        self._all.append({"id": len(self._all) + 1, "network": chain.name, **span, "created_at": now})
        return span

    def page(self, call: ApiRequest) -> JsonResponse:
        query = call.query(_GapPage)
        check_network(call, query.network)
        page = self._pager.page(query, self._all, lambda gap: gap["network"] == query.network, dict, resumable=True)
        caveat = {"scope": "network_collection_history", "payment_completeness_guaranteed": False}
        return JsonResponse(200, page.body | caveat)
