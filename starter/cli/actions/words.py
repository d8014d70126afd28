"""Plain words for where a job stands. Documents keep Kubernetes' three states."""

from typing import get_args

from wherry.resources.imports import (
    AT_GATE_REASON,
    DRY_RUN_REASON,
    ROLLED_BACK_REASON,
    ROLLING_BACK_REASON,
    Hold,
    held_reason,
)
from wherry.resources.plans import HELD_AFTER_WAVE_REASON

_WAITING = (AT_GATE_REASON, "Pending", "SourceNotReady", "WaitingForWorker", "CutoverFailed")
_HELD = (HELD_AFTER_WAVE_REASON, *map(held_reason, get_args(Hold)))

_WORDS = {
    "Reconciling": {
        **dict.fromkeys(_WAITING, "Waiting"),
        **dict.fromkeys(_HELD, "Held"),
        **dict.fromkeys(("Selecting", "Preflight"), "Checking"),
        "Paused": "Paused",
        ROLLING_BACK_REASON: "Rolling back",
    },
    "Ready": {DRY_RUN_REASON: "Checked"},
    "Stalled": {
        **dict.fromkeys(("Cancelled", "Canceled"), "Cancelled"),
        "Blocked": "Blocked",
        ROLLED_BACK_REASON: "Rolled back",
    },
}


def state_word(state: str, reason: str, success: str) -> str:
    """`success` is the word for this kind of job when all has gone well."""
    usual = {"Reconciling": "Working", "Ready": success, "Stalled": "Failed"}
    return _WORDS[state].get(reason, usual[state])
