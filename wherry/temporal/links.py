"""Links to the Temporal UI."""

import os

from wherry.contracts.ui import run_path


def ui_link(workflow_id: str, temporal_namespace: str | None = None) -> str | None:
    """The run's page, if WHERRY_UI_URL says where the Temporal UI is."""
    if not (base := os.environ.get("WHERRY_UI_URL")):
        return None
    namespace = temporal_namespace or os.environ.get("TEMPORAL_NAMESPACE") or "default"
    return f"{base.rstrip('/')}/{run_path(namespace, workflow_id)}"
