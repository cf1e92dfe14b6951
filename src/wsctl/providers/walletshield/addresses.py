"""Wallet addresses: EIP-55 on the EVM chains, Base58Check on TRON."""

import re
from hashlib import sha256

from wsctl.providers.walletshield.networks import NETWORKS

_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"


def canonical_address(network: str, address: str) -> str:
    """The address as WalletShield writes it. Raises ValueError, with the reason, for a mistyped one."""
    if NETWORKS[network].chain == "TRON":
        if not re.fullmatch(f"T[{_BASE58}]{{33}}", address):
            raise ValueError("a TRON address is T and 33 Base58 characters")
        number = sum(_BASE58.index(digit) * 58**place for place, digit in enumerate(reversed(address)))
        if tron_address(number.to_bytes(25)[1:21]) != address:
            raise ValueError("its Base58Check checksum is wrong (TRON addresses are case-sensitive)")
        return address
    if not re.fullmatch(r"0[xX][0-9a-fA-F]{40}", address):
        raise ValueError("an EVM address is 0x and 40 hex digits")
    digits = address[2:]
    if digits not in (digits.lower(), digits.upper()) and digits != _eip55(digits.lower()):
        raise ValueError("its EIP-55 checksum is wrong")
    return address.lower()


def tron_address(account: bytes) -> str:
    payload = b"\x41" + account
    number = int.from_bytes(payload + sha256(sha256(payload).digest()).digest()[:4])
    return "".join(_BASE58[number // 58**place % 58] for place in reversed(range(34)))


def _eip55(digits: str) -> str:
    from Crypto.Hash import keccak  # hashlib.sha3_256 is not Keccak

    digest = keccak.new(digest_bits=256, data=digits.encode()).hexdigest()
    return "".join(digit.upper() if nibble >= "8" else digit for digit, nibble in zip(digits, digest, strict=False))
