"""What processes use, and calls as the servers count them, the stand-ins' own among them."""

import os
import re
from collections import Counter
from pathlib import Path

from wherry_lab.base import LOOPBACK, free_port
from wherry_lab.connections import direct_session
from wherry_lab.lab import Lab


def peak_memory(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def metered(lab: Lab) -> int:
    """Restart Temporal with its metrics on, and return their port."""
    temporal, port = lab.process("temporal"), free_port()
    temporal.define([*temporal.recipe[0], f"--metrics-port={port}"], temporal.recipe[1])
    lab.kill("temporal")
    return port


def temporal_calls(port: int) -> Counter[str]:
    with direct_session() as session:
        text = session.get(f"http://{LOOPBACK}:{port}/metrics", timeout=30).text
    return _calls(text, "service_requests", "operation", 'service_name="frontend"')


def api_server_calls(lab: Lab) -> Counter[str]:
    return _calls(lab.api.call("GET", "/metrics"), "apiserver_request_total", "resource")


def _calls(text: str, metric: str, label: str, having: str = "") -> Counter[str]:
    calls: Counter[str] = Counter()
    for labels, count in re.findall(rf"^{metric}\{{(.*)\}} (\S+)$", text, re.MULTILINE):
        if having in labels and (found := re.search(rf'\b{label}="([^"]*)"', labels)):
            calls[found[1]] += int(float(count))
    return calls
