"""The trials of `smoke --balance-cmd`: what each sends to a receiver, what should be credited, and advice if it
fails."""

from typing import NamedTuple


class Trial(NamedTuple):
    name: str
    scenario: str
    amount: int
    credits: int
    """How many times the amount must be in the balance at the end."""
    sent: str
    advice: str
    """With placeholders for the provider's `Vocabulary`."""
    copies: int = 1
    """Of each event, sent at the same moment."""


CREDITS_ONCE = Trial(
    "credits once",
    "deposit",
    26,
    1,
    "every stage of a deposit",
    "Credit a deposit once, when {final}, and print the balance in whole tokens. --decimals sets the token's.",
)
DUPLICATES = Trial(
    "duplicates",
    "duplicates",
    12,
    1,
    "every webhook of a deposit twice",
    "A provider sends again when an answer is lost. Store each credit under its {key}, and credit that key once.",
)
CONCURRENT_DUPLICATES = Trial(
    "concurrent duplicates",
    "final-only",
    14,
    1,
    "the final webhook of a deposit 8 times at once, and no earlier stage",
    "Looking for a credit and then adding it is a race. Let a unique constraint on {key} decide, in the "
    "transaction that credits. And credit a deposit whose pending stage never arrived.",
    copies=8,
)
PENDING_ONLY = Trial(
    "pending only",
    "pending-only",
    174,
    0,
    "only the pending stages of a deposit",
    "A pending deposit may never complete. Credit only when {final}.",
)
LATE_PENDING = Trial(
    "late pending",
    "late-pending",
    3110,
    1,
    "the final webhook of a deposit before its pending stages",
    "Webhooks arrive in any order. Credit the final one by itself, and never move a final deposit back to pending.",
)
LATE_SNAPSHOT = Trial(
    "late snapshot",
    "late-snapshot",
    3512,
    1,
    "two events with different ids that both show one deposit as final",
    "A late event carries the deposit as it is by then, so the event's id is not enough. Credit each {key} once.",
)
REORG = Trial(
    "reorg",
    "reorg",
    40,
    0,
    "a deposit, and then the news that the chain has dropped it",
    "Credit only when {final}. {reversal}",
)
REVERSAL_FIRST = Trial(
    "reversal first",
    "reversal-first",
    20,
    0,
    "the news that the chain has dropped a deposit, and then that deposit's earlier webhooks",
    "Record the reversal under its {key} even if you have not seen it yet, and then credit nothing under that key.",
)
REMINED = Trial(
    "remined",
    "remined",
    252,
    1,
    "a deposit that the chain drops, and then the same transaction mined again under a new id",
    "Take the first back, and credit the second. Key credits and reversals by {key}, not by transaction hash.",
)
RETRY_AFTER_REORG = Trial(
    "retry after reorg",
    "retry-after-reorg",
    3512,
    0,
    "a deposit, the news that the chain has dropped it, and then its final webhook again",
    "Keep a reversed credit, marked as reversed, so that a repeat of its {key} credits nothing. {reversal}",
)
DROPPED = Trial(
    "dropped",
    "dropped",
    18,
    0,
    "a pending deposit, and then the news that the chain has dropped it",
    "Take back only what you have credited, and credit only when {final}.",
)
TWO_SUBSCRIPTIONS = Trial(
    "two subscriptions",
    "two-subscriptions",
    230,
    1,
    "one deposit under two subscriptions to its address",
    "Each subscription has its own deliveries of the same money. Credit each {key} once.",
)
BALANCE_RECONCILED = Trial(
    "balance reconciled",
    "wallet.balance.reconciled",
    3512,
    0,
    "the news that the address's balance rose during a gap in coverage",
    "That is a net change with no transaction, and its payment_eligible is false. Leave it to a person.",
)
WITHDRAWAL = Trial(
    "withdrawal",
    "withdrawal",
    192,
    0,
    "a completed withdrawal that names the address",
    "Credit only when {incoming}, and let the balance command count deposits only.",
)
TESTNET = Trial(
    "testnet",
    "deposit",
    18,
    0,
    "a deposit to the same address on the testnet",
    "Test money is free. Credit only the networks that you accept, and never one with is_testnet.",
)
WRONG_TOKEN = Trial(
    "wrong token",
    "wrong-token",
    230,
    0,
    "a deposit of a token that is named USDT and has another contract",
    "Anyone can deploy such a token. Compare token_contract with the one that you expect on that network.",
)
TWO_IN_ONE = Trial(
    "two in one transaction",
    "two-in-one",
    2904,
    2,
    "two deposits of equal size in one transaction",
    "An exchange pays many at once. Tell deposits apart by {key}, not by transaction hash.",
)
FAILED_DEPOSIT = Trial(
    "failed deposit",
    "failed-deposit",
    230,
    0,
    "a deposit whose status is updated to one that is not final",
    "The same type of event also reports failures and manual reviews. Credit only when {final}.",
)
COLLECT = Trial(
    "collect",
    "collect",
    18,
    0,
    "the news that the address's funds were moved to your collection address",
    "That moves money which was credited before. Credit only when {incoming}.",
)
CHAIN_EVENT = Trial(
    "chain event",
    "chain_event",
    230,
    0,
    "a notice of an incoming transfer from a subscription to the chain",
    "A deposit is reported as a recharge too. Credit only when {incoming}.",
)
END_MARKER = Trial("end marker", "deposit", 21, 1, "a deposit", "")
"""Sent last in a round to an app that works in the background. Once it is credited, the app's queue has drained. Its
amount is the only odd one, so it shows in any sum."""
EXACT_AMOUNT = Trial(
    "exact amount",
    "deposit",
    0,  # `proof.py` chooses it by the token's decimals
    1,
    "a deposit",
    "Keep amounts as decimals or integers from the webhook to the balance command: no floats and no rounding.",
)

ROUNDS = (
    (CREDITS_ONCE,),
    (DUPLICATES, PENDING_ONLY, TWO_IN_ONE),
    (CONCURRENT_DUPLICATES, WITHDRAWAL, LATE_PENDING),
    (TESTNET, WRONG_TOKEN, FAILED_DEPOSIT, LATE_SNAPSHOT, COLLECT, CHAIN_EVENT),  # each provider has two of these
    (DROPPED, TWO_SUBSCRIPTIONS, BALANCE_RECONCILED),
    (REVERSAL_FIRST, REMINED, RETRY_AFTER_REORG),
    (REORG,),
    (EXACT_AMOUNT,),  # last, so that its fraction cannot blur another round
)
"""The trials that are sent together. Only waiting shows that an app credits nothing more, so each round shares one
wait. Its amounts are chosen so that the total change of the balance shows how many times each trial was credited, for
any counts in `MULTIPLES`."""
MULTIPLES = range(-3, 10)
WITH_A_REVERSAL = (REORG, REVERSAL_FIRST, REMINED, RETRY_AFTER_REORG)
