"""The order of a report's rows: failures first, and among those, where the most money is at stake."""

from decimal import Decimal

from wsctl.check_rows import Check

_SEVERITIES = "fail", "warn"
_TIERS = (
    # No money can arrive.
    ("credentials", "store", "signing key", "endpoints", "watched addresses", "assets", "listen", "backlog", "app"),
    # Money has been credited that perhaps should not be.
    ("disputes", "seen twice", "not at provider"),
    # Money has arrived, and is not credited.
    ("holds", "proof", "waiting", "node", "forwards", "not forwarded", "quarantine"),
    # Money may have arrived unseen.
    ("dead deliveries", "failing deliveries", "dead, not in inbox", "delivered, not in inbox", "webhook key", "scan"),
)
_TIER_OF = {name: tier for tier, names in enumerate(_TIERS) for name in names}


def rank(row: Check) -> tuple[int, int, Decimal]:
    if row.status not in _SEVERITIES:
        return len(_SEVERITIES), 0, Decimal()
    tier = _TIER_OF.get(row.check, _TIER_OF.get(row.check.split()[0], len(_TIERS)))  # a chain's rows end in its name
    return _SEVERITIES.index(row.status), tier, -Decimal(row.at_stake or 0)
