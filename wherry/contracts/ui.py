"""Paths in the Temporal UI, and text for its pages."""

import re
from urllib.parse import quote

from wherry.util.names import dns_label

WAVE_ATTRIBUTE = "WherryWave"
"""The search attribute of a plan's imports."""


def wave_value(plan: str, wave: str) -> str:
    return f"{dns_label(plan)}/{wave}"


def run_path(temporal_namespace: str, workflow_id: str) -> str:
    """Without a leading slash. The UI would open such a link inside the frame that shows it."""
    return f"namespaces/{temporal_namespace}/workflows/{quote(workflow_id, safe='')}"


def list_path(temporal_namespace: str, query: str) -> str:
    return f"namespaces/{temporal_namespace}/workflows?query={quote(query, safe='')}"


def as_markdown(text: str) -> str:
    """So that a VM's name can be neither a link nor an image."""
    return re.sub(r"([\\`*_\[\]<>|~&])", r"\\\1", " ".join(text.split()))
