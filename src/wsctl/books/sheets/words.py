"""What people call the columns that several sheets share, and the chains."""

import re
from collections.abc import Container
from functools import lru_cache
from unicodedata import normalize

from wsctl.books.sheets.columns import Column, normalised

ADDRESS = Column(
    "address deposit_address pay_address payment_address wallet wallet_address",
    "receive_address receiving_address 地址 钱包地址 收款地址 充值地址 充币地址 支付地址",
)
CHAIN = Column("chain network", "blockchain 链 公链 区块链 网络 主网 链名称 充值网络")
REFERENCE = Column(
    "reference client_reference customer_ref_id",
    "customer_id user_id 客户ID 客户编号 用户ID 用户编号 会员ID 参考号",
    is_id=True,
)

_CHAIN_NAMES = {
    "bsc-mainnet": "bsc bep20 bnb_chain bnb_smart_chain binance_smart_chain 币安智能链",
    "ethereum-mainnet": "eth erc20 ethereum 以太坊",
    "tron-mainnet": "trx trc20 tron 波场",
}
_CHAINS = {normalised(name): chain for chain, names in _CHAIN_NAMES.items() for name in (chain, *names.split())}

_COINS = {"bnb": "binancecoin", "eth": "ether", "trx": "tronix"}
_OTHER_SYMBOLS = {"usdt": r"^tether( ?usd?)?$|bsc[-_ ]usd|busd-t|usd₮|泰达币|^美元$", "usdc": "^usd coin$|^美元$"}

is_label_of_a_total = re.compile(r"(?i)(grand |sub-?)?(totals?|sum|summe|gesamt|合计|总计):?").fullmatch


@lru_cache(maxsize=256)
def may_stand_for(symbol: str, in_sheet: str) -> bool:
    """USDT may stand for USD, USDT-TRC20 and an explorer's BSC-USD, but not for EUR, USDC, aUSDT or USDT.z."""
    symbol, in_sheet = symbol.lower(), normalize("NFKC", in_sheet).lower()
    if "usd" in in_sheet and "usd" not in symbol:  # In USDT-TRX, TRX is only the chain.
        return False
    names = "|".join(filter(None, [re.escape(symbol), _OTHER_SYMBOLS.get(symbol)]))
    chain = "|".join(_CHAINS)
    as_a_word = rf"(?<![a-z0-9.])({chain})?({names})(\.?({chain}))?(?![a-z0-9.])"
    if not (found := re.search(as_a_word, in_sheet)):
        return symbol.startswith(in_sheet)
    if symbol not in _COINS:
        return True
    # A coin's symbol also names its chain, as in `DAI (ETH)` and `ETH_DAI`. So only the coin's name or a chain's may
    # stand beside it. What follows in brackets is taken for a chain, as in `ETH (Arbitrum)`.
    before, after = in_sheet[: found.start()], in_sheet[found.end() :].partition("(")[0]
    return {normalised(before), normalised(after)} <= {"", _COINS[symbol], *_CHAINS}


def chain_named(text: str, own_names: Container[str] = ()) -> str:
    """wsctl's name for a chain, such as tron-mainnet for TRC20.

    A name in `own_names`, which the operator has given to a chain, or one that is not known here, is only lower-cased.
    """
    return text.lower() if text.lower() in own_names else _known_chain(text) or text.lower()


@lru_cache(maxsize=256)
def _known_chain(text: str) -> str | None:
    """Exchanges give two names, as in `Tron (TRC20)`. They must agree: `Arbitrum (ERC20)` is not Ethereum."""
    chains = {_CHAINS.get(normalised(part)) for part in re.split(r"[()（）]", text) if part.strip()}
    return chains.pop() if len(chains) == 1 else None
