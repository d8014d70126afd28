"""The activities that deploy libvirt, watch it come up, and remove it."""

from collections.abc import Callable

from activities.common.context import ActivityContext
from activities.common.implementation import implements
from wherry.contracts import vino as contracts
from wherry.contracts.base import Failure
from wherry.contracts.vino import (
    ApplyInput,
    ApplyResult,
    AwaitRolloutInput,
    ReadVinoResult,
    Rollout,
    VinoRequest,
    VinoResult,
    VinoTarget,
)
from wherry.errors import Permanent
from wherry.kube.events import record_event
from wherry.kube.wakeups import WatchTarget
from wherry.resources.external import CONFIG_MAP, POD
from wherry.resources.kind import Kind
from wherry.resources.models import parse
from wherry.resources.objects import Object, annotations, finalizers, is_deleting
from wherry.resources.vino import DAEMON_SET, HOSTS_FINALIZER, VINO_FINALIZER, VinoSpec
from wherry.util.waiting import Waiting
from wherry.vino import manifests, ownership, rollout, template
from wherry.vino.hosts.marks import has_hosts


@implements(contracts.READ_VINO)
async def read(ctx: ActivityContext, request: VinoRequest) -> ReadVinoResult:
    if request.owner is None:
        given = {"metadata": {}, "spec": request.spec and request.spec.wire()}
        return ReadVinoResult(
            spec=request.spec, has_hosts=await has_hosts(ctx.kube, request, given)
        )
    if (obj := await ctx.kube.resolve(request.owner)) is None:
        return ReadVinoResult()
    hosts, generation = await has_hosts(ctx.kube, request, obj), obj["metadata"]["generation"]
    if is_deleting(obj):
        return ReadVinoResult(has_hosts=hosts, generation=generation if hosts else None)
    try:
        spec = parse(VinoSpec, obj.get("spec") or {}, "spec")
    except Permanent as error:
        problem = Failure(reason=error.reason, message=error.message)
        return ReadVinoResult(problem=problem, generation=generation)
    needed = {VINO_FINALIZER, HOSTS_FINALIZER} if hosts else {VINO_FINALIZER}
    lacks_finalizer = not needed <= set(finalizers(obj))
    return ReadVinoResult(
        spec=spec, generation=generation, lacks_finalizer=lacks_finalizer, has_hosts=hosts
    )


@implements(contracts.APPLY_CONFIG_MAP)
async def apply_config_map(ctx: ActivityContext, desired: ApplyInput) -> None:
    def fill(obj: Object) -> None:
        obj["data"] = {manifests.SPEC_KEY: manifests.spec_text(desired.spec)}
        obj.pop("binaryData", None)
        annotations(obj).pop(manifests.REMOVING_ANNOTATION, None)

    await _ensure(ctx, CONFIG_MAP, desired, fill)


@implements(contracts.APPLY_DAEMON_SET)
async def apply_daemon_set(ctx: ActivityContext, desired: ApplyInput) -> ApplyResult:
    spec = desired.spec
    ref = spec.daemon_set_options.namespaced_name
    base = await template.load(ctx.kube, ctx.settings, ref, desired.namespace)
    before = await ctx.kube.get(DAEMON_SET, desired.namespace, desired.name)
    if before is None:
        await ownership.refuse_rival(ctx.kube, desired)

    def fill(obj: Object) -> None:
        made = manifests.daemon_set(base, desired.name, spec, obj if "spec" in obj else None)
        manifests.overwrite(obj, made)

    applied = await _ensure(ctx, DAEMON_SET, desired, fill)
    return await applied_result(ctx, before, applied, manifests.ignored_fields(spec, applied))


async def applied_result(
    ctx: ActivityContext, before: Object | None, applied: Object, ignored_fields: list[str]
) -> ApplyResult:
    """Also warns, once for each rollout, of an image that nobody should trust."""
    warning = manifests.image_warning(applied)
    changed = before is None or rollout.revision(before) != rollout.revision(applied)
    if warning and ctx.owner and (changed or not ctx.info.is_local):
        await record_event(ctx.kube, ctx.owner, "Warning", "UntrustedImage", warning)
    return ApplyResult(
        revision=rollout.revision(applied),
        ignored_fields=ignored_fields,
        warnings=[warning] if warning else [],
    )


async def _ensure(
    ctx: ActivityContext, kind: Kind, target: VinoTarget, fill: Callable[[Object], None]
) -> Object:
    def edit(obj: Object) -> None:
        ownership.claim(obj, target)
        fill(obj)

    return await ctx.kube.ensure(kind, target.namespace, target.name, edit)


@implements(contracts.INSPECT_ROLLOUT)
async def inspect(ctx: ActivityContext, target: VinoTarget) -> Rollout:
    daemon_set = await ctx.kube.get(DAEMON_SET, target.namespace, target.name)
    if daemon_set is None:
        return Rollout(message="the DaemonSet was deleted")
    return await rollout.inspect(ctx.kube, daemon_set)


@implements(contracts.AWAIT_ROLLOUT)
async def await_progress(ctx: ActivityContext, watch: AwaitRolloutInput) -> None:
    """Returns when there is something new to say, or the time is up."""

    async def check() -> Waiting | None:
        if ctx.elapsed >= watch.seconds or await inspect.function(ctx, watch) != watch.seen:
            return None
        return Waiting(f"pods: {watch.seen.message}")

    if daemon_set := await ctx.kube.get(DAEMON_SET, watch.namespace, watch.name):
        on = [
            WatchTarget(DAEMON_SET, watch.namespace, watch.name),
            WatchTarget(POD, watch.namespace, labels=rollout.pod_selector(daemon_set)),
        ]
        poll = min(watch.seconds, ctx.settings.resync_seconds)
        await ctx.wait_until(check, seconds=None, on=on, poll=poll, quiet=True)


@implements(contracts.DELETE_OBJECTS)
async def delete(ctx: ActivityContext, target: VinoTarget) -> VinoResult:
    owner = await ctx.kube.resolve(target.owner) if target.owner else None
    # Once the Vino is gone, the garbage collector has the say, and the name may be another's.
    keep = target.owner is not None and (owner is None or "orphan" in finalizers(owner))
    warnings = []
    for kind in () if keep else (DAEMON_SET, CONFIG_MAP):
        obj = await ctx.kube.get(kind, target.namespace, target.name)
        if obj and not ownership.is_ours(obj, target):
            warnings.append(ownership.not_ours(obj, target))
        elif obj and not ownership.was_orphaned(obj, target):
            await ctx.kube.delete(kind, obj)
    return VinoResult(
        outcome="Removed", namespace=target.namespace, name=target.name, warnings=warnings
    )
