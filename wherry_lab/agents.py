"""What KubeVirt learns from a guest agent."""

import json
import socket
from contextlib import suppress

from wherry_lab.base import Object

_ANSWER_SECONDS = 5


def ask_addresses(channel: str) -> list[str] | None:
    """Of a real agent, by the abstract socket that QEMU offers. None unless it answers."""
    with suppress(OSError, ValueError, KeyError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_ANSWER_SECONDS)
        connection.connect(f"\0{channel}")
        connection.sendall(b'{"execute": "guest-network-get-interfaces"}\n')
        return [
            address["ip-address"]
            for interface in json.loads(connection.makefile().readline())["return"]
            for address in interface.get("ip-addresses", [])
            if interface["name"] != "lo"
        ]
    return None


def instance_status(addresses: list[str] | None, *, has_agent: bool) -> Object:
    source = "domain, guest-agent" if has_agent else "domain, multus-status"
    return {
        "conditions": [{"type": "AgentConnected", "status": "True"}] if has_agent else None,
        "interfaces": [{"infoSource": source, "ipAddresses": addresses}] if addresses else None,
    }
