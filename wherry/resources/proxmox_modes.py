"""What all of kubemox's kinds share: reconcile modes, finalizers, and when a run is needed."""

from wherry.errors import Permanent
from wherry.resources.conditions import condition, find_condition
from wherry.resources.objects import FINALIZER, Object, annotations, finalizers, is_deleting

MODES = ("Reconcile", "WatchOnly", "EnsureExists", "Disable", "DryRun")
CREATING_MODES = ("Reconcile", "EnsureExists")
MODE_CONDITION = "ReconcileMode"

_MODE_KEYS = ("reconcile-mode", "reconciliation-mode")


def mode_of(obj: Object) -> str:
    """As the user wrote it, so perhaps none of MODES."""
    written = (annotations(obj).get(f"proxmox.alperen.cloud/{key}") for key in _MODE_KEYS)
    return next(filter(None, written), "Reconcile")


def check_mode(mode: str) -> None:
    if mode not in MODES:
        message = f"the reconcile mode {mode!r} is not one of {', '.join(MODES)}"
        raise Permanent("InvalidSpec", message)


def finalizer_of(kind: str) -> str:
    """kubemox's, for the kinds that it gives one."""
    is_ours = kind.startswith("VirtualMachineSnapshot")
    return FINALIZER if is_ours else f"{kind.lower()}.proxmox.alperen.cloud/finalizer"


def has_finalizer(obj: Object) -> bool:
    return finalizer_of(obj["kind"]) in finalizers(obj)


def version_of(obj: Object) -> str:
    return f"{obj['metadata']['generation']}/{mode_of(obj)}"


def seen_condition(version: str, *, done: bool) -> Object:
    """Tells the watcher which generation and mode need no further run."""
    generation, _, mode = version.partition("/")
    seen = condition(MODE_CONDITION, done, "Observed" if done else "InProgress", mode)
    return seen | {"observedGeneration": int(generation)}


def needs_run(obj: Object) -> bool:
    if is_deleting(obj):
        return has_finalizer(obj)
    # In a condition, because the CRDs of older releases have room for nothing else.
    seen = find_condition(obj, MODE_CONDITION)
    settled = f"{seen.get('observedGeneration')}/{seen.get('message')}" == version_of(obj)
    return not settled or seen["status"] != "True"
