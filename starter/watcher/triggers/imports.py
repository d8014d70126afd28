"""Imports and their sources."""

from starter.watcher.trigger import Trigger, spec_version
from wherry.contracts.base import CHANGED_SIGNAL, StatusUpdate
from wherry.contracts.imports import IMPORT_VM, ImportRequest
from wherry.contracts.rollback import ROLL_BACK_IMPORT, RollbackRequest
from wherry.contracts.sources import PROBE_SOURCE, ProbeRequest
from wherry.errors import Permanent
from wherry.resources.conditions import condition, find_condition
from wherry.resources.imports import (
    IMPORT,
    UPSTREAM_FINALIZER,
    ImportSpec,
    has_succeeded,
    is_finished,
    is_rolled_back,
    wants_cancel,
    wants_rollback,
)
from wherry.resources.kind import ObjectRef
from wherry.resources.models import parse
from wherry.resources.objects import (
    FINALIZER,
    ROLLBACK_FINALIZER,
    Object,
    dig,
    finalizers,
    is_deleting,
)
from wherry.resources.registry import source_kinds


def _import_needs_run(obj: Object) -> bool:
    if FINALIZER in finalizers(obj):
        return True
    return UPSTREAM_FINALIZER in finalizers(obj) if is_deleting(obj) else not is_finished(obj)


def _spec(obj: Object) -> ImportSpec:
    spec = obj["spec"]
    try:
        return parse(ImportSpec, spec, "spec")
    except Permanent:
        if FINALIZER not in finalizers(obj):
            raise
    # A run that resumes has its spec in the journal, so a bad edit must not keep it from starting.
    required = {name: spec[name] for name in ("sourceCluster", "virtualMachineName")}
    return parse(ImportSpec, required, "spec")


def _source_needs_run(obj: Object) -> bool:
    probed = dig(obj, "status", "observedGeneration") == obj["metadata"]["generation"]
    return not is_deleting(obj) and not (probed and obj["status"].get("status") == "clusterReady")


def _rollback_needs_run(obj: Object) -> bool:
    return ROLLBACK_FINALIZER in finalizers(obj) or wants_rollback(obj)


def _late_cancel(obj: Object) -> StatusUpdate | None:
    """A cancel never takes back what has finished: it may have been meant for the copy alone."""
    generation = obj["metadata"].get("generation")
    is_told = find_condition(obj, "Cancelled").get("observedGeneration") == generation
    is_late = dig(obj, "spec", "cancelled") and has_succeeded(obj)
    if is_told or not is_late or is_rolled_back(obj) or obj["spec"].get("rollback"):
        return None
    message = "the import has finished, so spec.cancelled does nothing; spec.rollback takes it back"
    refusal = condition("Cancelled", False, "AlreadyFinished", message)
    return StatusUpdate(
        owner=ObjectRef.of(obj),
        reason="AlreadyFinished",
        message=message,
        fields={"conditions": [refusal | {"observedGeneration": generation}]},
        event="Warning",
    )


IMPORTS = Trigger(
    IMPORT,
    "import",
    IMPORT_VM,
    request=lambda obj: ImportRequest(
        owner=ObjectRef.of(obj),
        namespace=obj["metadata"]["namespace"],
        spec=_spec(obj),
    ),
    summary=lambda obj: (
        f"Import {obj['spec']['virtualMachineName']} from {obj['spec']['sourceCluster']['name']}"
    ),
    needs_run=_import_needs_run,
    cancel_on_delete=True,
    cancelled=wants_cancel,
    sequel=Trigger(
        IMPORT,
        "rollback",
        ROLL_BACK_IMPORT,
        request=lambda obj: RollbackRequest(owner=ObjectRef.of(obj)),
        summary=lambda obj: f"Take {obj['spec']['virtualMachineName']} back to its source",
        needs_run=_rollback_needs_run,
        signal=CHANGED_SIGNAL,
        version=lambda obj: (spec_version(obj), has_succeeded(obj)),
        notice=_late_cancel,
    ),
)

SOURCES = [
    Trigger(
        kind,
        "probe",
        PROBE_SOURCE,
        request=lambda obj: ProbeRequest(owner=ObjectRef.of(obj)),
        summary=lambda obj: f"Probe {ObjectRef.of(obj)}",
        needs_run=_source_needs_run,
        signal=CHANGED_SIGNAL,
        version=lambda obj: (spec_version(obj), _source_needs_run(obj)),
    )
    for kind in source_kinds().values()
]
