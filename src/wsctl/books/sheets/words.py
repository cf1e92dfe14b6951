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

_COINS = {
    "bnb": "bnb|binancecoin|币安币",
    "eth": "eth|ether|ethereum|以太币|以太坊",
    "trx": "trx|tron|tronix|波场|波场币",
}
_ONLY_CHAINS = "|".join(name for name in _CHAINS if not re.fullmatch("|".join(_COINS.values()), name))
"""A pattern for the names of chains that are not also the name of a coin: `bep20`, but not `eth` or `tron`."""
_OTHER_SYMBOLS = {"usdt": r"^tether( ?usd?)?$|bsc[-_ ]usd|busd-t|usd₮|泰达币|^美元$", "usdc": "^usd coin$|^美元$"}

is_label_of_a_total = re.compile(r"(?i)(grand |sub-?)?(totals?|sum|summe|gesamt|合计|总计):?").fullmatch


@lru_cache(maxsize=256)
def may_stand_for(symbol: str, in_sheet: str) -> bool:
    """USDT may stand for USD, USDT-TRC20 and an explorer's BSC-USD, but not for EUR, USDC, aUSDT or USDT.z."""
    symbol, in_sheet = symbol.lower(), normalize("NFKC", in_sheet).lower()
    if symbol in _COINS:
        return not in_sheet or _names_the_coin(symbol, in_sheet)
    if "usd" in in_sheet and "usd" not in symbol:  # In USDT-TON, TON is only the chain.
        return False
    names = "|".join(filter(None, [re.escape(symbol), _OTHER_SYMBOLS.get(symbol)]))
    chain = "|".join(_CHAINS)
    as_a_word = rf"(?<![a-z0-9.])({chain})?({names})(\.?({chain}))?(?![a-z0-9.])"
    return symbol.startswith(in_sheet) or bool(re.search(as_a_word, in_sheet))


def _names_the_coin(symbol: str, in_sheet: str) -> bool:
    """A coin's symbol also names its chain, so `DAI (ETH)`, `ETH_DAI` and `BNB (ETH)` may be tokens. Every word must
    therefore be a name of the coin, or be known to name no other asset."""
    coin = _COINS[symbol]
    before, after = f"{_ONLY_CHAINS}|native", f"{coin}|{_ONLY_CHAINS}|mainnet|network|arbitrum|base"
    return bool(re.fullmatch(f"({before})?({coin})({after}){{0,3}}", re.sub(r"[\s()_/:.-]", "", in_sheet)))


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
