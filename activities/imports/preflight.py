"""Preflight: wait for the source object, then check everything."""

from activities.imports.claims import claim_conflicts
from activities.imports.common import journal_of, source_context
from activities.runtime import Attempt, Waiting, implements
from activities.sources import mark_not_ready
from wherry.contracts.imports import PREFLIGHT, RECHECK, ImportRequest, Planned, Preflight
from wherry.contracts.sources import SourceAddress
from wherry.errors import Permanent, Transient
from wherry.hypervisors.source import SourceContext, credentials_of, open_source
from wherry.imports.preflight import Checks
from wherry.kube.secrets import check_reference
from wherry.kube.wakeups import On
from wherry.resources.base import Kind, dig, parse
from wherry.resources.imports import Finding, ImportSpec, SourceRef
from wherry.resources.sources import API_VERSION, SOURCE_KINDS
from wherry.threads import in_thread


@implements(PREFLIGHT)
async def preflight(at: Attempt, request: ImportRequest) -> Preflight:
    spec, generation = request.spec, None

    async def source_ready() -> SourceAddress | Waiting:
        nonlocal spec, generation
        # Read again on each turn, so that correcting the source's name ends the wait.
        if request.owner and (obj := await at.kube.resolve(request.owner)):
            generation = obj["metadata"]["generation"]
            spec = parse(ImportSpec, obj["spec"], "spec")
        return await ready_source(at, spec.source_cluster, request.namespace)

    sources = [On(kind, request.namespace) for kind in SOURCE_KINDS.values()]
    key = journal_of(at).key
    try:
        address = await at.until(
            source_ready,
            seconds=spec.timeouts.source_seconds,
            on=[*On.owner(request.owner), *sources],
            poll=at.settings.poll_seconds,
        )
        credentials = await credentials_of(at.kube, at.settings, address)
    except Permanent as error:
        findings = await Checks(at.kube, request.namespace, spec, key).of_spec()
        result = Preflight(findings=[Finding.error(error.reason, error.message), *findings])
    else:
        context = SourceContext(address, credentials, at.settings)
        result = await _check(at, context, Checks(at.kube, request.namespace, spec, key))
    return result.model_copy(update={"generation": generation})


@implements(RECHECK)
async def recheck(at: Attempt, about: Planned) -> Preflight:
    old = about.plan
    checks = Checks(at.kube, old.namespace, old.spec, journal_of(at).key)
    result = await _check(at, await source_context(at, old), checks)
    if result.plan is None:
        return result
    if (result.plan.vm.id, result.plan.target) != (old.vm.id, old.target):
        raise Permanent("SourceChanged", f"another VM has taken the name {old.vm.name}")
    # The export slot is held under the old host's name, wherever the VM has moved since.
    vm = result.plan.vm.model_copy(update={"host": old.vm.host})
    return result.model_copy(update={"plan": result.plan.model_copy(update={"vm": vm})})


async def _check(at: Attempt, context: SourceContext, checks: Checks) -> Preflight:
    findings = await checks.of_spec()
    try:
        async with open_source(context) as source:
            vm = await source.describe(checks.spec)
    except Permanent as error:
        return Preflight(findings=[Finding.error(error.reason, error.message), *findings])
    except Transient as error:
        await mark_not_ready(at, context.address, error)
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
