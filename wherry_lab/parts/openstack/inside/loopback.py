"""Holds a process's traffic on the lab's own ports. OpenStack probes the network as it loads."""

import socket
import sys
from collections.abc import Collection
from typing import Any

_LOOPBACK = "127.0.0.1"
_TRAFFIC = ("socket.connect", "socket.bind", "socket.sendto", "socket.sendmsg")
_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")


def check(ports: Collection[int], event: str, args: tuple[Any, ...]) -> None:
    """Raise for an audit event that would lead anywhere else."""
    if event in _LOOKUPS and args[0] != _LOOPBACK:
        raise socket.gaierror(socket.EAI_NONAME, f"the lab does not look up {args[0]}")
    if event in _TRAFFIC and args[0].family in (socket.AF_INET, socket.AF_INET6) and args[1]:
        host, port = args[1][:2]
        if host != _LOOPBACK or port not in ports:
            raise PermissionError(f"{host}:{port} is not one of the lab's ports")


def install(ports: Collection[int]) -> None:
    sys.addaudithook(lambda event, args: check(ports, event, args))
    # This one would ask DNS about 127.0.0.1.
    socket.getfqdn = lambda name="": name or "localhost"
