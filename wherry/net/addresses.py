"""The guard on addresses that users supply."""

import ipaddress
import socket
from urllib.parse import SplitResult, urlsplit

from wherry.errors import Permanent, Transient

# AWS serves instance metadata over IPv6 outside the link-local range.
_METADATA = ipaddress.ip_address("fd00:ec2::254")


def parse_url(url: str, field: str, schemes: tuple[str, ...] = ("http", "https")) -> SplitResult:
    """The error does not repeat the URL, which may hold a password."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in schemes and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise Permanent("BadAddress", f"{field} must be a URL that starts with {schemes[-1]}://")
    if parts.username or parts.password:
        raise Permanent("BadAddress", f"{field} holds credentials; move them to the Secret")
    return parts


def check_address(address: str, *, allow_loopback: bool) -> None:
    ip = ipaddress.ip_address(address)
    ip = getattr(ip, "ipv4_mapped", None) or ip
    if ip.is_link_local or ip.is_multicast or ip == _METADATA:
        raise Permanent("ForbiddenAddress", f"{address} is a link-local or multicast address")
    if (ip.is_loopback or ip.is_unspecified) and not allow_loopback:
        raise Permanent(
            "ForbiddenAddress",
            f"{address} is a loopback address; the operator can set WHERRY_ALLOW_LOOPBACK_URLS",
        )


def guarded_connection(
    host: str, port: int, *, timeout: float | None, allow_loopback: bool
) -> socket.socket:
    """Connect to the very addresses that were checked, so a second DNS answer cannot differ."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise Transient("Unreachable", f"cannot resolve {host}: {error}") from None
    addresses = [str(entry[4][0]) for entry in found]
    for address in addresses:
        check_address(address, allow_loopback=allow_loopback)
    cause: OSError | None = None
    for address in addresses:
        try:
            return socket.create_connection((address, port), timeout)
        except OSError as error:
            cause = error
    raise Transient("Unreachable", f"cannot connect to {host}:{port}: {cause}")
