"""Calls as the servers count them, so the stand-ins' own are among them."""

import re
from collections import Counter

from wherry_lab.base import LOOPBACK, free_port
from wherry_lab.connections import direct_session
from wherry_lab.lab import Lab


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
