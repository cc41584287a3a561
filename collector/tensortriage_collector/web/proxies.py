"""Finds the client behind trusted reverse proxies."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Any


def apply_forwarding(environ: dict[str, Any], trusted: Sequence[IPv4Network | IPv6Network]) -> None:
    """Set a request's address and scheme from `X-Forwarded-For` and `X-Forwarded-Proto`, as far as they are proven.

    Each proxy appends the address that it saw, so the list is read from its end, while the hop that wrote is trusted.
    """

    def is_trusted(address: IPv4Address | IPv6Address | None) -> bool:
        return address is not None and any(address in network for network in trusted)

    if not trusted or not is_trusted(_address(environ.get("REMOTE_ADDR", ""))):
        return
    scheme = environ.get("HTTP_X_FORWARDED_PROTO", "").rpartition(",")[2].strip().lower()
    if scheme in ("http", "https"):
        environ["wsgi.url_scheme"] = scheme
    for hop in reversed(environ.get("HTTP_X_FORWARDED_FOR", "").split(",")):
        if address := _address(hop.strip()):
            environ["REMOTE_ADDR"] = str(address)
        if not is_trusted(address):
            return


def _address(text: str) -> IPv4Address | IPv6Address | None:
    if text.startswith("[") or text.count(":") == 1:  # some proxies add the port
        text = text[1:].partition("]")[0] if text.startswith("[") else text.partition(":")[0]
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
