"""Tells senders apart without keeping their addresses, and shares a limit among them."""

import hashlib
import ipaddress
import math
from fractions import Fraction
from typing import Literal, NamedTuple

Scope = Literal["project", "address", "install"]

# What one holder reaches when nobody else wants any.
_ADDRESS_SHARE = Fraction(2, 3)
_UNNAMED_SHARE = Fraction(1, 2)  # senders without an install id may be many machines
_INSTALL_SHARE = Fraction(1, 10)

UNNAMED = 0  # the install key of all senders at one address that give no install id


class Sender(NamedTuple):
    address_key: int | None  # None for what did not come over the network
    install_key: int


def network_of(address: str) -> str:
    """An IPv4 address, or the /64 from which an IPv6 subscriber may pick any."""
    if ":" not in address:
        return address
    parsed = ipaddress.IPv6Address(address)
    return str(parsed.ipv4_mapped or parsed.packed[:8].hex())


def address_key(secret: str, project_id: int, address: str) -> int:
    """A signed 64-bit digest of a network. Without the secret, which no backup holds, it tells nothing."""
    digest = hashlib.blake2b(f"{secret} {project_id} {network_of(address)}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def used_up(free: int, *, by_address: int, by_install: int = 0, named: bool = False) -> Scope | None:
    """Whose share of a limit forbids one more, given what the sender's address and install hold of it.

    A share shrinks with the room that is left. So whoever holds the most is refused first, and the last places go only
    to those who hold next to nothing.
    """
    if free <= 0:
        return "project"
    if by_install >= (by_install + free) * (_INSTALL_SHARE if named else _UNNAMED_SHARE):
        return "install"
    return None if address_room(free, by_address) else "address"


def address_room(free: int, by_address: int) -> int:
    """How many more of the free places an address may take, given how many it holds."""
    return max(math.ceil((by_address + free) * _ADDRESS_SHARE) - by_address, 0)
