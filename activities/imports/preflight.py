"""Preflight: wait for the source object, then check everything."""

import asyncio
from dataclasses import replace
from functools import partial
from typing import NoReturn

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from activities.common.owner import report
from activities.imports.common import journal_of, source_context, vm_index
from activities.imports.locks import lock_conflicts
from activities.imports.probe_source import mark_if_broken
from wherry.contracts.base import StatusUpdate
from wherry.contracts.imports import (
    PREFLIGHT,
    PREFLIGHT_AGAIN,
    ImportInput,
    ImportRequest,
    PreflightResult,
)
from wherry.contracts.sources import SourceAddress
from wherry.contracts.warm import FOREIGN_SNAPSHOT
from wherry.errors import Permanent, Transient
from wherry.imports.networks import with_earlier_addresses
from wherry.imports.preflight import BAD_NAME, Checks
from wherry.imports.source import SourceContext, credentials_of
from wherry.imports.target_namespace import target_namespace_finding
from wherry.imports.warm.checks import disks_changed
from wherry.imports.warm.snapshots import WarmSource
from wherry.kube.secrets import check_reference
from wherry.kube.wakeups import WatchTarget
from wherry.resources.findings import Finding, capped, summary_of
from wherry.resources.imports import ImportSpec, ImportStatusValue, SourceRef
from wherry.resources.kind import Kind
from wherry.resources.models import parse
from wherry.resources.objects import dig
from wherry.resources.registry import source_kinds
from wherry.resources.sources import API_VERSION
from wherry.util.threads import in_thread
from wherry.util.waiting import Waiting
from wherry.vendors.destinations import ClusterDestinations
from wherry.vendors.registry import open_source

# Each is a login and several searches. More at once would slow the imports whose VMs are off.
_AT_ONCE_FOR_A_SOURCE = 2


@implements(PREFLIGHT)
async def preflight(ctx: ActivityContext, request: ImportRequest) -> PreflightResult:
    spec, generation = request.spec, None

    async def source_ready() -> SourceAddress | Waiting:
        nonlocal spec, generation
        # Read again on each turn, so that correcting the source's name ends the wait.
        if request.owner and (obj := await ctx.kube.resolve(request.owner)):
            generation = obj["metadata"]["generation"]
            spec = parse(ImportSpec, obj["spec"], "spec")
        found = await ready_source(ctx, spec.source_cluster, request.namespace)
        if isinstance(found, Waiting) and ctx.elapsed > ctx.settings.poll_seconds:
            await _show_source_not_ready(ctx, found, generation)
        return found

    sources = [WatchTarget(kind, request.namespace) for kind in source_kinds().values()]

    def checks(given: ImportSpec) -> Checks:
        # Settled here for good. `Image` is left unsaid, since an older worker can do it.
        is_direct = given.is_direct or (given.transfer or ctx.settings.default_transfer) == "Direct"
        transfer = "Direct" if is_direct else (given.transfer if given.needs_direct else None)
        return _checks(ctx, request.namespace, given.model_copy(update={"transfer": transfer}))

    try:
        address = await ctx.wait_until(
            source_ready,
            seconds=spec.timeouts.source_seconds,
            on=[*WatchTarget.owner(request.owner), *sources],
            poll=ctx.settings.poll_seconds,
        )
        credentials = await credentials_of(ctx.kube, ctx.settings, address)
    except Permanent as error:
        result = PreflightResult(findings=[Finding.of(error), *await checks(spec).check_spec()])
    else:
        home, target = request.namespace, checks(spec).namespace
        refusal = await target_namespace_finding(ctx.kube, ctx.settings, ctx.owner, home, target)
        if refusal:
            # Any further check would tell of that namespace.
            result = PreflightResult(findings=[refusal, *await checks(spec).check_spec()])
        else:
            context = SourceContext(address, credentials, ctx.settings)
            result = await _check(ctx, context, checks(spec))
    result = result.model_copy(
        update={"generation": generation, "findings": capped(result.findings)}
    )
    if result.resolved is None:
        await _fail(ctx, result)
    return result


async def _fail(ctx: ActivityContext, result: PreflightResult) -> NoReturn:
    """The activity itself fails, so that the Temporal UI shows where the import stopped.

    It writes the findings too: a workflow of an older release would not look for them here.
    """
    reason, message = summary_of(result.findings)
    update = StatusUpdate(
        owner=ctx.owner,
        state="Reconciling",
        reason="PreflightFailed",
        message=message,
        fields={"findings": [finding.wire() for finding in result.findings]},
        event="Warning",
    )
    await report.function(ctx, update)
    raise Permanent(reason, message, details=[result.wire()])


async def _show_source_not_ready(
    ctx: ActivityContext, waiting: Waiting, generation: int | None
) -> None:
    update = StatusUpdate(
        owner=ctx.owner,
        state="Reconciling",
        reason="SourceNotReady",
        message=f"waiting for {waiting.what}",
        generation=generation,
        fields={"importStatus": ImportStatusValue.SOURCE_NOT_READY},
        event="Warning",
    )
    if update != ctx.shown:
        await ctx.write_progress(update)


@implements(PREFLIGHT_AGAIN)
async def recheck(ctx: ActivityContext, request: ImportInput) -> PreflightResult:
    old = request.resolved
    checks = replace(_checks(ctx, old.home, old.spec), earlier=old)
    result = await _check(ctx, await source_context(ctx, old), checks)
    result = result.model_copy(update={"findings": capped(result.findings)})
    if result.resolved is None:
        await _fail(ctx, result)
    if (result.resolved.vm.id, result.resolved.target) != (old.vm.id, old.target):
        raise Permanent("SourceChanged", f"another VM has taken the name {old.vm.name}")
    if old.spec.warm and [one.id for one in result.resolved.vm.disks] != [
        one.id for one in old.vm.disks
    ]:
        raise disks_changed(old)
    # The export slot is held under the old host's name, wherever the VM has moved since.
    vm = result.resolved.vm.model_copy(update={"host": old.vm.host})
    kept = {"vm": vm, "failed_cutovers": old.failed_cutovers}
    return result.model_copy(update={"resolved": result.resolved.model_copy(update=kept)})


def _checks(ctx: ActivityContext, home: str, spec: ImportSpec) -> Checks:
    destinations = ClusterDestinations(ctx.kube)
    return Checks(
        ctx.kube, ctx.settings, destinations, vm_index(ctx), home, spec, journal_of(ctx).key
    )


async def _check(ctx: ActivityContext, context: SourceContext, checks: Checks) -> PreflightResult:
    # A recheck takes its turn too, so a burst of new imports is over before more VMs are shut down.
    turns = partial(asyncio.Semaphore, _AT_ONCE_FOR_A_SOURCE)
    async with ctx.env.shared(turns, key=(PREFLIGHT, str(context.address))):
        return await _check_now(ctx, context, checks)


async def _check_now(
    ctx: ActivityContext, context: SourceContext, checks: Checks
) -> PreflightResult:
    findings = await checks.check_spec()
    if any(finding.reason == BAD_NAME for finding in findings):
        return PreflightResult(findings=findings)
    try:
        async with open_source(context) as source:
            if checks.earlier and checks.spec.warm and isinstance(source, WarmSource):
                vm = await source.describe_again(checks.earlier.vm, checks.spec)
            else:
                vm = await source.describe(checks.spec)
    except Permanent as error:
        return PreflightResult(findings=[Finding.of(error), *findings])
    except Transient:
        await mark_if_broken(ctx, context)
        raise
    if checks.earlier:
        vm = with_earlier_addresses(vm, checks.earlier.vm)
        # By now it may be our own, and the passes wait for any other.
        others = [finding for finding in vm.findings if finding.reason != FOREIGN_SNAPSHOT]
        vm = vm.model_copy(update={"findings": others})
    findings += await lock_conflicts(ctx, vm)
    # Only an Image transfer waits for others to make room.
    waits = not checks.spec.is_direct
    room = await in_thread(lambda: ctx.env.spool.room(checks.key, once_others_end=waits))
    return await checks.check_vm(context.address, vm, room, findings)


async def ready_source(ctx: ActivityContext, ref: SourceRef, home: str) -> SourceAddress | Waiting:
    kind, namespace = _source_kind(ref), ref.namespace or home
    what = f"{kind.kind} {namespace}/{ref.name}"
    check_reference(ctx.settings, what, namespace, home)
    obj = await ctx.kube.get(kind, namespace, ref.name)
    if obj is None:
        return Waiting(f"{what} to be created")
    current = dig(obj, "status", "observedGeneration") == obj["metadata"]["generation"]
    if not current or obj["status"].get("status") != "clusterReady":
        cause = obj["status"].get("message") if current else "not probed yet"
        return Waiting(f"{what} to be ready: {cause}")
    return SourceAddress.of(obj)


def _source_kind(ref: SourceRef) -> Kind:
    if ref.api_version != API_VERSION:
        raise Permanent("BadSourceRef", f"sourceCluster.apiVersion must be {API_VERSION}")
    if (kind := source_kinds().get(ref.kind.lower())) is None:
        known = ", ".join(kind.kind for kind in source_kinds().values())
        raise Permanent("BadSourceRef", f"sourceCluster.kind {ref.kind!r} is not one of {known}")
    return kind
