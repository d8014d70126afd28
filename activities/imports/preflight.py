"""Preflight: wait for the source object, then check everything."""

import asyncio
from functools import partial

from activities.common.context import Attempt, Waiting
from activities.common.implementation import implements
from activities.imports.common import journal_of, source_context
from activities.imports.locks import claim_conflicts
from activities.imports.probe_source import mark_if_broken
from wherry.contracts.base import StatusUpdate
from wherry.contracts.imports import PREFLIGHT, RECHECK, ImportRequest, Planned, Preflight
from wherry.contracts.sources import SourceAddress
from wherry.errors import Permanent, Transient
from wherry.imports.preflight import BAD_NAME, Checks, capped
from wherry.imports.source import SourceContext, credentials_of, open_source
from wherry.kube.secrets import check_reference
from wherry.kube.wakeups import On
from wherry.resources.imports import Finding, ImportPhase, ImportSpec, SourceRef
from wherry.resources.kind import Kind
from wherry.resources.models import parse
from wherry.resources.objects import dig
from wherry.resources.sources import API_VERSION, SOURCE_KINDS
from wherry.util.threads import in_thread

# Each is a login and several searches. More at once would slow the imports whose VMs are off.
_AT_ONCE_FOR_A_SOURCE = 2


@implements(PREFLIGHT)
async def preflight(at: Attempt, request: ImportRequest) -> Preflight:
    spec, generation = request.spec, None

    async def source_ready() -> SourceAddress | Waiting:
        nonlocal spec, generation
        # Read again on each turn, so that correcting the source's name ends the wait.
        if request.owner and (obj := await at.kube.resolve(request.owner)):
            generation = obj["metadata"]["generation"]
            spec = parse(ImportSpec, obj["spec"], "spec")
        found = await ready_source(at, spec.source_cluster, request.namespace)
        if isinstance(found, Waiting) and at.elapsed > at.settings.poll_seconds:
            await _show_source_not_ready(at, found, generation)
        return found

    sources = [On(kind, request.namespace) for kind in SOURCE_KINDS.values()]
    checks = partial(Checks, at.kube, at.settings, request.namespace, key=journal_of(at).key)
    try:
        address = await at.until(
            source_ready,
            seconds=spec.timeouts.source_seconds,
            on=[*On.owner(request.owner), *sources],
            poll=at.settings.poll_seconds,
        )
        credentials = await credentials_of(at.kube, at.settings, address)
    except Permanent as error:
        result = Preflight(findings=[Finding.of(error), *await checks(spec).of_spec()])
    else:
        result = await _check(at, SourceContext(address, credentials, at.settings), checks(spec))
    return result.model_copy(update={"generation": generation, "findings": capped(result.findings)})


async def _show_source_not_ready(at: Attempt, waiting: Waiting, generation: int | None) -> None:
    update = StatusUpdate(
        owner=at.owner,
        state="Reconciling",
        reason="SourceNotReady",
        message=f"waiting for {waiting.what}",
        generation=generation,
        fields={"importStatus": ImportPhase.SOURCE_NOT_READY},
        event="Warning",
    )
    if update != at.shown:
        await at.show(update)


@implements(RECHECK)
async def recheck(at: Attempt, about: Planned) -> Preflight:
    old = about.plan
    checks = Checks(at.kube, at.settings, old.namespace, old.spec, journal_of(at).key)
    result = await _check(at, await source_context(at, old), checks)
    result = result.model_copy(update={"findings": capped(result.findings)})
    if result.plan is None:
        return result
    if (result.plan.vm.id, result.plan.target) != (old.vm.id, old.target):
        raise Permanent("SourceChanged", f"another VM has taken the name {old.vm.name}")
    # The export slot is held under the old host's name, wherever the VM has moved since.
    vm = result.plan.vm.model_copy(update={"host": old.vm.host})
    return result.model_copy(update={"plan": result.plan.model_copy(update={"vm": vm})})


async def _check(at: Attempt, context: SourceContext, checks: Checks) -> Preflight:
    # A recheck takes its turn too, so a burst of new imports is over before more VMs are shut down.
    turns = partial(asyncio.Semaphore, _AT_ONCE_FOR_A_SOURCE)
    async with at.env.shared(turns, key=(PREFLIGHT, str(context.address))):
        return await _check_now(at, context, checks)


async def _check_now(at: Attempt, context: SourceContext, checks: Checks) -> Preflight:
    findings = await checks.of_spec()
    if any(finding.reason == BAD_NAME for finding in findings):
        return Preflight(findings=findings)
    try:
        async with open_source(context) as source:
            vm = await source.describe(checks.spec)
    except Permanent as error:
        return Preflight(findings=[Finding.of(error), *findings])
    except Transient:
        await mark_if_broken(at, context)
        raise
    findings += await claim_conflicts(at, vm)
    room = await in_thread(lambda: at.env.spool.room(checks.key, once_others_end=True))
    return await checks.of_vm(context.address, vm, room, findings)


async def ready_source(at: Attempt, ref: SourceRef, home: str) -> SourceAddress | Waiting:
    kind, namespace = _source_kind(ref), ref.namespace or home
    what = f"{kind.kind} {namespace}/{ref.name}"
    check_reference(at.settings, what, namespace, home)
    obj = await at.kube.get(kind, namespace, ref.name)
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
    if (kind := SOURCE_KINDS.get(ref.kind.lower())) is None:
        known = ", ".join(kind.kind for kind in SOURCE_KINDS.values())
        raise Permanent("BadSourceRef", f"sourceCluster.kind {ref.kind!r} is not one of {known}")
    return kind
