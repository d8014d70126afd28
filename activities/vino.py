"""The steps that deploy libvirt, watch it come up, and remove it."""

from collections.abc import Callable

from activities.common.context import Attempt, Waiting
from activities.common.implementation import implements
from wherry.contracts import vino as steps
from wherry.contracts.base import Failure
from wherry.contracts.vino import (
    Applied,
    Desired,
    Rollout,
    RolloutWatch,
    VinoRequest,
    VinoResult,
    VinoTarget,
    Wanted,
)
from wherry.errors import Permanent
from wherry.kube.events import record_event
from wherry.kube.wakeups import On
from wherry.resources.external import CONFIG_MAP, POD
from wherry.resources.kind import Kind
from wherry.resources.models import parse
from wherry.resources.objects import Object, annotations, finalizers, is_deleting, labels
from wherry.resources.vino import DAEMON_SET, VINO_FINALIZER, VinoSpec
from wherry.vino import manifests, ownership, rollout, template


@implements(steps.READ)
async def read(at: Attempt, request: VinoRequest) -> Wanted:
    if request.owner is None:
        return Wanted(spec=request.spec)
    obj = await at.kube.resolve(request.owner)
    if obj is None or is_deleting(obj):
        return Wanted()
    generation = obj["metadata"]["generation"]
    try:
        spec = parse(VinoSpec, obj.get("spec") or {}, "spec")
    except Permanent as error:
        problem = Failure(reason=error.reason, message=error.message)
        return Wanted(problem=problem, generation=generation)
    lacks_finalizer = VINO_FINALIZER not in finalizers(obj)
    return Wanted(spec=spec, generation=generation, lacks_finalizer=lacks_finalizer)


@implements(steps.APPLY_CONFIG_MAP)
async def apply_config_map(at: Attempt, desired: Desired) -> None:
    def fill(obj: Object) -> None:
        obj["data"] = {manifests.SPEC_KEY: manifests.spec_text(desired.spec)}
        obj.pop("binaryData", None)

    await _ensure(at, CONFIG_MAP, desired, fill)


@implements(steps.APPLY_DAEMON_SET)
async def apply_daemon_set(at: Attempt, desired: Desired) -> Applied:
    spec = desired.spec
    ref = spec.daemon_set_options.namespaced_name
    base = await template.load(at.kube, at.settings, ref, desired.namespace)
    before = await at.kube.get(DAEMON_SET, desired.namespace, desired.name)
    if before is None:
        await ownership.refuse_rival(at.kube, desired)

    def fill(obj: Object) -> None:
        made = manifests.daemon_set(base, desired.name, spec, obj if "spec" in obj else None)
        obj["metadata"]["labels"] = made["metadata"]["labels"] | labels(obj)
        obj["metadata"]["annotations"] = made["metadata"]["annotations"] | annotations(obj)
        # All of it, unlike a server-side apply, which would keep what someone else has added.
        obj["spec"] = made["spec"]

    applied = await _ensure(at, DAEMON_SET, desired, fill)
    warning = manifests.image_warning(applied)
    changed = before is None or rollout.revision(before) != rollout.revision(applied)
    if warning and desired.owner and (changed or not at.info.is_local):
        await record_event(at.kube, desired.owner, "Warning", "UntrustedImage", warning)
    return Applied(
        revision=rollout.revision(applied),
        ignored_fields=manifests.ignored_fields(spec, applied),
        warnings=[warning] if warning else [],
    )


async def _ensure(
    at: Attempt, kind: Kind, target: VinoTarget, fill: Callable[[Object], None]
) -> Object:
    def edit(obj: Object) -> None:
        ownership.claim(obj, target)
        fill(obj)

    if found := await at.kube.change(kind, target.namespace, target.name, edit, strict=True):
        return found
    new: Object = {"metadata": {"namespace": target.namespace, "name": target.name}}
    edit(new)
    return await at.kube.create(kind, new)


@implements(steps.INSPECT)
async def inspect(at: Attempt, target: VinoTarget) -> Rollout:
    daemon_set = await at.kube.get(DAEMON_SET, target.namespace, target.name)
    if daemon_set is None:
        return Rollout(message="the DaemonSet was deleted")
    return await rollout.inspect(at.kube, daemon_set)


@implements(steps.AWAIT_PROGRESS)
async def await_progress(at: Attempt, watch: RolloutWatch) -> None:
    """Returns when there is something new to say, or the time is up."""

    async def check() -> Waiting | None:
        if at.elapsed >= watch.seconds or await inspect.function(at, watch) != watch.seen:
            return None
        return Waiting(f"pods: {watch.seen.message}")

    if daemon_set := await at.kube.get(DAEMON_SET, watch.namespace, watch.name):
        on = [
            On(DAEMON_SET, watch.namespace, watch.name),
            On(POD, watch.namespace, labels=rollout.pod_selector(daemon_set)),
        ]
        poll = min(watch.seconds, at.settings.resync_seconds)
        await at.until(check, seconds=None, on=on, poll=poll, quiet=True)


@implements(steps.DELETE)
async def delete(at: Attempt, target: VinoTarget) -> VinoResult:
    owner = await at.kube.resolve(target.owner) if target.owner else None
    # Once the Vino is gone, the garbage collector has the say, and the name may be another's.
    keep = target.owner is not None and (owner is None or "orphan" in finalizers(owner))
    warnings = []
    for kind in () if keep else (DAEMON_SET, CONFIG_MAP):
        obj = await at.kube.get(kind, target.namespace, target.name)
        if obj and not ownership.is_ours(obj, target):
            warnings.append(ownership.not_ours(obj, target))
        elif obj and not ownership.was_orphaned(obj, target):
            await at.kube.delete(kind, obj)
    return VinoResult(
        outcome="Removed", namespace=target.namespace, name=target.name, warnings=warnings
    )
