"""All that can be checked while the new VM still runs, and then the claim."""

import secrets

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.imports.common import journal_of
from activities.imports.locks import lock_conflicts, locks_of
from activities.imports.preflight import ready_source
from activities.imports.rollback import status
from activities.imports.rollback.look import PATIENCE, explain, see_source
from activities.imports.rollback.report import end_without_journal
from wherry.contracts.base import Failure, workflow_id
from wherry.contracts.imports import ResolvedImport
from wherry.contracts.rollback import CHECK_ROLLBACK, FinishedImport, Headway, RollbackRequest
from wherry.contracts.sources import SourceDisk, SourceVm
from wherry.errors import Permanent, Transient
from wherry.imports.copies import is_copy_of
from wherry.imports.journal import import_key
from wherry.imports.rollback.decide import Obstacle, source_obstacle
from wherry.imports.rollback.record import RollbackRecord
from wherry.imports.rollback.target import claims_in, find_rival
from wherry.imports.safety import SourceState
from wherry.imports.source import Source, SourceContext, credentials_of
from wherry.kube.finalizers import change_finalizers
from wherry.kube.wakeups import WatchTarget
from wherry.resources.external import KUBEVIRT_VM, PVC
from wherry.resources.imports import ImportSpec, wants_rollback
from wherry.resources.kind import ObjectRef
from wherry.resources.models import parse
from wherry.resources.objects import (
    FINALIZER,
    OWNER_LABEL,
    ROLLBACK_FINALIZER,
    Object,
    dig,
    finalizers,
    labels,
)
from wherry.resources.rollback import Origin, is_rolling_back
from wherry.temporal.status import describe_run
from wherry.util.waiting import Waiting
from wherry.vendors.registry import open_source


@implements(CHECK_ROLLBACK)
async def check_rollback(ctx: ActivityContext, request: RollbackRequest) -> Headway:
    ctx.amends = is_rolling_back
    journal = journal_of(ctx)
    if not await journal.read():
        obj = await ctx.kube.resolve(ctx.owner) if ctx.owner else None
        if obj and status.has_begun(obj):
            return await end_without_journal(ctx)
        if not (request.finished or (obj and (wants_rollback(obj) or is_rolling_back(obj)))):
            return Headway()
        generation = dig(obj, "metadata", "generation")
        try:
            if ctx.owner:
                obj = await _accept(ctx, ctx.owner, generation)
                generation = obj["metadata"]["generation"]
                await _open_journal(ctx, _finished(obj), generation)
            elif request.finished:
                await _open_journal(ctx, request.finished, None)
        except Permanent as error:
            cause = Failure(reason=error.reason, message=f"{error.message}; nothing was changed")
            await status.show_failure(ctx, cause, generation)
            raise Permanent(cause.reason, cause.message) from None
    entry = await journal.read()
    if entry and (record := entry.rollback) and not record.end:
        # If another import has been quicker, the first step sees that.
        for lock in locks_of(ctx, entry.resolved).values():
            await lock.acquire(ctx.lock_owner)
        message = f"taking {entry.resolved.target} back to the source"
        await status.show_rolling_back(ctx, message, record.generation)
    return Headway(next="HaltTarget")


async def _accept(ctx: ActivityContext, owner: ObjectRef, generation: int) -> Object:
    """The import, once its own run has let go of the source VM."""
    await change_finalizers(ctx.kube, owner, add=[ROLLBACK_FINALIZER])
    await status.show_checking(ctx, generation)

    async def released() -> Object | Waiting:
        obj = await ctx.kube.resolve(owner)
        if obj is None or not wants_rollback(obj):
            raise Permanent("Withdrawn", "the import no longer asks for a rollback")
        is_tidying = FINALIZER in finalizers(obj)
        return Waiting("the import to finish tidying up at the source") if is_tidying else obj

    return await ctx.wait_until(released, seconds=None, on=WatchTarget.owner(owner))


def _finished(obj: Object) -> FinishedImport:
    spec, written = obj["spec"], obj["status"]
    fields = {
        "workflowId": workflow_id("import", obj),
        "namespace": obj["metadata"]["namespace"],
        "sourceCluster": spec["sourceCluster"],
        "virtualMachineName": spec["virtualMachineName"],
        "folder": spec.get("folder") or "",
        "target": written.get("importedVirtualMachineName") or spec["virtualMachineName"].lower(),
        "disks": len(written.get("diskImportStatus") or []),
        "origin": written.get("origin"),
    }
    return parse(FinishedImport, fields, ObjectRef.of(obj))


async def _open_journal(
    ctx: ActivityContext, finished: FinishedImport, generation: int | None
) -> None:
    origin, key = finished.origin, import_key(finished.workflow_id)
    if origin and not origin.identity:
        raise _no_source_vm(finished)
    namespace = origin.target_namespace if origin else finished.namespace
    target = await ctx.kube.get(KUBEVIRT_VM, namespace, finished.target)
    target = target if target and labels(target).get(OWNER_LABEL) == key else None
    if ctx.owner is None:
        await _require_latest(ctx, finished, target)

    address = await ready_source(ctx, finished.source_cluster, finished.namespace)
    if isinstance(address, Waiting):
        raise Permanent("SourceNotReady", f"the rollback needs {address.what}")
    credentials = await credentials_of(ctx.kube, ctx.settings, address)
    spec = ImportSpec(
        source_cluster=finished.source_cluster,
        virtual_machine_name=finished.virtual_machine_name,
        folder=finished.folder,
        skip_preflight_checks=True,
    )
    try:
        async with open_source(SourceContext(address, credentials, ctx.settings)) as source:
            vm = _recorded(origin) if origin else await _recognised(source, spec, finished, target)
            state, lacks_disks = await see_source(source, vm)
    except Transient as error:
        if ctx.details.failures < PATIENCE:
            raise
        raise Permanent(error.reason, error.message) from None

    # Only so much of it as the journal, the locks and the source need.
    resolved = ResolvedImport(
        namespace=namespace,
        own_namespace=finished.namespace,
        spec=spec,
        source=address,
        vm=vm,
        destination="",
        storage_class="",
        disks=[],
        manifest={"metadata": {"name": finished.target}},
    )
    record = RollbackRecord(
        attempt=secrets.token_hex(8),
        generation=generation,
        target_uid=dig(target, "metadata", "uid"),
        volumes=await _volumes(ctx, namespace, key, target),
    )
    lacks_disks |= len(vm.disks) < finished.disks
    if obstacle := source_obstacle(state, lacks_disks=lacks_disks):
        raise Permanent(obstacle.reason, explain(ctx, resolved, obstacle))
    is_to_start = vm.running and state is SourceState.OFF
    if is_to_start and (rival := await find_rival(ctx.kube, resolved, record, index=None)):
        raise Permanent(Obstacle.RIVAL.reason, explain(ctx, resolved, Obstacle.RIVAL, rival))
    for conflict in await lock_conflicts(ctx, vm):
        raise Permanent(conflict.reason, conflict.message)
    await journal_of(ctx).open(resolved, credentials.values, rollback=record)


async def _require_latest(
    ctx: ActivityContext, finished: FinishedImport, target: Object | None
) -> None:
    """A program's import has no status to say that it was rolled back, or imported again."""
    run = await describe_run(ctx.env.temporal, finished.workflow_id)
    if run and run.run_id != finished.run_id:
        raise Permanent("ImportRepeated", f"{finished.workflow_id} has run again since")
    if target is None:
        raise Permanent("TargetDeleted", f"VirtualMachine {finished.target} is gone")


def _recorded(origin: Origin) -> SourceVm:
    return SourceVm(
        id=origin.id,
        name=origin.name,
        identity=origin.identity,
        firmware_uuid=origin.firmware_uuid,
        running=origin.was_running,
        cpus=0,
        memory_mib=0,
        disks=[
            SourceDisk(id=one.id, name="", capacity=one.capacity, used=0) for one in origin.disks
        ],
    )


async def _recognised(
    source: Source, spec: ImportSpec, finished: FinishedImport, target: Object | None
) -> SourceVm:
    """With no origin on record, the new VM tells whether the name still leads to its source."""
    vm = await source.describe(spec)
    if not vm.identity:
        raise _no_source_vm(finished)
    if target is None:
        message = (
            f"VirtualMachine {finished.target} is gone or was not made by this import, "
            f"so nothing shows that {vm.name} is the VM that was imported"
        )
        raise Permanent("TargetDeleted", message)
    if not is_copy_of(target, vm):
        raise Permanent("SourceChanged", f"another VM has taken the name {vm.name}")
    # Nothing says whether it ran, and a VM that is left off is the greater harm.
    return vm.model_copy(update={"running": True, "findings": []})


def _no_source_vm(finished: FinishedImport) -> Permanent:
    message = f"{finished.target} was imported from a file, so there is no VM to go back to"
    return Permanent("NoSourceVm", message)


async def _volumes(
    ctx: ActivityContext, namespace: str, key: str, target: Object | None
) -> list[str]:
    """Those that the import made, and any that the VM was given since."""
    made = await ctx.kube.list(PVC, namespace, labels=f"{OWNER_LABEL}={key}")
    mounted = claims_in(dig(target, "spec", "template", "spec", default={}))
    return list(dict.fromkeys([*mounted, *(claim["metadata"]["name"] for claim in made)]))
