"""Imports and their sources."""

from starter.watcher.trigger import Trigger, spec_version
from wherry.contracts.base import CHANGED_SIGNAL
from wherry.contracts.imports import IMPORT_VM, ImportRequest
from wherry.contracts.sources import PROBE_SOURCE, ProbeRequest
from wherry.errors import Permanent
from wherry.resources.imports import IMPORT, UPSTREAM_FINALIZER, ImportSpec, is_finished
from wherry.resources.kind import ObjectRef
from wherry.resources.models import parse
from wherry.resources.objects import FINALIZER, Object, dig, finalizers, is_cancelled, is_deleting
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
    cancelled=is_cancelled,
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
