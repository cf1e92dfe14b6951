"""Wallet addresses and transaction hashes: checking those that people type, and comparing any two."""

import re
from hashlib import sha256

SHORTEST_FRAGMENT = 6
_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"


def plain(address: str) -> str:
    """Normalises an address for comparing. Only a hex address means the same in any letter case."""
    return address.lower() if address[:2] in ("0x", "0X") else address


def bare_hash(tx_hash: str) -> str:
    """Normalises a hash for comparing. TRON writes a hash without 0x, and explorers add it."""
    return tx_hash.strip().lower().removeprefix("0x")


def hash_in(text: str) -> str | None:
    """The bare hash in a text that is a transaction hash or an explorer's link to one."""
    found = re.fullmatch(r"(?:https?://\S*/)?(?:0x)?([0-9a-f]{64})(?:[/?#]\S*)?", text.strip().lower())
    return found[1] if found else None


def is_fragment(text: str) -> bool:
    """Whether it is only the start or the end of a hash or an address, or both with dots between, as on a screen."""
    if not (found := re.fullmatch(r"([0-9A-Za-z]*)(?:(…|\.{2,})([0-9A-Za-z]*))?", text.strip())):
        return False
    is_whole = not found[2] and re.fullmatch(r"(0x)?[0-9a-f]{64}|0x[0-9a-f]{40}|t\w{33}", found[1].lower())
    return not is_whole and len(found[1] + (found[3] or "")) >= SHORTEST_FRAGMENT


def fragment_patterns(fragment: str) -> list[str]:
    """LIKE patterns that find the whole hash or address, in lower-cased text that may or may not start with 0x."""
    start, *rest = re.split(r"…|\.{2,}", fragment.strip().lower())
    bare, end = start.removeprefix("0x"), "".join(rest)
    return [f"{bare}%{end}", f"0x{bare}%{end}", *[f"%{start}"] * (not rest)]


def checked_evm(address: str) -> str:
    """The address in lower case. Raises ValueError, with the reason, for a mistyped one."""
    if not re.fullmatch(r"0[xX][0-9a-fA-F]{40}", address):
        raise ValueError("an EVM address is 0x and 40 hex digits")
    digits = address[2:]
    if digits not in (digits.lower(), digits.upper()) and digits != _eip55(digits.lower()):
        raise ValueError("its EIP-55 checksum is wrong")
    return address.lower()


def checked_tron(address: str) -> str:
    """Raises ValueError, with the reason, for a mistyped one."""
    if not re.fullmatch(f"T[{_BASE58}]{{33}}", address):
        raise ValueError("a TRON address is T and 33 Base58 characters")
    if tron_address(tron_account(address)) != address:
        raise ValueError("its Base58Check checksum is wrong (TRON addresses are case-sensitive)")
    return address


def checked(address: str, like: str | None = None) -> str:
    """Checks the address as EVM or TRON if it looks like one, or if `like` does when that is given."""
    if re.fullmatch(r"0[xX]\w{30,50}", like or address):
        return checked_evm(address)
    if re.fullmatch(r"[Tt]\w{33}", like or address):
        return checked_tron(address)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9:_.-]{3,127}", address):
        raise ValueError("an address is 4 to 128 letters and digits")
    return plain(address)


def tron_account(address: str) -> bytes:
    return sum(_BASE58.index(digit) * 58**place for place, digit in enumerate(reversed(address))).to_bytes(25)[1:21]


def tron_address(account: bytes) -> str:
    payload = b"\x41" + account
    number = int.from_bytes(payload + sha256(sha256(payload).digest()).digest()[:4])
    return "".join(_BASE58[number // 58**place % 58] for place in reversed(range(34)))


def _eip55(digits: str) -> str:
    from Crypto.Hash import keccak  # hashlib.sha3_256 is not Keccak

    digest = keccak.new(digest_bits=256, data=digits.encode()).hexdigest()
    return "".join(digit.upper() if nibble >= "8" else digit for digit, nibble in zip(digits, digest, strict=False))
