"""Live migrations, evacuations, and Virtink locks that may have lost their holder."""

from collections.abc import Callable

from starter.watcher.trigger import Trigger
from wherry.contracts.migrations import (
    EVACUATE_NODE,
    MIGRATE_VM,
    RUN_LOCK_PREFIX,
    SWEEP_MIGRATION_LOCK,
    EvacuationRequest,
    MigrationRequest,
    SweepRequest,
)
from wherry.resources.kind import ObjectRef
from wherry.resources.migrations import (
    LIVE_MIGRATION,
    NODE_EVACUATION,
    VIRTINK_MIGRATION,
    VIRTINK_VM,
    LiveMigrationSpec,
    NodeEvacuationSpec,
    is_finished,
)
from wherry.resources.models import parse
from wherry.resources.objects import (
    FINALIZER,
    Object,
    annotations,
    dig,
    finalizers,
    is_cancelled,
    is_deleting,
)

_TIMEOUT = "wherry.dev/timeout-seconds"


def _needs_run(obj: Object) -> bool:
    return FINALIZER in finalizers(obj) or not (is_finished(obj) or is_deleting(obj))


def _migration(obj: Object, spec: Object) -> MigrationRequest:
    return MigrationRequest(
        owner=ObjectRef.of(obj),
        namespace=obj["metadata"]["namespace"],
        spec=parse(LiveMigrationSpec, spec, "spec"),
    )


def _virtink_migration(obj: Object) -> MigrationRequest:
    spec = {
        "vmName": dig(obj, "spec", "vmName"),
        "backend": "Virtink",
        "retries": 0,
        "timeoutSeconds": annotations(obj).get(_TIMEOUT),
    }
    return _migration(obj, spec)


def _summary(obj: Object) -> str:
    return f"Migrate {obj['metadata']['namespace']}/{dig(obj, 'spec', 'vmName')}"


def _sweep(wanted: Callable[[str], bool], *, opt_in: bool) -> Trigger:
    return Trigger(
        VIRTINK_VM,
        "sweep",
        SWEEP_MIGRATION_LOCK,
        request=lambda vm: SweepRequest(
            owner=ObjectRef.of(vm),
            namespace=vm["metadata"]["namespace"],
            vm_name=vm["metadata"]["name"],
        ),
        summary=lambda vm: f"Check the migration lock on {ObjectRef.of(vm).path}",
        needs_run=lambda vm: wanted(dig(vm, "status", "migration", "uid", default="")),
        # Only a resync starts it, so most migrations are over before it would look.
        version=lambda _: None,
        opt_in=opt_in,
    )


LIVE_MIGRATIONS = Trigger(
    LIVE_MIGRATION,
    "migrate",
    MIGRATE_VM,
    request=lambda obj: _migration(obj, obj["spec"]),
    summary=_summary,
    needs_run=_needs_run,
    cancel_on_delete=True,
    cancelled=is_cancelled,
)

VIRTINK_MIGRATIONS = Trigger(
    VIRTINK_MIGRATION,
    "migrate",
    MIGRATE_VM,
    request=_virtink_migration,
    summary=_summary,
    needs_run=_needs_run,
    cancel_on_delete=True,
    opt_in=True,
)

EVACUATIONS = Trigger(
    NODE_EVACUATION,
    "evacuate",
    EVACUATE_NODE,
    request=lambda obj: EvacuationRequest(
        owner=ObjectRef.of(obj), spec=parse(NodeEvacuationSpec, obj["spec"], "spec")
    ),
    summary=lambda obj: f"Evacuate {obj['spec']['nodeName']}",
    child_workflow=MIGRATE_VM,
    needs_run=_needs_run,
    cancel_on_delete=True,
    cancelled=is_cancelled,
)

# A bare uid may be another orchestrator's, so sweeping those is for the operator to allow.
SWEEPS = [
    _sweep(lambda lock_id: lock_id.startswith(RUN_LOCK_PREFIX), opt_in=False),
    _sweep(lambda lock_id: bool(lock_id) and not lock_id.startswith(RUN_LOCK_PREFIX), opt_in=True),
]
